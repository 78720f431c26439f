"""Descriptions of input arrays, and their seeded contents in memory and in files."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

# The peers' scripts import this module, so it loads as little as it can.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

# A prime, so that the repeats never line up with an axis.
POOL_LENGTH = 1_048_573
CHUNK_BYTES = 1 << 20
SMALLEST_CHUNK_BYTES = 1 << 16
SERIES_CHUNK_BYTES = STRIP_BYTES = 1 << 18
TINY_CHUNK_BYTES = 1 << 10
# More would take too long to write.
MOST_CHUNKS = 1 << 13
DISTINCT_ROWS = 8
DATASET = "data"
# Unpacking with these is exact in float32.
PACKING_SCALE = 2**-10
PACKING_OFFSET = 1.0
# The format and the codec of each layout that is not one of a .npy file.
STORAGE = {
    "chunked": ("hdf5", ""),
    "gzip": ("hdf5", "gzip"),
    "bitshuffle": ("hdf5", "bitshuffle"),
    "netcdf": ("netcdf", ""),
    "netcdf-packed": ("netcdf", ""),
    "netcdf-gzip": ("netcdf", "shuffled gzip"),
    "zarr-zstd": ("zarr", "zstd"),
    "zarr-blosc": ("zarr", "blosc"),
    "tiff": ("tiff", ""),
    "tiff-zlib": ("tiff", "zlib"),
    "tiff-zstd": ("tiff", "zstd"),
    "tiff-lzw": ("tiff", "lzw"),
    "safetensors": ("safetensors", ""),
}
CHUNKED_FORMATS = ("hdf5", "netcdf", "zarr")
SLICES = {"cropped": ("..., 1:-1", np.s_[..., 1:-1]), "strided": ("..., ::2", np.s_[..., ::2])}


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: str = "float32"
    layout: str = "c"
    """c, fortran, big-endian, or one of SLICES or STORAGE."""
    fill: str = "noise"
    """noise, positive, near-one, zeros, counts (which compress as detector frames do), or near-duplicates (of rows)."""
    seed: int = 0
    chunk_axis: int = 0
    """The axis along which slabs are thin."""
    chunking: str = "slabs"
    """slabs, frames or series (across or along the first axis), tiny, or giant (one chunk)."""
    parts: str = ""
    """files or data sets, if each position on the first axis is stored as one of those."""

    def __str__(self) -> str:
        dtype = np.dtype(self.dtype)
        words = ["bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}", _spell(self.shape)]
        if self.layout != "c":
            words.append(self.layout)
        if self.chunking != "slabs":
            words.append(f"chunks={_spell(self.chunks())}")
        if self.parts:
            words.append(f"as {self.shape[0]} {self.parts}")
        return " ".join(words)

    @property
    def format(self) -> str:
        return STORAGE[self.layout][0] if self.layout in STORAGE else "npy"

    @property
    def codec(self) -> str:
        return STORAGE[self.layout][1] if self.layout in STORAGE else ""

    @property
    def zarr_version(self) -> int:
        """The one whose default codec this is."""
        return 3 if self.codec == "zstd" else 2

    @property
    def is_chunked(self) -> bool:
        """Whether it is stored in pieces, and so cannot be mapped as one array."""
        return self.format in CHUNKED_FORMATS or bool(self.codec or self.parts)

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
        if self.layout == "netcdf-packed":
            flat = np.rint(flat / PACKING_SCALE) * PACKING_SCALE
        if self.fill == "near-duplicates":
            _make_near_duplicates(flat.reshape(-1, inner))
        return flat.reshape(shape, order="F" if self.layout == "fortran" else "C")

    def view(self, stored: np.ndarray) -> np.ndarray:
        return stored[SLICES[self.layout][1]] if self.layout in SLICES else stored

    def array(self) -> np.ndarray:
        return self.view(self.stored())

    def write(self, stem: Path) -> tuple[Path, np.ndarray]:
        """Write the file; return its path and its values after any slice."""
        if self.format != "npy" or self.parts:
            from benchmarks import writers

            stored = self.stored()
            return writers.write(self, stored, stem), stored
        path = stem.with_suffix(".npy")
        if self.layout == "c" and self.fill != "near-duplicates":
            self._stream_npy(path)
        else:
            np.save(path, self.stored())
        return path, self.view(np.load(path, mmap_mode="r"))

    def chunks(self) -> tuple[int, ...]:
        itemsize = np.dtype(self.dtype).itemsize
        first, *others = self.shape
        if self.parts:
            return (1, *others)
        if self.format == "tiff":
            *pages, rows, columns = self.shape
            return (*[1] * len(pages), min(rows, max(1, STRIP_BYTES // (columns * itemsize))), columns)
        match self.chunking:
            case "giant":
                return self.shape
            case "frames":
                return (math.ceil(first / MOST_CHUNKS), *others)
            case "series":
                return (first, *_halved(others, SERIES_CHUNK_BYTES / (first * itemsize)))
            case "tiny":
                return tuple(_halved(self.shape, max(TINY_CHUNK_BYTES, self.nbytes / MOST_CHUNKS) / itemsize))
        slab = [1 if axis == self.chunk_axis else length for axis, length in enumerate(self.shape)]
        chunks = _halved(slab, CHUNK_BYTES / itemsize)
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


def part_name(pattern: str, number: int) -> str:
    return pattern.replace("*", str(number))


def _spell(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _halved(shape: Sequence[int], most_cells: float) -> list[int]:
    """The shape, with its longest axis halved until it is small enough."""
    lengths = list(shape)
    while math.prod(lengths) > max(most_cells, 1):
        longest = lengths.index(max(lengths))
        lengths[longest] = -(-lengths[longest] // 2)
    return lengths


def _make_near_duplicates(noise: np.ndarray) -> None:
    """Turns each row into one of a few, which are the same for every seed, but for its last digits."""
    random = np.random.default_rng(0)
    originals = random.standard_normal((DISTINCT_ROWS, noise.shape[1])).astype(noise.dtype)
    noise *= 1e-6
    noise += originals[random.integers(DISTINCT_ROWS, size=len(noise))]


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
