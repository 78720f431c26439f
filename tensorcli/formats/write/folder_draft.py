"""Drafts of outputs that are folders. The whole folder takes the output's name once it is complete."""

import ctypes
import errno
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress

from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.write.access import copy_access
from tensorcli.formats.write.draft import nearest_folder
from tensorcli.formats.write.files import UNSUPPORTED, hidden_name, require_space, status_of, sync
from tensorcli.formats.write.signals import signals_deferred

# From Linux's <fcntl.h> and <stdio.h>.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
# Syncs that wait together share one flush of the disk.
_SYNCS_AT_ONCE = 16


class FolderDraft:
    """A hidden folder, `root`, for the next content of `path`, which must have no symbolic links in it.

    Fill it, then `publish`, and always `close`. `check` raises if what is at the path may not be replaced.
    """

    def __init__(self, path: str, check: Callable[[], None]) -> None:
        self.path = path
        self._check = check
        self.folder = nearest_folder(path)
        self.root = hidden_name(self.folder)
        # The draft of an existing folder stays private until it is given that folder's rules.
        os.mkdir(self.root, 0o777 if status_of(path) is None else 0o700)
        self._descriptor = os.open(self.root, os.O_RDONLY)

    def require_space(self, size: int) -> None:
        require_space(self._descriptor, size)

    def publish(self) -> None:
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        old = status_of(self.path)
        if old is None:
            os.rename(self.root, self.path)
            return
        self._check()
        self._settle(_least_file_rights(self.path))
        if not copy_access(self.path, old, self._descriptor):
            raise OSError(errno.EACCES, "its access rules cannot be given to a new folder")
        # From here on `root` is the old content, which closing removes.
        with signals_deferred():
            _exchange(self.root, self.path)

    def _settle(self, rights: int) -> None:
        """Waits until all is on the disk. If the exchange got there first, a power cut would leave neither content."""

        def settle(path: str, _slot: int) -> None:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                if not os.path.isdir(path):
                    with suppress(OSError):
                        os.fchmod(descriptor, rights)
                sync(descriptor)
            finally:
                os.close(descriptor)

        paths = [os.path.join(folder, name) for folder, _, names in os.walk(self.root) for name in (*names, "")]
        run_tasks(settle, paths, _SYNCS_AT_ONCE)

    def close(self) -> None:
        os.close(self._descriptor)
        with signals_deferred():
            shutil.rmtree(self.root, ignore_errors=True)


def _least_file_rights(folder: str) -> int:
    """Those that all the files at the top of a folder give, or else those of the folder."""
    rights = stat.S_IMODE(os.stat(folder).st_mode) & 0o666
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                rights &= entry.stat().st_mode
    return rights | 0o600


def _exchange(one: str, other: str) -> None:
    """In one step where the system can. Elsewhere `other` is absent between two renames."""
    library = ctypes.CDLL(None, use_errno=True)
    if hasattr(library, "renameat2"):
        if library.renameat2(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE) == 0:
            return
        number = ctypes.get_errno()
        if number not in (errno.EINVAL, *UNSUPPORTED):
            raise OSError(number, os.strerror(number))
    aside = hidden_name(os.path.dirname(other))
    os.rename(other, aside)
    try:
        os.rename(one, other)
    except OSError:
        os.rename(aside, other)
        raise
    os.rename(aside, one)
