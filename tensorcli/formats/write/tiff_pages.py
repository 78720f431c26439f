"""How a result is laid out as the pages of a TIFF, and the tags that say so."""

import json
from fractions import Fraction
from itertools import combinations
from math import prod
from typing import Any

from tensorcli.arrays import BOOL, UINT8, Dims, Shape, ceil_div
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result
from tensorcli.formats.tiff_structure import DIMS_KEY, STEPS_KEY, Tag, usual_unit
from tensorcli.formats.write.tiff_directory import Tags

# Readers hold a few hundred bytes for each page.
MAX_PAGES = 1 << 20
MAX_SIDE = (1 << 32) - 1
_MAX_SAMPLES = 1024
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
# ImageJ counts a plane's bytes in a signed 32-bit integer.
_IMAGEJ_MAX_PAGE_BYTES = (1 << 31) - 1
# ImageJ's axes before the plane, in its order, with its word for the length of each.
_IMAGEJ_AXES = {"T": "frames", "Z": "slices", "C": "channels"}
_LETTERS = {"t": "T", "time": "T", "z": "Z", "depth": "Z", "c": "C", "channel": "C", "s": "C"}
_SAMPLE_FORMATS = {"b": 1, "u": 1, "i": 2, "f": 3}
_BLACK_IS_ZERO = 1
_RGB = 2
_UNASSOCIATED_ALPHA = 2
_NO_UNIT = 1
_CENTIMETRE = 3
_CENTIMETRES_IN = {"m": 100, "inch": 2.54, "cm": 1, "mm": 0.1, "um": 1e-4, "nm": 1e-7}
_TIME_UNITS = ("us", "ms", "s", "min", "h")
# Positions that were stored as float32 are not evenly spaced to the last digit.
_STEP_TOLERANCE = 1e-3

Step = tuple[float, str]


class Paging:
    """A page is the last two axes, or the last three if the last holds the samples of a pixel, such as its colours."""

    def __init__(self, result: Result, label: str) -> None:
        self._result = result
        shape = result.shape
        self.dtype = result.dtype
        self.samples = shape[-1] if _ends_in_samples(result) else 1
        # The axis of a page's width. The result's axes before its length choose the page.
        self._x_axis = len(shape) - 1 - (self.samples > 1)
        self.length, self.width = (1, 1, *shape[: self._x_axis + 1])[-2:]
        self._outer_shape = shape[: max(self._x_axis - 1, 0)]
        self.count = prod(self._outer_shape)
        self.row_bytes = (
            ceil_div(self.width, 8) if self.dtype == BOOL else self.width * self.samples * self.dtype.itemsize
        )
        self.page_bytes = self.length * self.row_bytes
        if 0 in shape:
            raise TensorError(f"{label}: a TIFF cannot be empty, and the result has shape {shape}; write a .npy file")
        if self.count > MAX_PAGES or max(self.length, self.width) > MAX_SIDE:
            raise TensorError(
                f"{label}: a TIFF holds at most {MAX_PAGES:,} pages of {MAX_SIDE:,} a side, and the result has shape "
                f"{shape}; write a .npy or .h5 file"
            )
        self._steps = [_step_along(result.metadata, axis) for axis in range(len(shape))]
        # ImageJ's letter for each axis before the page's. None if ImageJ's form cannot hold the result.
        self.imagej_axes = _imagej_axes(result.dims[: len(self._outer_shape)]) if self._suits_imagej() else None

    def _suits_imagej(self) -> bool:
        """Its form has no place for an axis of length 1."""
        shape = self._result.shape
        has_type = self.dtype in _IMAGEJ_TYPES if self.samples == 1 else (self.dtype, self.samples) == (UINT8, 3)
        return has_type and len(shape) >= 2 and 1 not in shape and self.page_bytes <= _IMAGEJ_MAX_PAGE_BYTES

    def tags(self) -> Tags:
        """Those that all pages have, but for how they are stored."""
        is_colour = self.samples in (3, 4)
        tags: Tags = {
            Tag.WIDTH: ("I", [self.width]),
            Tag.LENGTH: ("I", [self.length]),
            Tag.BITS_PER_SAMPLE: ("H", [1 if self.dtype == BOOL else 8 * self.dtype.itemsize] * self.samples),
            Tag.PHOTOMETRIC: ("H", [_RGB if is_colour else _BLACK_IS_ZERO]),
            Tag.SAMPLES_PER_PIXEL: ("H", [self.samples]),
            Tag.SAMPLE_FORMAT: ("H", [_SAMPLE_FORMATS[self.dtype.kind]] * self.samples),
        }
        if extra := self.samples - (3 if is_colour else 1):
            meaning = _UNASSOCIATED_ALPHA if is_colour and self.dtype == UINT8 else 0
            tags[Tag.EXTRA_SAMPLES] = "H", [meaning] * extra
        if (fill := self._fill()) is not None:
            tags[Tag.GDAL_NODATA] = _text(fill)
        return tags

    def first_tags(self, is_imagej: bool) -> Tags:
        """What only the first page has: the description, and the size of a pixel."""
        tags: Tags = {Tag.DESCRIPTION: _text(self._imagej_description() if is_imagej else self._plain_description())}
        pixel = self._pixel()
        sizes = [size * (1 if is_imagej else _CENTIMETRES_IN[unit]) for size, unit in pixel] or [1, 1]
        tags[Tag.RESOLUTION_UNIT] = "H", [_CENTIMETRE if pixel and not is_imagej else _NO_UNIT]
        for tag, size in zip((Tag.Y_RESOLUTION, Tag.X_RESOLUTION), sizes, strict=True):
            tags[tag] = "2I", _rational(1 / size)
        return tags

    def _pixel(self) -> list[Step]:
        """Its length and width. Empty unless both are known."""
        steps = self._steps[max(self._x_axis - 1, 0) : self._x_axis + 1]
        known = [step for step in steps if step and step[1] in _CENTIMETRES_IN]
        return known if len(known) == 2 else []

    def _fill(self) -> str | None:
        fill = self._result.metadata.attributes.get("_FillValue")
        if fill is None or self.dtype == BOOL or isinstance(fill, str | list):
            return None
        number = fill.item(0) if hasattr(fill, "item") else fill
        return repr(int(number) if self.dtype.kind != "f" and float(number).is_integer() else number)

    def _page_axes(self) -> str:
        return ("YX"[-min(self._x_axis + 1, 2) :] if self._result.shape else "") + "S" * (self.samples > 1)

    def _own_dims(self, axes: str) -> Dims | None:
        """None if the format's letters say as much."""
        dims = self._result.dims
        return dims if any(dims) and dims != tuple(None if each == "Q" else each for each in axes) else None

    def _plain_description(self) -> str:
        """In tifffile's form, from which it restores the shape."""
        outer = self._result.dims[: len(self._outer_shape)]
        axes = "".join(_LETTERS.get((name or "").lower(), "Q") for name in outer) + self._page_axes()
        description: dict[str, Any] = {"shape": self._result.shape, "axes": axes}
        if dims := self._own_dims(axes):
            description[DIMS_KEY] = dims
        if any(self._steps):
            description[STEPS_KEY] = self._steps
        return json.dumps(description)

    def _imagej_description(self) -> str:
        assert self.imagej_axes is not None
        fields: dict[str, Any] = {"ImageJ": "1.11a", "images": self.count}
        lengths = dict(zip(self.imagej_axes, self._outer_shape, strict=True))
        fields |= {word: lengths[letter] for letter, word in reversed(_IMAGEJ_AXES.items()) if letter in lengths}
        if len(lengths) > 1 or "C" in lengths:
            fields["hyperstack"] = "true"
        if "C" in lengths and self.samples == 1:
            fields["mode"] = "grayscale"
        steps = dict(zip(self.imagej_axes, self._steps, strict=False))
        if pixel := self._pixel():
            fields["unit"] = pixel[1][1]
            fields["yunit"] = pixel[0][1]
            if depth := steps.get("Z"):
                fields["spacing"], fields["zunit"] = depth
        if (interval := steps.get("T")) and interval[1] in _TIME_UNITS:
            fields["finterval"], fields["tunit"] = interval
        if dims := self._own_dims(self.imagej_axes + self._page_axes()):
            # ImageJ searches the whole text for "images=" and the like, so no name may bring an equals sign into it.
            # Its readers undo backslashes once, as for Java's properties.
            fields[DIMS_KEY] = json.dumps(dims).replace("=", "\\u003d").replace("\\", "\\\\")
        return "".join(f"{name}={value}\n" for name, value in fields.items())


