"""Cutting arrays into boxes that fit the memory budget and respect how the arrays are stored."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from tensorcli.arrays import Box, Cuts, Shape
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source

MAX_CELLS = 10_000_000
# Ctrl-C is heard between blocks.
MAX_BLOCK_FLOPS = 2 * 10**10
# A piece of a joined file that is smaller than this is cheaper to copy than to give a block of its own.
_SMALLEST_PIECE_BYTES = 2**20


class Grid:
    """The boxes between `cuts`, numbered along `order` with its last axis fastest."""

    def __init__(self, cuts: Cuts, order: tuple[int, ...]) -> None:
        self.cuts = cuts
        self.order = order
        self.count = prod(len(positions) - 1 for positions in cuts)
        self._only = tuple(range(*positions) for positions in cuts) if self.count == 1 else None

    def cell(self, number: int) -> Box:
        if self._only is not None:
            return self._only
        box = [range(0)] * len(self.cuts)
        for axis in reversed(self.order):
            positions = self.cuts[axis]
            number, place = divmod(number, len(positions) - 1)
            box[axis] = range(positions[place], positions[place + 1])
        return tuple(box)

    @property
    def largest(self) -> Shape:
        return tuple(map(widest_gap, self.cuts))


class BlockLayout(NamedTuple):
    """How one or more sources, read together, are best cut."""

    shape: Shape
    order: tuple[int, ...]
    cuts: Cuts
    seams: Mapping[int, Sequence[int]]
    element_bytes: int
    block_bytes: int


def block_bytes(memory: int, sources: Sequence[Source]) -> int:
    """A source may hold twice its block, and a tile and its sink take the rest of the budget.

    Blocks of arrays in memory hold nothing: they are cut only so that Ctrl-C is heard between them.
    """
    return memory * 4 if all(source.in_memory for source in sources) else memory // 4


def tile_bytes(memory: int, sources: Sequence[Source]) -> int:
    return block_bytes(memory, sources) // 2


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def widest_gap(positions: Sequence[int]) -> int:
    if isinstance(positions, range):
        return positions.step if len(positions) > 1 else 0
    return max((stop - start for start, stop in pairwise(positions)), default=0)


def layout_of(sources: Sequence[Source], shape: Shape, memory: int) -> BlockLayout:
    """For sources that broadcast to `shape`. The largest sets the order; where it can, a cut suits them all."""
    budget = block_bytes(memory, sources)
    leader = max(sources, key=lambda source: prod(source.shape))
    missing = len(shape) - len(leader.shape)
    order = (*range(missing), *(axis + missing for axis in leader.order))
    element_bytes = sum(source.dtype.itemsize for source in sources if source is leader or source.shape == shape)

    def coarsest_cuts(among: Sequence[Source]) -> Cuts:
        return tuple(
            max(
                (
                    source.cuts[axis]
                    for source in among
                    if source.shape[axis:][:1] == (length,) and len(source.shape) >= -axis
                ),
                key=widest_gap,
                default=range(length + 1),
            )
            for axis, length in enumerate(shape, -len(shape))
        )

    cuts = coarsest_cuts(sources)
    if len(sources) > 1 and prod(map(widest_gap, cuts)) * element_bytes > budget:
        cuts = coarsest_cuts([leader])
    seams = {axis + missing: at for axis, at in leader.seams.items() if leader.shape[axis] == shape[axis + missing]}
    return BlockLayout(shape, order, cuts, seams, element_bytes, budget)


def choose_extents(layout: BlockLayout, limited: Collection[int] = (), limit: int = 0) -> list[int]:
    """The largest block, grown from the fastest axis out, that has at most `limit` positions over the `limited` axes.

    It is never less than one stored chunk.
    """
    extents = [max(1, widest_gap(positions)) for positions in layout.cuts]
    for axis in reversed(layout.order):
        smallest, extents[axis] = extents[axis], 1
        room = layout.block_bytes // (layout.element_bytes * prod(extents))
        if axis in limited:
            room = min(room, limit // prod(extents[other] for other in limited))
        extents[axis] = (
            max(layout.shape[axis], 1) if room >= layout.shape[axis] else max(smallest, room // smallest * smallest)
        )
    return extents


def cut(layout: BlockLayout, extents: Sequence[int]) -> Cuts:
    """Cuts at most `extents` apart, on the layout's own cuts. An empty axis has no cells."""
    cells = prod(ceil_div(max(length, 1), extent) for length, extent in zip(layout.shape, extents, strict=True))
    if cells > MAX_CELLS:
        raise TensorError(
            f"shape {layout.shape} would take {cells:,} blocks, and the limit is {MAX_CELLS:,}; "
            "raise --memory or use --slice"
        )
    block = prod(extents) * layout.element_bytes
    return tuple(
        _cut_axis(allowed, layout.seams.get(axis, ()), extent, _SMALLEST_PIECE_BYTES * extent // block)
        for axis, (allowed, extent) in enumerate(zip(layout.cuts, extents, strict=True))
    )


def _cut_axis(allowed: Sequence[int], seams: Sequence[int], extent: int, smallest_piece: int) -> list[int]:
    if not seams and isinstance(allowed, range) and allowed.step == 1:
        return [*range(0, allowed[-1], extent), allowed[-1]]
    cuts = [0]
    while (start := cuts[-1]) < allowed[-1]:
        stop = allowed[max(bisect_right(allowed, start + extent) - 1, bisect_right(allowed, start))]
        if seams and (seam := seams[bisect_right(seams, start)]) - start >= smallest_piece:
            stop = min(stop, seam)
        cuts.append(stop)
    return cuts


def broadcast_box(box: Box, shape: Shape) -> Box:
    """What an array of `shape` supplies to `box` of the shape that it is broadcast to."""
    return tuple(range(1) if length == 1 else box[axis] for axis, length in enumerate(shape, -len(shape)))
