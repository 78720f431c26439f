"""`reduce`, and the plan that every op with a state for each group shares."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorcli import options
from tensorcli.arrays import FLOAT64, Box, Dims, DType, Shape, box_shape, box_size, whole
from tensorcli.engine.call import Call, State
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.ops.reductions import RESULT_TYPES, op_names
from tensorcli.run.grid import Grid, broadcast_box, choose_extents, cut, layout_of, tile_bytes
from tensorcli.run.plan import MergingPlan

# Each block loads and stores its tile's state, so it should hold several elements of each group.
_WANTED_DEPTH = 8


class ReducePlan(MergingPlan):
    reduction: Reduction
    axes: tuple[int, ...]
    shape: Shape
    source_shapes: tuple[Shape, ...]
    # Cut along the reduced axes only.
    blocks: Grid
    # Each kept axis, with its place in the result.
    kept: tuple[tuple[int, int], ...]
    # In storage order, as the engine takes them: a bit for each reduced axis, and each axis's step in argmax's index.
    reduced_bits: int
    index_steps: tuple[int, ...]

    def _box(self, tile: Box, block: int) -> Box:
        box = list(self.blocks.cell(block))
        for axis, place in self.kept:
            box[axis] = tile[place]
        return tuple(box)

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        box = self._box(tile, block)
        return tuple(box if shape == self.shape else broadcast_box(box, shape) for shape in self.source_shapes)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        order, first_index = self.blocks.order, 0
        if len(inputs) > 1:
            shape = box_shape(self._box(tile, block))
            inputs = [values.broadcast(shape) for values in inputs]
        if block:
            box = self.blocks.cell(block)
            first_index = sum(box[axis].start * step for axis, step in zip(order, self.index_steps, strict=True))
        operands = [values.transpose(order) for values in inputs]
        numbering = first_index, self.index_steps
        return self.reduction.update(operands, self.reduced_bits, numbering, box_size(tile), out)

    def merge(self, tile: Box, states: Sequence[State], out: Sequence[Strided] | None) -> Call:
        return self.reduction.merge(states, box_size(tile), out)

    def facts(self) -> dict[str, Any]:
        lengths = [(self.shape[axis], axis in self.axes) for axis in self.blocks.order if self.shape[axis] > 1]
        loop = "rows" if not lengths or lengths[-1][1] else "columns"
        return {
            "kernel": f"{', '.join(self.reduction.ops)} of {self.reduction.dtype} by {loop}",
            "axes": list(self.axes),
            "group_size": self.reduction.group_size,
            "skip_nan": self.reduction.skip_nan,
        }


def axis_bits(axes: Sequence[int], order: Sequence[int]) -> int:
    """A bit for each of `axes`, at its place in storage order."""
    return sum(1 << place for place, axis in enumerate(order) if axis in axes)


def plan_groups(
    sources: Sequence[Source],
    shape: Shape,
    dims: Dims,
    axes: Sequence[int],
    reduction: Reduction,
    *,
    keepdims: bool,
    memory: int,
    names: Sequence[str] | None = None,
) -> ReducePlan:
    """Cuts a reduction over `axes` of sources that broadcast to `shape`. Results take their ops' names by default."""
    layout = layout_of(sources, shape, memory)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    group_bytes = reduction.state_bytes(1) + sum(dtype.itemsize for dtype in reduction.result_types)
    max_groups = tile_bytes(memory, sources) // group_bytes
    if not any(source.forward_only for source in sources):
        depth = max(1, min(_WANTED_DEPTH, reduction.group_size))
        max_groups = min(max_groups, layout.block_bytes // (layout.element_bytes * depth))
    extents = choose_extents(layout, kept, max_groups)
    # A state for an array in memory is all that its blocks would cost, so it has none if the budget forbids.
    if all(source.in_memory for source in sources) and any(extents[axis] < shape[axis] for axis in axes):
        max_groups = min(max_groups, memory // group_bytes)
        extents = choose_extents(layout, kept, max_groups)
    cuts = cut(layout, extents)

    shown = list(range(len(shape))) if keepdims else kept
    tiles = Grid(
        tuple((0, 1) if axis in axes else cuts[axis] for axis in shown),
        tuple(shown.index(axis) for axis in layout.order if axis in shown),
    )
    result_shape = tuple(1 if axis in axes else shape[axis] for axis in shown)
    result_dims = tuple(dims[axis] for axis in shown)
    # An empty group still takes one block, which gives it the op's identity.
    depth_cuts = tuple((0, 1) if axis in kept else cuts[axis] if shape[axis] else (0, 0) for axis in range(len(shape)))
    if not reduction.group_size:
        depth_cuts = tuple((0, span.stop) for span in whole(shape))
    blocks = Grid(depth_cuts, layout.order)
    return ReducePlan(
        results=tuple(
            Result(name, result_shape, dtype, result_dims, tiles.cuts, tiles.order)
            for name, dtype in zip(names or reduction.ops, reduction.result_types, strict=True)
        ),
        tiles=tiles,
        blocks_per_tile=blocks.count,
        working_bytes=prod(extents) * layout.element_bytes + prod(extents[axis] for axis in kept) * group_bytes,
        reduction=reduction,
        axes=tuple(sorted(axes)),
        shape=shape,
        source_shapes=tuple(source.shape for source in sources),
        blocks=blocks,
        kept=tuple((axis, shown.index(axis)) for axis in kept),
        reduced_bits=axis_bits(axes, layout.order),
        index_steps=tuple(
            prod(shape[later] for later in axes if later > axis) if axis in axes else 0 for axis in layout.order
        ),
    )


def _reduced_axes(
    source: Source, axes: options.Axes | None, keep_axes: options.Axes | None, noop_with_empty_axes: bool, to_end: bool
) -> Sequence[int]:
    every = range(len(source.shape))
    given = () if axes is None else options.axes(axes, source.dims, source.label)
    if axes is not None and keep_axes is not None:
        raise TensorError("give --axes or --keep-axes, not both")
    if to_end:
        if len(given) != 1:
            raise TensorError("--to-end needs exactly one axis in --axes, to start from")
        return every[given[0] :]
    if keep_axes is not None:
        kept = options.axes(keep_axes, source.dims, source.label)
        return [axis for axis in every if axis not in kept]
    return given or (() if noop_with_empty_axes else every)


def plan_reduce(
    source: Source,
    *,
    op: str | Sequence[str],
    axes: options.Axes | None = None,
    keep_axes: options.Axes | None = None,
    keepdims: bool = False,
    noop_with_empty_axes: bool = False,
    to_end: bool = False,
    coeff: float | str | None = None,
    ddof: float | str = 0,
    skip_nan: bool | None = None,
    dtype: DType | None,
    memory: int,
) -> ReducePlan:
    ops = op_names(op)
    reduced = _reduced_axes(source, axes, keep_axes, noop_with_empty_axes, to_end)
    group_size = prod(source.shape[axis] for axis in reduced)
    if not group_size and (undefined := [name for name in ops if name in ("argmax", "argmin")]):
        raise TensorError(f"{source.label}: {undefined[0]} has no answer over an empty axis (shape {source.shape})")

    types = [RESULT_TYPES[name](source.dtype) for name in ops]
    if coeff is not None:
        types = [natural if natural.kind == "f" else FLOAT64 for natural in types]
    reduction = Reduction(
        ops,
        source.dtype,
        tuple(natural if dtype is None else dtype for natural in types),
        group_size,
        refuse_overflow=dtype is not None,
        skip_nan=bool(source.marks_missing if skip_nan is None else skip_nan),
        # Adding zero drops the sign of -0.0, which caches cannot tell from 0.0.
        coeff=1.0 if coeff is None else options.number(coeff, "--coeff") + 0.0,
        ddof=options.number(ddof, "--ddof", lowest=0),
    )
    return plan_groups([source], source.shape, source.dims, reduced, reduction, keepdims=keepdims, memory=memory)
