"""One result as a data set."""

import os
from collections.abc import Iterator

import h5py
import numpy as np

from tensorcli.arrays import Shape
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import Settings, stored_bytes
from tensorcli.formats.write.files import COPY_BYTES, write_at
from tensorcli.formats.write.hdf5.compression import ChunkWriter, chunk_boxes, dataset_options
from tensorcli.formats.write.hdf5.editing import Editor
from tensorcli.version import __version__

# This attribute also tells a later run that tensorcli wrote the data set, and so may replace it.
VERSION_ATTRIBUTE = "tensorcli_version"
COMMAND_ATTRIBUTE = "tensorcli_command"


class StoredResult:
    """The data set for one result. It has no name until `link`, and gives its space back if released without one.

    For an uncompressed data set, libhdf5 only allocates the bytes, and we write them to the file directly. That is safe
    because libhdf5 caches no file content when it works through a Python file object.
    """

    def __init__(self, editor: Editor, result: Result, settings: Settings) -> None:
        self._editor = editor
        self._result = result
        self._settings = settings
        self._size = stored_bytes(result)
        # Only chunks can be compressed, and a scalar or an empty array has none.
        self._codec = settings.compress if result.shape and self._size else None
        with editor.step() as root:
            if self._codec:
                options = dataset_options(result, self._codec)
                self._dataset = root.create_dataset(None, result.shape, result.dtype, **options)
            else:
                self._dataset = _allocated_but_not_filled(root, result)
                self._offset: int = self._dataset.id.get_offset() if self._size else 0

    def writer(self) -> Sink:
        draft = self._editor.draft
        if self._codec:
            return ChunkWriter(self._result, self._codec, self._settings.threads, draft.folder, self._store_chunk)
        draft.reserve(self._offset + self._size)
        return contiguous_writer(self._result, draft.descriptor, self._offset, draft.folder)

    def link(self, member: str) -> None:
        """Adds the attributes and gives the data set its name. Call it once all values are written."""
        with self._editor.step() as root:
            # If the attributes were added before the values, they would break up the free space that a replaced data
            # set left, and the values would no longer fit there.
            self._dataset.attrs[VERSION_ATTRIBUTE] = __version__
            self._dataset.attrs[COMMAND_ATTRIBUTE] = encoded(self._settings.command).decode(errors="replace")
            for axis, name in enumerate(self._result.dims):
                if name:
                    self._dataset.dims[axis].label = encoded(name)
            root[encoded(member)] = self._dataset

    def release(self) -> None:
        self._editor.release(self._dataset)

    def copy_to(self, editor: Editor, member: str) -> None:
        """Copies the data set, which must be linked as `member`, to another file without decoding it.

        It works in short steps, so that Ctrl-C takes effect soon.
        """
        copy = StoredResult(editor, self._result, self._settings)
        try:
            if self._codec:
                for start, chunk in self._stored_chunks(member):
                    copy._store_chunk(start, chunk)
            else:
                editor.draft.reserve(copy._offset + self._size)
                for at in range(0, self._size, COPY_BYTES):
                    data = os.pread(self._editor.draft.descriptor, min(COPY_BYTES, self._size - at), self._offset + at)
                    write_at(editor.draft.descriptor, data, copy._offset + at)
            copy.link(member)
        finally:
            copy.release()

    def _store_chunk(self, start: Shape, chunk: bytes) -> None:
        with self._editor.step():
            self._dataset.id.write_direct_chunk(start, chunk)

    def _stored_chunks(self, member: str) -> Iterator[tuple[Shape, bytes]]:
        for box in chunk_boxes(self._result):
            start = tuple(span.start for span in box)
            with self._editor.step() as root:
                _, chunk = h5py.h5d.open(root.id, encoded(member)).read_direct_chunk(start)
            yield start, chunk


def _allocated_but_not_filled(root: h5py.File, result: Result) -> h5py.Dataset:
    # `create_dataset` would ignore these properties for a scalar.
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    properties.set_obj_track_times(False)
    stored_type = h5py.h5t.py_create(np.dtype(result.dtype), logical=True)
    space = h5py.h5s.create_simple(result.shape)
    return h5py.Dataset(h5py.h5d.create(root.id, None, stored_type, space, properties))
