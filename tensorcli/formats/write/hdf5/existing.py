"""Inspects and edits an HDF5 file that exists already: which of its names may be replaced, and what must be kept."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from tensorcli.errors import TensorError
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.hdf5.datasets import VERSION_ATTRIBUTE
from tensorcli.formats.write.hdf5.editing import library_errors
from tensorcli.formats.write.overwriting import replaces_input
from tensorcli.formats.write.signals import signals_deferred


@contextmanager
def reading(path: str) -> Iterator[h5py.File]:
    """Opens the file read-only, without locks, and without disturbing any other use of it in this process."""
    with library_errors():
        try:
            # With the default driver, libhdf5 would share the handle of any other opening in this process.
            root = h5py.File(path, "r", driver="stdio", locking=False)
        except OSError:
            # The stdio driver does not say why it failed. Opening the file through Python raises the real cause, such
            # as a lack of descriptors or a truncated file.
            with signals_deferred(), open(path, "rb") as file:
                h5py.File(file, "r").close()
            raise
        with root:
            yield root


def check_members(
    root: h5py.File, destinations: Iterable[Destination], inputs: Collection[str | None], force: bool
) -> list[str]:
    """Raises if a destination may not be written, and returns the names of those that exist and will be replaced.

    `inputs` are the members that the command reads from this same file.
    """
    read = {root.get(encoded(member)) for member in inputs if member is not None}
    existing = []
    for destination in destinations:
        parent, name = _parent(root, destination)
        if parent is None or not parent.id.links.exists(name):
            continue
        is_hard_link = parent.id.links.get_info(name).type == h5py.h5l.TYPE_HARD
        item = _follow(parent, name)
        if item is not None and not isinstance(item, h5py.Dataset):
            raise TensorError(f"{destination}: this is a group, which is never replaced; name a data set in it")
        if not force and item is not None and (None in inputs or item in read):
            raise replaces_input(destination)
        if not force and not (is_hard_link and item is not None and VERSION_ATTRIBUTE in item.attrs):
            raise TensorError(f"{destination}: tensorcli did not write this; choose another name, or add --force")
        existing.append(str(destination.member))
    return existing


def holds_only(root: h5py.File, members: Collection[str]) -> bool:
    """Whether the file holds nothing besides `members`: no other data set, attribute, link or user block."""
    replaced = set(map(encoded, members))
    parents = {member[:at] for member in replaced for at, byte in enumerate(member) if byte == ord("/")}
    for path in parents:
        group = root.get(path or b"/")
        if group is None or group.attrs:
            return False
        for name in group.id:
            child = path + b"/" + name
            is_plain_group = child in parents and group.id.links.get_info(name).type == h5py.h5l.TYPE_HARD
            if not is_plain_group and child not in replaced:
                return False
    return bool(replaced) and root.userblock_size == 0


def remove(root: h5py.File, member: str) -> None:
    """Removes a name. If that deletes a data set, it is first detached from its dimension scales, which list it."""
    name = encoded(member)
    if root.id.links.get_info(name).type == h5py.h5l.TYPE_HARD:
        dataset = root[name]
        if "DIMENSION_LIST" in dataset.attrs and h5py.h5o.get_info(dataset.id).rc == 1:
            for dimension in dataset.dims:
                for scale in dimension.values():
                    dimension.detach_scale(scale)
    root.id.unlink(name)


def _follow(parent: h5py.Group, name: bytes) -> Any:
    """The object that a link leads to, or None if it dangles or leads to another file."""
    if parent.id.links.get_info(name).type == h5py.h5l.TYPE_EXTERNAL:
        return None
    item = parent.get(name)
    return item if item is not None and item.id.fileno == parent.id.fileno else None


def _parent(root: h5py.File, destination: Destination) -> tuple[h5py.Group | None, bytes]:
    """The group that is to hold the data set, if it exists yet, and the data set's name in it."""
    _, *groups, name = encoded(str(destination.member)).split(b"/")
    parent = root
    for group in groups:
        if not parent.id.links.exists(group):
            return None, name
        parent = _follow(parent, group)
        if not isinstance(parent, h5py.Group):
            shown = group.decode(errors="replace")
            raise TensorError(f"{destination}: {shown} exists and is not a group in this file; choose another name")
    return parent, name
