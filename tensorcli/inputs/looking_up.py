"""`calc --group-by`: an operand with an axis of groups gives each cell of the data the value of that cell's group."""

from math import prod
from typing import Any

import numpy as np

from tensorcli.arrays import INT32, Array
from tensorcli.engine.formula import Builder
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.conventions.calendars import SEASONS
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.catalog import listed
from tensorcli.formats.read.computed import Computed
from tensorcli.formats.read.gathering import Gathered
from tensorcli.formats.read.missing import marking_missing, type_with_missing
from tensorcli.formats.read.views import transposed
from tensorcli.formats.source import DEFAULT_DECODING, Source
from tensorcli.inputs.broadcasting import MismatchError
from tensorcli.inputs.date_groups import part_values, timeline_of
from tensorcli.inputs.date_keys import DateKey
from tensorcli.inputs.groups import Groups

# The groups that an axis of a full year, or a full day, has. A year's days depend on the calendar.
_CYCLES: dict[str, list[Any]] = {
    "month": [range(1, 13)],
    "season": [SEASONS],
    "hour": [range(24)],
    "dayofyear": [range(1, days + 1) for days in (360, 365, 366)],
}
# A run of steps in one group is worth a block of its own from this many cells on.
_WORTHWHILE_RUN = 1 << 18


