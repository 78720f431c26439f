"""NumPy basic indexing of a source."""

from collections.abc import Sequence
from operator import index as as_integer
from types import EllipsisType
from typing import Any, Protocol

from tensorcli.arrays import Box, Dims, Shape, box_shape
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read import cuts
from tensorcli.formats.read.layout import ByteLayout, check_shape
from tensorcli.formats.read.views import Fetch, Rearranged
from tensorcli.formats.source import Source

Selection = tuple[int | slice | EllipsisType | None, ...]


class Shaped(Protocol):
    """What a selection is checked against."""

    label: str
    shape: Shape
    metadata: Metadata

    @property
    def dims(self) -> Dims: ...


class _Sliced(Rearranged):
    """A slice of `inner`. See `bind` for `spans` and `axes`."""

    def __init__(self, inner: Source, spans: list[range], axes: list[int | None]) -> None:
        super().__init__(inner, tuple(1 if axis is None else len(spans[axis]) for axis in axes), inner.dtype)
        check_shape(self.shape, self.label)
        self._spans = spans
        self._axes = axes
        # For each inner axis that the slice keeps, its number in the slice.
        places = {axis: place for place, axis in enumerate(axes) if axis is not None}
        added = [place for place, axis in enumerate(axes) if axis is None]
        self.metadata = inner.metadata.indexed(spans, axes)
        self.order = (*added, *(places[axis] for axis in inner.order if axis in places))
        self.cuts = tuple(range(2) if axis is None else cuts.taken(inner.cuts[axis], spans[axis]) for axis in axes)
        kept_seams = inner.seams.keys() & places.keys()
        self.seams = {places[axis]: cuts.taken(inner.seams[axis], spans[axis]) for axis in kept_seams}

    def arranged(self, fetch: Fetch, box: Box, threads: int) -> Any:
        shape = box_shape(box)
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        spans = spans_under(box, self._spans, self._axes)
        values = fetch(tuple(map(rising, spans)), threads)
        return values.part(flips(spans)).with_unit_axes(shape)


def spans_under(box: Box, spans: Sequence[range], axes: Sequence[int | None]) -> list[range]:
    """Translates a box of the slice to positions on each axis of the inner array.

    `spans` and `axes` are from `bind`.
    """
    under = list(spans)
    for axis, part in zip(axes, box, strict=True):
        if axis is not None:
            under[axis] = spans[axis][part.start : part.stop : part.step]
    return under


def flips(spans: Sequence[range]) -> Box:
    """The index that reverses each axis whose span falls. It puts values read with `rising` in the order asked for."""
    return tuple(range(len(span))[:: -1 if span.step < 0 else 1] for span in spans)


def rising(span: range) -> range:
    """The same positions with a positive step, as a box needs."""
    if len(span) < 2:
        return range(span.start, span.start + len(span)) if span else range(0)
    return span if span.step > 0 else span[::-1]


def sliced(source: Source, selection: Selection) -> Source:
    """`source[selection]`, reading only what that covers."""
    spans, axes = bind(source, selection)
    if not source.forward_only:
        return _Sliced(source, spans, axes)

    from tensorcli.formats.read.stream import restreamed, spooled

    # A stream holds every byte between a box's ends in memory, wanted or not. So the slice is read in small portions
    # and becomes a stream of its own, which has only the wanted values.
    forwards = [rising(span) for span in spans]
    stored = ByteLayout.dense(tuple(source.shape[axis] for axis in source.order), source.dtype.itemsize)
    spread = stored.part(tuple(forwards[axis] for axis in source.order))
    stream = restreamed(_Sliced(source, forwards, list(range(len(spans)))), spread)
    # A stream cannot be read backwards, so that takes a temporary copy.
    backwards = any(len(span) > 1 and span.step < 0 for span in spans)
    return _Sliced(spooled(stream) if backwards else stream, list(flips(spans)), axes)


def spelled_out(source: Shaped, selection: Selection) -> tuple[int | slice | None, ...]:
    """The same selection with an item for every axis, in place of `...` and of those left off the end."""
    rank = len(source.shape)
    indexed = sum(item is not None and item is not ... for item in selection)
    if indexed > rank:
        raise TensorError(f"{source.label}: the slice indexes {indexed} axes, but shape {source.shape} has {rank}")
    if selection.count(...) > 1:
        raise TensorError(f"{source.label}: a slice can hold only one '...'")
    gap = selection.index(...) if ... in selection else len(selection)
    skipped_axes = [slice(None)] * (rank - indexed)
    items = (*selection[:gap], *skipped_axes, *selection[gap + 1 :])
    return tuple(item for item in items if item is not ...)


def bind(source: Shaped, selection: Selection) -> tuple[list[range], list[int | None]]:
    """Checks a selection against a source's shape, and returns `spans` and `axes`.

    `spans` has the positions taken on each axis of the source. `axes` has, for each axis of the slice, the axis of the
    source that it shows, or None for an axis that the selection adds.
    """
    spans: list[range] = []
    axes: list[int | None] = []
    for item in spelled_out(source, selection):
        if item is None:
            axes.append(None)
            continue
        if isinstance(item, slice):
            axes.append(len(spans))
        spans.append(_positions(source, len(spans), item))
    return spans, axes


def axis_text(source: Shaped, axis: int) -> str:
    """As in "axis 0 (time), of length 12"."""
    name = f" ({source.dims[axis]})" if source.dims[axis] else ""
    return f"axis {axis}{name}, of length {source.shape[axis]}"


def _positions(source: Shaped, axis: int, item: int | slice) -> range:
    length = source.shape[axis]
    where = axis_text(source, axis)
    if isinstance(item, slice):
        if item.step == 0:
            raise TensorError(f"{source.label}: the slice has a step of 0 on {where}")
        return range(length)[item]
    position = as_integer(item)
    if not -length <= position < length:
        raise TensorError(f"{source.label}: index {position} is outside {where}")
    return range(position % length, position % length + 1)
