"""What a file says of a stack's axes: their names, and the size of a step along each.

Both are only a help, so what is garbled is passed over.
"""

import json
from contextlib import suppress
from functools import cached_property, partial
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import tifffile

from tensorcli.arrays import Array, Box, Dims, Shape
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.tiff.stacks import Stack
from tensorcli.formats.tiff_structure import DIMS_KEY, STEPS_KEY, Tag, usual_unit

# For some axes, the size of a step and its unit.
Steps = dict[int, tuple[float, str]]

# tifffile's letters for an axis of which nothing is known.
_UNKNOWN = "QI"
# The attribute of OME's Pixels for each axis, and its default unit.
_OME_STEPS = {"T": ("TimeIncrement", "s"), **{letter: (f"PhysicalSize{letter}", "um") for letter in "ZYX"}}


class Described(NamedTuple):
    stack: Stack
    dims: Dims
    steps: Steps


class AxisReader:
    def __init__(self, tiff: tifffile.TiffFile) -> None:
        self._tiff = tiff

    def described(self, stack: Stack) -> Described:
        return Described(stack, self._dims(stack), self._steps(stack))

    def _dims(self, stack: Stack) -> Dims:
        """Those that we wrote, or else the format's letters."""
        names: Any = stack.description.get(DIMS_KEY)
        if stack.kind == "imagej":
            with suppress(KeyError, TypeError, ValueError):
                names = json.loads(self._imagej[DIMS_KEY])
        if not _has_one_for_each_axis(names, stack):
            axes = stack.axes
            names = [None if each in _UNKNOWN or each in axes[:axis] else each for axis, each in enumerate(axes)]
        return tuple(name if isinstance(name, str) and name else None for name in names)

    def _steps(self, stack: Stack) -> Steps:
        given: Any = stack.description.get(STEPS_KEY)
        if not _has_one_for_each_axis(given, stack):
            by_letter = {}
            with suppress(TypeError, ValueError, ZeroDivisionError):
                by_letter = self._steps_by_letter(stack)
            given = map(by_letter.get, stack.axes)
        steps = {}
        for axis, step in enumerate(given):
            match step:
                case [int() | float() as size, str(unit)] if size > 0 and isfinite(size) and unit not in ("", "pixel"):
                    steps[axis] = size, usual_unit(unit)
        return steps

    def _steps_by_letter(self, stack: Stack) -> dict[str, Any]:
        if stack.kind == "imagej":
            return self._imagej_steps()
        # Any further axis is a part of one of OME's five, whose step then holds for neither.
        if stack.kind == "ome" and set(stack.axes) <= set("TZCYXS"):
            return self._ome_steps.get(stack.title, {})
        return {}

    @property
    def _imagej(self) -> dict[str, Any]:
        return self._tiff.imagej_metadata or {}

    def _imagej_steps(self) -> dict[str, Any]:
        imagej = self._imagej
        units = {letter: imagej.get(f"{letter.lower()}unit", imagej.get("unit")) for letter in "ZYX"}
        steps = {"T": (imagej.get("finterval"), imagej.get("tunit", "s")), "Z": (imagej.get("spacing"), units["Z"])}
        for letter, tag in ("Y", Tag.Y_RESOLUTION), ("X", Tag.X_RESOLUTION):
            pixels, length = self._tiff.pages.first.tags.valueof(tag, (1, 0))
            steps[letter] = length / pixels, units[letter]
        return steps

    @cached_property
    def _ome_steps(self) -> dict[str, dict[str, Any]]:
        """By the image's name. A name that images with unlike steps share has none."""
        from xml.etree import ElementTree

        by_name: dict[str, dict[str, Any]] = {}
        for image in ElementTree.fromstring(self._tiff.ome_metadata or "").iterfind("{*}Image"):
            pixels = next((each.attrib for each in image.iterfind("{*}Pixels")), {})
            steps = {
                letter: (float(pixels[name]), pixels.get(f"{name}Unit", unit))
                for letter, (name, unit) in _OME_STEPS.items()
                if name in pixels
            }
            name = image.get("Name", "")
            by_name[name] = steps if by_name.get(name, steps) == steps else {}
        return by_name


def _has_one_for_each_axis(given: Any, stack: Stack) -> bool:
    return isinstance(given, list) and len(given) == len(stack.shape)


def with_positions(metadata: Metadata, shape: Shape, steps: Steps) -> Metadata:
    """With a coordinate from 0 on for each axis that has a step, which thus follows slicing and pooling.

    Each is an auxiliary one, since an axis's own would order joined files, and all files start at 0.
    """
    if not steps:
        return metadata
    from tensorcli.formats.coordinates import Coordinate, Role
    from tensorcli.formats.lazy_array import LazyArray

    coordinates = []
    for axis, (size, unit) in steps.items():
        name = f"{metadata.dims[axis] or f'dim_{axis}'}_position"
        values = LazyArray((shape[axis],), np.dtype(float), partial(_positions, float(size)))
        coordinates.append(Coordinate(name, Role.AUXILIARY, (axis,), values, {"units": unit}))
    return metadata._replace(coordinates=tuple(coordinates))


def _positions(step: float, box: Box) -> Array:
    return np.arange(box[0].start, box[0].stop, box[0].step) * step
