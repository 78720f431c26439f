"""How a reduction with percentiles is cut, and the rounds of its searches.

A percentile has no small accumulator. If a block can hold whole groups, the engine selects from them at once.
Otherwise each tile is read in rounds, nearly always two, that narrow the search (see csrc/distributions/search.c).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import UINT8, Box, box_shape, box_size, dense_strides
from tensorcli.engine.call import Accumulator, SideBySide, Work
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.searches import MAX_SELECTED_COLUMN, MAX_SELECTED_ROW, Searches, search_bytes
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result, Sink
from tensorcli.ops.reduce import Cutting, ReducePlan
from tensorcli.run.executor import ArraySink
from tensorcli.run.grid import BlockLayout, Grid, choose_extents, fitted
from tensorcli.run.plan import CombiningPlan, Pass

if TYPE_CHECKING:
    from tensorcli.engine.program import Values

# A search keeps about this many keys however small the budget, so it is of no use for smaller groups.
_SMALLEST_SEARCHED = 2048
_ALIGNMENT = 64


def can_select(layout: BlockLayout, depth: int, are_rows: bool = False) -> bool:
    """Whether a block can hold this many elements of each of its groups, and the engine select from them."""
    fits = depth * layout.element_bytes <= layout.block_bytes or depth <= _SMALLEST_SEARCHED
    return fits and depth <= (MAX_SELECTED_ROW if are_rows else MAX_SELECTED_COLUMN)


def search_budget(memory: int) -> int:
    """What the searches of one tile may take."""
    return memory // 4


def max_keys(reduction: Reduction, memory: int) -> int:
    """How many keys one search may keep, so that those of one group fit the budget."""
    key_bytes = max(reduction.dtype.itemsize, 2)
    return max(search_budget(memory) // (reduction.percentile_count * key_bytes), 1)


def cut_for_selection(layout: BlockLayout, kept: Sequence[int], depth: int, result_bytes: int, memory: int) -> Cutting:
    """For blocks that span the reduced axes, where they have at most `depth` positions."""
    group_bytes = depth * layout.element_bytes + result_bytes
    # Views of arrays in memory may be larger than the budget. Any other block may take half, to hold whole chunks.
    layout = fitted(layout, kept, max(layout.block_bytes, memory // 2) // group_bytes)
    shape = tuple(length if axis in kept else 1 for axis, length in enumerate(layout.shape))
    cuts = tuple(positions if axis in kept else (0, 1) for axis, positions in enumerate(layout.cuts))
    of_groups = choose_extents(layout._replace(shape=shape, cuts=cuts, element_bytes=group_bytes))
    extents = [of_groups[axis] if axis in kept else max(length, 1) for axis, length in enumerate(layout.shape)]
    # A seam must not end a block before its groups do.
    seams = {axis: positions for axis, positions in layout.seams.items() if axis in kept}
    working_bytes = prod(of_groups) * group_bytes
    return Cutting(layout._replace(seams=seams), extents, working_bytes)


def cut_for_searches(layout: BlockLayout, kept: Sequence[int], group_bytes: int, keys: int, memory: int) -> Cutting:
    layout = fitted(layout, kept, 2 * search_budget(memory) // group_bytes)
    extents = choose_extents(layout, kept, search_budget(memory) // group_bytes)
    return Cutting.of(layout, extents, kept, group_bytes)._replace(max_keys=keys)


def cut_for_percentiles(layout: BlockLayout, kept: Sequence[int], reduction: Reduction, memory: int) -> Cutting:
    long_axes = [axis for axis in layout.order if layout.shape[axis] > 1]
    are_rows = not long_axes or long_axes[-1] not in kept
    if can_select(layout, reduction.group_size, are_rows):
        return cut_for_selection(layout, kept, reduction.group_size, reduction.bytes_per_group(), memory)
    keys = max_keys(reduction, memory)
    group_bytes = reduction.bytes_per_group() + search_bytes(reduction, reduction.group_size, keys)
    return cut_for_searches(layout, kept, group_bytes, keys, memory)


# ---- Rounds ----


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _RoundPlan(CombiningPlan):
    """One round over one tile of `whole`. Its one result is bytes, which `parts` divides."""

    whole: ReducePlan
    tile: Box
    searches: Searches
    # The first round also computes the ops that are no percentiles.
    has_folds: bool

    @classmethod
    def of(cls, whole: ReducePlan, tile: Box, searches: Searches, has_folds: bool) -> _RoundPlan:
        size = _part_offsets(whole, tile, searches)[-1]
        tiles = Grid(((0, size),), (0,))
        return cls(
            results=(Result("round", (size,), UINT8, Metadata((None,)), tiles.cuts, tiles.order),),
            tiles=tiles,
            blocks_per_tile=whole.blocks_in(tile),
            working_bytes=whole.working_bytes,
            whole=whole,
            tile=tile,
            searches=searches,
            has_folds=has_folds,
        )

    @property
    def takes_deferred(self) -> bool:
        return True

    def parts(self, out: Sequence[Strided] | None) -> tuple[Strided | None, list[Strided] | None]:
        """The searches' next states, and room for the tile of each op, laid out as the engine writes it."""
        if out is None:
            return None, None
        [stored] = out
        shape = box_shape(self.tile)
        offsets = _part_offsets(self.whole, self.tile, self.searches)
        tiles = []
        for dtype, offset in zip(self.whole.reduction.result_types, offsets, strict=False):
            strides = dense_strides(shape, dtype.itemsize, self.whole.engine_order)
            tiles.append(Strided(stored.owner, stored.address + offset, dtype, shape, strides))
        return stored.part((range(self.searches.states.size),)), tiles

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return self.whole.reads(self.tile, block)

    def call(self, tile: Box, block: int, inputs: Sequence[Values], out: Sequence[Strided] | None) -> Work:
        states, tiles = self.parts(out)
        operands, fields = self.whole.block_arguments(self.tile, block, inputs)
        tally = self.searches.tally(operands, states, **fields)
        if not self.has_folds:
            return tally
        folds = self.whole.reduction.accumulate(operands, tiles, searches=self.searches.struct(), **fields)
        return SideBySide(tally, folds)

    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Work:
        states, tiles = self.parts(out)
        if not self.has_folds:
            return self.searches.combine(accumulators, states)
        tallies, folds = zip(*accumulators, strict=True)
        fields = self.whole.tile_arguments(self.tile)
        return SideBySide(self.searches.combine(tallies, states), self.whole.reduction.combine(folds, tiles, **fields))

    def facts(self) -> dict[str, Any]:
        return self.whole.facts()


