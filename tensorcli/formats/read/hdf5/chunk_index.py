"""Where each chunk of a data set is stored."""

from array import array
from math import prod
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Shape, ceil_div
from tensorcli.formats.read.files import InputFile

# How many numbers are collected from libhdf5 before they are compacted.
_BATCH = 1 << 14
_VERSION_1_B_TREE = 0


def grid_shape(shape: Shape, chunk_shape: Shape) -> Shape:
    """The number of chunks along each axis."""
    return tuple(map(ceil_div, shape, chunk_shape, strict=True))


def can_be_listed(dataset: h5py.Dataset) -> bool:
    """Whether libhdf5 lists the chunks both quickly and correctly."""
    # Without this call (as in 1.10.8), finding each chunk means going through all those before it.
    if not hasattr(dataset.id, "chunk_iter"):
        return False
    # Before 1.14.4 the offsets leave out the user block.
    if h5py.version.hdf5_version_tuple < (1, 14, 4) and dataset.file.userblock_size:
        return False
    # The newer index for one unlimited axis moves that axis first, and the list (as of 2.0) does not move it back.
    unlimited = [axis for axis, length in enumerate(dataset.maxshape) if length is None]
    return len(unlimited) != 1 or unlimited == [0] or _has_original_index(dataset)


def _has_original_index(dataset: h5py.Dataset) -> bool:
    """Whether the chunks are indexed by a version 1 B-tree.

    h5py does not wrap the call that tells. It is reached through one of h5py's modules, which link to libhdf5.
    """
    import ctypes

    kind = ctypes.c_int()
    # h5py's lock keeps other threads out of libhdf5.
    with h5py.h5d.phil:
        status = ctypes.CDLL(h5py.h5d.__file__).H5Dget_chunk_index_type(
            ctypes.c_int64(dataset.id.id), ctypes.byref(kind)
        )
    return status >= 0 and kind.value == _VERSION_1_B_TREE


class ChunkIndex:
    """A table of the written chunks, which takes 32 bytes for each. A damaged index raises ValueError."""

    def __init__(self, dataset: h5py.Dataset, file: InputFile) -> None:
        self._chunk_shape = np.array(dataset.chunks, np.uint64)
        self._shape = np.array(dataset.shape, np.uint64)
        self._grid = grid_shape(dataset.shape, dataset.chunks)
        self._file = file
        self._raw_size = int(self._chunk_shape.prod()) * dataset.dtype.itemsize
        # Whether a chunk that overhangs the edge has the size of an unfiltered one, with no filter marked as skipped.
        self.has_raw_sized_edge = False
        batches = []
        listed = array("Q")

        def note(chunk: Any) -> None:
            corner, skipped, offset, size = chunk
            listed.extend((*corner, offset, size, skipped))
            if len(listed) >= _BATCH:
                batches.append(self._compact(listed))
                del listed[:]

        dataset.id.chunk_iter(note)
        batches.append(self._compact(listed))
        table = np.concatenate(batches)
        batches.clear()
        if (table[1:, 0] <= table[:-1, 0]).any():
            table = table[np.argsort(table[:, 0])]
            if (table[1:, 0] == table[:-1, 0]).any():
                raise ValueError("the chunk index lists a chunk twice")
        self._numbers = table[:, 0].copy()
        self._places = table[:, 1:].copy()

    def _compact(self, listed: array[int]) -> Array:
        """Checks listed chunks, and makes a row for each: its number in C order, offset, size and skipped filters."""
        rows = np.array(listed, np.uint64).reshape(-1, len(self._grid) + 3)
        # A data set that was made smaller can keep chunks beyond its edge.
        rows = rows[(rows[:, :-3] < self._shape).all(axis=1)]
        corners = rows[:, :-3]
        offsets, sizes, skipped = rows[:, -3:].T
        # Take the file's size as it is now, since a SWMR writer adds chunks while they are being listed.
        file_size = self._file.status().st_size
        if ((sizes == 0) | (sizes > file_size) | (offsets > file_size - sizes)).any():
            raise ValueError("a chunk lies outside the file, which is truncated or damaged")
        overhangs = (corners + self._chunk_shape > self._shape).any(axis=1)
        self.has_raw_sized_edge |= bool((overhangs & (sizes == self._raw_size) & (skipped == 0)).any())
        numbers = np.ravel_multi_index(tuple((corners // self._chunk_shape).T.astype(np.intp)), self._grid)
        return np.column_stack((numbers, rows[:, -3:].astype(np.int64)))

    def raw_offsets(self) -> list[int | None]:
        """For a data set without filters, where each chunk starts, in C order. None if it was never written."""
        if (self._places[:, 1] != self._raw_size).any():
            raise ValueError("an uncompressed chunk has the wrong size")
        written = dict(zip(self._numbers.tolist(), self._places[:, 0].tolist(), strict=True))
        return list(map(written.get, range(prod(self._grid))))

    def look_up(self, chunks: list[range]) -> list[list[int]]:
        """Finds the written chunks among `chunks`, which has a range of chunk numbers for each axis.

        Each gives a row: its slot (its number in C order among those asked for), offset, size and skipped filters.
        """
        if not self._numbers.size:
            return []
        numbers = [0]
        for run, length in zip(chunks, self._grid, strict=True):
            numbers = [number * length + position for number in numbers for position in run]
        rows = self._numbers.searchsorted(numbers)
        found = self._numbers.take(rows, mode="clip").tolist()
        places = self._places.take(rows, axis=0, mode="clip").tolist()
        return [[slot, *places[slot]] for slot, number in enumerate(numbers) if found[slot] == number]
