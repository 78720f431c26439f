"""Which existing files an output may replace."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress

from tensorcli.errors import TensorError
from tensorcli.formats.source import UNKNOWN_ORIGIN, Origin
from tensorcli.formats.write.destinations import Destination


class InputIndex:
    """Finds inputs by device and inode, so an output is recognized as an input even through a hard or symbolic link."""

    def __init__(self, origins: Iterable[Origin]) -> None:
        self._members: dict[tuple[int, int], set[str | None]] = {}
        self._paths: set[str] = set()
        for path, member in set(origins):
            self._paths.add(path)
            # An input that cannot be found fails in its own job.
            with suppress(OSError):
                status = os.stat(path)
                self._members.setdefault((status.st_dev, status.st_ino), set()).add(member)

    def members_in(self, destination: Destination) -> Collection[str | None]:
        """The arrays that are read from the file now at `destination`."""
        status = destination.status
        if status is not None and stat.S_ISDIR(status.st_mode):
            may_hold_input = UNKNOWN_ORIGIN.path in self._paths and bool(os.listdir(destination.real_path))
            return [None] if may_hold_input or any(_lies_in(path, status) for path in self._paths if path) else ()
        if status is None or not stat.S_ISREG(status.st_mode):
            return ()
        return self._members.get((status.st_dev, status.st_ino), ())


def _lies_in(path: str, folder: os.stat_result) -> bool:
    """Whether it is that folder, or anywhere under it."""
    path = os.path.realpath(path)
    while path != "/":
        with suppress(OSError):
            if os.path.samestat(os.stat(path), folder):
                return True
        path = os.path.dirname(path)
    return False


def replaces_input(destination: Destination) -> TensorError:
    return TensorError(f"{destination}: this would overwrite an input; choose another name, or add --force")


def check_writable(destination: Destination) -> None:
    """Refuses a read-only file. A rename could replace it regardless, but its owner means it to stay."""
    if destination.status is not None and not os.access(destination.real_path, os.W_OK):
        raise TensorError(f"{destination.file}: the file is read-only; change its permissions, or choose another name")
