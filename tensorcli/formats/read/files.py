"""Input files. Each is open only while it is being read, and is checked for changes since it was first seen."""

import mmap
import os
from typing import Any

from tensorcli.errors import ShortageError, TensorError, shortage


def unreadable(label: str, error: OSError) -> TensorError:
    if lack := shortage(error):
        return ShortageError(f"{label}: {lack}")
    return TensorError(f"{label}: cannot be read: {error.strerror or error}")


def truncated(label: str, needed: int, present: int) -> TensorError:
    return TensorError(
        f"{label}: truncated: it needs {needed:,} bytes and has {present:,}. Its writer is not done, or stopped early"
    )


class InputFile:
    """A regular file, with the size and modification time (its stamp) that it must keep.

    It opens itself on the first read. Copies, pickled ones too, start closed, so each reader has its own descriptor.
    """

    def __init__(self, path: str, label: str, stamp: tuple[int, int], is_growing: bool = False) -> None:
        self._descriptor = -1
        self.path = path
        self.label = label
        self._stamp = stamp
        self.size = stamp[0]
        # Whether a writer is appending to the file. If so, the stamp may change as long as the file does not shrink.
        self.is_growing = is_growing

    @classmethod
    def seen(cls, label: str, status: os.stat_result) -> InputFile:
        """The file at the path `label`, stamped with `status`."""
        # `abspath` drops "link/.." without following the link, which could name another file.
        path = os.path.realpath(label) if ".." in label else os.path.abspath(label)
        # The stamp leaves out device and inode numbers, which differ between machines that share a folder.
        return cls(path, label, (status.st_size, status.st_mtime_ns))

    def copy(self) -> InputFile:
        return InputFile(self.path, self.label, self._stamp, self.is_growing)

    def unchecked(self) -> InputFile:
        """A copy that accepts any change but shrinking."""
        return InputFile(self.path, self.label, self._stamp, is_growing=True)

    def see_again(self, is_growing: bool) -> None:
        """Takes a new stamp from the file as it is now. Call it only before any values have been read."""
        status = self.status()
        self._stamp = status.st_size, status.st_mtime_ns
        self.size = status.st_size
        self.is_growing = is_growing

    def __reduce__(self) -> tuple[Any, ...]:
        return InputFile, (self.path, self.label, self._stamp, self.is_growing)

    def open(self) -> int:
        """Returns the descriptor, opening the file if need be.

        That is not thread-safe, so call it before threads read.
        """
        if self._descriptor < 0:
            try:
                self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            except OSError as error:
                raise unreadable(self.path, error) from None
            try:
                self.verify()
            except TensorError:
                self.close()
                raise
        return self._descriptor

    def close(self) -> None:
        descriptor = self._descriptor
        self._descriptor = -1
        if descriptor >= 0:
            os.close(descriptor)

    __del__ = close

    def status(self) -> os.stat_result:
        try:
            return os.stat(self._descriptor if self._descriptor >= 0 else self.path)
        except OSError as error:
            raise unreadable(self.path, error) from None

    def verify(self) -> None:
        """Raises if the file has changed since it was stamped."""
        status = self.status()
        if status.st_size < self.size:
            raise self.changed("shrank")
        if not self.is_growing and (status.st_size, status.st_mtime_ns) != self._stamp:
            raise self.changed("changed")

    def changed(self, how: str) -> TensorError:
        return TensorError(f"{self.label}: the file {how} while it was being read. Run again once nothing writes to it")

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer at the end of the file."""
        data = b""
        try:
            # Some file systems return fewer bytes than asked for even before the end of the file.
            while len(data) < size and offset + len(data) < self.size:
                more = os.pread(self.open(), size - len(data), offset + len(data))
                if not more:
                    break
                data += more
        except OSError as error:
            raise unreadable(self.label, error) from None
        return data

    def read_into(self, target: memoryview, offset: int) -> None:
        """Fills all of `target` from `offset` on, or raises."""
        try:
            while (count := os.preadv(self.open(), (target,), offset)) < len(target):
                if count == 0:
                    raise self.changed("shrank")
                target = target[count:]
                offset += count
        except OSError as error:
            raise unreadable(self.label, error) from None

    def map(self, offset: int, size: int) -> tuple[mmap.mmap, int] | None:
        """Maps the pages that hold these bytes. Returns the mapping and their offset in it, or None if it cannot."""
        descriptor = self.open()
        lead = offset % mmap.ALLOCATIONGRANULARITY
        try:
            return mmap.mmap(descriptor, lead + size, access=mmap.ACCESS_READ, offset=offset - lead), lead
        except ValueError:
            raise self.changed("shrank") from None
        except OSError:
            # File systems that cannot map refuse with all sorts of errors. The caller then reads instead, which brings
            # up any real error again.
            return None
