"""Groups an array's time steps by a part of their dates, or by the periods that hold them."""

import re
from array import array

import numpy as np

from tensorcli import options
from tensorcli.arrays import Array
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.formats import read
from tensorcli.formats.conventions.calendars import SEASONS, Timeline
from tensorcli.formats.conventions.packing import packing_of
from tensorcli.formats.conventions.times import HOUR, TimeBase
from tensorcli.formats.conventions.units import calendar_name
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Metadata, text_of, without
from tensorcli.formats.source import Source
from tensorcli.inputs.date_keys import DateKey
from tensorcli.inputs.groups import Groups
from tensorcli.inputs.periods import edge_slack
from tensorcli.ops.coordinates import with_bounds
from tensorcli.ops.groups import Labels

# One wrong date could otherwise make a result of any size.
MAX_EMPTY_PERIODS = 1_000_000
# A stamp that lies within this share of its interval from the end, and within an hour, is on the end.
_ROUNDING_SHARE = 0.01
_LONG_NAMES = {"month": "month of the year", "dayofyear": "day of the year", "hour": "hour of the day"}


def date_groups(data: Source, key: DateKey) -> Groups:
    """A single date, which has no axis, makes one group that spans none."""
    dates = dates_named(data, key)
    timeline = timeline_of(data, dates, key)
    if key.resamples:
        line, coordinate = _by_period(data, dates, timeline, key)
    else:
        line, coordinate = _by_part(timeline, key.unit)
    line = line.astype(np.intc)
    sizes = np.bincount(line)
    labels = Labels(
        axes=tuple(dates.array_axes),
        name=coordinate.leaf,
        sizes=array("q", sizes.tolist()),
        line=array("i", line.tobytes()),
        marks_gaps=not sizes.all(),
    )
    shape = [length if axis in labels.axes else 1 for axis, length in enumerate(data.shape)]
    return Groups(read.array_source(line.reshape(shape), str(key)), labels, coordinate)


def dates_named(data: Source, key: DateKey) -> Coordinate:
    """The coordinate that the key names, or else the dates along the axis that it names."""
    metadata = data.metadata
    places = [each for each in metadata.coordinates if each.gives_places]
    found = next((each for each in places if each.leaf == key.name), None)
    if key.name in data.dims:
        axis = options.axis(key.name, data.dims, data.label)
        found = metadata.main_coordinate(axis) or found
    if found is not None and found.time_base is not None and len(found.axes) <= 1:
        return found

    names = [_name_of(metadata, each) for each in places if each.time_base and len(each.axes) == 1]
    if found is None and key.name in data.dims:
        cause = f"its axis {key.name} has no coordinate"
    elif found is None:
        hint = did_you_mean(key.name, names) or (f" Its dates are {', '.join(names)}" if names else "")
        cause = f"it has no coordinate {key.name!r}" + (f".{hint}" if hint else "")
    elif found.time_base is not None:
        cause = f"its {found.leaf} varies along several axes"
    else:
        cause = f"its {found.leaf} has {_why_no_dates(found)}"
    raise TensorError(f"{data.label}: {key} needs an axis of dates, but {cause}")


def _why_no_dates(coordinate: Coordinate) -> str:
    units = f"the units {coordinate.units!r}" if coordinate.units else "no units"
    if " since " not in coordinate.units:
        return f"{units}. Dates have units such as 'days since 2000-01-01'"
    calendar = calendar_name(text_of(coordinate.attributes, "calendar"))
    return f"{units} and the calendar {calendar!r}, which give none"


def _name_of(metadata: Metadata, dates: Coordinate) -> str:
    return (dates.is_dimension and metadata.dims[dates.array_axes[0]]) or dates.leaf


def timeline_of(data: Source, dates: Coordinate, key: DateKey) -> Timeline:
    base = dates.time_base
    assert base is not None
    numbers = dates.values.load().ravel()
    if not numbers.size:
        raise TensorError(f"{data.label}: {key} has nothing to group, as its {dates.leaf} is empty")
    is_date = base.instants(numbers)[1] & ~_are_fills(dates, data.metadata.is_netcdf)
    if not is_date.all():
        raise TensorError(
            f"{data.label}: {key} needs every step's date, and its {dates.leaf} is missing at position "
            f"{is_date.argmin()}. --slice can leave steps out"
        )
    instants = base.instants(_past_rounding(numbers, base))[0]
    if dates.bounds is not None and _describes_intervals(data.metadata, dates):
        instants = _within_bounds(instants, base, dates.bounds)
    return Timeline(base, instants)


