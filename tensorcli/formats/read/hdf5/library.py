"""Any data set but a virtual one, read through h5py on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, Shape, box_shape, element_type, index, whole
from tensorcli.engine.strided import Strided
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.read import cuts
from tensorcli.formats.read.chunks import chunk_batches
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import filters
from tensorcli.formats.read.hdf5.access import library_errors, open_root
from tensorcli.formats.read.hdf5.links import Node
from tensorcli.formats.read.layout import Scratch, within
from tensorcli.formats.source import Source

# Limits on one call into libhdf5, which cannot be interrupted and needs kilobytes for each chunk that it touches.
_CALL_BYTES = 4 << 20
_CALL_CHUNKS = 1024


class LibrarySource(Source):
    """Reads through libhdf5. It opens the file anew for each read, so it holds no HDF5 handle between reads.

    If the data set has an HDF5 array type, the axes of that type come after those of the data set.
    """

    def __init__(self, label: str, node: Node, plugins: bool) -> None:
        dataset = node.item
        self._stored_type = dataset.dtype.base
        cell_shape = dataset.dtype.shape
        super().__init__(label, dataset.shape + cell_shape, element_type(self._stored_type, label))
        self._file: InputFile = node.owner.file.copy()
        self._path = node.path
        self._plugins = plugins
        self._chunk_shape: Shape = dataset.chunks or (1,) * len(dataset.shape)
        self._chunk_bytes: int = prod(self._chunk_shape) * dataset.dtype.itemsize
        self._call_chunks = _CALL_BYTES // max(1, self._chunk_bytes)
        self._block = Scratch()
        steps = self._chunk_shape + cell_shape
        self.cuts = tuple(cuts.every(step, length) for step, length in zip(steps, self.shape, strict=True))
        self._description = "unchunked"
        if dataset.chunks:
            self._call_chunks = min(self._call_chunks, _CALL_CHUNKS)
            codec = filters.describe(filters.pipeline(dataset)) or "uncompressed"
            self._description = f"{'×'.join(map(str, dataset.chunks))} chunks, {codec}"
        self.storage = f"{self._description}, read by libhdf5 on one thread"

    @contextmanager
    def _dataset(self) -> Iterator[h5py.Dataset]:
        with library_errors(self.label, self._file), open_root(self._file) as root:
            dataset = root[encoded(self._path)]
            if self._file.is_growing and not self._has_only_grown(dataset):
                raise self._file.changed("changed")
            yield dataset

    def _has_only_grown(self, dataset: h5py.Dataset) -> bool:
        """Whether `dataset` can be the one that was first seen, with more values appended."""
        if dataset.dtype.base != self._stored_type or (dataset.chunks or (1,) * dataset.ndim) != self._chunk_shape:
            return False
        return all(now >= before for now, before in zip(dataset.shape, self.shape, strict=False))

    def read(self, box: Box, threads: int) -> Strided:
        block = self._block.array(box_shape(box), self._stored_type)
        if block.size == 0:
            return Strided.of(block)
        if self._plugins:
            filters.load_plugins()
        rank = len(self._chunk_shape)
        # libhdf5 skips the chunks between far-apart positions itself, so those can share a call.
        spacing = tuple(max(length, span.step) for length, span in zip(self._chunk_shape, box, strict=False))
        with self._dataset() as dataset:
            for batch in chunk_batches(box[:rank], spacing, self._call_chunks):
                members = tuple(run.members for run in batch)
                cells = _read_cells(dataset, within(box[:rank], members))
                block[index(members)] = cells[index(whole(box_shape(members)) + box[rank:])]
        return Strided.of(block)

    def verify(self) -> None:
        self._file.verify()

    def suspend(self) -> None:
        """Gives back the descriptor and buffers, but keeps what would be slow to find out again."""
        self._block.release()
        self._file.close()

    def close(self) -> None:
        self.suspend()


def _read_cells(dataset: h5py.Dataset, box: Box) -> Array:
    cells = np.zeros(box_shape(box), dataset.dtype)
    read_box(dataset, box, cells, _memory_type(dataset.id.get_type()))
    return cells


def read_box(dataset: h5py.Dataset, box: Box, target: Array, memory_type: h5py.h5t.TypeID) -> None:
    """Has libhdf5 fill `target` with the cells in `box`, converted to `memory_type`."""
    file_space = memory_space = h5py.h5s.ALL
    if box:
        memory_space = h5py.h5s.create_simple(box_shape(box))
        file_space = dataset.id.get_space()
        starts = tuple(span.start for span in box)
        steps = tuple(span.step for span in box)
        file_space.select_hyperslab(starts, box_shape(box), steps)
    dataset.id.read(memory_space, file_space, target, memory_type)


def _memory_type(stored: h5py.h5t.TypeID) -> h5py.h5t.TypeID:
    """The type to ask libhdf5 for. It converts a bit field with unused bits only to another bit field."""
    if stored.get_class() == h5py.h5t.ARRAY:
        return h5py.h5t.array_create(_memory_type(stored.get_super()), stored.get_array_dims())
    if stored.get_class() == h5py.h5t.BITFIELD:
        order = "BE" if stored.dtype.byteorder == ">" else "LE"
        return getattr(h5py.h5t, f"STD_B{8 * stored.get_size()}{order}")
    return h5py.h5t.py_create(stored.dtype)
