"""Runs libhdf5 on a draft.

libhdf5 cannot open a file that has no name, so it reaches the draft through a Python object. It can crash when a write
fails while it closes something, so that object never fails, and failures are raised once libhdf5 has returned.
Signals wait too, since a handler that raised inside one of its methods would make that method fail.
"""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h5py

from tensorcli.errors import TensorError
from tensorcli.formats.hdf5_bytes import apply_patches
from tensorcli.formats.write.draft import Draft
from tensorcli.formats.write.files import write_at
from tensorcli.formats.write.signals import signals_deferred


class _UnfailingFile(io.RawIOBase):
    """A file object that records its first error in `failure` instead of raising it.

    From then on it keeps writes in memory, because libhdf5 may read them back.
    """

    def __init__(self, descriptor: int) -> None:
        self.failure: OSError | None = None
        self._descriptor = descriptor
        self._position = 0
        self._unwritten: list[tuple[int, bytes]] = []

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += os.fstat(self._descriptor).st_size
        self._position = offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        start = self._position
        view[:] = bytes(len(view))
        with self._recording_failure():
            os.preadv(self._descriptor, [view], start)
        apply_patches(view, start, self._unwritten)
        self._position += len(view)
        return len(view)

    def write(self, data: Any) -> int:
        if self.failure is None:
            with self._recording_failure():
                write_at(self._descriptor, data, self._position)
        if self.failure is not None:
            self._unwritten.append((self._position, bytes(data)))
        self._position += len(data)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        with self._recording_failure():
            os.ftruncate(self._descriptor, size)
        return size

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # The traceback would keep libhdf5's buffer, which is about to be freed.
            self.failure = self.failure or error.with_traceback(None)


class Editor:
    """An HDF5 file in a draft. Use its h5py objects only inside `with editor.step()`."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._storage = _UnfailingFile(draft.descriptor)
        self._root: h5py.File | None = None

    def create(self, **options: Any) -> None:
        """`options` are those of `h5py.File`."""
        with self._guarded():
            self._root = h5py.File(self._storage, "w", **options)

    def open(self) -> None:
        """Opens what the draft holds, unless it is open already."""
        with self._guarded():
            if self._root is None:
                self._root = h5py.File(self._storage, "r+")

    @contextmanager
    def step(self) -> Iterator[h5py.File]:
        """Yields the file, and raises any write error at the end.

        Keep steps short: Ctrl-C waits until a step ends, and on a full disk the step's writes pile up in memory.
        """
        if self._storage.failure is not None:
            raise self._storage.failure
        with self._guarded():
            yield self._root

    def release(self, dataset: h5py.Dataset) -> None:
        """Closes a data set now, since that may write. A failure shows in the next step or in `finish`."""
        with signals_deferred():
            if self._root is not None:
                dataset.id.close()

    def finish(self) -> None:
        """Closes the HDF5 file, which completes the draft, and raises any write error. `close` ignores such errors."""
        with self._guarded():
            if self._root is not None:
                self._root.close()
                self._root = None

    def close(self) -> None:
        with suppress(OSError):
            self.finish()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with signals_deferred(), library_errors():
            yield
        if self._storage.failure is not None:
            raise self._storage.failure


@contextmanager
def library_errors() -> Iterator[None]:
    """Turns libhdf5's failures, which h5py raises as any of several types, into OSError."""
    try:
        yield
    except TensorError:
        raise
    except (OSError, RuntimeError, ValueError, TypeError, LookupError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        # Only the text tells that libhdf5 ran out of memory.
        if re.search("memory allocation failed|(unable to|can't) allocate (memory|.*buffer)", str(error)):
            raise OSError(errno.ENOMEM, str(error)) from error
        raise OSError(f"HDF5 reports: {error}") from error
