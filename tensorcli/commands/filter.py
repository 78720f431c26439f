"""`filter`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import MIN_VALID, Argument, Data, Flag, Operand, Option, axes_option
from tensorcli.commands.windows import window_axes
from tensorcli.engine.windows import BORDERS
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.conv import plan_filter
from tensorcli.ops.geometry import place_windows
from tensorcli.run.plan import Plan


@dataclass(eq=False, repr=False)
class Filter(ArrayCommand[Array]):
    """Slide a kernel over an array, keeping its shape.

    The result is that of scipy.ndimage.correlate, in floating point.
    """

    name = "filter"
    examples = (
        "stack.npy psf.npy --flip -o blurred.npy",
        "photo.npy edges.npy --axes 0,1 --border nearest -o edges.png",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    kernel: Annotated[Input, Operand("kernel"), Argument("KERNEL")]
    _: KW_ONLY
    axes: Annotated[options.Axes | None, axes_option("The axes that the kernel slides over. Default: the last.")] = None
    border: Annotated[str, Option("MODE", "Beyond the edges: reflect, nearest or zero.", choices=tuple(BORDERS))] = (
        "reflect"
    )
    flip: Annotated[bool, Flag("Convolve, instead of correlating.")] = False
    min_valid: Annotated[options.Number | None, MIN_VALID] = None

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        data, kernel = sources
        if 0 in kernel.shape:
            raise TensorError(f"{kernel.label}: the kernel is empty (shape {kernel.shape})")
        axes = window_axes(data, options.optional_axes(self.axes, data.dims, data.label), len(kernel.shape))
        # An even kernel's center is the later of its two middle cells, and moves with it when it is flipped.
        pad = "same" if self.flip else "same-lower"
        windows = place_windows(data.label, data.shape, axes, kernel.shape, stride=1, dilation=1, pad=pad)
        border = options.choice(self.border, BORDERS, "--border", {"zeros": "zero"})
        min_valid = options.share(self.min_valid, "--min-valid")
        plan = partial(plan_filter, data, windows, axes, kernel.shape, border=border, flip=self.flip, dtype=dtype)
        if not self.skips_missing(data):
            return plan(memory=memory)
        from tensorcli.ops.renormalizing import MEMORY_FACTOR, RenormalizingPlan

        return plan(memory=memory // MEMORY_FACTOR, make=partial(RenormalizingPlan, min_valid=min_valid))

    def reads_data_as_given(self) -> bool:
        return super().reads_data_as_given() and not self.skip_nan

    def describe(self, sources: Sequence[Source], plan: Plan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        data = sources[0]
        return [describing.computed(data.metadata, "filter", plan.results[0], has_missing=data.marks_missing)]
