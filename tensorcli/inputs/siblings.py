"""Joins another array of the input's files, such as a dark frame, so that each file's part meets its own data."""

from collections.abc import Sequence

from tensorcli import options
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.read.slicing import Selection
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs.broadcasting import lined_up
from tensorcli.inputs.joining import Join, joined, open_parts
from tensorcli.inputs.naming import Input
from tensorcli.inputs.opening import open_input


def joined_like(
    data: Source, join: Join, items: Sequence[Input], part_count: int, decoding: Decoding, index: Selection | None
) -> Source:
    """`data` is a join of `part_count` parts. The expression will apply `index` to the result."""
    if len(items) != part_count:
        return _only_one(items, join, decoding)
    if join.concat is None:
        parts = open_parts(items, join, None, decoding)
        return joined([_as_layer(data, part, index) for part in parts], join)
    if not options.is_name(join.concat):
        axis = _own_axis(data, join.axis_in(data), open_input(items[0], "input 0", None, decoding), index)
        if axis is None:
            return _only_one(items, join, decoding)
        join = join._replace(concat=axis)
    return joined(open_parts(items, join, None, decoding), join, is_lenient=True)


def _only_one(items: Sequence[Input], join: Join, decoding: Decoding) -> Source:
    """For an array that each file repeats."""
    parts = [open_input(item, "the input", None, decoding) for item in (items[:1] if join.as_given else items)]
    if len(parts) == 1:
        return parts[0]
    from tensorcli.inputs.aligning import only_one_of

    read.joined_dims(parts, None)
    return only_one_of(parts, join.concat)


def _as_layer(data: Source, part: Source, index: Selection | None) -> Source:
    """With the rank of one layer of the stack. Broadcasting would otherwise put the new axis in another's place."""
    if index is not None:
        # Any other index speaks of the stack's own axis, and so places it.
        is_for_last_axes = index[:1] == (Ellipsis,)
        lacking_count = len(data.shape) - 1 - len(_axes_after(len(part.shape), index))
        return read.sliced(part, (None,) * lacking_count) if is_for_last_axes and lacking_count > 0 else part
    layer = read.sliced(data, (0,))
    view = lined_up([layer, part], [False, False])[1]
    if len(view.shape) > len(layer.shape):
        raise TensorError(f"{part.label} has axes that {data.label} lacks; to stack both, make it the input")
    return view


def _own_axis(data: Source, axis: int, part: Source, index: Selection | None) -> int | None:
    """The axis of `part` that broadcasting will lay along `axis` of the data, if any."""
    name = data.dims[axis]
    if name and name in part.dims:
        return part.dims.index(name)
    if name and all(part.dims):
        return None
    axes = _axes_after(len(part.shape), index or ())
    from_end = len(data.shape) - axis
    return axes[-from_end] if from_end <= len(axes) else None


def _axes_after(rank: int, index: Selection) -> list[int | None]:
    """For each axis of an indexed array, the one that it was before. New ones have None."""
    left = list(range(rank))
    unnamed_count = max(0, rank - sum(each is not None and each is not Ellipsis for each in index))
    axes: list[int | None] = []
    for each in index:
        if each is None:
            axes.append(None)
            continue
        count = unnamed_count if each is Ellipsis else 1
        if not isinstance(each, int):
            axes += left[:count]
        del left[:count]
    return [*axes, *left]