def _past_rounding(times: Array, base: TimeBase) -> Array:
    """A time that rounding has put just before the start of a period is moved into that period."""
    if times.dtype.kind != "f":
        return times
    return times.astype(np.float64) + np.maximum(np.spacing(np.abs(times)) / 2, edge_slack(times, base))


def _are_fills(dates: Coordinate, has_default_fill: bool) -> Array:
    """Integers keep their fills, which may well read as dates."""
    stored = dates.stored.load().ravel()
    packing = packing_of(dates.attributes, stored.dtype, has_default_fill=has_default_fill, label=dates.name)
    return np.isin(stored, packing.fills)


def _describes_intervals(metadata: Metadata, dates: Coordinate) -> bool:
    """Whether each value stands for the time between its bounds, and not for an instant or for a part of many years."""
    names = "|".join(map(re.escape, ("time", _name_of(metadata, dates))))
    is_instant = re.search(rf"\b({names}):\s*point\b", text_of(metadata.attributes, "cell_methods"))
    return not is_instant and "climatology" not in dates.attributes


def _within_bounds(instants: Array, base: TimeBase, bounds: Coordinate) -> Array:
    """Some models stamp January's mean with the first of February. Such a step counts at the middle of its bounds."""
    edges = bounds.values.load().reshape(len(instants), -1)
    if edges.shape[1] != 2 or not bounds.is_numeric:
        return instants
    starts, has_start = base.instants(np.minimum(edges[:, 0], edges[:, 1]))
    ends, has_end = base.instants(np.maximum(edges[:, 0], edges[:, 1]))
    lengths = np.where(has_start & has_end, ends - starts, 0)
    slack = np.minimum(_ROUNDING_SHARE * lengths, HOUR)
    is_at_end = np.abs(instants - ends) < slack
    if not is_at_end.any():
        return instants
    # The bounds of CDO's climatologies span many years, and overlap. Their middles may lie in any month.
    distinct_starts, places = np.unique(starts, return_index=True)
    if (np.diff(distinct_starts) < (lengths - slack)[places[:-1]]).any():
        return instants
    return np.where(is_at_end, starts + lengths // 2, instants)


def part_values(timeline: Timeline, part: str) -> Array:
    """For each step, its value of the coordinate that `--group-by` makes."""
    return _as_coordinate_values(timeline.parts(part), part)


def _as_coordinate_values(parts: Array, part: str) -> Array:
    return np.array(SEASONS, object)[parts] if part == "season" else parts.astype(np.int32)


def _by_part(timeline: Timeline, part: str) -> tuple[Array, Coordinate]:
    """Each step's label, and the coordinate of the labels. Only the groups that are present have one."""
    parts = timeline.parts(part)
    lowest = parts.min()
    is_present = np.bincount(parts - lowest) > 0
    line = (np.cumsum(is_present) - 1)[parts - lowest]
    values = _as_coordinate_values(np.flatnonzero(is_present) + lowest, part)
    attributes = {"long_name": _LONG_NAMES.get(part, part)}
    return line, Coordinate(part, Role.DIMENSION, (0,), LazyArray.of(values), attributes, is_spelled=part == "season")


def _by_period(data: Source, dates: Coordinate, timeline: Timeline, key: DateKey) -> tuple[Array, Coordinate]:
    """Like `_by_part`, but each period from the first step's to the last step's has a label."""
    periods = timeline.periods(key.unit)
    first = int(periods.min())
    count = int(periods.max()) - first + 1
    if count > MAX_EMPTY_PERIODS and (empty_count := count - len(np.unique(periods))) > MAX_EMPTY_PERIODS:
        raise TensorError(
            f"{data.label}: {key} would give {empty_count:,} periods that have no step, and the limit is "
            f"{MAX_EMPTY_PERIODS:,}. Its {dates.leaf} is {dates.extent()}"
        )
    assert dates.time_base is not None
    starts = dates.time_base.numbers(timeline.starts(key.unit, np.arange(first, first + count + 1)))
    edges = np.stack([starts[:-1], starts[1:]], axis=1)
    old_bounds = None if "climatology" in dates.attributes else dates.bounds
    name = dates.name.removesuffix(dates.leaf) + _name_of(data.metadata, dates)
    along_first = dates._replace(bounds=old_bounds).changed(lambda each: each._replace(axes=(0, *each.axes[1:])))
    middles = along_first._replace(
        name=name, role=Role.DIMENSION, attributes=without(dates.attributes, ["climatology"])
    )
    return periods - first, with_bounds(middles.with_array(edges.mean(axis=1)), LazyArray.of(edges))