def _ends_in_samples(result: Result) -> bool:
    if len(result.shape) < 3 or result.dtype == BOOL:
        return False
    name = result.dims[-1]
    if name == "S":
        return 1 < result.shape[-1] <= _MAX_SAMPLES
    return result.shape[-1] in (3, 4) and name not in ("X", "x")


def _imagej_axes(dims: Dims) -> str | None:
    """None if there are too many, or if their names put them in another order than ImageJ's."""
    known = [_LETTERS.get((name or "").lower()) for name in dims]
    # ImageJ takes a plain stack for slices.
    for letters in ["Z", "T", "C"] if len(dims) == 1 else combinations(_IMAGEJ_AXES, len(dims)):
        if all(own in (None, letter) for own, letter in zip(known, letters, strict=True)):
            return "".join(letters)
    return None


def _step_along(metadata: Metadata, axis: int) -> Step | None:
    """From a coordinate of evenly spaced lengths or times. One that slicing or joining has made uneven gives none."""
    for coordinate in metadata.coordinates:
        unit = usual_unit(coordinate.units)
        is_along = coordinate.gives_places and coordinate.is_numeric and coordinate.axes == (axis,)
        if not is_along or unit not in (*_CENTIMETRES_IN, *_TIME_UNITS) or not 1 < coordinate.stored.size <= MAX_PAGES:
            continue
        places = coordinate.values.load().astype(float)
        step = (places[-1] - places[0]) / (len(places) - 1)
        if abs(places[1:] - places[:-1] - step).max() < _STEP_TOLERANCE * abs(step):
            return float(f"{abs(step):.12g}"), unit
    return None


def _rational(number: float) -> Shape:
    """The nearest fraction of two unsigned 32-bit integers."""
    most = (1 << 32) - 1
    fraction = Fraction(min(max(number, 1 / most), most)).limit_denominator(max(int(most / max(number, 1)), 1))
    return fraction.numerator, fraction.denominator


def _text(text: str) -> tuple[str, bytes]:
    return "s", text.encode() + b"\0"
