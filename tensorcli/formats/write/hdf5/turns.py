"""Queues the runs that publish to one HDF5 file.

This only saves them from copying the file in vain. Where locks are missing or do not reach other machines, runs find
out about each other when they publish, and try again.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tensorcli.formats.write.draft import Draft
from tensorcli.formats.write.files import status_of


@contextmanager
def taking_turns(draft: Draft) -> Iterator[None]:
    """Waits until no other run is publishing the draft's file, as far as locks can tell.

    The file itself cannot carry the lock: it may not exist yet, and libhdf5's readers lock it too. Its folder can, and
    that leaves nothing behind. A folder's lock may not reach other machines, though, so the file systems without
    unnamed files, which include the networked ones, get a lock file.
    """
    folder, name = os.path.split(draft.path)
    with ExitStack() as held:
        if not draft.special:
            os.makedirs(folder, exist_ok=True)
            with suppress(OSError):
                if draft.unnamed:
                    _lock(folder, os.O_RDONLY, held)
                else:
                    lock_file = os.path.join(folder, f".{name}.lock")
                    try:
                        _lock(lock_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, held)
                    finally:
                        held.callback(_remove, lock_file)
        yield


def _lock(path: str, flags: int, held: ExitStack) -> None:
    """Waits for an exclusive lock on `path`, which lasts until `held` is closed."""
    while True:
        with ExitStack() as attempt:
            descriptor = os.open(path, flags, 0o666)
            attempt.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The run before may have removed the lock file that this one was waiting on.
            current = status_of(path)
            if current is not None and os.path.samestat(current, os.fstat(descriptor)):
                held.enter_context(attempt.pop_all())
                return


def _remove(lock_file: str) -> None:
    with suppress(OSError):
        os.unlink(lock_file)
