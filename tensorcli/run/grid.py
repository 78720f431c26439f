"""Cutting arrays into boxes that fit the memory budget and respect how the arrays are stored."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from tensorcli.arrays import Box, Cuts, Shape, ceil_div, free_cuts, widest_gap
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source

MAX_BLOCKS = 10_000_000
# Ctrl-C is heard only between blocks, so none may take more than a fraction of a second.
MAX_BLOCK_FLOPS = 2 * 10**10
# Less of one joined file than this is cheaper to copy into a larger block than to give a block of its own.
_SMALLEST_PART_BYTES = 2**20


class Grid:
    """The boxes between `cuts`, which it calls cells, numbered along `order` with its last axis fastest."""

    def __init__(self, cuts: Cuts, order: tuple[int, ...]) -> None:
        self.cuts = cuts
        self.order = order
        self.count = prod(len(positions) - 1 for positions in cuts)
        # A batch of small files asks for the only cell many thousands of times.
        self._only_cell = tuple(range(*positions) for positions in cuts) if self.count == 1 else None

    def cell(self, number: int) -> Box:
        if self._only_cell is not None:
            return self._only_cell
        box = [range(0)] * len(self.cuts)
        for axis in reversed(self.order):
            positions = self.cuts[axis]
            number, place = divmod(number, len(positions) - 1)
            box[axis] = range(positions[place], positions[place + 1])
        return tuple(box)

    @property
    def largest(self) -> Shape:
        """The greatest length of any cell along each axis."""
        return tuple(map(widest_gap, self.cuts))


class BlockLayout(NamedTuple):
    """What decides the blocks of one or more sources that are read together."""

    shape: Shape
    # These three are as in a `Source`: the storage order, the places where a cut splits no chunk, and those where
    # joined files meet.
    order: tuple[int, ...]
    cuts: Cuts
    seams: Mapping[int, Sequence[int]]
    # What one position of `shape` takes in all the sources together, and what a block may take.
    element_bytes: int
    block_bytes: int


def hold_no_memory(sources: Sequence[Source], is_deferred: bool) -> bool:
    return not any(source.cell_bytes(is_deferred) for source in sources)


def block_bytes(memory: int, sources: Sequence[Source], is_deferred: bool = False) -> int:
    """A quarter of the budget: a source may hold twice its block, and a tile and its sink take the other half.

    A block of arrays in memory is only a view. Those are cut, much more coarsely, so that Ctrl-C is heard.
    """
    return memory * 4 if hold_no_memory(sources, is_deferred) else memory // 4


def tile_bytes(memory: int, sources: Sequence[Source], is_deferred: bool = False) -> int:
    return block_bytes(memory, sources, is_deferred) // 2


def layout_of(sources: Sequence[Source], shape: Shape, memory: int, is_deferred: bool = False) -> BlockLayout:
    """For sources that broadcast to `shape`. The largest of them sets the order. `is_deferred` is as in a plan."""
    budget = block_bytes(memory, sources, is_deferred)
    largest = max(sources, key=lambda source: prod(source.shape))
    added_axes = len(shape) - len(largest.shape)
    order = (*range(added_axes), *(axis + added_axes for axis in largest.order))
    element_bytes = 0
    for source in sources:
        cell_bytes = source.cell_bytes(is_deferred)
        # One that is broadcast counts only if it is large. A block may hold as many of its cells as of the data's.
        if source is largest or source.shape == shape or cell_bytes * prod(source.shape) > budget // 2:
            element_bytes += cell_bytes or source.value_type.itemsize
    cuts = _coarsest_cuts(sources, shape)
    # Unlike chunks can make the smallest block that suits every source too large.
    if len(sources) > 1 and prod(map(widest_gap, cuts)) * element_bytes > budget:
        cuts = _coarsest_cuts([largest], shape)
    seams = {
        axis + added_axes: positions
        for axis, positions in largest.seams.items()
        if largest.shape[axis] == shape[axis + added_axes]
    }
    return BlockLayout(shape, order, cuts, seams, element_bytes, budget)


def _coarsest_cuts(sources: Sequence[Source], shape: Shape) -> Cuts:
    """Along each axis, the cuts of the source with the longest chunks, among those that span the axis."""
    cuts = []
    # Broadcasting lines axes up from the end, so they are counted back from -1.
    for axis in range(-len(shape), 0):
        length = shape[axis]
        spanning = [source for source in sources if len(source.shape) >= -axis and source.shape[axis] == length]
        cuts.append(max((source.cuts[axis] for source in spanning), key=widest_gap, default=range(length + 1)))
    return tuple(cuts)


def fitted(layout: BlockLayout, axes: Iterable[int], limit: int) -> BlockLayout:
    """As it is, unless a chunk has more than `limit` positions over these axes, and so must be split.

    If blocks then decode the chunks too often, the executor reads from a copy that has none.
    """
    fits = prod(widest_gap(layout.cuts[axis]) for axis in axes) <= max(limit, 1)
    return layout if fits else layout._replace(cuts=free_cuts(layout.shape), seams={})


def choose_extents(
    layout: BlockLayout, limited: Collection[int] = (), limit: int = 0, smallest: Sequence[int] = ()
) -> list[int]:
    """The largest block's length along each axis. It has at most `limit` positions over the `limited` axes.

    The block starts as `smallest`, or else as one stored chunk, and never gets smaller. It grows by whole chunks, from
    the fastest axis out.
    """
    chunk_shape = [max(1, widest_gap(positions)) for positions in layout.cuts]
    extents = list(smallest or chunk_shape)
    for axis in reversed(layout.order):
        chunk_length = chunk_shape[axis]
        shortest = extents[axis]
        extents[axis] = 1
        room = layout.block_bytes // (layout.element_bytes * prod(extents))
        if axis in limited:
            room = min(room, limit // prod(extents[other] for other in limited))
        if room >= layout.shape[axis]:
            extents[axis] = max(layout.shape[axis], 1)
        else:
            extents[axis] = max(room // chunk_length * chunk_length, shortest)
    return extents


def cut(layout: BlockLayout, extents: Sequence[int]) -> Cuts:
    """Cuts at most `extents` apart, on the layout's own cuts. An empty axis has no cells."""
    blocks = prod(ceil_div(max(length, 1), extent) for length, extent in zip(layout.shape, extents, strict=True))
    if blocks > MAX_BLOCKS:
        raise TensorError(
            f"shape {layout.shape} would take {blocks:,} blocks, and the limit is {MAX_BLOCKS:,}; "
            "raise --memory or use --slice"
        )
    full_block_bytes = prod(extents) * layout.element_bytes
    cuts = []
    for axis, extent in enumerate(extents):
        shortest_part = _SMALLEST_PART_BYTES * extent // full_block_bytes
        cuts.append(_cut_axis(layout.cuts[axis], layout.seams.get(axis, ()), extent, shortest_part))
    return tuple(cuts)


def _cut_axis(allowed: Sequence[int], seams: Sequence[int], extent: int, shortest_part: int) -> list[int]:
    """A cell ends early at a seam, which spares a copy, unless that would make it shorter than `shortest_part`."""
    length = allowed[-1]
    if not seams and isinstance(allowed, range) and allowed.step == 1:
        return [*range(0, length, extent), length]
    cuts = [0]
    while cuts[-1] < length:
        start = cuts[-1]
        nearest = bisect_right(allowed, start)
        furthest_in_reach = bisect_right(allowed, start + extent) - 1
        stop = allowed[max(nearest, furthest_in_reach)]
        if seams:
            next_seam = seams[bisect_right(seams, start)]
            if next_seam - start >= shortest_part:
                stop = min(stop, next_seam)
        cuts.append(stop)
    return cuts
