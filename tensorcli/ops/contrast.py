"""The plan of `contrast`: each channel's mean, then one pass that moves every value towards it or away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from tensorcli.arrays import FLOAT64, Box, DType, broadcast_box
from tensorcli.engine import elementwise
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Sink
from tensorcli.formats.source import Source
from tensorcli.ops.elementwise import ElementwisePlan, tile_like
from tensorcli.ops.reduce import axis_bits, plan_reduction
from tensorcli.run.executor import ArraySink
from tensorcli.run.grid import BlockLayout, choose_extents, fitted, layout_of, tile_bytes
from tensorcli.run.plan import Pass, Plan


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ContrastPlan(ElementwisePlan):
    """Each tile holds whole groups and takes its own means, unless a first pass has found them all."""

    means_plan: Plan | None
    means: Strided | None = None
    mean: Reduction
    axes: tuple[int, ...]
    reduced_bits: int
    refuse_overflow: bool

    @property
    def pass_count(self) -> int:
        return 2 if self.means_plan else 1

    def passes(self, sink: Sink, threads: int) -> Iterator[Pass]:
        if self.means_plan is None:
            yield Pass(self, sink)
            return
        gathered = ArraySink(self.means_plan.results)
        yield Pass(self.means_plan, gathered)
        [means] = gathered.arrays.values()
        yield Pass(replace(self, means_plan=None, means=means), sink)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        if self.means:
            inputs = [*inputs, self.means.part(broadcast_box(tile, self.means.shape))]
        to, *operands = (each.broadcast(out[0].shape).transpose(self.tiles.order) for each in (*out, *inputs))
        return elementwise.contrast(to, operands, self.mean, self.reduced_bits, self.refuse_overflow)

    def facts(self) -> dict[str, Any]:
        return {"kernel": f"contrast of {self.mean.dtype}", "axes": list(self.axes)}


def plan_contrast(
    data: Source, factor: Source, axes: tuple[int, ...], *, skip_nan: bool, dtype: DType | None, memory: int
) -> ContrastPlan:
    """A group, which has one mean, spans `axes`."""
    shape = data.shape
    result_type = dtype or data.dtype
    mean = Reduction(
        ops=("mean",),
        dtype=data.dtype,
        result_types=(FLOAT64,),
        group_size=prod(shape[axis] for axis in axes),
        refuse_overflow=False,
        skip_nan=skip_nan,
    )
    sources = [data] if prod(factor.shape) == 1 else [data, factor]
    layout = layout_of(sources, shape, memory)
    mean_bytes_per_element = FLOAT64.itemsize / max(mean.group_size, 1)
    max_tile_size = tile_bytes(memory, sources) // (result_type.itemsize + int(mean_bytes_per_element))
    layout = fitted(layout, range(len(shape)), memory // (layout.element_bytes + result_type.itemsize))
    extents = choose_extents(layout, range(len(shape)), max_tile_size)

    tiles_hold_whole_groups = all(extents[axis] >= shape[axis] for axis in axes)
    means_are_too_many_to_keep = mean_bytes_per_element * prod(shape) > tile_bytes(memory, sources)
    means_plan = None
    if tiles_hold_whole_groups or means_are_too_many_to_keep:
        layout = _uncut_along(layout, axes)
        extents = choose_extents(layout, range(len(shape)), max_tile_size)
    else:
        means_plan = plan_reduction([data], axes, mean, keepdims=True, memory=memory)
    return ContrastPlan(
        **tile_like(data, layout, extents, "contrast", result_type),
        means_plan=means_plan,
        source_shapes=(shape, factor.shape),
        mean=mean,
        axes=axes,
        reduced_bits=axis_bits(axes, layout.order),
        refuse_overflow=dtype is not None,
    )


def _uncut_along(layout: BlockLayout, axes: Sequence[int]) -> BlockLayout:
    cuts = list(layout.cuts)
    for axis in axes:
        if layout.shape[axis]:
            cuts[axis] = (0, layout.shape[axis])
    return layout._replace(cuts=tuple(cuts))
