"""A regular file that is open only while it is read, and that must stay as it was first seen or only grow."""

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
    """Copies, pickled ones too, start closed, so each reader holds its own descriptor."""

    def __init__(self, path: str, label: str, stamp: tuple[int, int], is_growing: bool = False) -> None:
        self._descriptor = -1
        self.path = path
        self.label = label
        self._stamp = stamp
        self.size = stamp[0]
        # A writer is appending to it and leaves what is there alone.
        self.is_growing = is_growing

    @classmethod
    def seen(cls, label: str, status: os.stat_result) -> "InputFile":
        # Not `abspath`, which would cancel a `..` against a symbolic link.
        path = os.path.realpath(label) if ".." in label else os.path.abspath(label)
        # Device and inode numbers differ between the machines that share a folder.
        return cls(path, label, (status.st_size, status.st_mtime_ns))

    def copy(self) -> "InputFile":
        return InputFile(self.path, self.label, self._stamp, self.is_growing)

    def unchecked(self) -> "InputFile":
        """A copy that does not mind growth."""
        return InputFile(self.path, self.label, self._stamp, is_growing=True)

    def see_again(self, is_growing: bool) -> None:
        """Holds the file to its present state from now on. No values may have been read yet."""
        status = self.status()
        self._stamp = status.st_size, status.st_mtime_ns
        self.size = status.st_size
        self.is_growing = is_growing

    def __reduce__(self) -> tuple[Any, ...]:
        return InputFile, (self.path, self.label, self._stamp, self.is_growing)

    def open(self) -> int:
        """The descriptor. Call it once before several threads read."""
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
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    __del__ = close

    def status(self) -> os.stat_result:
        try:
            return os.stat(self._descriptor if self._descriptor >= 0 else self.path)
        except OSError as error:
            raise unreadable(self.path, error) from None

    def verify(self) -> None:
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
            # Some file systems give less than they have.
            while len(data) < size and offset + len(data) < self.size:
                more = os.pread(self.open(), size - len(data), offset + len(data))
                if not more:
                    break
                data += more
        except OSError as error:
            raise unreadable(self.label, error) from None
        return data

    def read_into(self, target: memoryview, offset: int) -> None:
        try:
            while (count := os.preadv(self.open(), (target,), offset)) < len(target):
                if count == 0:
                    raise self.changed("shrank")
                target, offset = target[count:], offset + count
        except OSError as error:
            raise unreadable(self.label, error) from None

    def map(self, offset: int, size: int) -> tuple[mmap.mmap, int] | None:
        """A mapping of the pages that hold these bytes, and where in it they start; None if they must be read."""
        descriptor, lead = self.open(), offset % mmap.ALLOCATIONGRANULARITY
        try:
            return mmap.mmap(descriptor, lead + size, access=mmap.ACCESS_READ, offset=offset - lead), lead
        except ValueError:
            raise self.changed("shrank") from None
        except OSError:
            # File systems without mappings refuse with all sorts of errors, and a read shows any real one again.
            return None
