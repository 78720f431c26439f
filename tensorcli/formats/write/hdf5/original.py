"""The file at an HDF5 output's name: whether it is HDF5, whether it has a writer, and whether it has changed."""

import fcntl
import glob
import os
import stat
from contextlib import suppress
from typing import Self

from tensorcli.errors import TensorError
from tensorcli.formats.hdf5_bytes import FILE_OK, SWMR_WRITE_ACCESS, WRITE_ACCESS, Superblock, find_superblock
from tensorcli.formats.write.files import FileChanged, lock_if_supported, status_of, version_of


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
            superblock = find_superblock(self._read, self._status.st_size)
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

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def _close(self) -> None:
        if self._status is not None:
            os.close(self.descriptor)

    def _refuse_if_locked(self) -> None:
        try:
            lock_if_supported(self.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._in_use() from None
        lock_if_supported(self.descriptor, fcntl.LOCK_UN)

    def _refuse_if_flagged(self, superblock: Superblock) -> None:
        """Since 1.10, libhdf5 sets a flag in every version of the superblock while it writes, with locks or without."""
        if superblock.version < 2 and superblock.flags == WRITE_ACCESS | FILE_OK:
            # Up to 1.6 it set these two in every file, and never cleared them.
            if _has_local_writer(self._path):
                raise self._in_use()
        elif superblock.flags & (WRITE_ACCESS | SWMR_WRITE_ACCESS):
            raise TensorError(
                f"{self._label}: it is marked as open for writing by another program; close it there first, or choose "
                "another name. If that program has crashed, run `h5clear -s` on the file to clear the mark"
            )

    def _in_use(self) -> TensorError:
        return TensorError(f"{self._label}: another program has it open for writing; close it there first")


def _has_local_writer(path: str) -> bool:
    """Whether Linux shows a process with `path` open for writing. A descriptor's link has the mode of its opening."""
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(link) == path and os.lstat(link).st_mode & stat.S_IWUSR:
                return True
    return False
