"""Descriptions of input arrays, and their seeded contents in memory and in files."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

# The peers' scripts import this module, so it loads as little as it can.
if TYPE_CHECKING:
    from pathlib import Path

# A prime, so that the repeats never line up with an axis.
POOL_LENGTH = 1_048_573
CHUNK_BYTES = 1 << 20
SMALLEST_CHUNK_BYTES = 1 << 16
DATASET = "data"
HDF5_LAYOUTS = ("chunked", "gzip", "bitshuffle")
SLICES = {"cropped": ("..., 1:-1", np.s_[..., 1:-1]), "strided": ("..., ::2", np.s_[..., ::2])}


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: str = "float32"
    layout: str = "c"
    """c, fortran, big-endian, or one of SLICES or HDF5_LAYOUTS."""
    fill: str = "noise"
    """noise, positive, near-one, zeros, or counts (which compress as detector frames do)."""
    seed: int = 0
    chunk_axis: int = 0
    """The axis along which HDF5 chunks are thin."""

    def __str__(self) -> str:
        dtype = np.dtype(self.dtype)
        name = "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"
        return f"{name} {'x'.join(map(str, self.shape))}" + ("" if self.layout == "c" else f" {self.layout}")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def kind(self) -> str:
        return np.dtype(self.dtype).kind

    @property
    def real_dtype(self) -> str:
        """The narrowest floating type in which a peer may fairly compute on this one."""
        return "float64" if self.dtype == "float64" else "float32"

    def stored(self) -> np.ndarray:
        """The array as a file holds it, before any slice."""
        *outer, inner = self.shape
        shape = (*outer, {"cropped": inner + 2, "strided": inner * 2}.get(self.layout, inner))
        dtype = np.dtype(self.dtype).newbyteorder(">") if self.layout == "big-endian" else np.dtype(self.dtype)
        flat = np.empty(math.prod(shape), dtype)
        self._tile(flat)
        return flat.reshape(shape, order="F" if self.layout == "fortran" else "C")

    def view(self, stored: np.ndarray) -> np.ndarray:
        return stored[SLICES[self.layout][1]] if self.layout in SLICES else stored

    def array(self) -> np.ndarray:
        return self.view(self.stored())

    def write(self, stem: Path) -> tuple[Path, np.ndarray]:
        """Write the file; return its path and its values after any slice."""
        if self.layout in HDF5_LAYOUTS:
            path, stored = stem.with_suffix(".h5"), self.stored()
            self._write_hdf5(path, stored)
            return path, stored
        path = stem.with_suffix(".npy")
        if self.layout == "c":
            self._stream_npy(path)
        else:
            np.save(path, self.stored())
        return path, self.view(np.load(path, mmap_mode="r"))

    def chunks(self) -> tuple[int, ...]:
        itemsize = np.dtype(self.dtype).itemsize
        chunks = list(self.shape)
        chunks[self.chunk_axis] = 1
        while math.prod(chunks) * itemsize > CHUNK_BYTES:
            longest = chunks.index(max(chunks))
            chunks[longest] = -(-chunks[longest] // 2)
        thickness = SMALLEST_CHUNK_BYTES // (math.prod(chunks) * itemsize)
        chunks[self.chunk_axis] = min(max(thickness, 1), self.shape[self.chunk_axis])
        return tuple(chunks)

    def _tile(self, flat: np.ndarray) -> None:
        pool = _pool(self.dtype, self.fill, self.seed, min(flat.size, POOL_LENGTH))
        for start in range(0, flat.size, pool.size):
            flat[start : start + pool.size] = pool[: flat.size - start]

    def _stream_npy(self, path: Path) -> None:
        """Write without holding the array, which may be larger than memory."""
        size = math.prod(self.shape)
        pool = _pool(self.dtype, self.fill, self.seed, min(size, POOL_LENGTH))
        with path.open("wb") as file:
            header = {"descr": pool.dtype.str, "fortran_order": False, "shape": self.shape}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, size, pool.size):
                file.write(pool[: size - start].data)

    def _write_hdf5(self, path: Path, stored: np.ndarray) -> None:
        import h5py
        import hdf5plugin

        codec = {"chunked": {}, "gzip": {"compression": "gzip"}, "bitshuffle": hdf5plugin.Bitshuffle()}[self.layout]
        with h5py.File(path, "w") as file:
            file.create_dataset(DATASET, data=stored, chunks=self.chunks(), **codec)


@functools.lru_cache(maxsize=8)
def _pool(dtype: str, fill: str, seed: int, length: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    kind = np.dtype(dtype).kind
    if fill == "zeros":
        values = np.zeros(length)
    elif fill == "counts":
        values = random.poisson(4 + seed, length)
    elif fill == "near-one":
        values = 1 + 1e-5 * random.standard_normal(length) if kind == "f" else np.ones(length)
    elif kind == "f":
        values = random.uniform(0.5, 1.5, length) if fill == "positive" else random.normal(0.25, 1, length)
    elif kind == "b":
        values = np.ones(length) if fill == "positive" else random.integers(0, 2, length)
    else:
        # Twelve bits at most, so that a float64 oracle adds them exactly.
        limits = np.iinfo(dtype)
        lowest = 1 if fill == "positive" else max(limits.min // 2, -1024)
        values = random.integers(lowest, min(limits.max, 4095), length, endpoint=True)
    return values.astype(dtype)
