"""Data sets: how their values are stored, and the one that holds a result."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Shape, index
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.chunks import ChunkWriter, StoredChunk, chunk_boxes
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import Settings, stored_bytes
from tensorcli.formats.write.files import COPY_BYTES, allocate, write_at
from tensorcli.formats.write.hdf5.compression import encode, filter_options
from tensorcli.formats.write.hdf5.editing import Editor
from tensorcli.formats.write.regrouping import cell_extents, regrouped
from tensorcli.formats.write.storage import default_chunk_shape
from tensorcli.version import __version__

# This attribute also tells a later run that tensorcli wrote the data set, and so may replace it.
VERSION_ATTRIBUTE = "tensorcli_version"
COMMAND_ATTRIBUTE = "tensorcli_command"
# Chunks and their index would make a smaller coordinate larger.
_SMALLEST_COMPRESSED_BYTES = 64 << 10


class Storage:
    """How one result's values go into a data set.

    libhdf5 only allocates the bytes of a contiguous one, and we write them to the file directly. That is safe because
    libhdf5 caches no file content when it works through a Python file object.
    """

    def __init__(self, result: Result, settings: Settings, must_be_chunked: bool = False) -> None:
        self._result = result
        self._settings = settings
        self.size = stored_bytes(result)
        # None for contiguous values. Only chunks can be compressed, and a scalar or an empty array has none.
        self.chunk_shape: Shape | None = settings.chunking.chunk_shape(result) if settings.chunking else None
        if self.chunk_shape is None and (must_be_chunked or (settings.compression and result.shape and self.size)):
            self.chunk_shape = default_chunk_shape(result.shape, result.dtype.itemsize)

    def options(self) -> dict[str, Any]:
        """The arguments of `create_dataset`. Every value will be written, so none needs a fill first."""
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        if self.chunk_shape is None:
            properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            return {"dcpl": properties}
        compression = self._settings.compression
        filters = filter_options(compression, self._result.dtype.itemsize) if compression else {}
        return {"dcpl": properties, "chunks": self.chunk_shape, **filters}

    def offset(self, dataset: h5py.Dataset) -> int:
        """Where a contiguous data set's values lie in the file. Call it inside a step."""
        if not dataset.shape:
            # `create_dataset` ignores the properties of a scalar, which gets its bytes only once it is written.
            dataset[()] = 0
            dataset.id.flush()
        return dataset.id.get_offset() if self.size else 0

    def writer(self, editor: Editor, dataset: h5py.Dataset) -> Sink:
        result = self._result
        draft = editor.draft
        memory = self._settings.memory
        if self.chunk_shape is not None and self.size:
            chunks = ChunkWriter(
                result, self.chunk_shape, self._settings, encode, partial(store_chunks, editor, dataset)
            )
            if not self._settings.compression:
                # libhdf5 cuts off whatever it has not used when it closes the file.
                allocate(draft.descriptor, os.fstat(draft.descriptor).st_size, self.size)
            extents = cell_extents(result, self.chunk_shape, memory)
            return regrouped(result, extents, chunks, draft.folder, memory, self._settings.threads)
        with editor.step():
            offset = self.offset(dataset)
        draft.reserve(offset + self.size)
        return contiguous_writer(result, draft.descriptor, offset, draft.folder, memory)


def store_chunks(editor: Editor, dataset: h5py.Dataset, chunks: Sequence[StoredChunk]) -> None:
    with editor.step():
        for start, chunk in chunks:
            dataset.id.write_direct_chunk(start, chunk)


def coordinate_options(values: LazyArray, settings: Settings) -> dict[str, Any]:
    """The arguments of `create_dataset` for a coordinate, which libhdf5 itself compresses."""
    itemsize = values.dtype.itemsize
    if (
        not settings.compression
        or values.dtype.kind not in "iuf"
        or values.size * itemsize < _SMALLEST_COMPRESSED_BYTES
    ):
        return {}
    return {"chunks": default_chunk_shape(values.shape, itemsize), **filter_options(settings.compression, itemsize)}


def write_coordinate(editor: Editor, path: str, values: LazyArray) -> None:
    for box in values.portions():
        portion = values.read(box)
        if portion.dtype.hasobject:
            portion = np.array([encoded(word) for word in portion.flat], object).reshape(portion.shape)
        with editor.step() as root:
            dataset = root[encoded(path)]
            dataset[index(box)] = portion
            dataset.id.close()


class StoredResult:
    """The data set for one result. It has no name until `link`, and gives its space back if released without one."""

    def __init__(self, editor: Editor, result: Result, settings: Settings) -> None:
        self.result = result
        self._editor = editor
        self._settings = settings
        self._storage = Storage(result, settings)
        with editor.step() as root:
            self._dataset = root.create_dataset(None, result.shape, result.dtype, **self._storage.options())
            self._offset = 0 if self._storage.chunk_shape else self._storage.offset(self._dataset)

    def writer(self) -> Sink:
        return self._storage.writer(self._editor, self._dataset)

    def link(self, member: str) -> None:
        """Marks the data set as ours and gives it its name. Call it once all values are written."""
        with self._editor.step() as root:
            # If the attributes were added before the values, they would break up the free space that a replaced data
            # set left, and the values would no longer fit there.
            self._dataset.attrs[VERSION_ATTRIBUTE] = __version__
            self._dataset.attrs[COMMAND_ATTRIBUTE] = encoded(self._settings.command).decode(errors="replace")
            for axis, name in enumerate(self.result.dims):
                if name:
                    self._dataset.dims[axis].label = encoded(name)
            root[encoded(member)] = self._dataset

    def release(self) -> None:
        self._editor.release(self._dataset)

    def copy_to(self, editor: Editor, member: str) -> None:
        """Copies the data set, which must be linked as `member`, to another file without decoding it.

        It works in short steps, so that Ctrl-C takes effect soon.
        """
        copy = StoredResult(editor, self.result, self._settings)
        size = self._storage.size
        try:
            if self._storage.chunk_shape:
                for box in chunk_boxes(self.result.shape, self._storage.chunk_shape):
                    store_chunks(editor, copy._dataset, [self._stored_chunk(member, tuple(span.start for span in box))])
            else:
                editor.draft.reserve(copy._offset + size)
                for at in range(0, size, COPY_BYTES):
                    data = os.pread(self._editor.draft.descriptor, min(COPY_BYTES, size - at), self._offset + at)
                    write_at(editor.draft.descriptor, data, copy._offset + at)
            copy.link(member)
        finally:
            copy.release()

    def _stored_chunk(self, member: str, start: Shape) -> StoredChunk:
        with self._editor.step() as root:
            _, chunk = h5py.h5d.open(root.id, encoded(member)).read_direct_chunk(start)
        return start, chunk
