"""NeXus: the array that a file stands for, and the masks of the detector that recorded an array."""

import posixpath
import re

import h5py

from tensorcli.arrays import Shape
from tensorcli.errors import TensorError
from tensorcli.formats.read.hdf5.attributes import attribute
from tensorcli.formats.read.hdf5.links import Navigator, Node, member_names, text

# `default` leads from a file to an entry, perhaps to a subentry, and then to a group of data.
_MAX_DEFAULTS = 8
# NXmx lets a detector have further masks, whose names end in a number.
_MASK_NAME = re.compile(r"pixel_mask(_\d+)?")
# Eiger's master files link to their frames under these names.
_FRAMES_NAME = re.compile(r"data(_\d+)?")


def _class_of(node: Node | None) -> str:
    return text(attribute(node.item, "NX_class")) if node and isinstance(node.item, h5py.Group) else ""


def signal_path(navigator: Navigator, group: Node, label: str) -> str | None:
    """The path from `group` to the data set that its `default` and `signal` attributes lead to, if they lead to one."""
    path = ""
    for _ in range(_MAX_DEFAULTS):
        name = text(attribute(group.item, "signal")) or text(attribute(group.item, "default"))
        member = navigator.find(group, name, label) if name and not name.startswith("/") else None
        if member is None:
            return None
        path = posixpath.join(path, name)
        if isinstance(member.item, h5py.Dataset):
            return path
        group = member
    return None


def pixel_masks(navigator: Navigator, top: Node, name: str, frames: Node, shape: Shape, label: str) -> list[Node]:
    """Those that apply to the data set `frames`, which users reach by `name`. They have the shape of its last axes."""
    folder, leaf = posixpath.split(name)
    if len(shape) < 2 or not folder:
        return []
    group = navigator.find(top, folder, label)
    if group is None or _class_of(group) not in ("NXdata", "NXdetector"):
        return []
    if not _FRAMES_NAME.fullmatch(leaf) and leaf != text(attribute(group.item, "signal")):
        return []
    if _class_of(group) == "NXdetector":
        return _masks_of(navigator, group, shape, label)

    entry = navigator.find(top, posixpath.dirname(folder), label)
    detectors = [
        detector
        for instrument in _members_of_class(navigator, entry, "NXinstrument", label)
        for detector in _members_of_class(navigator, instrument, "NXdetector", label)
    ]
    recorded = [_member(navigator, detector, "data", label) for detector in detectors]
    # A detector that holds these very frames is the one. One that holds others is not.
    owners = [each for each, data in zip(detectors, recorded, strict=True) if data and data.identity == frames.identity]
    if not owners and len(detectors) > 1:
        detectors = [each for each, data in zip(detectors, recorded, strict=True) if data is None]
    candidates = [masks for each in owners or detectors if (masks := _masks_of(navigator, each, shape, label))]
    if len(candidates) > 1:
        raise TensorError(f"{label}: the masks of several detectors fit it; give --raw, and the right one with --where")
    return candidates[0] if candidates else []


def _member(navigator: Navigator, group: Node, name: str, label: str) -> Node | None:
    """A link that leads nowhere is passed over: it is not what was asked for."""
    try:
        return navigator.find(group, name, label)
    except TensorError:
        return None


def _members_of_class(navigator: Navigator, group: Node | None, nx_class: str, label: str) -> list[Node]:
    members = [_member(navigator, group, name, label) for name in member_names(group.item)] if group else []
    return [member for member in members if member and _class_of(member) == nx_class]


def _masks_of(navigator: Navigator, detector: Node, shape: Shape, label: str) -> list[Node]:
    names = [*filter(_MASK_NAME.fullmatch, member_names(detector.item)), "detectorSpecific/pixel_mask"]
    masks = {}
    for name in names:
        mask = navigator.find(detector, name, f"{label}: its {name}")
        if mask and isinstance(mask.item, h5py.Dataset) and mask.item.dtype.kind in "biu":
            own = mask.item.shape or ()
            if len(own) >= 2 and own == shape[-len(own) :]:
                masks[mask.identity] = mask
    return list(masks.values())
