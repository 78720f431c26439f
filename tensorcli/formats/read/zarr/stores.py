"""A store holds a Zarr hierarchy's documents and chunks under their keys. This has the interface, and folders."""

import os
from abc import ABC, abstractmethod

from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile, unreadable

# One of these lies at the root of every store: that of Zarr 3, or of an array or a group in Zarr 2.
ROOT_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
EVERYTHING = slice(None)


class DeniedError(TensorError):
    """A server refused a request. Some answer so for a key that is merely absent."""


class Store(ABC):
    """It can be pickled, and used from several threads at once."""

    # What messages call it.
    label: str
    # How many requests are worth having under way at once, whatever the number of cores.
    requests = 1

    @abstractmethod
    def get(self, key: str, part: slice = EVERYTHING) -> bytes | None:
        """None only if there certainly is no such key. Any failure raises.

        `part` has a start and a stop, or else only a negative start. A value that is too short gives fewer bytes.
        """

    @abstractmethod
    def folders(self, path: str) -> list[str] | None:
        """The names of the folders in one. None if the store cannot list them."""

    def file(self, key: str) -> InputFile | None:
        """The local file that holds a key's value, if there is one."""
        return None

    def stored_nbytes(self, path: str) -> int | None:
        """Of all that is under a folder. None if that would take requests to find out."""
        return None


def is_store(folder: str) -> bool:
    return any(os.path.lexists(os.path.join(folder, name)) for name in ROOT_DOCUMENTS)


class FolderStore(Store):
    def __init__(self, label: str) -> None:
        self.label = label
        self.root = os.path.realpath(label)

    def get(self, key: str, part: slice = EVERYTHING) -> bytes | None:
        file = self.file(key)
        if file is None:
            return None
        start, stop, _ = part.indices(file.size)
        try:
            return file.read(start, stop - start)
        finally:
            file.close()

    def folders(self, path: str) -> list[str]:
        folder = os.path.join(self.root, path)
        try:
            with os.scandir(folder) as entries:
                return [entry.name for entry in entries if entry.is_dir()]
        except OSError as error:
            raise unreadable(folder, error) from None

    def file(self, key: str) -> InputFile | None:
        path = f"{self.root}/{key}"
        label = os.path.join(self.label, key)
        try:
            status = os.stat(path)
        except FileNotFoundError, NotADirectoryError:
            self._refuse_broken_link(key)
            return None
        except OSError as error:
            raise unreadable(label, error) from None
        return InputFile(path, label, (status.st_size, status.st_mtime_ns))

    def _refuse_broken_link(self, key: str) -> None:
        """It stands for data that is not here, as in a git-annex repository, and not for a chunk that is unwritten."""
        while key and not os.path.lexists(f"{self.root}/{key}"):
            key = os.path.dirname(key)
        if key and not os.path.exists(f"{self.root}/{key}"):
            raise TensorError(f"{os.path.join(self.label, key)} is a symbolic link to a file that is missing")

    def stored_nbytes(self, path: str) -> int:
        total = 0
        for folder, _, names in os.walk(os.path.join(self.root, path)):
            paths = (os.path.join(folder, name) for name in names if name != "zarr.json" and not name.startswith("."))
            total += sum(os.path.getsize(each) for each in paths if os.path.exists(each))
        return total
