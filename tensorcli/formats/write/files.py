"""Files that stay out of sight until they are whole, and plain words for what goes wrong with them."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tensorcli.errors import TensorError

COPY_BYTES = 8 << 20
_OPEN_FILES = "/proc/self/fd"
_FIXES = {
    errno.ENOSPC: "free some space or write to another disk",
    errno.EDQUOT: "free some of your quota or write to another disk",
    errno.EFBIG: "raise the file size limit (ulimit -f) or write to another disk",
    errno.EACCES: "change the permissions of the file or its folder, or write elsewhere",
    errno.ENOTDIR: "part of the path is a file, so choose another folder",
    errno.ENAMETOOLONG: "choose a shorter name",
    errno.EMFILE: "raise the limit on open files (ulimit -n)",
}


@contextmanager
def explaining_failures(label: str) -> Iterator[None]:
    """Turns the system's errors into TensorErrors about `label`. A closed pipe stays what it is."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else str(error)
        fix = _FIXES.get(error.errno or 0, "write elsewhere")
        raise TensorError(f"{label}: cannot write: {cause}; {fix}") from error


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def write_at(descriptor: int, data: Any, offset: int) -> None:
    """Writes all of a C-contiguous buffer."""
    rest = memoryview(data).cast("B")
    while rest:
        count = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[count:], offset + count


def read_pieces(descriptor: int, piece_bytes: int = COPY_BYTES) -> Iterator[bytes]:
    offset = 0
    while piece := os.pread(descriptor, piece_bytes, offset):
        yield piece
        offset += len(piece)


def require_space(descriptor: int, size: int) -> None:
    disk = os.fstatvfs(descriptor)
    free = disk.f_bavail * disk.f_frsize
    # Some network file systems report no blocks at all.
    if disk.f_blocks and size > free:
        raise OSError(f"it needs {size / 2**20:,.1f} MiB and the disk has {free / 2**20:,.1f} MiB free")


def _hidden_name(folder: str) -> str:
    return os.path.join(folder, f".tensorcli-{os.urandom(8).hex()}.tmp")


def _create(folder: str, mode: int) -> tuple[int, str | None]:
    """A new file and its name. Where the system allows it has none, so that not even kill -9 can leave it behind."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        # Not every file system has these; any other cause of failure comes up again below.
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), None
    name = _hidden_name(folder)
    return os.open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode), name


def temporary_folder() -> str:
    return os.environ.get("TMPDIR") or "/tmp"


def open_scratch(folder: str) -> int:
    """The descriptor of a file that vanishes when it is closed."""
    descriptor, name = _create(folder, 0o600)
    if name is not None:
        os.unlink(name)
    return descriptor


class Draft:
    """The next content of `path`, which has no symbolic links in it.

    If `path` is a pipe or a device, publishing sends the content there.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        old = status_of(path)
        self.special = old is not None and not stat.S_ISREG(old.st_mode)
        # Missing folders are made only on publishing, so that a failure leaves none.
        self.folder = temporary_folder() if self.special else os.path.dirname(path)
        while not os.path.exists(self.folder) and not self.special:
            self.folder = os.path.dirname(self.folder)
        # The draft of a private file must be private too.
        self.descriptor, self._name = _create(self.folder, 0o666 if old is None else old.st_mode & 0o666)
        self.unnamed = self._name is None

    def reserve(self, size: int) -> None:
        """Refuses to go on unless the file can grow to `size` bytes."""
        growth = size - os.fstat(self.descriptor).st_size
        require_space(self.descriptor, growth)
        # ext4 writes faster to allocated blocks, and does not stop to flush them on a rename over another file.
        # Network file systems, which have no unnamed files, would imitate the call by writing to every block.
        if self.unnamed and growth >= 1 << 20:
            with suppress(OSError):
                os.posix_fallocate(self.descriptor, size - growth, growth)

    def copy_from(self, source: int) -> None:
        """Fills the empty draft with a file's content, sharing its blocks where the file system can."""
        offset = 0
        if hasattr(os, "copy_file_range"):
            while count := os.copy_file_range(source, self.descriptor, 8 * COPY_BYTES, offset, offset):
                offset += count
        else:
            for piece in read_pieces(source):
                write_at(self.descriptor, piece, offset)
                offset += len(piece)

    def publish(self, durable: bool = False) -> None:
        """Puts the content under its name in one step; if `durable`, only once it has reached the disk."""
        if self.special:
            with open(self.path, "wb") as device:
                device.writelines(read_pieces(self.descriptor))
            return
        if durable:
            os.fsync(self.descriptor)
        # A network file system may report a failed write only on a close.
        os.close(os.dup(self.descriptor))
        if (old := status_of(self.path)) is not None:
            self._take_permissions(old)
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        if self._name is None:
            with suppress(FileExistsError):
                return self._link(self.path)
            # A link cannot replace a file, so the draft has a name of its own for a moment.
            self._name = _hidden_name(self.folder)
            self._link(self._name)
        os.replace(self._name, self.path)
        self._name = None

    def close(self) -> None:
        if self._name is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._name)
        # Whatever a close could report now concerns content that is being thrown away.
        with suppress(OSError):
            os.close(self.descriptor)

    def _link(self, name: str) -> None:
        # The absolute path makes the kernel ignore `src_dir_fd`, but without one Python does not follow the link.
        os.link(f"{_OPEN_FILES}/{self.descriptor}", name, src_dir_fd=self.descriptor, follow_symlinks=True)

    def _take_permissions(self, old: os.stat_result) -> None:
        # Only root may give a file away, and some file systems have neither owners nor modes.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(self.descriptor, owner, group)
        with suppress(OSError):
            os.fchmod(self.descriptor, old.st_mode & 0o777)
