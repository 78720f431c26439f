"""The plan of every command that reduces groups of elements to one result each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.arrays import FLOAT64, Box, Cuts, Dims, Shape, box_shape, box_size, broadcast_box, can_broadcast
from tensorcli.engine import elementwise
from tensorcli.engine.call import Accumulator, Work
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.source import Source
from tensorcli.run.grid import (
    BlockLayout,
    Grid,
    choose_extents,
    cut,
    fitted,
    hold_no_memory,
    layout_of,
    tile_bytes,
)
from tensorcli.run.plan import CombiningPlan, Pass

if TYPE_CHECKING:
    from tensorcli.engine.formula import Formula
    from tensorcli.engine.program import Deferred, Values
    from tensorcli.ops.groups import Labels

# Each block loads and stores its tile's accumulator, so it should hold at least this many elements of each group.
_WANTED_DEPTH = 8
# A float64 copy of weights must be no larger than a block of 2-byte data, nor than this many cells.
_REPEATS_THAT_REPAY = 4
_MAX_LAID_OUT = 1 << 22
_OPS_THAT_GIVE_POSITIONS = {"argmax", "argmin", "worst_index"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReducePlan(CombiningPlan):
    """A tile is a box on the kept axes. Its blocks share that box, and divide the reduced axes among them."""

    reduction: Reduction
    # The reduced axes.
    axes: tuple[int, ...]
    # What the sources broadcast to.
    shape: Shape
    source_shapes: tuple[Shape, ...]
    # One tile's blocks: cut along the reduced axes, and of length 1 along the kept ones.
    blocks: Grid
    # Each kept axis, with its place among the result's axes.
    kept: tuple[tuple[int, int], ...]
    # These two are in storage order, as the engine takes them. One has a bit set for each reduced axis, and the other
    # says how much a step along each axis adds to the index that argmax reports.
    reduced_bits: int
    index_steps: tuple[int, ...]
    # What to make of the sources' values before they are reduced, if not just the reduction's type.
    preparation: Formula | None
    # If not 0, its percentiles are searched for in rounds, and each search keeps at most this many keys.
    max_keys: int

    @property
    def takes_deferred(self) -> bool:
        return True

    @property
    def pass_count(self) -> int:
        """The engine runs all the rounds on a tile's only block."""
        return 2 if self.max_keys and self.blocks_per_tile > 1 else 1

    @property
    def is_one_call(self) -> bool:
        return super().is_one_call and not self.max_keys

    def passes(self, sink: Sink, threads: int) -> Iterator[Pass]:
        if not self.max_keys:
            return super().passes(sink, threads)
        from tensorcli.ops.percentiles import rounds

        return rounds(self, sink, threads)

    @property
    def engine_order(self) -> tuple[int, ...]:
        """The order of the axes in the results that the engine writes."""
        return self.tiles.order

    def mark_empty_groups(self, tile: Box, tiles: Sequence[Strided]) -> None:
        """Makes missing those of the engine's results that come from no elements and should not pass for values."""

    def block_box(self, tile: Box, block: int) -> Box:
        box = list(self.blocks.cell(block))
        for axis, place in self.kept:
            box[axis] = tile[place]
        return tuple(box)

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        box = self.block_box(tile, block)
        return tuple(box if shape == self.shape else broadcast_box(box, shape) for shape in self.source_shapes)

    def tile_arguments(self, tile: Box) -> dict[str, Any]:
        """The fields that all the engine's calls for a tile have."""
        return {"groups": box_size(tile)}

    def operand_arguments(
        self, tile: Box, block: int, inputs: Sequence[Values]
    ) -> tuple[Sequence[Strided], dict[str, Any]]:
        """A block's operands in storage order, and the fields that say how to read them."""
        order = self.blocks.order
        box = self.block_box(tile, block)
        if len(inputs) > 1:
            if self.reduction.has_weights:
                inputs = [inputs[0], _laid_out(inputs[1], box_shape(box), order)]
            inputs = [values.broadcast(box_shape(box)) for values in inputs]
        inputs = [values.transpose(order) for values in inputs]
        fields = {
            "reduced_axes": self.reduced_bits,
            "first_index": sum(box[axis].start * step for axis, step in zip(order, self.index_steps, strict=True)),
            "index_steps": self.index_steps,
        }
        operands = [values for values in inputs if isinstance(values, Strided)]
        if not self.preparation and len(operands) == len(inputs):
            return operands, fields
        deferred = self._prepared(inputs)
        return deferred.operands, fields | deferred.call_fields()

    def block_arguments(
        self, tile: Box, block: int, inputs: Sequence[Values]
    ) -> tuple[Sequence[Strided], dict[str, Any]]:
        """The operands and all the fields of the engine's call for a block."""
        operands, fields = self.operand_arguments(tile, block, inputs)
        return operands, fields | self.tile_arguments(tile)

    def call(self, tile: Box, block: int, inputs: Sequence[Values], out: Sequence[Strided] | None) -> Work:
        operands, fields = self.block_arguments(tile, block, inputs)
        return self.reduction.accumulate(operands, out, **fields)

    def _prepared(self, inputs: Sequence[Values]) -> Deferred:
        from tensorcli.engine.program import applied, casting

        given = tuple(values.dtype.native for values in inputs)
        return applied(self.preparation or casting(given, self.reduction.operand_types(given)), inputs)

    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Work:
        return self.reduction.combine(accumulators, out, **self.tile_arguments(tile))

    def facts(self) -> dict[str, Any]:
        long_axes = [axis for axis in self.blocks.order if self.shape[axis] > 1]
        loop = "columns" if long_axes and long_axes[-1] not in self.axes else "rows"
        return {
            "kernel": f"{', '.join(self.reduction.ops)} of {self.reduction.dtype} by {loop}",
            "axes": list(self.axes),
            "group_size": self.reduction.group_size,
            "skip_nan": self.reduction.skip_nan,
            "preparation": self.preparation and list(self.preparation.listing(["first", "second"])),
        }

    def depends_on_order(self, axis: int) -> bool:
        is_kept = axis + len(self.shape) not in self.axes
        gives_positions = not _OPS_THAT_GIVE_POSITIONS.isdisjoint(self.reduction.ops)
        is_paired = any(len(shape) >= -axis and shape[axis] > 1 for shape in self.source_shapes[1:])
        return is_kept or gives_positions or is_paired


