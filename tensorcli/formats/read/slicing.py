"""NumPy basic indexing of a source."""

from collections.abc import Sequence
from operator import index as as_integer
from types import EllipsisType
from typing import Protocol

from tensorcli.arrays import Box, Dims, Shape, box_shape
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read import cuts
from tensorcli.formats.read.layout import ByteLayout, check_shape
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Source

Selection = tuple[int | slice | EllipsisType | None, ...]


class Shaped(Protocol):
    """What a selection is checked against."""

    label: str
    shape: Shape
    dims: Dims


class _Sliced(View):
    """`spans` holds the positions taken on each inner axis; `axes` the inner axis behind each new one, if any."""

    def __init__(self, inner: Source, spans: list[range], axes: list[int | None]) -> None:
        super().__init__(inner, tuple(1 if axis is None else len(spans[axis]) for axis in axes), inner.dtype)
        check_shape(self.shape, self.label)
        self._spans, self._axes = spans, axes
        places = {axis: place for place, axis in enumerate(axes) if axis is not None}
        added = [place for place, axis in enumerate(axes) if axis is None]
        self.dims = tuple(None if axis is None else inner.dims[axis] for axis in axes)
        self.order = (*added, *(places[axis] for axis in inner.order if axis in places))
        self.cuts = tuple(range(2) if axis is None else cuts.taken(inner.cuts[axis], spans[axis]) for axis in axes)
        self.seams = {places[axis]: cuts.taken(at, spans[axis]) for axis, at in inner.seams.items() if axis in places}

    def read(self, box: Box, threads: int) -> Strided:
        shape = box_shape(box)
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        spans = spans_under(box, self._spans, self._axes)
        values = self.inner.read(tuple(map(rising, spans)), threads)
        return values.part(flips(spans)).with_unit_axes(shape)


def spans_under(box: Box, spans: Sequence[range], axes: Sequence[int | None]) -> list[range]:
    """The positions on each inner axis that lie under `box` of the slice. `spans` and `axes` are from `bind`."""
    under = list(spans)
    for axis, part in zip(axes, box, strict=True):
        if axis is not None:
            under[axis] = spans[axis][part.start : part.stop : part.step]
    return under


def flips(spans: Sequence[range]) -> Box:
    """What turns the values at the spans' rising positions into those at the spans' own."""
    return tuple(range(len(span))[:: -1 if span.step < 0 else 1] for span in spans)


def rising(span: range) -> range:
    if len(span) < 2:
        return range(span.start, span.start + len(span)) if span else range(0)
    return span if span.step > 0 else span[::-1]


def sliced(source: Source, selection: Selection) -> Source:
    """`source[selection]`, reading only what that covers."""
    spans, axes = bind(source, selection)
    if not source.forward_only:
        return _Sliced(source, spans, axes)

    from tensorcli.formats.read.stream import restreamed, spooled

    # A stream keeps all bytes between a box's ends for the next box, so the slice is made a stream of its own.
    forwards = [rising(span) for span in spans]
    stored = ByteLayout.dense(tuple(source.shape[axis] for axis in source.order), source.dtype.itemsize)
    spread = stored.part(tuple(forwards[axis] for axis in source.order))
    stream = restreamed(_Sliced(source, forwards, list(range(len(spans)))), spread)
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
    items = (*selection[:gap], *[slice(None)] * (rank - indexed), *selection[gap + 1 :])
    return tuple(item for item in items if item is not ...)


def bind(source: Shaped, selection: Selection) -> tuple[list[range], list[int | None]]:
    """The positions taken on each of the source's axes, and the source's axis, if any, behind each of the slice's."""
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


def _positions(source: Shaped, axis: int, item: int | slice) -> range:
    length, name = source.shape[axis], source.dims[axis]
    where = f"axis {axis}{f' ({name})' if name else ''}, of length {length}"
    if isinstance(item, slice):
        if item.step == 0:
            raise TensorError(f"{source.label}: the slice has a step of 0 on {where}")
        return range(length)[item]
    position = as_integer(item)
    if not -length <= position < length:
        raise TensorError(f"{source.label}: index {position} is outside {where}")
    return range(position % length, position % length + 1)
