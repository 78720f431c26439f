"""Another library's array that reads what is indexed, as those of h5py, Zarr, netCDF4 and Dask do."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import accumulate
from math import nan, prod
from typing import Any

import numpy as np

from tensorcli.arrays import (
    INT64,
    UINT64,
    Array,
    Box,
    Shape,
    element_type,
    index,
    slab_shape,
    stored_type,
    supported_type,
    whole,
)
from tensorcli.engine.reduction import missing_marker
from tensorcli.errors import TensorError
from tensorcli.formats.read.chunks import FilledSource
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.read.missing import markers_as_nan
from tensorcli.formats.read.netcdf_lock import NETCDF_LOCK
from tensorcli.formats.source import UNKNOWN_ORIGIN, Decoding, Origin, Source

# An array that is not stored in chunks is read as if it had chunks of this size.
_SLAB_BYTES = 1 << 20
# The library gives each part in a new array. Small ones are still in the cache when they are copied to the block.
_PART_BYTES = 4 << 20
# Zarr and Dask share a part's chunks among their own threads, and take long to set that up.
_SHARED_PART_BYTES = 32 << 20


def is_indexed(item: Any) -> bool:
    """Whether it can be read part by part. An array in memory has nothing to say about chunks."""
    kind = type(item)
    return hasattr(kind, "__getitem__") and (hasattr(kind, "chunks") or _is_netcdf(item)) and hasattr(kind, "dtype")


def indexed_source(item: Any, label: str, decoding: Decoding, chunks: Shape | None = None) -> Source | None:
    """None unless it has an axis and real numbers. `chunks` is for an array that does not know its own."""
    with _library_errors(item, label):
        shape = item.shape
        # Dask has NaN for a length that only computing shows.
        if not shape or not all(isinstance(length, int | np.integer) and length > 0 for length in shape):
            return None
        sample = _sample(item)
        if not supported_type(sample.dtype):
            return None
        source = IndexedSource(item, label, sample, chunks or _chunks(item))
        source.origins = _origins(item)
    return source if decoding.exact_integers else markers_as_nan(source)


class IndexedSource(FilledSource):
    """`sample` is like what indexing gives. If that is masked, missing cells are NaN, or among integers a marker."""

    def __init__(self, item: Any, label: str, sample: Array, chunks: Any) -> None:
        """`chunks` has for each axis the length of its chunks, or as in Dask the length of each."""
        shape = tuple(map(int, item.shape))
        check_shape(shape, label)
        given_type = stored_type(sample.dtype, label)
        is_masked = isinstance(sample, np.ma.MaskedArray)
        dtype = given_type
        if is_masked and dtype.kind != "f":
            dtype = UINT64 if dtype.kind == "u" else INT64
        chunks = chunks or slab_shape(shape, _SLAB_BYTES // dtype.itemsize)
        chunk_shape = tuple(min(int(np.max(each)), length) for each, length in zip(chunks, shape, strict=True))
        super().__init__(label, shape, dtype, chunk_shape)
        if isinstance(chunks[0], tuple):
            self.cuts = tuple(sorted({0, *accumulate(lengths)}) for lengths in chunks)
        part_bytes = _PART_BYTES if _is_netcdf(item) or _is_hdf5(item) else _SHARED_PART_BYTES
        self.chunks_per_task = part_bytes // (prod(chunk_shape) * dtype.itemsize)
        self.value_type = given_type.native
        self.marks_missing = is_masked
        self.storage = f"read by {type(item).__module__.partition('.')[0]}"
        self._item = item

    def __getstate__(self) -> dict[str, Any]:
        """An open file cannot travel, so its values do."""
        return {**self.__dict__, "_item": self._values(whole(self.shape))}

    def prepare(self, threads: int) -> int:
        # Each library either serves one thread at a time, or has threads of its own.
        return 1

    def fill(self, box: Box, target: Array) -> None:
        values = self._values(box)
        if values.shape != target.shape or element_type(values.dtype, self.label) != self.value_type:
            raise TensorError(f"{self.label} has changed, or its shape or type is not what it says")
        target[...] = values
        if np.ma.is_masked(values):
            if not self.marks_missing:
                raise TensorError(f"{self.label} has masked cells, which its type did not declare. Fill them first")
            target[np.ma.getmaskarray(values)] = nan if self.dtype.kind == "f" else missing_marker(self.dtype)

    def _values(self, box: Box) -> Array:
        with _library_errors(self._item, self.label):
            part = self._item[index(box)[:-1]]
            # Dask's own conversion to NumPy would drop a mask.
            return np.asanyarray(part.compute() if _is_dask(part) else part)


@contextmanager
def _library_errors(item: Any, label: str) -> Iterator[None]:
    """It also keeps other calls out of a library that needs that."""
    try:
        with NETCDF_LOCK if _is_netcdf(item) else nullcontext():
            yield
    except TensorError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise TensorError(f"{label} cannot be read: {error}") from error


def _is_netcdf(item: Any) -> bool:
    return hasattr(type(item), "chunking")


def _is_hdf5(item: Any) -> bool:
    return hasattr(type(item), "read_direct")


def _is_dask(item: Any) -> bool:
    return hasattr(item, "_meta")


def _sample(item: Any) -> Array:
    """An array of the type, and the class, that indexing gives."""
    if _is_dask(item):
        return item._meta if isinstance(item._meta, np.ndarray) else np.empty(0, object)
    if _is_netcdf(item):
        # It unpacks, so its own type is only the stored one. With `always_mask` off, only some parts have a mask.
        corner = np.asanyarray(item[(slice(1),) * len(item.shape)])
        return np.ma.asarray(corner) if item.mask else corner
    # A type that is itself an array would add axes.
    return np.empty(0, item.dtype if isinstance(item.dtype, np.dtype) and not item.dtype.shape else object)


def _chunks(item: Any) -> Any:
    """None if it has none. NetCDF then says "contiguous"."""
    chunks = item.chunking() if _is_netcdf(item) else item.chunks
    return chunks if isinstance(chunks, list | tuple) and len(chunks) == len(item.shape) else None


def _origins(item: Any) -> tuple[Origin, ...]:
    """The file behind it, if it names one."""
    with suppress(AttributeError, ValueError):
        if _is_hdf5(item):
            return (Origin(item.file.filename, item.name),)
        if _is_netcdf(item):
            return (Origin(item.group().filepath(), None),)
        # A Zarr array in a folder.
        return (Origin(str(item.store.root / item.path), None),)
    return (UNKNOWN_ORIGIN,)