def _laid_out(weights: Values, shape: Shape, order: Sequence[int]) -> Values:
    """Weights that repeat within a block of this shape, as float64 and dense along its fastest axis.

    Kernels can then read them, and so the data too, where they lie.
    """
    own = list(weights.shape)
    for axis in [axis for axis in order if shape[axis] > 1][-1:]:
        own[axis] = shape[axis]
    if not 0 < prod(own) * _REPEATS_THAT_REPAY <= prod(shape) or prod(own) > _MAX_LAID_OUT:
        return weights
    return elementwise.stored(weights.broadcast(tuple(own)), FLOAT64, order)


def axis_bits(axes: Sequence[int], order: Sequence[int]) -> int:
    """A bit for each of `axes`, at its place in storage order."""
    return sum(1 << place for place, axis in enumerate(order) if axis in axes)


def broadcast_axes(sources: Sequence[Source]) -> tuple[Shape, Dims]:
    """The shape that one or two sources broadcast to, and each axis's name from the first source that has one."""
    if len(sources) == 1:
        return sources[0].shape, sources[0].dims
    a, b = sources
    if not can_broadcast(a.shape, b.shape):
        raise TensorError(f"the shapes of {a.label}, {a.shape}, and {b.label}, {b.shape}, do not broadcast")
    lengths = zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1)
    shape = [other if one == 1 else one for one, other in lengths]
    dims = [one or other for one, other in zip_longest(reversed(a.dims), reversed(b.dims))]
    return tuple(reversed(shape)), tuple(reversed(dims))


class Cutting(NamedTuple):
    """The size of a reduction's blocks. Their lengths along the kept axes are the tiles' too."""

    layout: BlockLayout
    extents: Sequence[int]
    # These two are the plan's.
    working_bytes: int
    max_keys: int = 0

    @classmethod
    def of(cls, layout: BlockLayout, extents: Sequence[int], kept: Sequence[int], group_bytes: int) -> Cutting:
        """For tiles that hold `group_bytes` for each of their kept cells."""
        groups = prod(extents[axis] for axis in kept)
        return cls(layout, extents, prod(extents) * layout.element_bytes + groups * group_bytes)


class NewAxis(NamedTuple):
    """An axis of the results that takes the place of a reduced one."""

    replaced: int
    name: str
    # Between the tiles.
    cuts: Sequence[int]


def plan_reduction(
    sources: Sequence[Source],
    axes: Sequence[int],
    reduction: Reduction,
    *,
    keepdims: bool,
    memory: int,
    names: Sequence[str] | None = None,
    preparation: Formula | None = None,
    labels: Labels | None = None,
) -> ReducePlan:
    """Reduces `axes` of the shape that the sources broadcast to. By default the results take their ops' names."""
    if labels is not None:
        from tensorcli.ops.labelled import plan_labelled

        return plan_labelled(
            sources, axes, reduction, labels, keepdims=keepdims, memory=memory, names=names, preparation=preparation
        )
    shape, dims = broadcast_axes(sources)
    layout = layout_of(sources, shape, memory, is_deferred=True)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    if reduction.percentile_count:
        from tensorcli.ops.percentiles import cut_for_percentiles

        cutting = cut_for_percentiles(layout, kept, reduction, memory)
    else:
        cutting = cut_for_folds(sources, layout, kept, reduction.group_size, reduction.bytes_per_group(), memory)
    fields = reduce_fields(sources, shape, dims, axes, reduction, cutting, keepdims, names)
    return ReducePlan(**fields, preparation=preparation)


