"""A regular file that is open only while it is read, and that must stay as it was first seen."""

import mmap
import os
from typing import Any

from tensorcli.errors import TensorError


def unreadable(label: str, error: OSError) -> TensorError:
    return TensorError(f"{label}: cannot be read: {error.strerror or error}")


def truncated(label: str, needed: int, present: int) -> TensorError:
    return TensorError(
        f"{label}: truncated: it needs {needed:,} bytes and has {present:,}. Copy or write it again, to the end"
    )


class InputFile:
    """Copies, pickled ones too, start closed, so each reader holds its own descriptor."""

    def __init__(self, path: str, label: str, stamp: tuple[int, int]) -> None:
        self._descriptor = -1
        self.path = path
        self.label = label
        self._stamp = stamp
        self.size = stamp[0]

    @classmethod
    def seen(cls, label: str, status: os.stat_result) -> "InputFile":
        # Not `abspath`, which would cancel a `..` against a symbolic link.
        path = os.path.realpath(label) if ".." in label else os.path.abspath(label)
        # Device and inode numbers differ between the machines that share a folder.
        return cls(path, label, (status.st_size, status.st_mtime_ns))

    def copy(self) -> "InputFile":
        return InputFile(self.path, self.label, self._stamp)

    def __reduce__(self) -> tuple[Any, ...]:
        return InputFile, (self.path, self.label, self._stamp)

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

    def verify(self) -> None:
        try:
            status = os.stat(self._descriptor if self._descriptor >= 0 else self.path)
        except OSError as error:
            raise unreadable(self.path, error) from None
        if (status.st_size, status.st_mtime_ns) != self._stamp:
            raise self.changed("shrank" if status.st_size < self.size else "changed")

    def changed(self, how: str) -> TensorError:
        return TensorError(f"{self.label}: the file {how} while it was being read. Run again once nothing writes to it")

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer at the end of the file."""
        try:
            return os.pread(self.open(), size, min(offset, self.size))
        except OSError as error:
            raise unreadable(self.label, error) from None

    def read_into(self, target: memoryview, offset: int) -> None:
        try:
            while (count := os.preadv(self.open(), (target,), offset)) < len(target):
                if count == 0:
                    raise self.changed("shrank")
                target, offset = target[count:], offset + count
        except OSError as error:
            raise unreadable(self.label, error) from None

    def map(self, offset: int, size: int) -> tuple[mmap.mmap, int]:
        """A mapping of the pages that hold these bytes, and where in it they start."""
        descriptor, lead = self.open(), offset % mmap.ALLOCATIONGRANULARITY
        try:
            return mmap.mmap(descriptor, lead + size, access=mmap.ACCESS_READ, offset=offset - lead), lead
        except ValueError:
            raise self.changed("shrank") from None
        except OSError as error:
            raise unreadable(self.label, error) from None
