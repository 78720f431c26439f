"""Named axes, from dimension labels and scales."""

import posixpath
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Dims
from tensorcli.formats.hdf5_bytes import PLACEHOLDER
from tensorcli.formats.read.hdf5.attributes import attribute
from tensorcli.formats.read.hdf5.links import Navigator, Node, OpenFile, address, dereferenced, text
from tensorcli.formats.read.hdf5.objects import wrapped
from tensorcli.formats.read.hdf5.watchdog import time_limit

# NetCDF's prefix for a variable that has a dimension's name without being its coordinate.
NAME_CLASH_PREFIX = "_nc4_non_coord_"
_MAX_RECENT = 16


def is_scale(item: Any) -> bool:
    return text(attribute(item, "CLASS")) == "DIMENSION_SCALE"


def is_placeholder(item: Any) -> bool:
    """Whether this is the empty data set that stands for a NetCDF dimension that has no variable."""
    return text(attribute(item, "NAME")).startswith(PLACEHOLDER)


def find_variable(navigator: Navigator, top: Node, path: str, label: str) -> Node | None:
    """The item that users know by this path, if there is one."""
    node = navigator.find(top, path, label)
    if node is not None and is_placeholder(node.item):
        # The name is that of a NetCDF dimension. A variable of the same name would be stored under a prefix.
        folder, leaf = posixpath.split(path)
        return navigator.find(top, posixpath.join(folder, NAME_CLASH_PREFIX + leaf), label)
    return node


def scale_path(owner: OpenFile, scale: Any) -> str:
    key = address(scale)
    if key not in owner.scale_paths:
        owner.scale_paths[key] = text(scale.name)
    return owner.scale_paths[key]


def scales(node: Node) -> dict[int, Any]:
    """The first dimension scale of each axis that has one. A scale counts as the scale of its own first axis."""
    recent = node.owner.recent_scales
    if node.path not in recent:
        if len(recent) >= _MAX_RECENT:
            recent.clear()
        item = node.item
        recent[node.path] = _scales_of_coordinate(item) if is_scale(item) else _attached(item, node.owner.dereferenced)
    return recent[node.path]


def attached_scales(root: h5py.File, dataset: Any) -> dict[int, Any]:
    return _attached(dataset, partial(dereferenced, root))


def _attached(dataset: Any, dereference: Callable[[Any], Any]) -> dict[int, Any]:
    attached = attribute(dataset, "DIMENSION_LIST")
    if not isinstance(attached, np.ndarray) or attached.ndim != 1:
        return {}
    found = {}
    for axis, references in enumerate(attached):
        try:
            found[axis] = dereference(references[0])
        except LookupError, ValueError, TypeError, OSError:
            # Copying a data set to another file leaves these dangling; the values are still good.
            continue
    return found


def scales_in(group: h5py.Group) -> Iterator[Any]:
    """The dimension scales that the group itself holds."""
    for name in group.id:
        # Following any other link could open another file.
        if group.id.links.get_info(name).type != h5py.h5l.TYPE_HARD:
            continue
        # Asking through the group does not open the member, which for a virtual data set decodes all its mappings.
        if h5py.h5a.exists(group.id, b"CLASS", obj_name=name):
            with time_limit():
                item = wrapped(h5py.h5o.open(group.id, name))
            if is_scale(item):
                yield item


def _scales_of_coordinate(scale: Any) -> dict[int, Any]:
    """The scales of a data set that is a scale itself. HDF5 attaches none to it, so NetCDF lists them by number."""
    found = {0: scale}
    numbers = attribute(scale, "_Netcdf4Coordinates") if len(scale.shape or ()) > 1 else None
    if numbers is None:
        return found
    # A variable can use the dimensions of its own group and of those above it.
    by_number: dict[int, Any] = {}
    group = scale
    while group.name != "/":
        group = group.parent
        for other in scales_in(group):
            if (number := attribute(other, "_Netcdf4Dimid")) is not None:
                by_number.setdefault(np.ravel(number)[0], other)
    return found | {axis: by_number[number] for axis, number in enumerate(np.ravel(numbers)) if number in by_number}


def names(node: Node, rank: int) -> Dims:
    """The name of each axis: its label, or else the name of its scale."""
    found = {axis: posixpath.basename(scale_path(node.owner, scale)) for axis, scale in scales(node).items()}
    labels = attribute(node.item, "DIMENSION_LABELS")
    if labels is not None:
        for axis, label in enumerate(map(text, np.ravel(labels))):
            if label:
                found[axis] = label
    return tuple(found.get(axis) or None for axis in range(rank))
