"""The plan of a reduction whose groups are divided among labels.

A tile is a run of labels with a box on the kept axes. It has all the labels if their accumulators fit, and each chunk
is then read once. Where it cannot, labels along one axis let it read only the stretches of that axis that have its own.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, groupby, pairwise, starmap
from math import nan, prod
from operator import le, ne
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.arrays import INT32, Box, box_shape, widest_gap
from tensorcli.engine import elementwise
from tensorcli.engine.call import Accumulator, Steps, Work
from tensorcli.engine.labels import labels_struct
from tensorcli.engine.numbers import constant
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.searches import MAX_SELECTED_COLUMN, search_bytes
from tensorcli.engine.strided import Strided
from tensorcli.formats.source import Source
from tensorcli.ops import percentiles
from tensorcli.ops.groups import Labels
from tensorcli.ops.reduce import Cutting, NewAxis, ReducePlan, broadcast_axes, reduce_fields
from tensorcli.run.grid import BlockLayout, Grid, choose_extents, fitted, layout_of

if TYPE_CHECKING:
    from tensorcli.engine.formula import Formula
    from tensorcli.engine.program import Values

# A tile that is free to be small keeps its accumulator in the last-level cache.
_CACHED_BYTES = 8 << 20
# With fewer kept cells than this, a tile would read an unchunked file in runs that are too short.
_FEWEST_KEPT = 1 << 14
# In a file without chunks, a gap this small is cheaper to read than to skip with a block of its own.
_SMALL_GAP_BYTES = 256 << 10
# Planning for a run of one label takes about as long as reading this much.
_WORTHWHILE_RUN_BYTES = 4 << 10
_FEW_RUNS = 1 << 14
# These have no identity that would pass for a result.
_EXTREMES = ("max", "min", "absmax")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LabelledPlan(ReducePlan):
    """Its last source is the labels."""

    labels: Labels
    # Where the axis of labels stands among the result's axes.
    label_place: int
    # The elements in a group of each label.
    group_sizes: array[int]
    # By a tile's first label, the stretches that its blocks read along the labels' one axis, which `blocks` then leaves
    # uncut. Empty if every tile has the same blocks.
    stretches: dict[int, Sequence[range]]

    @property
    def engine_order(self) -> tuple[int, ...]:
        return self.label_place, *(place for place in self.tiles.order if place != self.label_place)

    def blocks_in(self, tile: Box) -> int:
        stretches = len(self.stretches[tile[self.label_place].start]) if self.stretches else 1
        return self.blocks.count * stretches

    def block_box(self, tile: Box, block: int) -> Box:
        if not self.stretches:
            return super().block_box(tile, block)
        stretch, block = divmod(block, self.blocks.count)
        box = list(super().block_box(tile, block))
        box[self.labels.axes[0]] = self.stretches[tile[self.label_place].start][stretch]
        return tuple(box)

    def tile_arguments(self, tile: Box, values: Strided | None = None) -> dict[str, Any]:
        struct, owners = labels_struct(tile[self.label_place], self.group_sizes, values)
        return {**super().tile_arguments(tile), "labels": struct, "keeps_alive": owners}

    def block_arguments(
        self, tile: Box, block: int, inputs: Sequence[Values]
    ) -> tuple[Sequence[Strided], dict[str, Any]]:
        operands, fields = self.operand_arguments(tile, block, inputs[:-1])
        values = _as_stored(inputs[-1]).broadcast(box_shape(self.block_box(tile, block))).transpose(self.blocks.order)
        of_labels = self.tile_arguments(tile, values)
        return operands, fields | of_labels | {"keeps_alive": (fields.get("keeps_alive"), of_labels["keeps_alive"])}

    def call(self, tile: Box, block: int, inputs: Sequence[Values], out: Sequence[Strided] | None) -> Work:
        tiles = self._engine_tiles(out)
        return self._finishing(super().call(tile, block, inputs, tiles), tile, tiles, out)

    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Work:
        tiles = self._engine_tiles(out)
        return self._finishing(super().combine(tile, accumulators, tiles), tile, tiles, out)

    def _engine_tiles(self, out: Sequence[Strided] | None) -> list[Strided] | None:
        order = self.engine_order
        if out is None:
            return None
        return [each if each.is_dense(order) else Strided.empty(each.shape, each.dtype, order) for each in out]

    def _finishing(self, work: Work, tile: Box, tiles: list[Strided] | None, out: Sequence[Strided] | None) -> Work:
        if tiles is None or out is None:
            return work

        def finish(threads: int) -> None:
            self.mark_empty_groups(tile, tiles)
            for written, target in zip(tiles, out, strict=True):
                if written is not target:
                    elementwise.copy(target, written, threads)

        return Steps(finish, after=work)

    def mark_empty_groups(self, tile: Box, tiles: Sequence[Strided]) -> None:
        own = tile[self.label_place]
        sizes = self.group_sizes[own.start : own.stop]
        for op, values in zip(self.reduction.ops, tiles, strict=True):
            if values.dtype.kind != "f" or not (self.labels.marks_gaps or op in _EXTREMES) or all(sizes):
                continue
            gaps = (run for has_cells, run in _runs(map(bool, sizes)) if not has_cells)
            box = list(map(range, values.shape))
            for gap in gaps:
                box[self.label_place] = gap
                part = values.part(tuple(box))
                elementwise.copy(part, constant(nan).broadcast(part.shape))

    def facts(self) -> dict[str, Any]:
        return {**super().facts(), "labels": len(self.labels.sizes)}


def _as_stored(labels: Values) -> Strided:
    """Native and aligned int32."""
    if isinstance(labels, Strided) and labels.dtype == INT32 and labels.address % INT32.itemsize == 0:
        return labels
    return elementwise.stored(labels, INT32)


def _runs(values: Iterable[Any]) -> Iterable[tuple[Any, range]]:
    """Each run of equal values, with its positions."""
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield value, range(start, stop)
        start = stop


# ---- Cutting ----


class _Grouping(NamedTuple):
    """What decides the cuts."""

    layout: BlockLayout
    kept: Sequence[int]
    labels: Labels
    # How many elements of a group one position of the labels stands for.
    repeats: int
    memory: int
    # If the labels rise along their one axis: where each starts, and then where the last ends.
    starts: Sequence[int] | None

    @property
    def has_free_cuts(self) -> bool:
        """Whether tiles of consecutive labels read one part of the storage after another, and share no chunk."""
        return self.starts is not None and widest_gap(self.layout.cuts[self.labels.axes[0]]) == 1

    def wanted_kept(self) -> int:
        """How many kept cells a tile should have room for, before it takes more labels."""
        all_kept = prod(self.layout.shape[axis] for axis in self.kept)
        of_chunk = prod(widest_gap(self.layout.cuts[axis]) for axis in self.kept)
        if self.has_free_cuts:
            return max(all_kept, 1)
        is_unchunked_line = of_chunk == 1 and self.labels.line is not None
        return max(min(all_kept, _FEWEST_KEPT) if is_unchunked_line else of_chunk, 1)


def _label_starts(labels: Labels) -> list[int] | None:
    line = labels.line
    if line is None or not all(starmap(le, pairwise(line))):
        return None
    # Any positions that are left out come first.
    return list(accumulate(labels.sizes, initial=len(line) - sum(labels.sizes)))


def _cut_labels(costs: Iterable[int], limit: int) -> tuple[list[int], int]:
    """Cuts between runs of labels that cost at most `limit`, or are one label; and the highest cost of a run."""
    cuts = [0]
    total = 0
    highest = 1
    count = 0
    for count, cost in enumerate(costs, 1):
        if total + cost > limit and count - 1 > cuts[-1]:
            cuts.append(count - 1)
            total = 0
        total += cost
        highest = max(highest, total)
    return [*cuts, count] if count else cuts, highest


def _label_bytes(reduction: Reduction) -> int:
    """For one label of one kept cell. The results may be there twice, in the engine's order and in their own."""
    return reduction.bytes_per_group() + sum(dtype.itemsize for dtype in reduction.result_types)


