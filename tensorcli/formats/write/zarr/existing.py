"""Whether the folder at an output's name may be replaced."""

import os
import re
from collections.abc import Iterator, Sequence

from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.read.catalog import Kind, listed
from tensorcli.formats.read.zarr.hierarchy import Hierarchy
from tensorcli.formats.read.zarr.stores import ROOT_DOCUMENTS, FolderStore, is_store
from tensorcli.formats.write.destinations import Destination

_DOCUMENTS = (*ROOT_DOCUMENTS, ".zattrs", ".zmetadata", ".DS_Store")
# Of a chunk, or of a folder of them.
_CHUNK_NAME = r"c|(c\.)?\d+(\.\d+)*"


def check_replaceable(destinations: Sequence[Destination], force: bool) -> None:
    """`destinations` are all those in one store."""
    path = destinations[0].real_path
    label = destinations[0].file
    if not os.path.exists(path) or (os.path.isdir(path) and not os.listdir(path)):
        return
    if not is_store(path):
        kind = "folder" if os.path.isdir(path) else "file"
        raise TensorError(f"{label}: this {kind} is no Zarr store, so it is not replaced; choose another name")
    if force:
        return
    if stranger := next(_strangers(path), None):
        raise TensorError(
            f"{label}: replacing this store would delete {os.path.relpath(stranger, path)}, which is no part of it; "
            "move that, choose another name, or add --force"
        )
    if any(each.root != "" for each in destinations):
        # Whoever names an array may well expect it to be added.
        own = {each.path for each in destinations}
        members = read.list_members(path, None)
        others = [each.name for each in members if each.kind in (Kind.DATA, Kind.BROKEN) and each.name not in own]
        if others or (not members and read.list_names(path)):
            raise TensorError(
                f"{label}: a store is replaced whole, which would delete {listed(others) or 'its array'}; "
                "write another store, or add --force"
            )


def _strangers(folder: str, is_in_array: bool = False) -> Iterator[str]:
    """What a store holds besides its documents, its groups and arrays, and their chunks."""
    is_in_array = is_in_array or _is_array(folder)
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name not in _DOCUMENTS]
    for entry in entries:
        is_own = re.fullmatch(_CHUNK_NAME, entry.name) if is_in_array else is_store(entry.path)
        if not is_own:
            yield entry.path
        elif entry.is_dir(follow_symlinks=False):
            yield from _strangers(entry.path, is_in_array)


def _is_array(folder: str) -> bool:
    try:
        root = Hierarchy(FolderStore(folder)).node("")
    except TensorError:
        return False
    return root is not None and root.is_array
