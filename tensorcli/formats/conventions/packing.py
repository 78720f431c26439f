"""From a variable's attributes to the rules that give its values: fills, the valid range, scale and offset.

The rules are those of netCDF4-python, but for the cases in which that library ignores what the writer plainly meant.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, isfinite
from typing import Any

import numpy as np

from tensorcli.arrays import Array, NumpyType
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Attributes

# The NC_FILL_* constants of netcdf.h.
DEFAULT_FILLS = {
    "int8": -127,
    "uint8": 255,
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}


@dataclass(frozen=True)
class ValidRange:
    """Both ends are valid themselves. None leaves an end open."""

    lowest: Any = None
    highest: Any = None


@dataclass(frozen=True)
class Packing:
    """The rules that turn a variable's stored (packed) values into the values that they mean."""

    # The stored type, or its unsigned twin under `_Unsigned`.
    packed_type: NumpyType
    # The type that applying the scale and the offset gives.
    unpacked_type: NumpyType
    # Values of `packed_type` that mean missing.
    fills: tuple[Any, ...]
    # Each end of the valid range is in one of these two, depending on whether it is stated in packed units.
    packed_range: ValidRange
    unpacked_range: ValidRange
    # Each is None if there is nothing to apply.
    scale: Any
    offset: Any

    @property
    def marks_missing(self) -> bool:
        return bool(self.fills) or self.packed_range != ValidRange() or self.unpacked_range != ValidRange()

    @property
    def is_scaled(self) -> bool:
        return self.scale is not None or self.offset is not None

    def without_range(self) -> Packing:
        return replace(self, packed_range=ValidRange(), unpacked_range=ValidRange())

    def unpacked(self, stored: Array) -> Array:
        """For the few values of a coordinate. Missing ones become NaN if the unpacked type has that."""
        packed = stored.view(self.packed_type)
        values = packed.astype(self.unpacked_type)
        if self.scale is not None:
            values *= self.scale
        if self.offset is not None:
            values += self.offset
        if values.dtype.kind == "f":
            values[np.isin(packed, self.fills)] = np.nan
        return values


def packing_of(attributes: Attributes, stored_type: NumpyType, has_default_fill: bool, label: str) -> Packing:
    """Reads the rules from attributes. `has_default_fill` is for NetCDF, whose unwritten cells hold DEFAULT_FILLS."""
    is_unsigned = stored_type.kind == "i" and _text(attributes.get("_Unsigned")).strip().lower() == "true"
    packed_type = np.dtype(f"u{stored_type.itemsize}") if is_unsigned else stored_type

    fills = _fills(numbers(attributes.get("_FillValue")), stored_type, packed_type)
    # NetCDF does not treat the default fill of a one-byte type as missing, since such data uses every value.
    if not fills and has_default_fill and stored_type.itemsize > 1 and stored_type.name in DEFAULT_FILLS:
        fills = [stored_type.type(DEFAULT_FILLS[stored_type.name]).view(packed_type)]
    fills += _fills(numbers(attributes.get("missing_value")), stored_type, packed_type)
    # xarray stores a time that is not known (NaT) as the lowest int64, and declares no fill for it.
    if packed_type == np.int64 and " since " in _text(attributes.get("units")):
        fills.append(np.int64(np.iinfo(np.int64).min))

    given_scale = _factor(attributes, "scale_factor", label)
    given_offset = _factor(attributes, "add_offset", label)
    scale, offset, unpacked_type = _applied_factors(given_scale, given_offset, packed_type)

    bounds = _bounds(attributes)
    factor_types = []
    for name, factor in ("scale_factor", given_scale), ("add_offset", given_offset):
        # A factor that is written as text has no type of its own to compare a bound's with.
        if factor is not None and not _text(attributes.get(name)):
            factor_types.append(factor.dtype)
    is_scaled = scale is not None or offset is not None
    packed_ends: list[Any] = [None, None]
    unpacked_ends: list[Any] = [None, None]
    for end, bound in enumerate(bounds):
        if bound is None:
            continue
        # A bound that has a factor's type, and a wider one than the data, is in unpacked units.
        if is_scaled and bound.dtype in factor_types and _is_wider(bound.dtype, stored_type):
            slack = _unpacking_error(bound, scale, offset, packed_type)
            unpacked_ends[end] = np.float64(bound) + (slack if end else -slack)
        else:
            packed_ends[end] = _packed_bound(bound, stored_type, packed_type, is_scaled)
    return Packing(
        packed_type=packed_type,
        unpacked_type=unpacked_type,
        fills=tuple(dict.fromkeys(fills)),
        packed_range=_unless_empty(*packed_ends),
        unpacked_range=_unless_empty(*unpacked_ends),
        scale=scale,
        offset=offset,
    )


