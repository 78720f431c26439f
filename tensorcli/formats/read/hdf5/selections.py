"""The cells that one side of a virtual mapping selects.

HDF5 pairs the cells of two selections by their ordinals: their numbers when counted in C order. Here a selection is a
product of factors, each over one axis or a few neighbouring ones, so that it is never listed cell by cell.
"""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array, Box, Shape, box_size
from tensorcli.formats.read.layout import overlap, within

# The size of a factor that goes on for as long as there is data. Positions stay below it, so int64 holds their sums.
UNLIMITED = 1 << 61
_MAX_RUNS = 1 << 24
_IMPOSSIBLE = "a mapping has an impossible selection"


class Stripes(NamedTuple):
    """The first `size` positions on one axis that lie in blocks of `block`, one every `stride` from `start`."""

    start: int
    size: int
    stride: int = 1
    block: int = 1

    @property
    def bounds(self) -> Box:
        """A box that holds the cells. With blocks of 1, it holds no others."""
        stop = self.offsets(self.size - 1) + 1 if self.size else self.start
        return (range(self.start, stop, self.stride if self.block == 1 else 1),)

    def offsets(self, ordinals: Any) -> Any:
        """The positions of the cells with these ordinals. It takes a number or an array."""
        if self.block == 1:
            return self.start + ordinals * self.stride
        return self.start + ordinals // self.block * self.stride + ordinals % self.block

    def count_before(self, offsets: Any) -> Any:
        """How many of the cells lie before each of these positions."""
        strides, rest = np.divmod(offsets - self.start, self.stride)
        return np.clip(strides * self.block + np.minimum(rest, self.block), 0, self.size)


class Runs:
    """An irregular set of cells on one or more axes, kept as runs of consecutive offsets.

    An offset is a cell's number, in C order, in the smallest array that holds all the cells. The methods are those of
    `Stripes`, with offsets for positions.
    """

    def __init__(self, blocks: Array) -> None:
        """`blocks` has the first and the last corner of each hyperslab block. They must not overlap."""
        firsts = blocks[:, 0]
        stops = blocks[:, 1] + 1
        self.bounds: Box = tuple(map(range, firsts.min(axis=0).tolist(), stops.max(axis=0).tolist(), strict=True))
        lengths = stops - firsts
        if lengths[:, :-1].prod(axis=1, dtype=float).sum() > _MAX_RUNS:
            raise ValueError(f"an irregular selection has more than the limit of {_MAX_RUNS:,} rows")
        # Each row of a block, along the last axis, becomes a run.
        rows = lengths[:, :-1].prod(axis=1)
        block_of_run = np.repeat(np.arange(len(blocks)), rows)
        row = np.arange(len(block_of_run)) - (rows.cumsum() - rows)[block_of_run]
        corners = firsts[block_of_run]
        for axis in reversed(range(len(self.bounds) - 1)):
            row, position = np.divmod(row, lengths[block_of_run, axis])
            corners[:, axis] += position
        starts = np.ravel_multi_index(tuple(corners.T), _holding_shape(self))
        order = starts.argsort()
        self._starts = starts[order]
        self._lengths = lengths[block_of_run[order], -1]
        if (np.diff(self._starts) < self._lengths[:-1]).any():
            raise ValueError(_IMPOSSIBLE)
        self._first_ordinals = self._lengths.cumsum() - self._lengths
        self.size = int(self._lengths.sum())

    def offsets(self, ordinals: Any) -> Any:
        run = self._first_ordinals.searchsorted(ordinals, "right") - 1
        return self._starts[run] + ordinals - self._first_ordinals[run]

    def count_before(self, offsets: Any) -> Any:
        run = np.maximum(self._starts.searchsorted(offsets, "right") - 1, 0)
        return self._first_ordinals[run] + np.clip(offsets - self._starts[run], 0, self._lengths[run])


Factor = Stripes | Runs
Selection = tuple[Factor, ...]


def everything(shape: Shape) -> Selection:
    return tuple([Stripes(0, length) for length in shape])


def cell_count(selection: Selection) -> int:
    return prod([factor.size for factor in selection])


def bounds(selection: Selection) -> Box:
    return tuple([span for factor in selection for span in factor.bounds])


def is_box(selection: Selection) -> bool:
    return all(isinstance(factor, Stripes) and factor.block == 1 for factor in selection)


def unlimited_axis(selection: Selection) -> int | None:
    """The axis that has no end, if any. Only a regular selection can have one, and its factors are single axes."""
    return next((axis for axis, factor in enumerate(selection) if factor.size == UNLIMITED), None)


def replaced(selection: Selection, axis: int, factor: Factor) -> Selection:
    return (*selection[:axis], factor, *selection[axis + 1 :])


