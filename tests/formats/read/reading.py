"""Shared by the tests of inputs: reading a source, and holding it against a NumPy array."""

import contextlib
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

from tensorcli.arrays import Array, Box, Shape, index, whole
from tensorcli.errors import TensorError
from tensorcli.formats.read import list_arrays, open_source
from tensorcli.formats.source import Source


def numbered(shape: Shape, dtype: str = "f4") -> Array:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def values(source: Source, box: Box | None = None, threads: int = 2) -> Array:
    block = source.read(whole(source.shape) if box is None else box, threads).numpy()
    assert block.dtype.newbyteorder("=") == source.dtype
    copy = block.astype(source.dtype)
    source.verify()
    return copy


def load(spec: object, **options) -> Array:
    source = open_source(str(spec), **options)
    try:
        return values(source)
    finally:
        source.close()


def assert_same(got: Array, want: Array) -> None:
    np.testing.assert_array_equal(got, np.asarray(want, want.dtype.newbyteorder("=")), strict=True)


def random_box(shape: Shape, rng: np.random.Generator) -> Box:
    ends = [sorted(rng.choice(length + 1, 2, replace=length == 0).tolist()) for length in shape]
    return tuple(range(start, stop, int(rng.choice([1, 1, 1, 2, 3, 11]))) for start, stop in ends)


def assert_reads_as(source: Source, want: Array, boxes: int = 8) -> None:
    """Whole, in random boxes, after closing, and as a pickled copy."""
    assert source.shape == want.shape
    assert sorted(source.order) == list(range(want.ndim))
    for cuts, length in zip(source.cuts, want.shape, strict=True):
        assert (cuts[0], cuts[-1], list(cuts)) == (0, length, sorted(set(cuts)))
    assert_same(values(source), want)
    copy = pickle.loads(pickle.dumps(source))
    source.close()
    rng = np.random.default_rng(0)
    for _ in range(boxes):
        box = random_box(want.shape, rng)
        assert_same(values(source, box), want[index(box)])
    assert_same(values(copy, threads=1), want)
    source.close()
    copy.close()


def assert_refused(spec: object, pattern: str, **options) -> None:
    with pytest.raises(TensorError, match=pattern):
        load(spec, **options)


def save_npy(path: Path, array: Array) -> str:
    with path.open("wb") as file:
        np.save(file, array)
    return str(path)


def save_hdf5(path: Path, data: Array | None = None, attrs: dict | None = None, **options) -> str:
    """One data set, named x."""
    file_options = {key: options.pop(key) for key in ("userblock_size", "libver") if key in options}
    with h5py.File(path, "w", **file_options) as file:
        file.create_dataset("x", data=data, **options).attrs.update(attrs or {})
    return str(path)


def overwrite(path: str | Path, offset: int, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))


def assert_survives_mutation(path: str | Path, regions: list[tuple[int, int]], rounds: int) -> None:
    """With a few bytes changed in a region (offset, size), the file gives values or a TensorError and nothing else."""
    original, rng = Path(path).read_bytes(), np.random.default_rng(0)
    for turn in range(rounds):
        start, size = regions[turn % len(regions)]
        mutated = np.frombuffer(original, "u1").copy()
        for at in rng.integers(start, start + size, rng.integers(1, 4)):
            mutated[at] = rng.choice([0, 255, mutated[at] ^ 1 << rng.integers(8), rng.integers(256)])
        overwrite(path, 0, mutated.tobytes())
        with contextlib.suppress(TensorError):
            for entry in list_arrays(str(path)):
                if entry.source:
                    values(entry.source)
