"""`pool`: a reduction over each window."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorcli import options
from tensorcli.arrays import Box, DType
from tensorcli.engine import windows as engine
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Pad, pad_sizes, per_axis, place_windows, window_axes
from tensorcli.ops.halos import HaloPlan, halo_fields
from tensorcli.ops.reduce import plan_groups
from tensorcli.ops.reductions import POOL_OPS, RESULT_TYPES
from tensorcli.run.plan import Plan


class PoolPlan(HaloPlan):
    reduction: Reduction

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return (self.input_box(tile),)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        order = self.tiles.order
        return engine.pool(out[0].transpose(order), inputs[0].transpose(order), self.reduction, self.engine_axes(tile))

    def facts(self) -> dict[str, Any]:
        return {
            "kernel": f"{self.results[0].name} of {self.reduction.dtype}, one axis at a time",
            **self.window_facts(),
        }


def _global_axes(
    source: Source,
    given: Sequence[int] | None,
    kernel: options.Integers | None,
    stride: options.Integers | None,
    dilation: options.Integers | None,
    pad: Pad | None,
) -> Sequence[int]:
    conflicts = {
        "--kernel": kernel is not None,
        "--stride": stride is not None and set(options.integers(stride, "--stride")) != {1},
        "--dilation": dilation is not None and set(options.integers(dilation, "--dilation")) != {1},
        "--pad": any(map(any, pad_sizes(pad))),
    }
    for option, conflicts_here in conflicts.items():
        if conflicts_here:
            raise TensorError(f"--global pools whole axes, so it takes no {option}")
    if given is None and len(source.shape) < 3:
        raise TensorError(
            f"{source.label}: --global pools the axes after the first two, and shape {source.shape} has none; "
            "give --axes"
        )
    return range(2, len(source.shape)) if given is None else given


def _kernel_axes(source: Source, given: Sequence[int] | None, sizes: Sequence[int]) -> tuple[int, ...]:
    if given is not None:
        return tuple(given)
    count: int | None = len(sizes) if len(sizes) > 1 else {1: 1, 2: 2, 4: 2}.get(len(source.shape))
    if count is None:
        raise TensorError(
            f"{source.label}: a single kernel size is ambiguous for shape {source.shape}; "
            f"give one for each of the last axes, as in --kernel {sizes[0]},{sizes[0]}, or name them with --axes"
        )
    return window_axes(source.label, source.shape, None, count)


def plan_pool(
    source: Source,
    *,
    op: str,
    kernel: options.Integers | None = None,
    stride: options.Integers | None = None,
    dilation: options.Integers | None = None,
    pad: Pad | None = None,
    axes: options.Axes | None = None,
    ceil_mode: bool = False,
    count_pad: bool = False,
    global_pool: bool = False,
    dtype: DType | None,
    memory: int,
) -> Plan:
    name = options.choice(op, POOL_OPS, "op", {"mean": "avg", "average": "avg"})
    reduce_op = "mean" if name == "avg" else name
    result_type = RESULT_TYPES[reduce_op](source.dtype) if dtype is None else dtype
    given = None if axes is None else options.axes(axes, source.dims, source.label) or None

    def reduction(group_size: int) -> Reduction:
        return Reduction((reduce_op,), source.dtype, (result_type,), group_size, refuse_overflow=dtype is not None)

    def plan_whole(pooled: Sequence[int]) -> Plan:
        whole = reduction(prod(source.shape[axis] for axis in pooled))
        return plan_groups(
            [source], source.shape, source.dims, pooled, whole, keepdims=True, memory=memory, names=[name]
        )

    if global_pool:
        return plan_whole(_global_axes(source, given, kernel, stride, dilation, pad))
    if kernel is None:
        raise TensorError("pool needs --kernel, such as --kernel 2,2, or --global")
    sizes = options.integers(kernel, "--kernel")
    pooled = _kernel_axes(source, given, sizes)
    sizes = tuple(per_axis(sizes, len(pooled), "--kernel"))
    windows = place_windows(
        source.label,
        source.shape,
        pooled,
        sizes,
        stride=sizes if stride is None else stride,
        dilation=dilation,
        pad=pad,
        ceil_mode=ceil_mode,
    )
    if all(
        windows[axis].kernel == source.shape[axis] and not (windows[axis].before or windows[axis].after)
        for axis in pooled
    ):
        return plan_whole(pooled)
    fields = halo_fields(source, windows, name, result_type, memory)
    return PoolPlan(windows=windows, axes=pooled, counts_padding=count_pad, reduction=reduction(prod(sizes)), **fields)