def fill_of(attributes: Attributes, dtype: NumpyType) -> Any:
    """`_FillValue` in the type of the values, as NetCDF requires. None if there is none that a value could equal."""
    if "_FillValue" not in attributes or dtype.kind not in "iuf":
        return None
    relevant = {name: attributes[name] for name in ("_FillValue", "_Unsigned") if name in attributes}
    fills = packing_of(relevant, dtype, has_default_fill=False, label="").fills
    return fills[0].view(dtype) if fills else None


def with_default_fill(attributes: Attributes, dtype: NumpyType) -> dict[str, Any]:
    """For a format in which NetCDF's default fill marks nothing unless it is declared."""
    has_one = dtype.itemsize > 1 and dtype.name in DEFAULT_FILLS
    return {"_FillValue": DEFAULT_FILLS[dtype.name], **attributes} if has_one else dict(attributes)


def packed_alike(attributes: Sequence[Attributes]) -> bool:
    """Whether one stored value means the same under each of these."""
    first, *others = attributes
    for name in {name for each in attributes for name in PACKING_ATTRIBUTES if name in each}:
        ours = np.ravel(first.get(name, ()))
        for other in others:
            theirs = np.ravel(other.get(name, ()))
            if ours.dtype != theirs.dtype or not np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f"):
                return False
    return True


def _text(value: Any) -> str:
    """A text attribute, with the strings of a list joined; empty for an attribute of any other kind."""
    words = [word.decode(errors="replace") if isinstance(word, bytes) else word for word in np.ravel(value).tolist()]
    return " ".join(words).replace("\0", " ") if all(isinstance(word, str) for word in words) else ""


def numbers(value: Any) -> list[Any]:
    """An attribute as NumPy scalars. Text counts if all of it reads as numbers; anything else gives none."""
    if value is None:
        return []
    array = np.ravel(value)
    if array.dtype.kind in "iuf":
        return list(array)
    try:
        return [_parse_number(word) for word in re.findall(r"[^\s,;\[\]()]+", _text(value))]
    except ValueError, OverflowError:
        return []


def _parse_number(word: str) -> Any:
    """Also as CDL and Fortran spell them: with the type's letters at the end, or a D before the exponent."""
    if integer := re.fullmatch(r"([-+]?\d+)u?(?:b|s|l|ll)?", word, re.IGNORECASE):
        value = int(integer[1])
        with suppress(OverflowError):
            return np.int64(value) if value < 2**63 else np.uint64(value)
        return np.float64(value)
    with suppress(ValueError):
        return np.float64(float(word))
    return np.float64(float(re.sub(r"[fd]$", "", word.lower()).replace("d", "e")))


def _as_packed(number: Any, stored_type: NumpyType, packed_type: NumpyType) -> Any:
    """The packed value that `number` stands for, or None if there is none. Floats are rounded to the stored type."""
    if packed_type.kind == "f":
        with np.errstate(all="ignore"):
            rounded = packed_type.type(number)
        is_out_of_range = np.isinf(rounded) != np.isinf(number) or (rounded == 0) != (number == 0)
        return None if is_out_of_range else rounded
    if not isfinite(number) or number != int(number):
        return None
    # Under `_Unsigned`, writers give either the unsigned value or the signed one with the same bits.
    for integer_type in (packed_type, stored_type):
        limits = np.iinfo(integer_type)
        if limits.min <= int(number) <= limits.max:
            return integer_type.type(int(number)).view(packed_type)
    return None