def _part_offsets(plan: ReducePlan, tile: Box, searches: Searches) -> list[int]:
    """Where each op's tile starts, after the states; and then the end of the last."""
    sizes = [searches.states.size, *(box_size(tile) * dtype.itemsize for dtype in plan.reduction.result_types)]
    return list(accumulate(size + -size % _ALIGNMENT for size in sizes))


def rounds(plan: ReducePlan, sink: Sink, threads: int) -> Iterator[Pass]:
    """The passes of a plan that has `max_keys`."""
    reduction = plan.reduction
    for tile in map(plan.tiles.cell, range(plan.tiles.count)):
        fields = plan.tile_arguments(tile)
        searches = Searches.start(reduction, fields["groups"], fields.get("labels"), plan.max_keys)
        tiles = None
        while tiles is None or not searches.are_over():
            has_folds = tiles is None and reduction.percentile_count < len(reduction.ops)
            round_plan = _RoundPlan.of(plan, tile, searches, has_folds)
            gathered = ArraySink(round_plan.results)
            yield Pass(round_plan, gathered)
            states, own_tiles = round_plan.parts(list(gathered.arrays.values()))
            assert states
            searches = searches._replace(states=states)
            tiles = tiles or own_tiles
        searches.end(tiles).run(threads)
        plan.mark_empty_groups(tile, tiles)
        for result, values in zip(plan.results, tiles, strict=True):
            sink.write(result.name, tile, values)
