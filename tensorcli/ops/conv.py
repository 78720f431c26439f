"""`conv`, and the plan that `filter` shares with it."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorcli import options
from tensorcli.arrays import FLOAT32, FLOAT64, Box, DType, Shape, whole
from tensorcli.engine import windows as engine
from tensorcli.engine.call import Call
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Pad, Window, place_windows
from tensorcli.ops.halos import HaloPlan, halo_fields

_NO_WINDOW = engine.WindowAxis(1, 1, 1, 0, 0, 1, 0, 1)


class ConvPlan(HaloPlan):
    """Along the channel axis a window is a group of input channels. A filter has no such axis."""

    arithmetic: DType
    refuse_overflow: bool
    weights_shape: Shape
    channel_axis: int | None = None
    channels_per_group: int = 1
    has_bias: bool = False
    flip: bool = False

    def _in_groups(self, tile: Box) -> Box:
        if self.channel_axis is None:
            return tile
        box, channels = list(tile), tile[self.channel_axis]
        box[self.channel_axis] = range(
            channels.start // self.channels_per_group, channels.stop // self.channels_per_group
        )
        return tuple(box)

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        data, weights = self.input_box(self._in_groups(tile)), whole(self.weights_shape)
        if self.channel_axis is None:
            return data, weights
        channels = tile[self.channel_axis]
        return (data, (channels, *weights[1:]), (channels,))[: 2 + self.has_bias]

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        order, groups = self.tiles.order, self._in_groups(tile)
        to, values, axes = out[0].transpose(order), inputs[0].transpose(order), self.engine_axes(groups)
        weights, *bias = inputs[1:]
        if self.flip:
            weights = weights.part(tuple(span[::-1] for span in whole(weights.shape)))
        if self.channel_axis is None:
            to, values = (each.with_unit_axes((1, *each.shape)) for each in (to, values))
            weights, axes = weights.with_unit_axes((1, 1, *weights.shape)), (_NO_WINDOW, *axes)
        taps = [2 + self.axes.index(axis) for axis in order if axis in self.axes]
        return engine.convolve(
            to,
            [values, weights.transpose([0, 1, *taps]), *bias],
            axes,
            arithmetic=self.arithmetic,
            channel_axis=0 if self.channel_axis is None else order.index(self.channel_axis),
            groups=1 if self.channel_axis is None else len(groups[self.channel_axis]),
            border=self.border,
            refuse_overflow=self.refuse_overflow,
            skips_zeros=self.channel_axis is None,
        )

    def facts(self) -> dict[str, Any]:
        facts = {"kernel": f"convolution in {self.arithmetic}", **self.window_facts()}
        if self.channel_axis is None:
            return {**facts, "border": self.border}
        return {**facts, "groups": self.windows[self.channel_axis].count}


def arithmetic_type(data: DType, result: DType | None) -> DType:
    """Float32 holds data up to 16-bit integers exactly. Asking for a float64 result asks for its digits too."""
    is_wide = data.itemsize > (4 if data.kind == "f" else 2) or result == FLOAT64
    return FLOAT64 if is_wide else FLOAT32


def _check_shapes(source: Source, weights: Source, bias: Source | None, groups: int, channels_last: bool) -> None:
    layout = "(N, *S, C)" if channels_last else "(N, C, *S)"
    if len(source.shape) < 3 or len(weights.shape) != len(source.shape):
        raise TensorError(
            f"conv takes input {layout} and weights (M, C / groups, *K) of one rank, at least 3, but "
            f"{source.label} has shape {source.shape} and {weights.label} has {weights.shape}; "
            "for a plain kernel use `filter`"
        )
    if 0 in weights.shape:
        raise TensorError(f"{weights.label}: the weights are empty (shape {weights.shape})")
    channels, (filters, per_group) = source.shape[-1 if channels_last else 1], weights.shape[:2]
    if channels != per_group * groups:
        if not channels_last and source.shape[-1] == per_group * groups:
            fix = "; if the channels are last, add --channels-last"
        else:
            fix = f"; did you mean --groups {channels // per_group}?" if channels and not channels % per_group else ""
        raise TensorError(
            f"{source.label} has {channels} channels as {layout} = {source.shape}, but weights {weights.shape} "
            f"in {groups} group(s) take {per_group * groups}{fix}"
        )
    if filters % groups:
        raise TensorError(f"{weights.label}: {filters} output channels do not divide into {groups} groups")
    if bias is not None and bias.shape != (filters,):
        raise TensorError(
            f"{bias.label}: the bias has shape {bias.shape}, but {filters} output channels need ({filters},)"
        )


def plan_conv(
    source: Source,
    weights: Source,
    bias: Source | None = None,
    *,
    stride: options.Integers | None = None,
    dilation: options.Integers | None = None,
    pad: Pad | None = None,
    groups: int | str | None = None,
    channels_last: bool = False,
    dtype: DType | None,
    memory: int,
) -> ConvPlan:
    groups = 1 if groups is None else options.integer(groups, "--groups")
    _check_shapes(source, weights, bias, groups, channels_last)
    rank, (filters, per_group, *kernel) = len(source.shape), weights.shape
    channel_axis = rank - 1 if channels_last else 1
    axes = tuple(axis for axis in range(1, rank) if axis != channel_axis)
    stride = 1 if stride is None else stride
    windows = list(place_windows(source.label, source.shape, axes, kernel, stride=stride, dilation=dilation, pad=pad))
    flops = 2 * source.shape[0] * prod(windows[axis].count for axis in axes) * prod(weights.shape)
    windows[channel_axis] = Window(source.shape[channel_axis], per_group, per_group)
    arithmetic = arithmetic_type(source.dtype, dtype)
    fields = halo_fields(
        source,
        windows,
        "conv",
        arithmetic if dtype is None else dtype,
        memory,
        flops=flops,
        channel_axis=channel_axis,
        channels_per_window=filters // groups,
    )
    return ConvPlan(
        windows=tuple(windows),
        arithmetic=arithmetic,
        refuse_overflow=dtype is not None,
        axes=axes,
        weights_shape=weights.shape,
        channel_axis=channel_axis,
        channels_per_group=filters // groups,
        has_bias=bias is not None,
        **fields,
    )
