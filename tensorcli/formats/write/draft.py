"""Drafts: output is written to a hidden file, which takes the output's name only once it is complete."""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

from tensorcli.formats.write.access import copy_access
from tensorcli.formats.write.files import (
    OPEN_FILES,
    allocate,
    copy_content,
    create_hidden,
    hidden_name,
    read_buffers,
    require_space,
    status_of,
    sync,
    temporary_folder,
)
from tensorcli.formats.write.in_place import overwrite


class Draft:
    """A hidden file that holds the next content of `path`, which must have no symbolic links in it.

    Write to `descriptor`, then `publish`, and always `close`. If `path` is a pipe or a device (`special`), publishing
    sends the content there.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        old = status_of(path)
        self.special = old is not None and not stat.S_ISREG(old.st_mode)
        # The draft normally lies beside its file. It goes to the temporary folder if the file is special, or if the
        # file's own folder is read-only, as is common for a file that is mounted into a container.
        self._elsewhere = self.special or (old is not None and not os.access(os.path.dirname(path), os.W_OK))
        self.folder = temporary_folder() if self._elsewhere else nearest_folder(path)
        # A new file gets what the umask or the folder's default list gives it. The draft of an existing one stays
        # private until it is given that file's rules.
        self.descriptor, self._name = create_hidden(self.folder, 0o666 if old is None else 0o600)
        self.unnamed = self._name is None

    def reserve(self, size: int) -> None:
        """Raises unless the disk has room for the draft to grow to `size` bytes, and allocates that room if it can."""
        growth = size - os.fstat(self.descriptor).st_size
        require_space(self.descriptor, growth)
        allocate(self.descriptor, size - growth, growth)

    def copy_from(self, source: int) -> None:
        """Fills the empty draft with a file's content, sharing its blocks where the file system can."""
        size = os.fstat(source).st_size
        if sys.platform == "linux":
            with suppress(OSError):
                fcntl.ioctl(self.descriptor, fcntl.FICLONE, source)
        if os.fstat(self.descriptor).st_size != size:
            require_space(self.descriptor, size)
            copy_content(source, self.descriptor)

    def publish(self, check: Callable[[], None] | None = None) -> None:
        """Puts the content under its name, atomically wherever that can be done.

        If the draft was made from the old file, pass a `check` that raises if that file may no longer be replaced. No
        other run can publish between the check and the replacement. The draft is intact after a failed check.
        """
        if self.special:
            with open(self.path, "wb") as device:
                device.writelines(read_buffers(self.descriptor))
            return
        # A network file system may report a failed write only on a close.
        os.close(os.dup(self.descriptor))
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        # If nothing is at the path yet, one link publishes an unnamed draft.
        if self._name is None and not self._elsewhere:
            with suppress(FileExistsError):
                self._link(self.path)
                return
        self._replace(check)

    def close(self) -> None:
        if self._name is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._name)
        # Whatever a close could report now concerns content that is being thrown away.
        with suppress(OSError):
            os.close(self.descriptor)

    def _replace(self, check: Callable[[], None] | None) -> None:
        """Renames the draft onto the path, or copies it into the file there if a rename cannot do the job."""
        can_rename = not self._elsewhere
        old = status_of(self.path)
        if old is not None:
            can_rename = can_rename and copy_access(self.path, old, self.descriptor)
            # If the rename reached the disk before the content, a power cut would leave neither file.
            sync(self.descriptor)
        name = self._named()
        if can_rename:
            try:
                _rename(name, self.path, check)
                self._name = None
                return
            except OSError as error:
                # These are the answers for a file that is a mount point.
                if old is None or error.errno not in (errno.EBUSY, errno.EXDEV):
                    raise
        overwrite(self.descriptor, name, self.path, check)

    def _named(self) -> str:
        """Gives the draft a hidden name if it has none. Only a rename can replace a file, and a rename needs a name."""
        if self._name is None:
            self._name = hidden_name(self.folder)
            self._link(self._name)
        return self._name

    def _link(self, name: str) -> None:
        # `src_dir_fd` is there only to make Python call linkat(), which can follow the link in /proc. The kernel
        # ignores it, as the path is absolute.
        os.link(f"{OPEN_FILES}/{self.descriptor}", name, src_dir_fd=self.descriptor, follow_symlinks=True)


def _rename(name: str, path: str, check: Callable[[], None] | None) -> None:
    if check is None:
        os.replace(name, path)
    else:
        from tensorcli.formats.write.claims import rename_after_check

        rename_after_check(name, path, check)


def nearest_folder(path: str) -> str:
    """The deepest existing folder above `path`. Missing ones are made on publishing, so a failed run leaves none."""
    folder = os.path.dirname(path)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return folder
