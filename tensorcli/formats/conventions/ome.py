"""OME-Zarr: a group whose attributes list one image at several resolutions, and name its axes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

# They describe the levels as they are stored, and so would be untrue of any result.
LAYOUT_ATTRIBUTES = ("ome", "multiscales", "bioformats2raw.layout", "labels", "plate", "well")
# Before version 0.3, every image has these.
_FIRST_AXES = ("t", "c", "z", "y", "x")


class Image(NamedTuple):
    # Paths within the group, from the full resolution down.
    levels: list[str]
    axes: tuple[str, ...]


def _own(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """From version 0.5 on they lie under one key."""
    nested = attributes.get("ome")
    return nested if isinstance(nested, dict) else attributes


def image_of(attributes: Mapping[str, Any]) -> Image | None:
    """Given a group's attributes as JSON has them. Of several images, the first is the one to show."""
    try:
        first = _own(attributes)["multiscales"][0]
        axes = [axis["name"] if isinstance(axis, dict) else axis for axis in first.get("axes", _FIRST_AXES)]
        return Image([str(level["path"]) for level in first["datasets"]], tuple(map(str, axes)))
    except LookupError, TypeError, AttributeError:
        return None


def has_series(attributes: Mapping[str, Any]) -> bool:
    """Whether the group's images are its groups 0, 1 and so on, as bioformats2raw writes them."""
    return "bioformats2raw.layout" in _own(attributes)