def reduce_fields(
    sources: Sequence[Source],
    shape: Shape,
    dims: Dims,
    axes: Sequence[int],
    reduction: Reduction,
    cutting: Cutting,
    keepdims: bool,
    names: Sequence[str] | None,
    new_axis: NewAxis | None = None,
) -> dict[str, Any]:
    """Those of a `ReducePlan`, but for its preparation."""
    layout = cutting.layout
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    cuts = cut(layout, cutting.extents)
    # By the axes of the input that the results have.
    tile_cuts = {axis: (0, 1) if axis in axes else cuts[axis] for axis in (range(len(shape)) if keepdims else kept)}
    result_dims = dict(enumerate(dims))
    if new_axis:
        tile_cuts[new_axis.replaced] = new_axis.cuts
        result_dims[new_axis.replaced] = new_axis.name
    result_axes = sorted(tile_cuts)
    tiles = Grid(
        cuts=tuple(tile_cuts[axis] for axis in result_axes),
        order=tuple(result_axes.index(axis) for axis in layout.order if axis in result_axes),
    )
    result_shape = tuple(positions[-1] for positions in tiles.cuts)
    metadata = Metadata(tuple(result_dims[axis] for axis in result_axes))
    results = tuple(
        Result(name, result_shape, dtype, metadata, tiles.cuts, tiles.order)
        for name, dtype in zip(names or reduction.ops, reduction.result_types, strict=True)
    )
    blocks = Grid(_cuts_within_tile(shape, kept, cuts), layout.order)
    return {
        "results": results,
        "tiles": tiles,
        "blocks_per_tile": blocks.count,
        "working_bytes": cutting.working_bytes,
        "reduction": reduction,
        "axes": tuple(sorted(axes)),
        "shape": shape,
        "source_shapes": tuple(source.shape for source in sources),
        "blocks": blocks,
        "kept": tuple((axis, result_axes.index(axis)) for axis in kept),
        "reduced_bits": axis_bits(axes, layout.order),
        "index_steps": tuple(_index_step(shape, axes, axis) for axis in layout.order),
        "max_keys": cutting.max_keys,
    }


def cut_for_folds(
    sources: Sequence[Source],
    layout: BlockLayout,
    kept: Sequence[int],
    group_size: int,
    bytes_per_group: int,
    memory: int,
) -> Cutting:
    """For ops whose accumulator, with their results, takes `bytes_per_group`."""
    max_groups = tile_bytes(memory, sources, is_deferred=True) // bytes_per_group
    # A stream must be read in storage order, however few elements of each group that puts in a block.
    if not any(source.forward_only for source in sources):
        depth = max(1, min(_WANTED_DEPTH, group_size))
        max_groups = min(max_groups, layout.block_bytes // (layout.element_bytes * depth))
    # A tile may take all that its block leaves, rather than split a chunk.
    affordable = (memory - min(layout.block_bytes, memory // 4)) // bytes_per_group
    if (split := fitted(layout, kept, affordable)) is not layout:
        layout = split
        max_groups = affordable
    extents = choose_extents(layout, kept, max_groups)

    # Arrays in memory get tiles larger than the budget, because a tile of one block goes straight into the result.
    # A tile of several blocks needs an accumulator between them, and that must fit.
    has_several_blocks = any(extents[axis] < length for axis, length in enumerate(layout.shape) if axis not in kept)
    if has_several_blocks and hold_no_memory(sources, is_deferred=True):
        extents = choose_extents(layout, kept, min(max_groups, memory // bytes_per_group))
    return Cutting.of(layout, extents, kept, bytes_per_group)


def _cuts_within_tile(shape: Shape, kept: Sequence[int], cuts: Cuts) -> Cuts:
    if any(length == 0 for axis, length in enumerate(shape) if axis not in kept):
        # An empty group still takes one block, which gives it the op's identity.
        return tuple((0, length) for length in shape)
    return tuple((0, 1) if axis in kept else cuts[axis] for axis in range(len(shape)))


def _index_step(shape: Shape, axes: Sequence[int], axis: int) -> int:
    """An index counts a group's elements in C order, over the reduced axes alone."""
    return prod(shape[later] for later in axes if later > axis) if axis in axes else 0
