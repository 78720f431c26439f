"""What an op makes of an array's attributes. Those that it makes untrue are mended or left out."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Attributes, has_scaling, text_of, without


class _Units(Enum):
    # The result is one of the values, or lies among them, so even dates stay dates.
    SAME = auto()
    # It is a sum or a difference of values, which for dates is no date.
    DIFFERENCE = auto()
    SQUARED = auto()
    ONE = auto()
    UNKNOWN = auto()


class _Effect(NamedTuple):
    units: _Units
    # Whether `standard_name` and `long_name` still hold.
    is_same_quantity: bool
    # Its name in `cell_methods`, if CF has one.
    method: str = ""


_EFFECTS = {
    "mean": _Effect(_Units.SAME, True, "mean"),
    "max": _Effect(_Units.SAME, True, "maximum"),
    "min": _Effect(_Units.SAME, True, "minimum"),
    "median": _Effect(_Units.SAME, True, "median"),
    "sum": _Effect(_Units.DIFFERENCE, True, "sum"),
    "std": _Effect(_Units.DIFFERENCE, True, "standard_deviation"),
    "absmax": _Effect(_Units.DIFFERENCE, True, "maximum_absolute_value"),
    "var": _Effect(_Units.SQUARED, False, "variance"),
    "sum_square": _Effect(_Units.SQUARED, False, "sum_of_squares"),
    "l1": _Effect(_Units.DIFFERENCE, False),
    "l2": _Effect(_Units.DIFFERENCE, False),
    "count": _Effect(_Units.ONE, False),
    "histogram": _Effect(_Units.ONE, False),
    "cosine": _Effect(_Units.ONE, False),
    "filter": _Effect(_Units.DIFFERENCE, True),
    "contrast": _Effect(_Units.SAME, True),
}
# CF has no cell method for a percentile, so the standard name would pass it off as a plain value.
_PERCENTILE_EFFECT = _Effect(_Units.SAME, False)
_OTHER_EFFECT = _Effect(_Units.UNKNOWN, False)
# These describe the input's very values.
_OF_INPUT_VALUES = (
    *PACKING_ATTRIBUTES,
    *("actual_range", "flag_values", "flag_masks", "flag_meanings", "ancillary_variables", "dtype"),
)
_OF_UNITS = ("units", "calendar", "units_metadata", "positive")
# One entry of `cell_methods`: its names, and then the method with any qualifiers and comment.
_ENTRY = re.compile(r"((?:[^\s:()]+:\s*)+)((?:[^\s:()]+(?:\s+|$)|\([^)]*\)\s*)+)")


def after_op(
    attributes: Attributes, op: str, axis_names: Sequence[str] = (), is_scaled: bool = False
) -> dict[str, Any]:
    """`axis_names` are what `cell_methods` may call the axes that it ran along. `is_scaled` is for `--coeff`."""
    effect = _PERCENTILE_EFFECT if re.match(r"p[\d.]", op) else _EFFECTS.get(op, _OTHER_EFFECT)
    if is_scaled or has_scaling(attributes):
        effect = effect._replace(units=_Units.UNKNOWN, is_same_quantity=False)
    mended = without(attributes, _OF_INPUT_VALUES)

    units = text_of(attributes, "units")
    if effect.units is not _Units.SAME and (effect.units is not _Units.DIFFERENCE or " since " in units):
        mended = without(mended, (*_OF_UNITS, "standard_name"))
        if new_units := _units_after(effect.units, units.partition(" since ")[0]):
            mended["units"] = new_units
    if not effect.is_same_quantity:
        mended = without(mended, ["standard_name"])
        if quantity := text_of(attributes, "long_name") or text_of(attributes, "standard_name"):
            mended["long_name"] = f"{op} of {quantity}"
    if axis_names and effect.method:
        mended["cell_methods"] = _with_method(text_of(attributes, "cell_methods"), axis_names, effect.method)
    return mended


def after_expression(attributes: Attributes, text: str) -> dict[str, Any]:
    """Nothing is known of what an expression gives, so only what describes the grid and the cells stays."""
    kept = ("coordinates", "grid_mapping", "cell_measures", "cell_methods")
    return {**{name: attributes[name] for name in kept if name in attributes}, "long_name": text}


def times_weights(attributes: Attributes, weight_units: str) -> dict[str, Any]:
    """For a weighted sum, given the attributes of a plain one."""
    if weight_units in ("", "1"):
        return dict(attributes)
    mended = without(attributes, (*_OF_UNITS, "standard_name"))
    if units := text_of(attributes, "units"):
        mended["units"] = weight_units if units == "1" else f"{f'({units})' if '/' in units else units} {weight_units}"
    return mended


def _units_after(change: _Units, units: str) -> str:
    if change is _Units.ONE:
        return "1"
    if change is _Units.UNKNOWN or not units:
        return ""
    if change is _Units.DIFFERENCE or units == "1":
        return units
    return f"{units}2" if units.isalpha() else f"({units})^2"


def _with_method(earlier: str, axis_names: Sequence[str], method: str) -> str:
    """CF lets a name stand only once, so an earlier method along the same axis moves into a comment.

    The mean of means is a mean, though, and likewise for sums and extremes, so those need no new entry.
    """
    names = list(axis_names)
    kept = []
    replaced = []
    for entry in _ENTRY.finditer(earlier):
        own = re.findall(r"[^\s:]+", entry[1])
        own_method = entry[2].split()[0]
        if own_method == method and method in ("mean", "sum", "maximum", "minimum"):
            names = [name for name in names if name not in own]
        elif set(own) & set(axis_names):
            replaced.append(own_method)
            own = [name for name in own if name not in axis_names]
        if own:
            kept.append(" ".join([*(f"{name}:" for name in own), entry[2].strip()]))
    if names:
        comment = [f"(after {' and '.join(replaced)})"] if replaced else []
        kept.append(" ".join([*(f"{name}:" for name in names), method, *comment]))
    return " ".join(kept)