def _fills(given: list[Any], stored_type: NumpyType, packed_type: NumpyType) -> list[Any]:
    """The packed values that the numbers of a fill attribute stand for."""
    # With float64 data, a float32 fill such as 1e20 may have been stored exactly, or as the decimal that it prints as.
    if packed_type == np.float64:
        given = given + [np.float64(str(number)) for number in given if number.dtype == np.float32]
    values = [_as_packed(number, stored_type, packed_type) for number in given]
    return [value for value in values if value is not None]


def _factor(attributes: Attributes, name: str, label: str) -> Any:
    """A scale or an offset in its own type, or None if the variable has none."""
    value = attributes.get(name)
    if value is None:
        return None
    given = numbers(value)
    if len(set(given)) != 1 or not isfinite(given[0]):
        shown = repr(_text(value)) if _text(value) else np.array2string(np.squeeze(value), threshold=4)
        raise TensorError(
            f"{label}: its {name}, {shown}, is not one finite number, so it cannot be applied. "
            "Use --raw for the stored values"
        )
    return given[0]


def _applied_factors(scale: Any, offset: Any, packed_type: NumpyType) -> tuple[Any, Any, NumpyType]:
    """The scale and the offset to compute with, and the type that they give."""

    def as_float(factor: Any) -> Any:
        # Integer factors would wrap around in the packed type.
        is_usual_float = factor is None or (factor.dtype.kind == "f" and factor.itemsize <= 8)
        return factor if is_usual_float else np.float64(factor)

    scale = as_float(scale)
    offset = as_float(offset)
    if scale in (None, 1) and offset in (None, 0):
        # Nothing needs computing, but netCDF4-python still converts to the scale's type if both are given.
        has_both = scale is not None and offset is not None
        return None, None, np.result_type(packed_type, scale) if has_both else packed_type
    factors = [factor for factor in (scale, offset) if factor is not None]
    return scale, offset, np.result_type(packed_type, *factors)


def _bounds(attributes: Attributes) -> list[Any]:
    """The lowest and the highest valid value in their own types, each None if it is not given."""
    bounds = numbers(attributes.get("valid_range"))
    if len(bounds) != 2:
        bounds = [next(iter(numbers(attributes.get(name))), None) for name in ("valid_min", "valid_max")]
    return [None if bound is None or np.isnan(bound) else bound for bound in bounds]


def _is_wider(dtype: NumpyType, other: NumpyType) -> bool:
    """By netCDF-Java's ranking, in which any float is wider than any integer."""
    return (dtype.kind == "f", dtype.itemsize) > (other.kind == "f", other.itemsize)


def _unpacking_error(bound: Any, scale: Any, offset: Any, packed_type: NumpyType) -> float:
    """How far past `bound` rounding can take a value that was packed from the bound itself."""
    factors = [factor for factor in (scale, offset) if factor is not None]
    precision = max(float(np.finfo(factor.dtype).eps) for factor in factors)
    error = 4 * precision * (abs(float(bound)) + abs(float(offset or 0)))
    # The next packed integer must stay outside.
    half_step = inf if packed_type.kind == "f" else abs(float(1 if scale is None else scale)) / 2
    return min(error, half_step)


def _packed_bound(bound: Any, stored_type: NumpyType, packed_type: NumpyType, is_scaled: bool) -> Any:
    """An end of the valid range, to compare packed values with; None if it says nothing about them."""
    value = _as_packed(bound, stored_type, packed_type)
    if value is not None:
        return value
    # On scaled data, a bound that no packed value can equal is in unknown units.
    return None if is_scaled else np.float64(bound)


def _unless_empty(lowest: Any, highest: Any) -> ValidRange:
    """The range between these ends, or no limits at all if the ends cross.

    They cross when an unsigned range was saved in a signed type. No writer means every cell to be invalid.
    """
    if lowest is not None and highest is not None and lowest > highest:
        return ValidRange()
    return ValidRange(lowest, highest)
