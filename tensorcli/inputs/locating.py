"""`--sel`: from coordinates' values to positions on their axes."""

from collections.abc import Mapping
from fractions import Fraction
from math import ceil, floor, inf, isfinite, isnan
from typing import NamedTuple

import numpy as np

from tensorcli import options
from tensorcli.arrays import Array
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.formats.conventions.times import TimeBase
from tensorcli.formats.coordinates import Coordinate
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.agreement import tolerance
from tensorcli.inputs.periods import edge_slack, period_of

FULL_CIRCLE = 360
# A range that starts further out is a slip, and does not wrap.
_MAX_LONGITUDE = 720


class Run(NamedTuple):
    """Neighbouring positions, and the degrees to add to their longitudes once those are `unwrapped`."""

    positions: range
    shift: int = 0


class Pick(NamedTuple):
    """What is taken of one axis."""

    coordinate: Coordinate
    # One, or two for longitudes that run over the end of the axis.
    runs: list[Run]
    drops_axis: bool = False


def locate(metadata: Metadata, label: str, criteria: Mapping[str, str]) -> dict[int, Pick]:
    """By axis. A scalar coordinate has none, and is only checked."""
    picks: dict[int, Pick] = {}
    for name, text in criteria.items():
        coordinate = _coordinate_named(metadata, label, name)
        try:
            pick = _pick(coordinate, text)
        except TensorError:
            raise
        except ValueError as error:
            raise TensorError(
                f"{label}: --sel {name}={text}: {error}. Its {coordinate.leaf} is {coordinate.extent()}"
            ) from None
        for axis in coordinate.array_axes:
            if picks.setdefault(axis, pick) is not pick:
                raise TensorError(f"{label}: --sel has both {picks[axis].coordinate.leaf} and {name} for one axis")
    return picks


def _coordinate_named(metadata: Metadata, label: str, name: str) -> Coordinate:
    places = [each for each in metadata.coordinates if each.gives_places]
    found = next((each for each in places if each.leaf == name), None)
    if name in metadata.dims:
        axis = options.axis(name, metadata.dims, label)
        found = metadata.main_coordinate(axis) or found
        if found is None:
            raise TensorError(f"{label}: its axis {name} has no coordinate. Count positions, as in --slice {name}=0:10")
    if found is None:
        names = [metadata.dims[each.array_axes[0]] or each.leaf if each.is_dimension else each.leaf for each in places]
        known = f"Its coordinates are {', '.join(names)}" if names else "It has none; --slice counts positions"
        raise TensorError(f"{label} has no coordinate {name!r}.{did_you_mean(name, names)} {known}")
    if len(found.array_axes) > 1:
        axes = [metadata.dims[axis] or str(axis) for axis in found.array_axes]
        raise TensorError(
            f"{label}: {name} varies along {' and '.join(axes)}, so its values do not mark out a box. "
            f"Count positions, as in --slice {','.join(f'{axis}=0:10' for axis in axes)}"
        )
    return found


def _pick(coordinate: Coordinate, text: str) -> Pick:
    """Raises ValueError with the cause."""
    values = coordinate.values.load().ravel()
    if not coordinate.is_numeric:
        return _one(coordinate, np.flatnonzero(values == text))
    if coordinate.is_longitude:
        values = unwrapped(values)
    if base := coordinate.time_base:
        pick = Pick(coordinate, [Run(_during(values, text, base))])
    elif ":" not in text:
        return _cell_holding(coordinate, values, _number(text))
    else:
        first, _, last = text.partition(":")
        start = _number(first) if first.strip() else -inf
        end = _number(last) if last.strip() else inf
        if coordinate.is_longitude and isfinite(start) and isfinite(end):
            pick = Pick(coordinate, _around_circle(values, start, end))
        else:
            pick = Pick(coordinate, [Run(_between(values, min(start, end), max(start, end)))])
    if not any(run.positions for run in pick.runs):
        raise ValueError("no cell lies there")
    return pick


def unwrapped(longitudes: Array) -> Array:
    """A regional grid may run from 170 over 180 to -170. This numbers it 170 to 190, if that makes it sorted."""
    if _is_sorted(longitudes) or not np.isfinite(longitudes).all():
        return longitudes
    continuous = np.unwrap(longitudes, period=FULL_CIRCLE)
    return continuous if _is_sorted(continuous) else longitudes