def first_positions(selection: Selection, axis: int, count: int) -> Selection:
    """The selection with only the first `count` of its positions on `axis`, whose factor must be `Stripes`."""
    whole = selection[axis]
    assert isinstance(whole, Stripes)
    if whole.stride == whole.block or count <= whole.block:
        return replaced(selection, axis, Stripes(whole.start, count))
    return replaced(selection, axis, whole._replace(size=count))


def stripes(start: int, stride: int, count: int, block: int) -> Stripes:
    """One axis of a regular hyperslab, whose count or block may be UNLIMITED. Nonsense raises ValueError."""
    is_unlimited = UNLIMITED in (count, block)
    size = UNLIMITED if is_unlimited else count * block
    # The blocks of an unlimited count are kept even if they touch, since `%b` gives each its own source.
    if count <= 1 or block == 0 or (stride == block and not is_unlimited):
        stride = block = 1
    reach = start + stride * (1 if is_unlimited else size // block)
    if size < 0 or stride < block or reach >= UNLIMITED:
        raise ValueError(_IMPOSSIBLE)
    return Stripes(start, size, stride, block)


def union(blocks: Array) -> Selection:
    """The selection made of hyperslab blocks, each given by its first and last corner. Nonsense raises ValueError."""
    if not blocks.size:
        return (Stripes(0, 0),)
    if int(blocks.max()) >= UNLIMITED or (blocks[:, 0] > blocks[:, 1]).any():
        raise ValueError(_IMPOSSIBLE)
    return tuple(_factors(blocks.astype(np.int64)))


def _factors(blocks: Array) -> Iterator[Factor]:
    """Splits the axes wherever each block on the axes before comes with each block on the axes after."""
    for axis in range(1, blocks.shape[2]):
        before = np.unique(blocks[..., :axis], axis=0)
        after = np.unique(blocks[..., axis:], axis=0)
        if len(before) * len(after) == len(blocks):
            yield from _factors(before)
            yield from _factors(after)
            return
    if blocks.shape[2] == 1:
        # The older formats list every block even of a regular selection.
        firsts = blocks[:, 0, 0]
        lasts = blocks[:, 1, 0]
        strides = set(np.diff(firsts).tolist()) or {1}
        lengths = set((lasts + 1 - firsts).tolist())
        if len(strides) == len(lengths) == 1 and min(strides) > 0:
            yield stripes(int(firsts[0]), strides.pop(), len(blocks), lengths.pop())
            return
    yield Runs(blocks)


def _holding_shape(factor: Factor) -> Shape:
    return tuple(span.stop for span in factor.bounds)


def _factor_cells(factor: Factor, offsets: Array) -> Array:
    if len(factor.bounds) == 1:
        return offsets[None]
    return np.array(np.unravel_index(offsets, _holding_shape(factor)))


def cells_at(selection: Selection, ordinals: Array) -> Array:
    """The coordinates of the cells with these ordinals, in a row for each axis."""
    rows = []
    for factor in reversed(selection[1:]):
        ordinals, own = np.divmod(ordinals, factor.size)
        rows.append(_factor_cells(factor, factor.offsets(own)))
    rows.append(_factor_cells(selection[0], selection[0].offsets(ordinals)))
    return np.concatenate(rows[::-1])


def ordinals_in(selection: Selection, box: Box) -> Array:
    """The ordinals of the selected cells that lie in `box`, rising."""
    ordinals = np.zeros(1, np.int64)
    for factor in selection:
        rank = len(factor.bounds)
        ordinals = np.add.outer(ordinals * factor.size, _factor_ordinals_in(factor, box[:rank])).ravel()
        box = box[rank:]
    return ordinals


def _factor_ordinals_in(factor: Factor, box: Box) -> Array:
    """Like `ordinals_in`, for one factor. It goes through the factor's cells or the box's, whichever are fewer."""
    box = within(box, tuple(overlap(span, at.start, at.stop) for span, at in zip(box, factor.bounds, strict=True)))
    if not all(box):
        return np.zeros(0, np.int64)
    shape = _holding_shape(factor)
    first, last = np.ravel_multi_index([(span[0], span[-1]) for span in box], shape)
    low = factor.count_before(first)
    high = factor.count_before(last + 1)
    if high - low > box_size(box):
        grid = np.ix_(*(np.arange(span.start, span.stop, span.step) for span in box))
        offsets = np.ravel_multi_index(grid, shape).ravel()
        ordinals = factor.count_before(offsets)
        return ordinals[factor.count_before(offsets + 1) > ordinals]
    ordinals = np.arange(low, high)
    if len(box) == 1 and box[0].step == 1:
        return ordinals
    inside = np.ones(len(ordinals), bool)
    for row, span in zip(_factor_cells(factor, factor.offsets(ordinals)), box, strict=True):
        inside &= (span.start <= row) & (row < span.stop) & ((row - span.start) % span.step == 0)
    return ordinals[inside]
