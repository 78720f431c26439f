"""Opening a file in libhdf5, whether or not a writer has it open, and naming the cause when libhdf5 fails."""

import io
import os
import sys
from collections.abc import Mapping
from contextlib import closing
from enum import Enum, auto
from functools import cache
from typing import Any

import h5py

from tensorcli.errors import ShortageError, TensorError, present_shortage, shortage
from tensorcli.formats.hdf5_bytes import SWMR_WRITE_ACCESS, WRITE_ACCESS, apply_patches, find_superblock
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import watchdog

LIBRARY_ERRORS = (OSError, RuntimeError, ValueError, TypeError, LookupError, OverflowError, MemoryError)


class _Writer(Enum):
    """The kind of writer that the superblock's flags show. A writer that was killed leaves its flag set."""

    NONE = auto()
    # In the older formats libhdf5 sets the flag, but opens the file regardless of it.
    UNENFORCED = auto()
    EXCLUSIVE = auto()
    # Single writer, multiple readers: it only appends, in an order that keeps the file readable at every moment.
    SWMR = auto()


def _writer(file: InputFile) -> _Writer:
    superblock = find_superblock(file.read, file.size)
    if superblock is None or not superblock.flags & WRITE_ACCESS:
        return _Writer.NONE
    if superblock.version < 3:
        return _Writer.UNENFORCED
    return _Writer.SWMR if superblock.flags & SWMR_WRITE_ACCESS else _Writer.EXCLUSIVE


class _Stream(io.RawIOBase):
    """The file as a Python stream of `size` bytes, with `patches` (bytes by offset) laid over its content.

    libhdf5 ignores a writer's flag when it reads through a Python stream.
    """

    def __init__(self, file: InputFile, size: int, patches: Mapping[int, bytes]) -> None:
        self._file = file.copy()
        self._size = size
        self._patches = patches
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        start = self._position
        # h5py does not look at the count, and libhdf5 expects zeros past the end.
        target[:] = self._file.read(start, len(target)).ljust(len(target), b"\0")
        apply_patches(target, start, self._patches.items())
        self._position += len(target)
        return len(target)


def open_patched(file: InputFile, patches: Mapping[int, bytes]) -> h5py.File:
    """Opens a second handle on a file, which sees `patches` in place of the file's bytes. They may change later."""
    # The superblock of a growing file can claim more than is there yet, so the stream must not seem to end.
    return h5py.File(_Stream(file, sys.maxsize, patches), "r")


def open_root(file: InputFile) -> h5py.File:
    """Opens the file for reading."""
    with closing(file.copy()) as own:
        return _open(file, _writer(own))


def open_afresh(file: InputFile) -> h5py.File:
    """Like `open_root`, but first stamps the file anew, and allows it to grow if a SWMR writer has it open."""
    # Since it was first stamped, the file may have grown or been closed by its writer, so do not check it.
    with closing(file.unchecked()) as current:
        writer = _writer(current)
    file.see_again(is_growing=writer is _Writer.SWMR)
    return _open(file, writer)


@cache
def _plain_access() -> h5py.h5p.PropFAID:
    """libhdf5 shares one handle per file and driver within a process and refuses a second lock setting for it.

    So the stdio driver keeps ours apart from the caller's own h5py.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_fapl_stdio()
    access.set_file_locking(False, ignore_when_disabled=False)
    return access


def _open(file: InputFile, writer: _Writer) -> h5py.File:
    """It takes no locks, since network and read-only folders refuse them."""
    if file.is_growing:
        try:
            root = h5py.File(file.path, "r", swmr=True, locking=False)
        except OSError:
            # SWMR needs the default driver. If the caller's own h5py has the file open too, the lock setting must match
            # that one's.
            root = h5py.File(file.path, "r", swmr=True)
    elif writer is _Writer.EXCLUSIVE:
        root = h5py.File(_Stream(file, file.size, {}), "r")
    else:
        root = h5py.File(h5py.h5f.open(os.fsencode(file.path), h5py.h5f.ACC_RDONLY, _plain_access()))
    try:
        file.copy().verify()
    except TensorError:
        root.close()
        raise
    return root


class library_errors:
    """Turns the many error types of h5py into a TensorError about `label`, and has the watchdog cover crashes.

    Opening one array enters it a dozen times, and a generator would take several times as long.
    """

    def __init__(self, label: str, file: InputFile | None = None) -> None:
        self._label = label
        self._file = file

    def __enter__(self) -> None:
        watchdog.watch(self._label)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        watchdog.unwatch()
        if isinstance(error, LIBRARY_ERRORS) and not isinstance(error, TensorError):
            raise unreadable_part(self._label, self._file, error, "HDF5 cannot read it") from None


def unreadable_part(label: str, file: InputFile | None, error: Exception, finding: str) -> TensorError:
    """The error to raise when a library fails on part of a file.

    It blames a shortage, a change to the file or an active writer if there is one, and otherwise reports `finding`.
    """
    if lack := shortage(error) or present_shortage():
        return ShortageError(f"{label}: {lack}")
    if file is not None:
        try:
            with closing(file.copy()) as own:
                writer = _writer(own)
        except TensorError as change:
            return change
        if writer is not _Writer.NONE:
            return TensorError(
                f"{label}: the file is marked as open for writing, and HDF5 cannot read what is there so far. "
                "Run again once its writer has flushed or closed it"
            )
    cause = str(error.args[-1]) if error.args else type(error).__name__
    return TensorError(f"{label}: {finding}: {cause}")
