"""Whether two arrays' coordinates stand for the same places."""

import numpy as np

from tensorcli.arrays import Array
from tensorcli.formats.conventions.units import unlike_meanings
from tensorcli.formats.coordinates import Coordinate, Role

# One file may hold in float32, or print with seven digits, what another holds in float64.
_ROUNDING = 1e-6
# Values that lie far from zero, as times do, must still be told from their neighbours.
_SHARE_OF_STEP = 0.01


def tolerance(values: Array) -> float:
    """How far off one of these values may be through rounding alone."""
    finite = values[np.isfinite(values)].astype(np.float64)
    rounding = _ROUNDING * float(np.abs(finite).max(initial=0))
    if values.ndim != 1 or finite.size < 2:
        return rounding
    return min(rounding, _SHARE_OF_STEP * float(np.abs(np.diff(finite)).min()))


def counterpart(coordinate: Coordinate, others: tuple[Coordinate, ...]) -> Coordinate | None:
    """The one among another array's coordinates that says the same thing. An axis's own may have any name."""
    for other in others:
        if coordinate.is_dimension and other.is_dimension:
            if other.axes == coordinate.axes:
                return other
        elif other.leaf == coordinate.leaf:
            return other
    return None


def unlike_units(one: Coordinate, other: Coordinate) -> str:
    """Empty unless the two cannot be held against each other. Dates may have any units, in one calendar."""
    ours = one.time_base
    theirs = other.time_base
    if ours is None or theirs is None:
        return ", ".join(unlike_meanings(one.attributes, other.attributes))
    # The two Gregorian calendars agree from October 1582 on.
    is_gregorian = {ours.calendar, theirs.calendar} <= {"standard", "proleptic_gregorian"}
    if ours.calendar == theirs.calendar or (is_gregorian and min(ours.epoch.year, theirs.epoch.year) > 1582):
        return ""
    return f"calendars {ours.calendar!r} and {theirs.calendar!r}"


def unlike_parameters(one: Coordinate, other: Coordinate) -> list[str]:
    """The attributes in which two grid mappings differ. Programs word the texts among them in their own ways."""
    unlike = []
    for name in one.attributes.keys() & other.attributes.keys():
        ours = np.ravel(one.attributes[name])
        theirs = np.ravel(other.attributes[name])
        if ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":
            is_alike = ours.shape == theirs.shape and np.allclose(ours, theirs, _ROUNDING, 0, equal_nan=True)
        else:
            is_alike = name != "grid_mapping_name" or np.array_equal(ours, theirs)
        if not is_alike:
            unlike.append(name)
    return sorted(unlike)


def on_base_of(first: Coordinate, coordinate: Coordinate) -> Coordinate:
    """`coordinate` with its dates counted as those of `first` are. Their units must not be unlike."""
    target = first.time_base
    base = coordinate.time_base
    if target is None or base is None or coordinate.units == first.units:
        return coordinate

    def rebase(variable: Coordinate) -> Coordinate:
        rebased = variable.with_array(base.converted(variable.values.load(), target))
        return rebased._replace(attributes={**rebased.attributes, "units": first.units}) if variable.units else rebased

    return coordinate.changed(rebase)


def agree(one: Coordinate, other: Coordinate) -> bool:
    """To within rounding. It reads large ones in portions."""
    if one.role is Role.GRID_MAPPING:
        return not unlike_parameters(one, other)
    if unlike_units(one, other) or one.array_axes != other.array_axes or one.is_numeric != other.is_numeric:
        return False
    ours = one.values
    theirs = on_base_of(one, other).values
    if ours.shape != theirs.shape:
        return False
    for box in ours.portions():
        a = ours.read(box)
        b = theirs.read(box)
        if np.array_equal(a, b):
            continue
        if "f" not in (a.dtype.kind, b.dtype.kind):
            return False
        allowed = tolerance(a)
        if base := one.time_base:
            allowed = min(allowed, float(base.second))
        if not np.allclose(a, b, rtol=0, atol=allowed, equal_nan=True):
            return False
    return True
