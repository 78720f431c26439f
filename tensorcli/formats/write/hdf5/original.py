"""The file at an HDF5 output's name: whether it is HDF5, whether it has a writer, and whether it has changed."""

import fcntl
import glob
import os
import stat
from contextlib import suppress
from typing import Self

from tensorcli.errors import TensorError
from tensorcli.formats.write.files import FileChanged, lock_if_supported, status_of, version_of

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SMALLEST_USER_BLOCK = 512
_VERSION_OFFSET = 8
# Where the file consistency flags start in superblocks of versions 0 and 1, and in later ones.
_OLD_FLAGS_OFFSET = 20
_FLAGS_OFFSET = 11
_WRITE_ACCESS = 0x01
_FILE_OK = 0x02
_SWMR_WRITE_ACCESS = 0x04


class Original:
    """A record of what is at `path` now, which may be nothing. It raises if the file is open for writing.

    As a context manager, it turns an OSError into FileChanged if the file has changed, since that is the likely cause.
    """

    def __init__(self, path: str, label: str) -> None:
        self._path = path
        self._label = label
        # Holding the file open also keeps its inode number from passing to a successor.
        self.descriptor = -1
        self._status: os.stat_result | None = None
        self.is_hdf5 = False
        found = status_of(path)
        if found is None or not stat.S_ISREG(found.st_mode):
            return
        self.descriptor = os.open(path, os.O_RDONLY)
        try:
            self._status = os.fstat(self.descriptor)
            superblock = _read_superblock(self.descriptor, self._status.st_size)
            self.is_hdf5 = superblock is not None
            self._refuse_if_locked()
            if superblock is not None:
                self._refuse_if_flagged(superblock)
        except BaseException:
            os.close(self.descriptor)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if isinstance(error, OSError):
                self.check_unchanged()
        finally:
            self._close()

    def check_unchanged(self) -> None:
        """Raises FileChanged if the file differs from when this record was made."""
        # Opening the file again makes a network file system ask its server, where a stat may come from a cache.
        current = Original(self._path, self._label)
        current._close()
        before = self._status
        after = current._status
        if version_of(before) != version_of(after):
            raise FileChanged(in_place=before is not None and after is not None and before.st_ino == after.st_ino)

    def _close(self) -> None:
        if self._status is not None:
            os.close(self.descriptor)

    def _refuse_if_locked(self) -> None:
        try:
            lock_if_supported(self.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._in_use() from None
        lock_if_supported(self.descriptor, fcntl.LOCK_UN)

    def _refuse_if_flagged(self, superblock: bytes) -> None:
        """Since 1.10, libhdf5 sets a flag in every version of the superblock while it writes, with locks or without."""
        is_old = superblock[_VERSION_OFFSET] < 2
        flags = superblock[_OLD_FLAGS_OFFSET if is_old else _FLAGS_OFFSET]
        if is_old and flags == _WRITE_ACCESS | _FILE_OK:
            # Up to 1.6 it set these two in every file, and never cleared them.
            if _has_local_writer(self._path):
                raise self._in_use()
        elif flags & (_WRITE_ACCESS | _SWMR_WRITE_ACCESS):
            raise TensorError(
                f"{self._label}: it is marked as open for writing by another program; close it there first, or choose "
                "another name. If that program has crashed, run `h5clear -s` on the file to clear the mark"
            )

    def _in_use(self) -> TensorError:
        return TensorError(f"{self._label}: another program has it open for writing; close it there first")


def _read_superblock(descriptor: int, size: int) -> bytes | None:
    """Its first bytes. It starts the file, or follows a user block whose size is a power of two."""
    length = _OLD_FLAGS_OFFSET + 1
    offset = 0
    while offset < size:
        start = os.pread(descriptor, length, offset)
        if start.startswith(_SIGNATURE):
            return start.ljust(length, b"\0")
        offset = max(_SMALLEST_USER_BLOCK, 2 * offset)
    return None


def _has_local_writer(path: str) -> bool:
    """Whether Linux shows a process with `path` open for writing. A descriptor's link has the mode of its opening."""
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(link) == path and os.lstat(link).st_mode & stat.S_IWUSR:
                return True
    return False
