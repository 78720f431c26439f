"""Keeps writers of one HDF5 file apart."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from tensorcli.errors import TensorError
from tensorcli.formats.write.files import Draft, status_of


@contextmanager
def sole_publisher(draft: Draft) -> Iterator[None]:
    """Waits until no other run is publishing the draft's file.

    The file itself cannot carry the lock: it may not exist yet, and libhdf5's readers lock it too. Its folder can, and
    that leaves nothing behind. A folder's lock may not reach other machines, though, so the file systems without
    unnamed files, which include the networked ones, get a lock file.
    """
    folder, name = os.path.split(draft.path)
    os.makedirs(folder, exist_ok=True)
    path = folder if draft.unnamed else os.path.join(folder, f".{name}.lock")
    while True:
        descriptor = os.open(path, os.O_RDONLY if draft.unnamed else os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(descriptor, fcntl.LOCK_EX)
            # The run before may have removed the lock file that this one was waiting on.
            current = status_of(path)
            if current and os.path.samestat(current, os.fstat(descriptor)):
                try:
                    yield
                finally:
                    if not draft.unnamed:
                        os.unlink(path)
                return
        finally:
            os.close(descriptor)


@contextmanager
def kept_from_editors(path: str, label: str) -> Iterator[int]:
    """A descriptor that holds a libhdf5 reader's lock. What another program is changing in place cannot be copied."""
    with open(path, "rb", buffering=0) as file:
        try:
            _lock(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TensorError(f"{label}: another program has it open for writing; close it there first") from None
        yield file.fileno()


def _lock(descriptor: int, operation: int) -> None:
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        # As in libhdf5, a file system that is mounted without locks is still usable.
        if error.errno not in (errno.ENOSYS, errno.EOPNOTSUPP):
            raise
