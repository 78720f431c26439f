"""Copies a finished draft into a file that cannot be replaced by a rename, such as one mounted into a container.

The old content is given up only once the new is on the disk under a name of its own, which stays until the copy is on
the disk too. The file is emptied first, so that a crash leaves it short, and never a mix of old and new that loads.
"""

import errno
import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress

from tensorcli.errors import TensorError
from tensorcli.formats.write.files import (
    FileChanged,
    cause_of,
    copy_content,
    lock_if_supported,
    require_space,
    sync,
    version_of,
)
from tensorcli.formats.write.signals import signals_deferred

_LOCK_WAIT_S = 5.0


def overwrite(draft: int, draft_name: str, path: str, check: Callable[[], None] | None) -> None:
    """Copies the open file `draft`, which must be synced, into `path`. `check` raises if `path` may not be replaced."""
    target = os.open(path, os.O_WRONLY)
    try:
        before = version_of(os.fstat(target))
        # The check must come before the lock, or it would take our own lock for another program's.
        if check is not None:
            check()
        _lock(target, path)
        if check is not None and version_of(os.fstat(target)) != before:
            raise FileChanged(in_place=True)
        with signals_deferred():
            _require_room(target, os.fstat(draft).st_size)
            spare = _keep_as_spare(draft_name, path)
            try:
                os.ftruncate(target, 0)
                copy_content(draft, target)
                sync(target)
            except OSError as error:
                raise TensorError(
                    f"{path}: cannot write: {cause_of(error)}; "
                    f"the file is now incomplete, and its whole new content is in {spare}"
                ) from error
            os.unlink(spare)
    finally:
        os.close(target)


def _lock(target: int, path: str) -> None:
    """Takes the lock of libhdf5's writers, which keeps out its readers and our other runs too."""
    deadline = time.monotonic() + _LOCK_WAIT_S
    while True:
        try:
            lock_if_supported(target, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise TensorError(
                    f"{path}: it can only be written in place, and another program has it open; close it there first"
                ) from None
        time.sleep(0.05)


def _require_room(target: int, size: int) -> None:
    """Finds out about a full disk or quota while the old content is still there."""
    old_size = os.fstat(target).st_size
    if size <= old_size:
        return
    require_space(target, size - old_size)
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(target, old_size, size - old_size)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
        finally:
            os.ftruncate(target, old_size)


def _keep_as_spare(draft_name: str, path: str) -> str:
    """Gives the draft a visible name and returns it. That name survives both a power cut and `Draft.close`."""
    folder = os.path.dirname(draft_name)
    spare = os.path.join(folder, f"{os.path.basename(path)[:50]}.tensorcli-{os.urandom(4).hex()}.new")
    try:
        os.link(draft_name, spare)
    except OSError:
        # Not every file system has hard links.
        os.rename(draft_name, spare)
    # A folder can be writable and yet not readable.
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
    return spare
