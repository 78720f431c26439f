"""`conv`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Argument, Data, Flag, Operand, Option
from tensorcli.commands.windows import DILATION, PAD
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.conv import ConvPlan, plan_conv
from tensorcli.ops.geometry import Pad, place_windows
from tensorcli.run.plan import Plan


@dataclass(eq=False, repr=False)
class Conv(ArrayCommand[Array]):
    """A neural network's convolution layer.

    The input is (N, C, ...) and the weights are (M, C / groups, ...), as for Conv in ONNX. For a plain kernel, see
    filter.
    """

    name = "conv"
    examples = (
        "x.npy weights.npy --bias b.npy --stride 2 --pad same -o y.npy",
        "x.npy model.h5:depthwise --groups 32 --pad 1 -o y.npy",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    weights: Annotated[Input, Operand("weights"), Argument("WEIGHTS")]
    bias: Annotated[Input, Operand("bias"), Option("FILE", "One value for each output channel.")] = None
    _: KW_ONLY
    stride: Annotated[options.Integers, Option("STEPS", "Distance between windows.", is_list=True)] = 1
    dilation: Annotated[options.Integers, DILATION] = 1
    pad: Annotated[Pad, PAD] = 0
    groups: Annotated[int | str, Option("G", "Split the channels into G separate groups.")] = 1
    channels_last: Annotated[bool, Flag("The input and the result are (N, ..., C).")] = False

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        data, weights, *optional = sources
        bias = optional[0] if optional else None
        channel_groups = options.integer(self.groups, "--groups")
        self._check_shapes(data, weights, bias, channel_groups)
        rank = len(data.shape)
        channel_axis = rank - 1 if self.channels_last else 1
        axes = tuple(axis for axis in range(1, rank) if axis != channel_axis)
        windows = place_windows(
            data.label, data.shape, axes, weights.shape[2:], stride=self.stride, dilation=self.dilation, pad=self.pad
        )
        return plan_conv(
            data,
            windows,
            axes,
            weights.shape,
            channel_axis=channel_axis,
            channel_groups=channel_groups,
            has_bias=bias is not None,
            dtype=dtype,
            memory=memory,
        )

    def describe(self, sources: Sequence[Source], plan: ConvPlan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        data = sources[0]
        assert plan.channel_axis is not None
        metadata = describing.windowed(describing.without_axis(data.metadata, plan.channel_axis), plan.windows)
        return [describing.computed(metadata, "conv", plan.results[0], has_missing=data.marks_missing)]

    def _check_shapes(self, data: Source, weights: Source, bias: Source | None, channel_groups: int) -> None:
        layout = "(N, *S, C)" if self.channels_last else "(N, C, *S)"
        if len(data.shape) < 3 or len(weights.shape) != len(data.shape):
            raise TensorError(
                f"conv takes input {layout} and weights (M, C / groups, *K) of one rank, at least 3, but "
                f"{data.label} has shape {data.shape} and {weights.label} has {weights.shape}; "
                "for a plain kernel use `filter`"
            )
        if 0 in weights.shape:
            raise TensorError(f"{weights.label}: the weights are empty (shape {weights.shape})")
        channels = data.shape[-1 if self.channels_last else 1]
        out_channels, channels_per_group = weights.shape[:2]
        expected = channels_per_group * channel_groups
        if channels != expected:
            fix = ""
            if not self.channels_last and data.shape[-1] == expected:
                fix = "; if the channels are last, add --channels-last"
            elif channels and channels % channels_per_group == 0:
                fix = f"; did you mean --groups {channels // channels_per_group}?"
            raise TensorError(
                f"{data.label} has {channels} channels as {layout} = {data.shape}, but weights {weights.shape} "
                f"in {channel_groups} group(s) take {expected}{fix}"
            )
        if out_channels % channel_groups:
            raise TensorError(
                f"{weights.label}: {out_channels} output channels do not divide into {channel_groups} groups"
            )
        if bias is not None and bias.shape != (out_channels,):
            raise TensorError(
                f"{bias.label}: the bias has shape {bias.shape}, "
                f"but {out_channels} output channels need ({out_channels},)"
            )
