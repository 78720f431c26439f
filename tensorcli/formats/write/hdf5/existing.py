"""Inspects and edits an HDF5 file that exists already: which of its names may be replaced, and what must be kept."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from tensorcli.errors import TensorError
from tensorcli.formats.conventions import references
from tensorcli.formats.hdf5_bytes import COORDINATE_ATTRIBUTE, COPIED_ATTRIBUTE, encoded
from tensorcli.formats.read.hdf5 import dimensions
from tensorcli.formats.read.hdf5.attributes import attributes_of
from tensorcli.formats.read.hdf5.links import text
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
        if not force and item is not None and COORDINATE_ATTRIBUTE in item.attrs:
            raise TensorError(f"{destination}: this describes another result; choose another name, or add --force")
        if not force and not (is_hard_link and item is not None and VERSION_ATTRIBUTE in item.attrs):
            raise TensorError(f"{destination}: tensorcli did not write this; choose another name, or add --force")
        existing.append(str(destination.member))
    return existing


def holds_only(root: h5py.File, members: Collection[str]) -> bool:
    """Whether the file holds nothing besides `members` and what we wrote to describe them."""
    replaced = set(map(encoded, members))
    parents = _groups_above(replaced)
    for path in parents:
        group = root.get(path or b"/")
        if group is None or _has_own_attributes(group):
            return False
        for name in group.id:
            child = path + b"/" + name
            is_hard_link = group.id.links.get_info(name).type == h5py.h5l.TYPE_HARD
            if child not in replaced and not (is_hard_link and (child in parents or _is_our_coordinate(group, name))):
                return False
    return bool(replaced) and root.userblock_size == 0


def hard_linked(root: h5py.File, path: str) -> Any:
    """The item at a path of hard links alone; False for anything else that is there, and None for nothing."""
    item = root
    for name in encoded(path).split(b"/"):
        if not isinstance(item, h5py.Group) or not item.id.links.exists(name):
            return None
        if item.id.links.get_info(name).type != h5py.h5l.TYPE_HARD:
            return False
        item = item[name]
    return item


def ours_among(root: h5py.File, members: Iterable[str]) -> list[str]:
    """Those that are data sets which tensorcli wrote."""
    items = {member: hard_linked(root, member.lstrip("/")) for member in members}
    return [
        member for member, item in items.items() if isinstance(item, h5py.Dataset) and VERSION_ATTRIBUTE in item.attrs
    ]


def groups_among(root: h5py.File, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if encoded(f"/{path}") in root]


def _groups_above(members: Iterable[bytes]) -> set[bytes]:
    return {member[:at] for member in members for at, byte in enumerate(member) if byte == ord("/")}


def _has_own_attributes(group: h5py.Group) -> bool:
    """Whether it has any but those that we copied from an input."""
    copied = map(text, group.attrs.get(COPIED_ATTRIBUTE, ()))
    return not {COPIED_ATTRIBUTE, *copied}.issuperset(map(text, group.attrs))


def _is_our_coordinate(group: h5py.Group, name: bytes) -> bool:
    return h5py.h5a.exists(group.id, COORDINATE_ATTRIBUTE.encode(), obj_name=name)


def remove_unused_coordinates(root: h5py.File, replaced: Collection[str]) -> None:
    """Removes the coordinates that we wrote for `replaced`, which are gone, unless another data set uses them."""
    paths = [path for path in _groups_above(map(encoded, replaced)) if (path or b"/") in root]
    ours = set()
    for path in paths:
        group = root[path or b"/"]
        for name in group.id:
            if group.id.links.get_info(name).type == h5py.h5l.TYPE_HARD and _is_our_coordinate(group, name):
                ours.add(text(path + b"/" + name).lstrip("/"))
    if not ours:
        return
    # What each data set uses, by path.
    uses: dict[str, set[str]] = {}

    def visit(name: bytes) -> None:
        item = root[name]
        if isinstance(item, h5py.Dataset):
            uses[text(name)] = _used_by(root, item, text(name))

    h5py.h5o.visit(root.id, visit)
    pending = [path for path in uses if path not in ours]
    while pending:
        used = uses.get(pending.pop(), set()) & ours
        ours -= used
        pending += used
    # Scales go last, as the others are attached to them.
    for unused in sorted(ours, key=lambda each: dimensions.is_scale(root[encoded(each)])):
        remove(root, unused)


def _used_by(root: h5py.File, dataset: h5py.Dataset, path: str) -> set[str]:
    attributes = attributes_of(dataset, (*references.DESCRIBING, *references.ACCOMPANYING))
    names = [name for attribute in attributes for name in references.names_in(attributes, attribute)]
    scales = dimensions.attached_scales(root, dataset).values()
    return {each for name in names for each in references.paths_for(name, path)} | {
        text(scale.name).lstrip("/") for scale in scales
    }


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