def _cut_for_folds(grouping: _Grouping, reduction: Reduction) -> tuple[Sequence[int], Cutting]:
    # The accumulator is the only large thing beside the block, so it may have what a tile and its sink usually share.
    budget = grouping.memory // 2
    label_bytes = _label_bytes(reduction)
    wanted_bytes = min(budget, _CACHED_BYTES) if grouping.has_free_cuts else budget
    count = len(grouping.labels.sizes)
    per_tile = max(min(wanted_bytes // (label_bytes * grouping.wanted_kept()), count), 1)
    layout = fitted(
        grouping.layout, grouping.kept, (grouping.memory - grouping.memory // 4) // (label_bytes * per_tile)
    )
    extents = choose_extents(layout, grouping.kept, budget // (label_bytes * per_tile))
    cutting = Cutting.of(layout, extents, grouping.kept, label_bytes * per_tile)
    return [*range(0, count, per_tile), count], cutting


def _cut_for_percentiles(grouping: _Grouping, reduction: Reduction, depth: int) -> tuple[Sequence[int], Cutting]:
    layout, kept, labels, repeats, memory, starts = grouping
    label_bytes = _label_bytes(reduction)
    count = len(labels.sizes)
    label_cuts: Sequence[int] = [0, count] if count else [0]
    if starts is not None:
        room = layout.block_bytes // (layout.element_bytes * grouping.wanted_kept())
        # An empty label costs something too, for its results.
        depths = (max((stop - start) * repeats, 1) for start, stop in pairwise(starts))
        label_cuts, depth = _cut_labels(depths, min(room, MAX_SELECTED_COLUMN))
    if percentiles.can_select(layout, depth):
        result_bytes = label_bytes * max(widest_gap(label_cuts), 1)
        return label_cuts, percentiles.cut_for_selection(layout, kept, depth, result_bytes, memory)

    keys = percentiles.max_keys(reduction, memory)
    of_size = cache(partial(search_bytes, reduction, max_keys=keys))
    costs = (label_bytes + of_size(size * repeats) for size in labels.sizes)
    label_cuts, group_bytes = _cut_labels(costs, percentiles.search_budget(memory) // grouping.wanted_kept())
    return label_cuts, percentiles.cut_for_searches(layout, kept, group_bytes, keys, memory)


def _stretches(grouping: _Grouping, label_cuts: Sequence[int], step_bytes: int) -> dict[int, list[range]]:
    """By each tile's first label, the stretches of the line that hold its labels. None share a chunk."""
    if starts := grouping.starts:
        return {first: [range(starts[first], starts[end])] for first, end in pairwise(label_cuts)}
    line = grouping.labels.line
    assert line is not None
    run_count = sum(starmap(ne, pairwise(line)))
    if run_count > max(_FEW_RUNS, len(line) * step_bytes // _WORTHWHILE_RUN_BYTES):
        return {first: [range(len(line))] for first in label_cuts[:-1]}
    chunk_cuts = grouping.layout.cuts[grouping.labels.axes[0]]
    is_chunked = any(widest_gap(positions) > 1 for positions in grouping.layout.cuts)
    stretches: dict[int, list[range]] = {first: [] for first in label_cuts[:-1]}
    for label, run in _runs(line):
        if label < 0:
            continue
        own = stretches[label_cuts[bisect_right(label_cuts, label) - 1]]
        shares_chunk = own and bisect_right(chunk_cuts, own[-1][-1]) == bisect_right(chunk_cuts, run.start)
        is_near = own and (run.start - own[-1].stop) * step_bytes <= (0 if is_chunked else _SMALL_GAP_BYTES)
        if shares_chunk or is_near:
            own[-1] = range(own[-1].start, run.stop)
        else:
            own.append(run)
    return stretches


def _divided(stretch: range, cuts: Sequence[int]) -> list[range]:
    inner = cuts[bisect_right(cuts, stretch.start) : bisect_left(cuts, stretch.stop)]
    return [range(*ends) for ends in pairwise([stretch.start, *inner, stretch.stop])]


def plan_labelled(
    sources: Sequence[Source],
    axes: Sequence[int],
    reduction: Reduction,
    labels: Labels,
    *,
    keepdims: bool,
    memory: int,
    names: Sequence[str] | None,
    preparation: Formula | None,
) -> LabelledPlan:
    shape, dims = broadcast_axes(sources[:-1])
    layout = layout_of(sources, shape, memory, is_deferred=True)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    repeats = prod(shape[axis] for axis in axes if axis not in labels.axes)
    depth = reduction.group_size
    group_sizes = labels.sizes if repeats == 1 else array("q", map(repeats.__mul__, labels.sizes))
    reduction = reduction._replace(group_size=max(group_sizes, default=0))
    grouping = _Grouping(layout, kept, labels, repeats, memory, _label_starts(labels))
    if reduction.percentile_count:
        label_cuts, cutting = _cut_for_percentiles(grouping, reduction, depth)
    else:
        label_cuts, cutting = _cut_for_folds(grouping, reduction)

    axis = labels.axes[0]
    new_axis = NewAxis(axis, labels.name, label_cuts)
    fields = reduce_fields(sources, shape, dims, axes, reduction, cutting, keepdims, names, new_axis)
    blocks: Grid = fields["blocks"]
    stretches: dict[int, Sequence[range]] = {}
    is_selected = reduction.percentile_count and not cutting.max_keys
    if labels.line is not None and depth and (len(label_cuts) > 2 or (is_selected and grouping.starts)):
        step_bytes = prod(cutting.extents) // cutting.extents[axis] * layout.element_bytes
        for first, own in _stretches(grouping, label_cuts, 0 if is_selected else step_bytes).items():
            # A tile whose labels are all absent still takes an empty block, which gives it the ops' identities.
            stretches[first] = [part for each in own for part in _divided(each, blocks.cuts[axis])] or [range(0)]
        cuts = tuple((0, 1) if each == axis else positions for each, positions in enumerate(blocks.cuts))
        fields["blocks"] = Grid(cuts, blocks.order)
        fields["blocks_per_tile"] = fields["blocks"].count * max(map(len, stretches.values()))
    label_place = axis if keepdims else sum(each < axis for each in kept)
    return LabelledPlan(
        **fields,
        preparation=preparation,
        labels=labels,
        label_place=label_place,
        group_sizes=group_sizes,
        stretches=stretches,
    )
