"""`contrast`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import Annotated

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Argument, Data, Flag, Operand, Option, axes_option
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.contrast import plan_contrast
from tensorcli.run.plan import Plan


@dataclass(eq=False, repr=False)
class Contrast(ArrayCommand[Array]):
    """Scale each channel about its mean.

    Each value x becomes (x - mean) * factor + mean, in the input's type. Integers are rounded and clamped.
    """

    name = "contrast"
    examples = (
        "photos.npy --factor 1.5 --per-image -o vivid.npy",
        "nchw.npy --factor factors.npy --channel-axis 1 -o out.npy",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    factor: Annotated[
        Input,
        Operand("factor", broadcasts=True, may_be_number=True),
        Option("F", "A number, or a file whose array broadcasts against INPUT."),
    ]
    _: KW_ONLY
    per_image: Annotated[bool, Flag("Take the means within each image.")] = False
    channel_axis: Annotated[
        options.Axis | None, axes_option("Where the channels are. Default: last, and three of them.", metavar="AXIS")
    ] = None

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        data, factor = sources
        axes = self._mean_axes(data)
        lengths = zip(reversed(factor.shape), reversed(data.shape), strict=False)
        broadcasts = len(factor.shape) <= len(data.shape) and all(own in (1, other) for own, other in lengths)
        if not broadcasts and prod(factor.shape) != 1:
            raise TensorError(f"{factor.label}: the factor's shape {factor.shape} does not broadcast to {data.shape}")
        return plan_contrast(data, factor, axes, skip_nan=self.skips_missing(data), dtype=dtype, memory=memory)

    def describe(self, sources: Sequence[Source], plan: Plan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        data = sources[0]
        return [describing.computed(data.metadata, "contrast", plan.results[0], has_missing=data.marks_missing)]

    def _mean_axes(self, data: Source) -> tuple[int, ...]:
        shape = data.shape
        if len(shape) < 3:
            raise TensorError(f"{data.label}: contrast needs height, width and channel axes, but the shape is {shape}")
        if self.channel_axis is not None:
            channel_axis = options.axis(self.channel_axis, data.dims, data.label)
        elif shape[-1] == 3:
            channel_axis = len(shape) - 1
        else:
            raise TensorError(
                f"{data.label}: shape {shape} does not have 3 channels last; name them with --channel-axis"
            )
        others = tuple(axis for axis in range(len(shape)) if axis != channel_axis)
        return others[-2:] if self.per_image else others