class Lookup:
    """Is called on each operand of an expression of `data`. `key` is None if the groups are not those of dates."""

    def __init__(self, data: Source, groups: Groups, key: DateKey | None) -> None:
        self._data = data
        self._groups = groups
        self._key = key
        self._axes = groups.labels.axes
        self._name = groups.labels.name
        sizes = np.asarray(groups.labels.sizes)
        # What each label stands for, and the labels that some cell has.
        self._values = groups.coordinate.values.load() if groups.coordinate else np.arange(len(sizes))
        self._present = np.flatnonzero(sizes)
        self._is_used = False

    def __call__(self, operand: Source) -> Source:
        """As it is, unless it has an axis of groups."""
        found = self._by_name(operand) or self._by_dates(operand) or self._by_position(operand)
        if found is None:
            return operand
        self._is_used = True
        axis, values = found
        table = read.spooled(operand) if operand.forward_only else operand
        rows = self._rows(table, values)
        if self._axes:
            return self._gathered(table, axis, rows)
        return read.sliced(table, (*[slice(None)] * axis, int(rows[0])))

    def check_used(self) -> None:
        if not self._is_used:
            raise MismatchError(
                f"{self._data.label}: {self._key or '--group-by'} has nothing to look up: no array in the expression "
                f"has a {self._name} axis, such as `reduce --group-by` gives"
            )

    # ---- Each of these three gives the operand's axis of groups, and the group at each of its positions. ----

    def _by_name(self, operand: Source) -> tuple[int, Array] | None:
        if self._name not in operand.dims or self._name in self._kept_dims():
            return None
        axis = operand.dims.index(self._name)
        coordinate = operand.metadata.main_coordinate(axis)
        if coordinate is not None and coordinate.is_numeric == (self._values.dtype.kind != "O"):
            return axis, coordinate.values.load()
        # Seasons have no agreed order: xarray sorts them by name.
        values = None if self._name == "season" else self._implied_values(operand.shape[axis])
        if values is None:
            raise MismatchError(
                f"{operand.label}: its axis {self._name} has {operand.shape[axis]} positions and no coordinate that "
                f"names them, so they cannot be paired with the {len(self._values)} groups of {self._data.label}"
            )
        return axis, values

    def _by_dates(self, operand: Source) -> tuple[int, Array] | None:
        """CDO's climatologies keep an axis of dates, with one for each group."""
        if self._key is None:
            return None
        for axis, length in enumerate(operand.shape):
            dates = operand.metadata.main_coordinate(axis)
            # A single date is meant for every step, unless they are all of one group.
            may_be_groups = (length > 1 or length == len(self._values)) and operand.dims[axis] not in self._kept_dims()
            if may_be_groups and dates is not None and dates.time_base:
                values = part_values(timeline_of(operand, dates, self._key), self._name)
                if len(set(values.tolist())) == length:
                    return axis, values
        return None

    def _by_position(self, operand: Source) -> tuple[int, Array] | None:
        """An array without names has its groups where `reduce` puts them, or else as its only axis."""
        data = self._data
        if any(operand.dims) or not operand.shape or not self._axes:
            return None
        is_only_axis = len(operand.shape) == 1
        axis = 0 if is_only_axis else len(operand.shape) - 1 - self._later_axis_count()
        values = self._implied_values(operand.shape[axis]) if axis >= 0 else None
        if values is None:
            return None
        lengths = zip(reversed(operand.shape), reversed(data.shape), strict=False)
        if any(own not in (1, full) for own, full in lengths):
            return axis, values
        if self._key is None and len(values) > len(self._values):
            return None
        # It also broadcasts as it is. If its axis then lies along the data's groups, the two readings may agree.
        lies_along = (axis + len(data.shape) - len(operand.shape),) == self._axes
        line = self._groups.labels.line
        is_in_order = lies_along and line is not None and list(line) == list(range(len(values)))
        if is_in_order or len(values) == 1:
            return axis, values
        raise TensorError(
            f"{operand.label}: its shape {operand.shape} fits {data.label} both as it is and with an axis of groups. "
            "Save it as .nc or .h5, where axes have names"
        )

    def _implied_values(self, length: int) -> Array | None:
        """The groups of an axis without a coordinate: the data's own, or else all that there can be."""
        if length == len(self._values):
            return self._values
        if self._key is None:
            return np.arange(length) if length > len(self._values) else None
        return next((np.array(cycle) for cycle in _CYCLES.get(self._name, ()) if len(cycle) == length), None)

    def _kept_dims(self) -> list[str]:
        return [name for axis, name in enumerate(self._data.dims) if name and axis not in self._axes]

    def _later_axis_count(self) -> int:
        """How many axes follow that of the groups in a reduction of the data."""
        return len(self._data.shape) - self._axes[0] - len(self._axes)

    def _rows(self, table: Source, values: Array) -> Array:
        """For each label, the position of its group among `values`."""
        wanted = self._values[self._present]
        order = np.argsort(values)
        ordered = values[order]
        places = np.searchsorted(ordered, wanted)
        counts = np.searchsorted(ordered, wanted, side="right") - places
        for problem, has_problem in ("no", counts == 0), ("more than one", counts > 1):
            if has_problem.any():
                groups = listed([str(value) for value in wanted[has_problem]])
                raise MismatchError(
                    f"{table.label} has {problem} {self._name} {groups}, which {self._data.label} needs"
                )
        # Any row will do for a label that no cell has.
        rows = np.full(len(self._values), order[places[0]])
        rows[self._present] = order[places]
        return rows

    def _gathered(self, table: Source, axis: int, rows: Array) -> Source:
        """With the data's axes that the labels span in place of `axis`."""
        data = self._data
        spanned = tuple(slice(None) if each in self._axes else 0 for each in range(len(data.shape)))
        labels = read.sliced(self._groups, spanned)
        gathered: Source = Gathered(table, axis, labels, rows)
        gathered.metadata = self._described(table.metadata, axis)
        gathered.seams = {axis: seams} if (seams := self._seams()) else {}
        if self._groups.leaves_cells_out:
            later = [None] * (len(table.shape) - axis - 1)
            gathered = _missing_where_negative(gathered, read.sliced(labels, (*[None] * axis, ..., *later)))
        if all(gathered.dims):
            return gathered

        # Without names it must have the data's last axes, in their order.
        lacking_count = self._later_axis_count() - (len(table.shape) - axis - 1)
        if lacking_count and len(table.shape) > 1:
            raise MismatchError(f"{table.label} of shape {table.shape} has its groups where {data.label} does not")
        gathered = read.sliced(gathered, (..., *[None] * lacking_count)) if lacking_count else gathered
        tail = range(self._axes[0], len(data.shape))
        now = [*self._axes, *(each for each in tail if each not in self._axes)]
        return transposed(gathered, (*range(axis), *(axis + now.index(each) for each in tail)))

    def _described(self, table: Metadata, axis: int) -> Metadata:
        """The table's coordinates along its other axes, and the data's along each axis that the labels span."""
        count = len(self._axes)
        own_places = {each: each + (count - 1) * (each > axis) for each in range(len(table.dims)) if each != axis}
        data_places = {each: axis + place for place, each in enumerate(self._axes)}
        own = [each.renumbered(own_places) for each in table.coordinates if axis not in each.axes]
        along = [each for each in self._data.metadata.coordinates if len(each.axes) == 1 and each.axes[0] in self._axes]
        dims = (*table.dims[:axis], *(self._data.dims[each] for each in self._axes), *table.dims[axis + 1 :])
        return table._replace(dims=dims, coordinates=(*own, *(each.renumbered(data_places) for each in along)))

    def _seams(self) -> list[int]:
        """Where long runs of one group end, if the data may be cut there. A block within a run needs no copy."""
        data = self._data
        line = self._groups.labels.line
        long_axes = [axis for axis in data.order if data.shape[axis] > 1]
        if line is None or tuple(long_axes[:1]) != self._axes:
            return []
        ends = np.flatnonzero(np.diff(line)) + 1
        if (len(ends) + 1) * _WORTHWHILE_RUN > prod(data.shape):
            return []
        return [0, *sorted(set(ends.tolist()).intersection(data.cuts[self._axes[0]])), len(line)]


def _missing_where_negative(values: Source, labels: Source) -> Source:
    builder = Builder()
    marked = marking_missing(
        builder,
        builder.operand(0, values.dtype),
        type_with_missing(values.dtype, DEFAULT_DECODING),
        conditions=[builder.against("less", builder.operand(1, INT32), 0)],
        label=values.label,
        fix="Convert it to floats first",
    )
    source = Computed(builder.finish(marked), [values, labels])
    source.marks_missing = True
    return source
