"""The plan of `conv` and `filter`: weighted sums over each window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tensorcli.arrays import FLOAT64, Box, DType, Shape, float_holding, whole
from tensorcli.engine import windows as engine
from tensorcli.engine.call import Call, Work
from tensorcli.engine.strided import Strided
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Window
from tensorcli.ops.halos import HaloPlan, tile_windows
from tensorcli.ops.periodic import Periodic

# The engine takes a filter as a convolution with one channel, along this added axis.
_ONE_CHANNEL = engine.WindowAxis(
    kernel=1, stride=1, dilation=1, first_tap=0, block_start=0, input_length=1, counted_start=0, counted_end=1
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConvPlan(HaloPlan):
    """Along the channel axis, a window is one channel group of the input. A filter has no such axis."""

    # The engine moves from float32 to float64 by itself where the weights, or an integer result, need it.
    arithmetic: DType
    refuse_overflow: bool
    weights_shape: Shape
    channel_axis: int | None = None
    out_channels_per_group: int = 1
    has_bias: bool = False
    flip: bool = False
    # For a Gaussian, which has no source of weights: its width along each of `axes`.
    sigmas: tuple[float, ...] | None = None

    def _in_windows(self, tile: Box) -> Box:
        """The tile with its channels counted in channel groups."""
        if self.channel_axis is None:
            return tile
        box = list(tile)
        channels = tile[self.channel_axis]
        per_group = self.out_channels_per_group
        box[self.channel_axis] = range(channels.start // per_group, channels.stop // per_group)
        return tuple(box)

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        data = self.input_box(self._in_windows(tile))
        if self.channel_axis is None:
            return (data, whole(self.weights_shape)) if self.sigmas is None else (data,)
        channels = tile[self.channel_axis]
        weights = (channels, *whole(self.weights_shape[1:]))
        return (data, weights, (channels,)) if self.has_bias else (data, weights)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Work:
        assert out
        return self.convolution(self.engine_axes(self._in_windows(tile)), tile, inputs, out[0])

    def convolution(
        self, axes: tuple[engine.WindowAxis, ...], tile: Box, inputs: Sequence[Strided], to: Strided
    ) -> Call:
        order = self.tiles.order
        windows = self._in_windows(tile)
        results = to.transpose(order)
        values = inputs[0].transpose(order)
        # The weights must follow the data's storage order.
        tap_axes = [self.axes.index(axis) for axis in order if axis in self.axes]
        if self.channel_axis is None:
            results = results.with_unit_axes((1, *results.shape))
            values = values.with_unit_axes((1, *values.shape))
            axes = (_ONE_CHANNEL, *axes)
        return engine.convolve(
            results,
            [values, self._arranged(inputs[1], tap_axes), *inputs[2:]] if self.sigmas is None else [values],
            axes,
            sigmas=None if self.sigmas is None else tuple(self.sigmas[place] for place in tap_axes),
            arithmetic=self.arithmetic,
            channel_axis=0 if self.channel_axis is None else order.index(self.channel_axis),
            channel_groups=1 if self.channel_axis is None else len(windows[self.channel_axis]),
            border=self.border,
            refuse_overflow=self.refuse_overflow,
            skips_zeros=self.channel_axis is None,
        )

    def _arranged(self, weights: Strided, tap_axes: Sequence[int]) -> Strided:
        """As the engine takes them: with two channel axes, and then the others in the given order."""
        if self.flip:
            weights = weights.part(tuple(span[::-1] for span in whole(weights.shape)))
        if self.channel_axis is None:
            weights = weights.with_unit_axes((1, 1, *weights.shape))
        return weights.transpose([0, 1, *(2 + place for place in tap_axes)])

    def facts(self) -> dict[str, Any]:
        kind = "convolution" if self.sigmas is None else "Gaussian"
        facts = {"kernel": f"{kind} in {self.arithmetic}", **self.window_facts()}
        if self.channel_axis is None:
            return {**facts, "border": self.border}
        return {**facts, "groups": self.windows[self.channel_axis].count}


def arithmetic_type(data: DType, result: DType | None) -> DType:
    """Float32 holds data up to 16-bit integers exactly. Asking for a float64 result asks for its digits too."""
    return FLOAT64 if result == FLOAT64 else float_holding(data)


def plan_conv(
    data: Source,
    windows: Sequence[Window],
    axes: tuple[int, ...],
    weights_shape: Shape,
    *,
    channel_axis: int,
    channel_groups: int,
    has_bias: bool,
    dtype: DType | None,
    memory: int,
) -> ConvPlan:
    out_channels, in_channels_per_group = weights_shape[:2]
    out_channels_per_group = out_channels // channel_groups
    windows = list(windows)
    windows[channel_axis] = Window(data.shape[channel_axis], kernel=in_channels_per_group, stride=in_channels_per_group)
    flops = 2 * data.shape[0] * prod(windows[axis].count for axis in axes) * prod(weights_shape)
    arithmetic = arithmetic_type(data.dtype, dtype)
    tiling = tile_windows(
        data,
        windows,
        "conv",
        dtype or arithmetic,
        memory,
        flops=flops,
        channel_axis=channel_axis,
        channels_per_window=out_channels_per_group,
    )
    return ConvPlan(
        **tiling,
        flops=flops,
        windows=tuple(windows),
        axes=axes,
        arithmetic=arithmetic,
        refuse_overflow=dtype is not None,
        weights_shape=weights_shape,
        channel_axis=channel_axis,
        out_channels_per_group=out_channels_per_group,
        has_bias=has_bias,
    )


def _speed_up(taps: int) -> int:
    """Roughly what the engine's Fourier transforms save. It is capped, since some blocks cannot use them."""
    return min(max(taps // 256, 1), 64)


def plan_filter(
    data: Source,
    windows: tuple[Window, ...],
    axes: tuple[int, ...],
    *,
    sigmas: tuple[float, ...] | None,
    border: str,
    flip: bool,
    dtype: DType | None,
    memory: int,
    make: Callable[..., ConvPlan] = ConvPlan,
) -> ConvPlan:
    """`make` takes the plan's fields."""
    kernel_shape = tuple(windows[axis].kernel for axis in axes)
    taps = prod(kernel_shape) if sigmas is None else sum(kernel_shape)
    flops = 2 * prod(data.shape) * taps
    arithmetic = arithmetic_type(data.dtype, dtype)
    return make(
        **tile_windows(data, windows, "filter", dtype or arithmetic, memory, flops=flops // _speed_up(taps)),
        flops=flops,
        windows=windows,
        axes=axes,
        border=border,
        reads_past_ends=isinstance(data, Periodic),
        arithmetic=arithmetic,
        refuse_overflow=dtype is not None,
        weights_shape=kernel_shape,
        flip=flip,
        sigmas=sigmas,
    )
