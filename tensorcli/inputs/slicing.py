"""`--slice`, on the data and on the inputs that broadcast against it."""

from collections.abc import Sequence

from tensorcli.arrays import Shape, can_broadcast
from tensorcli.errors import TensorError
from tensorcli.formats.read.slicing import Shaped, axis_text, bind, sliced, spelled_out
from tensorcli.formats.source import Source
from tensorcli.options import Selection

_WHOLE = slice(None)


def refuse_empty(array: Shaped, selection: Selection) -> None:
    """Taking nothing of something is a slip, such as years given for positions, and would pass any comparison."""
    if 0 in array.shape:
        return
    items = [item for item in spelled_out(array, selection) if item is not None]
    for axis, span in enumerate(bind(array, selection)[0]):
        item = items[axis]
        if not span and isinstance(item, slice):
            bounds = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
            typed = ":".join("" if bound is None else str(bound) for bound in bounds)
            raise TensorError(
                f"{array.label}: the slice {typed} takes nothing of {axis_text(array, axis)}. "
                "A slice counts positions from 0"
            )


def slice_together(data: Source, operands: Sequence[tuple[Source, bool]], selection: Selection) -> list[Source]:
    """The sliced data, and then the operands. Each comes with whether it lines up with the data by broadcasting."""
    refuse_empty(data, selection)
    # An operand that fits only the sliced data is taken as it is.
    following = [source for source, broadcasts in operands if broadcasts and can_broadcast(source.shape, data.shape)]
    items = _keeping_stretched_axes(spelled_out(data, selection), data.shape, following)
    sources = [sliced(data, items)]
    for source, _ in operands:
        sources.append(sliced(source, _aligned(items, data.shape, source.shape)) if source in following else source)
    return sources


def whole_axis_after(data: Source, axis: int, selection: Selection) -> int | None:
    """Where `axis` is after slicing, counted back from -1; None unless the slice takes all of it."""
    spans, axes = bind(data, selection)
    if axis not in axes or len(spans[axis]) < data.shape[axis]:
        return None
    return axes.index(axis) - len(axes)


def _length_at(shape: Shape, axis_from_end: int) -> int | None:
    return shape[axis_from_end] if -axis_from_end <= len(shape) else None


def _with_axes(items: Sequence[int | slice | None], rank: int) -> list[tuple[int | slice | None, int]]:
    """Each item with the axis that it indexes, counted back from -1; for a new axis, with the axis before it."""
    placed = []
    axis = -rank - 1
    for item in items:
        axis += item is not None
        placed.append((item, axis))
    return placed


def _keeping_stretched_axes(
    items: Sequence[int | slice | None], data: Shape, operands: Sequence[Source]
) -> tuple[int | slice | None, ...]:
    """Dropping an axis of length 1 that an operand stretches would put the axes before it out of line."""
    kept = []
    for item, axis in _with_axes(items, len(data)):
        is_dropped = isinstance(item, int) and item in (0, -1) and data[axis] == 1
        is_stretched = any(_length_at(operand.shape, axis) not in (None, 1) for operand in operands)
        kept.append(_WHOLE if is_dropped and is_stretched else item)
    return tuple(kept)


def _aligned(items: Sequence[int | slice | None], data: Shape, operand: Shape) -> Selection:
    """The selection that keeps an operand in line with the data under `items`, which name every axis of the data."""
    aligned: list[int | slice | None] = []
    for item, axis in _with_axes(items, len(data)):
        length = _length_at(operand, axis)
        if length is None:
            continue
        if item is None or length == data[axis]:
            aligned.append(item)
        else:
            # One side repeats its only position along this axis, which no slice changes.
            aligned.append(0 if isinstance(item, int) else _WHOLE)
    return (..., *aligned)
