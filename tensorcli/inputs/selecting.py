"""`--sel`: takes the located positions of the data, and of the inputs that broadcast against it."""

from collections.abc import Sequence

import numpy as np

from tensorcli.arrays import Array, can_broadcast, whole
from tensorcli.formats import read
from tensorcli.formats.coordinates import Coordinate
from tensorcli.formats.lazy_array import concatenated
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.views import described
from tensorcli.formats.read.wrapping import Wrapped
from tensorcli.formats.source import Source
from tensorcli.inputs.locating import FULL_CIRCLE, Pick, unwrapped


def select_together(data: Source, operands: Sequence[tuple[Source, bool]], picks: dict[int, Pick]) -> list[Source]:
    """As `slice_together`, but every axis stays."""
    follows = [True, *(broadcasts and can_broadcast(source.shape, data.shape) for source, broadcasts in operands)]
    sources = [data, *(source for source, _ in operands)]
    for axis, pick in picks.items():
        from_end = axis - len(data.shape)
        for number, source in enumerate(sources):
            if follows[number] and len(source.shape) >= -from_end and source.shape[from_end] == data.shape[axis]:
                sources[number] = _picked(source, from_end + len(source.shape), pick)
    return sources


def _picked(source: Source, axis: int, pick: Pick) -> Source:
    first, *later = pick.runs
    metadata = _on_runs(source, axis, pick)
    if not later:
        selection = (*[slice(None)] * axis, slice(first.positions.start, first.positions.stop))
        return described(read.sliced(source, selection), metadata)
    source = read.spooled(source) if source.forward_only else source
    return described(Wrapped(source, axis, first.positions, later[0].positions), metadata)


def _on_runs(source: Source, axis: int, pick: Pick) -> Metadata:
    """The coordinates along the axis are put together from the runs, and the one that was named takes their shifts."""
    spans = whole(source.shape)
    runs = pick.runs
    shifts = _shifts(pick)
    parts = [
        source.metadata.indexed((*spans[:axis], run.positions, *spans[axis + 1 :]), range(len(spans))) for run in runs
    ]
    coordinates = []
    for pieces in zip(*(part.coordinates for part in parts), strict=True):
        if pieces[0].leaf == pick.coordinate.leaf and any(each.any() for each in shifts):
            pieces = tuple(map(_shifted, pieces, shifts, strict=True))
        coordinates.append(_end_to_end(pieces, axis) if axis in pieces[0].axes else pieces[0])
    return parts[0]._replace(coordinates=tuple(coordinates))


def _shifts(pick: Pick) -> list[Array]:
    """For each run, what to add to the coordinate of each of its cells. Only longitudes move, by whole circles."""
    if not pick.coordinate.is_longitude or pick.drops_axis:
        return []
    values = pick.coordinate.values.load()
    turns = np.rint(np.nan_to_num(unwrapped(values) - values) / FULL_CIRCLE)
    # In the narrowest type, so that float32 longitudes stay float32.
    return [
        (turns[run.positions.start : run.positions.stop] * FULL_CIRCLE + run.shift).astype(np.int16)
        for run in pick.runs
    ]


def _shifted(longitudes: Coordinate, shifts: Array) -> Coordinate:
    def shift_values(variable: Coordinate) -> Coordinate:
        values = variable.values.load()
        return variable.with_array((values.T + shifts).T)

    return longitudes.changed(shift_values)


def _end_to_end(pieces: Sequence[Coordinate], axis: int) -> Coordinate:
    first = pieces[0]
    joined = first._replace(stored=concatenated([each.stored for each in pieces], first.axes.index(axis)))
    bounds = [each.bounds for each in pieces if each.bounds]
    return joined._replace(bounds=_end_to_end(bounds, axis)) if bounds else joined