def _is_sorted(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _number(text: str) -> float:
    number = options.as_number(text)
    if number is None or isnan(number):
        raise ValueError("write a number such as 52.5, or a range such as 30:60")
    # Large integers, such as serial numbers, must stay exact.
    return int(text) if text.strip().isdecimal() else number


def _require_sorted(values: Array) -> None:
    if not _is_sorted(values):
        raise ValueError("the coordinate is not sorted, so only --slice can cut it")


def _positions(is_taken: Array) -> range:
    taken = np.flatnonzero(is_taken)
    return range(int(taken[0]), int(taken[-1]) + 1) if taken.size else range(0)


def _slack(values: Array) -> float:
    return tolerance(values) if values.dtype.kind == "f" else 0


def _between(values: Array, low: float, high: float) -> range:
    _require_sorted(values)
    slack = _slack(values)
    exact = values.astype(np.float64) if slack else values
    return _positions((exact >= low - slack) & (exact <= high + slack))


def _during(values: Array, text: str, base: TimeBase) -> range:
    _require_sorted(values)

    def reach(edge: Fraction) -> Array:
        if values.dtype.kind != "f":
            return values >= ceil(edge)
        return values.astype(np.float64) >= float(edge) - edge_slack(values, base)

    start, end = period_of(text, base)
    is_taken = np.ones(values.shape, bool) if start is None else reach(start)
    return _positions(is_taken if end is None else is_taken & ~reach(end))


def _turns_onto(values: Array, low: float, high: float) -> range:
    """The shifts by whole circles that can bring some of these longitudes between `low` and `high`."""
    fewest = floor((low - float(values.max())) / FULL_CIRCLE)
    most = ceil((high - float(values.min())) / FULL_CIRCLE)
    return range(fewest * FULL_CIRCLE, most * FULL_CIRCLE + 1, FULL_CIRCLE)


def _around_circle(values: Array, start: float, end: float) -> list[Run]:
    """Longitudes from `start` eastwards to `end`, numbered as those two are."""
    _require_sorted(values)
    if not values.size:
        return []
    west = float(values.min())
    east = float(values.max())
    is_falling = values[0] > values[-1]
    if start > end:
        step = (east - west) / max(values.size - 1, 1)
        is_global = east - west + 1.5 * step >= FULL_CIRCLE
        if is_falling or (not is_global and start - end < FULL_CIRCLE / 2):
            start, end = end, start
        elif start > FULL_CIRCLE / 2:
            start -= FULL_CIRCLE
        else:
            end += FULL_CIRCLE
    is_within_grid = west <= start and end <= east
    covers_grid = start <= west and east <= end
    if is_within_grid or covers_grid or end - start > FULL_CIRCLE or abs(start) > _MAX_LONGITUDE:
        return [Run(_between(values, start, end))]

    runs: list[Run] = []
    slack = _slack(values)
    # A meridian is taken once, though a grid may repeat its first one at its end and a range may close the circle.
    exact = values.astype(np.float64)
    lowest = start - slack
    highest = end + slack
    for shift in _turns_onto(values, start, end):
        is_taken = (exact + shift >= lowest) & (exact + shift <= highest)
        if is_taken.any():
            runs.append(Run(_positions(is_taken), shift))
            taken = exact[is_taken] + shift
            lowest = np.nextafter(taken.max() + slack, inf)
            highest = min(highest, np.nextafter(taken.min() + FULL_CIRCLE - slack, -inf))
    return runs[::-1] if is_falling else runs


def _cell_holding(coordinate: Coordinate, values: Array, value: float) -> Pick:
    if not values.size or not isfinite(value):
        raise ValueError("no cell lies there")
    spellings = [value]
    if coordinate.is_longitude and np.isfinite(values).all():
        spellings += [value - shift for shift in _turns_onto(values, value, value)]
    slack = _slack(values)
    exact = values.astype(np.float64) if slack else values
    for each in spellings:
        if (equal := np.flatnonzero((exact >= each - slack) & (exact <= each + slack))).size:
            return _one(coordinate, equal)
    _require_sorted(values)
    edges = _cell_edges(coordinate, values.astype(np.float64))
    for each in spellings:
        holding = np.flatnonzero((edges.min(axis=1) - slack <= each) & (each <= edges.max(axis=1) + slack))
        if holding.size:
            # A value on the edge between two cells goes to the nearer centre, and else to the greater one.
            nearest = min(holding, key=lambda cell: (abs(float(values[cell]) - each), -float(values[cell])))
            return _one(coordinate, np.array([nearest]))
    raise ValueError("that is outside the grid")


def _cell_edges(coordinate: Coordinate, values: Array) -> Array:
    """A row for each cell: its bounds, or else the points halfway to its neighbours."""
    if coordinate.bounds is not None:
        return coordinate.bounds.values.load().reshape(values.size, -1)
    extended = np.pad(values, 1, "reflect", reflect_type="odd")
    halfway = (extended[:-1] + extended[1:]) / 2
    return np.stack([halfway[:-1], halfway[1:]], axis=1)


def _one(coordinate: Coordinate, matches: Array) -> Pick:
    if matches.size != 1:
        raise ValueError(f"{matches.size or 'no'} cells have that value")
    position = int(matches[0])
    return Pick(coordinate, [Run(range(position, position + 1))], drops_axis=True)
