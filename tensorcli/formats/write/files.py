"""The file operations that all outputs share, and plain words for what goes wrong with them."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tensorcli.errors import TensorError

COPY_BYTES = 8 << 20
OPEN_FILES = "/proc/self/fd"
_FIXES = {
    errno.ENOSPC: "free some space or write to another disk",
    errno.EDQUOT: "free some of your quota or write to another disk",
    errno.EFBIG: "raise the file size limit (ulimit -f) or write to another disk",
    errno.EACCES: "change the permissions of the file or its folder, or write elsewhere",
    errno.ENOTDIR: "part of the path is a file, so choose another folder",
    errno.ENAMETOOLONG: "choose a shorter name",
    errno.EMFILE: "raise the limit on open files (ulimit -n)",
    errno.ENFILE: "close other programs, or raise the system's limit on open files",
    errno.ENOMEM: "lower --memory or --threads, or free some memory",
}
# 524 is the kernel's own ENOTSUPP, which some cluster file systems let through.
UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, 524)


class FileChanged(Exception):
    """The file that a draft was made from has changed. `in_place` means edited, not replaced, created or removed."""

    def __init__(self, in_place: bool) -> None:
        self.in_place = in_place


@contextmanager
def explaining_failures(label: str) -> Iterator[None]:
    """Turns an OSError into a TensorError about `label`. BrokenPipeError passes through, to end the run quietly."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        fix = _FIXES.get(error.errno or 0, "write elsewhere")
        raise TensorError(f"{label}: cannot write: {cause_of(error)}; {fix}") from error


def cause_of(error: OSError) -> str:
    return os.strerror(error.errno).lower() if error.errno else str(error)


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def version_of(status: os.stat_result | None) -> tuple[int, ...] | None:
    """A value that changes when the file is written to or replaced."""
    if status is None:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def write_at(descriptor: int, data: Any, offset: int) -> None:
    """Writes all of a C-contiguous buffer."""
    rest = memoryview(data).cast("B")
    while rest:
        count = os.pwrite(descriptor, rest, offset)
        rest = rest[count:]
        offset += count


def read_buffers(descriptor: int, buffer_bytes: int = COPY_BYTES) -> Iterator[bytes]:
    """Yields a whole file, `buffer_bytes` at a time."""
    offset = 0
    while data := os.pread(descriptor, buffer_bytes, offset):
        yield data
        offset += len(data)


def copy_content(source: int, target: int) -> None:
    """Fills an empty file with all the bytes of another."""
    import shutil

    with open(source, "rb", closefd=False) as reader, open(target, "wb", closefd=False) as writer:
        reader.seek(0)
        writer.seek(0)
        shutil.copyfileobj(reader, writer, 1 << 20)
    expected = os.fstat(source).st_size
    copied = os.fstat(target).st_size
    if copied != expected:
        raise OSError(f"a copy of {expected:,} bytes came out as {copied:,}")


def sync(descriptor: int) -> None:
    """Waits until a file or folder is on the disk. It does nothing on a file system that cannot sync."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, *UNSUPPORTED):
            raise
    # On macOS fsync stops at the drive's cache. Not all of its file systems have the stronger call.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def lock_if_supported(descriptor: int, operation: int) -> None:
    """`flock`, which does nothing on a file system without locks."""
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, *UNSUPPORTED):
            raise


def require_space(descriptor: int, size: int) -> None:
    """Raises OSError unless the disk that holds this open file has `size` bytes free."""
    disk = os.fstatvfs(descriptor)
    free = disk.f_bavail * disk.f_frsize
    # Some network file systems report no blocks at all.
    if disk.f_blocks and size > free:
        raise OSError(f"it needs {size / 2**20:,.1f} MiB and the disk has {free / 2**20:,.1f} MiB free")


def allocate(descriptor: int, offset: int, size: int) -> None:
    """Allocates part of a file that has no name, if the system can. ext4 writes faster to allocated blocks.

    On network file systems, which we recognize by their lack of unnamed files, the C library would imitate the call by
    writing to every block.
    """
    if size >= 1 << 20 and hasattr(os, "posix_fallocate") and os.fstat(descriptor).st_nlink == 0:
        with suppress(OSError):
            os.posix_fallocate(descriptor, offset, size)


def hidden_name(folder: str) -> str:
    return os.path.join(folder, f".tensorcli-{os.urandom(8).hex()}.tmp")


def create_hidden(folder: str, mode: int) -> tuple[int, str | None]:
    """Creates a file in `folder`, and returns its descriptor and its name.

    Where the system allows, the file has no name (None), so that not even kill -9 can leave it behind.
    """
    if hasattr(os, "O_TMPFILE") and os.path.isdir(OPEN_FILES):
        # Not every file system has unnamed files. Any other cause of failure comes up again below.
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), None
    name = hidden_name(folder)
    return os.open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode), name


def temporary_folder() -> str:
    return os.environ.get("TMPDIR") or "/tmp"


def open_scratch(folder: str) -> int:
    """The descriptor of a file that vanishes when it is closed."""
    descriptor, name = create_hidden(folder, 0o600)
    if name is not None:
        os.unlink(name)
    return descriptor
