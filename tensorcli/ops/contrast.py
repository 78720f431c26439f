"""`contrast`: each channel's mean, then one pass that moves every value towards it or away."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorcli import options
from tensorcli.arrays import FLOAT64, Box, DType
from tensorcli.engine import elementwise
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.convert import ElementwisePlan, elementwise_fields
from tensorcli.ops.reduce import axis_bits, plan_groups
from tensorcli.run.grid import Layout, choose_extents, layout_of, tile_bytes, widest_gap

# A tile this small is still in the cache for its second pass.
_CACHED_BYTES = 8 * 2**20
# Up to here, cutting costs more than it saves.
_UNCUT_BYTES = 32 * 2**20


class ContrastPlan(ElementwisePlan):
    """The means come from `first`; or, without it, each tile holds whole groups and takes its own."""

    mean: Reduction
    axes: tuple[int, ...]
    reduced_bits: int
    refuse_overflow: bool

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        to, *operands = (each.broadcast(out[0].shape).transpose(self.tiles.order) for each in (*out, *inputs))
        return elementwise.contrast(to, operands, self.mean, self.reduced_bits, self.refuse_overflow)

    def facts(self) -> dict[str, Any]:
        return {"kernel": f"contrast of {self.mean.dtype}", "axes": list(self.axes), "passes": 2 if self.first else 1}


def _mean_axes(source: Source, per_image: bool, channel_axis: options.Axis | None) -> tuple[int, ...]:
    shape = source.shape
    if len(shape) < 3:
        raise TensorError(f"{source.label}: contrast needs height, width and channel axes, but the shape is {shape}")
    if channel_axis is None and shape[-1] != 3:
        raise TensorError(f"{source.label}: shape {shape} does not have 3 channels last; name them with --channel-axis")
    channels = len(shape) - 1 if channel_axis is None else options.axis(channel_axis, source.dims, source.label)
    others = tuple(axis for axis in range(len(shape)) if axis != channels)
    return others[-2:] if per_image else others


def _check_factor(source: Source, factor: Source) -> None:
    lengths = zip(factor.shape[::-1], source.shape[::-1], strict=False)
    broadcasts = len(factor.shape) <= len(source.shape) and all(own in (1, other) for own, other in lengths)
    if not broadcasts and prod(factor.shape) != 1:
        raise TensorError(f"{factor.label}: the factor's shape {factor.shape} does not broadcast to {source.shape}")


def _whole_groups(layout: Layout, axes: Sequence[int]) -> Layout:
    return layout._replace(
        cuts=tuple((0, at[-1]) if axis in axes and at[-1] else at for axis, at in enumerate(layout.cuts))
    )


def plan_contrast(
    source: Source,
    factor: Source,
    *,
    per_image: bool = False,
    channel_axis: options.Axis | None = None,
    dtype: DType | None,
    memory: int,
) -> ContrastPlan:
    axes = _mean_axes(source, per_image, channel_axis)
    _check_factor(source, factor)
    shape, result_type, every = source.shape, source.dtype if dtype is None else dtype, range(len(source.shape))
    group_size = prod(shape[axis] for axis in axes)
    mean = Reduction(("mean",), source.dtype, (FLOAT64,), group_size, False, skip_nan=source.marks_missing)

    sources = [source] if prod(factor.shape) == 1 else [source, factor]
    layout = layout_of(sources, shape, memory)
    room = tile_bytes(memory, sources) // (result_type.itemsize + 8 // max(group_size, 1))
    extents = choose_extents(layout, every, room)
    has_many_means = 8 * prod(shape) > max(group_size, 1) * tile_bytes(memory, sources)
    first = None
    if has_many_means or all(extents[axis] >= shape[axis] for axis in axes):
        slowest = min(map(layout.order.index, axes))
        stretch = prod(shape[axis] for axis in layout.order[slowest:])
        layout = _whole_groups(layout, axes)
        wanted = prod(shape) if prod(shape) * source.dtype.itemsize <= _UNCUT_BYTES else 0
        cached = max(_CACHED_BYTES // source.dtype.itemsize, wanted, stretch, prod(map(widest_gap, layout.cuts)))
        extents = choose_extents(layout, every, min(room, cached))
    else:
        first = plan_groups([source], shape, source.dims, axes, mean, keepdims=True, memory=memory)
    return ContrastPlan(
        first=first,
        source_shapes=(shape, factor.shape, *(result.shape for result in (first.results if first else ()))),
        mean=mean,
        axes=axes,
        reduced_bits=axis_bits(axes, layout.order),
        refuse_overflow=dtype is not None,
        **elementwise_fields(source, layout, extents, "contrast", result_type),
    )
