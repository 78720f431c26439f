"""`filter`."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from math import prod
from typing import Annotated, Any, Self

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import MIN_VALID, Argument, Data, Flag, Operand, Option, axes_option
from tensorcli.commands.windows import narrowed_lists, window_axes
from tensorcli.engine.reduction import MEDIAN, Reduction
from tensorcli.engine.windows import BORDERS, gaussian_size
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.conv import plan_filter
from tensorcli.ops.geometry import Window, per_axis, place_windows
from tensorcli.ops.periodic import Periodic
from tensorcli.ops.pool import plan_pool
from tensorcli.run.plan import Plan

# Every weight is computed and held, and there are eight for each unit of sigma.
MAX_SIGMA = 100_000


@dataclass(eq=False, repr=False)
class Filter(ArrayCommand[Array]):
    """Slide a kernel, a Gaussian or a median over an array.

    The result has the input's shape, and is that of correlate, gaussian_filter or median_filter in scipy.ndimage. A
    median keeps the input's type, and the others are in floating point.

    --gaussian and --median take the place of KERNEL. One number holds for the last two axes, or for all of --axes.
    """

    name = "filter"
    examples = (
        "stack.npy --gaussian 0,1.5,1.5 -o smooth.npy",
        "frames.h5 --median 3 -o despeckled.h5",
        "stack.npy psf.npy --flip -o blurred.npy",
        "photo.npy edges.npy --axes 0,1 --border nearest -o edges.png",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    kernel: Annotated[Input, Operand("kernel"), Argument("KERNEL", replaced_by=("gaussian", "median"))] = None
    _: KW_ONLY
    gaussian: Annotated[
        options.Number | Sequence[float] | None,
        Option("SIGMA", "Smooth with a Gaussian; 0 leaves an axis alone.", is_list=True, takes_decimals=True),
    ] = None
    median: Annotated[
        options.Integers | None, Option("SIZE", "Take the median of each window, such as 3 or 1,5,5.", is_list=True)
    ] = None
    axes: Annotated[options.Axes | None, axes_option("The axes that the window slides over. Default: the last.")] = None
    border: Annotated[
        str, Option("MODE", "Beyond the edges: reflect, nearest, wrap or zero.", choices=tuple(BORDERS))
    ] = "reflect"
    flip: Annotated[bool, Flag("Convolve, instead of correlating.")] = False
    min_valid: Annotated[options.Number | None, MIN_VALID] = None

    def __post_init__(self) -> None:
        choices = {"a kernel": self.kernel, "--gaussian": self.gaussian, "--median": self.median}
        given = [name for name, value in choices.items() if value is not None]
        if not given:
            raise TensorError("filter needs a kernel, --gaussian or --median")
        if len(given) > 1:
            raise TensorError(f"give {given[0]} or {given[1]}, not both")

    def arranged(self, data: Source) -> Source:
        # Of an array in memory, a block can take a whole axis at no cost.
        if self._border() != "wrap" or not (data.cell_bytes() or self.skip_nan or data.marks_missing):
            return data
        return Periodic(data)

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        data, *kernel = sources
        if self.median is not None:
            return self._plan_median(data, options.integers(self.median, "--median"), dtype, memory)
        sigmas = None
        if kernel:
            sizes = kernel[0].shape
            if 0 in sizes:
                raise TensorError(f"{kernel[0].label}: the kernel is empty (shape {sizes})")
            axes = window_axes(data, options.optional_axes(self.axes, data.dims, data.label), len(sizes))
        else:
            axes, sigmas = self._axes_and_values(data, self._sigmas(), "--gaussian")
            sizes = tuple(map(gaussian_size, sigmas))
        plan = partial(
            plan_filter,
            data,
            self._windows(data, axes, sizes),
            axes,
            sigmas=sigmas,
            border=self._border(),
            flip=self.flip,
            dtype=dtype,
        )
        min_valid = options.share(self.min_valid, "--min-valid")
        if not self.skips_missing(data):
            return plan(memory=memory)
        from tensorcli.ops.renormalizing import MEMORY_FACTOR, RenormalizingPlan

        return plan(memory=memory // MEMORY_FACTOR, make=partial(RenormalizingPlan, min_valid=min_valid))

    def _plan_median(self, data: Source, sizes: Sequence[int], dtype: DType | None, memory: int) -> Plan:
        axes, sizes = self._axes_and_values(data, sizes, "--median")
        reduction = Reduction(
            ops=(MEDIAN,),
            dtype=data.dtype,
            result_types=(dtype or data.dtype,),
            group_size=prod(sizes),
            refuse_overflow=dtype is not None,
            skip_nan=self.skips_missing(data),
            min_valid=options.share(self.min_valid, "--min-valid"),
        )
        windows = self._windows(data, axes, sizes)
        return plan_pool(data, windows, axes, reduction, name="filter", memory=memory, border=self._border())

    def _border(self) -> str:
        return options.choice(self.border, BORDERS, "--border", {"zeros": "zero"})

    def _sigmas(self) -> list[float]:
        given = options.items(self.gaussian) or [self.gaussian]
        sigmas = [options.number(item, "--gaussian", lowest=0) for item in given]
        if max(sigmas) > MAX_SIGMA:
            raise TensorError(f"--gaussian takes a sigma of at most {MAX_SIGMA:,}, not {max(sigmas):g}")
        return sigmas

    def _axes_and_values(
        self, data: Source, values: Sequence[Any], option: str
    ) -> tuple[tuple[int, ...], tuple[Any, ...]]:
        """The axes that a named filter covers, and the option's value for each."""
        axes = options.optional_axes(self.axes, data.dims, data.label)
        if axes is None:
            if len(values) > max(len(data.shape), 1):
                hint = "; name their axes with --axes" if any(data.dims) else ""
                raise TensorError(
                    f"{data.label}: {option} has {len(values)} values, but the shape is {data.shape}{hint}"
                )
            axes = window_axes(data, None, len(values) if len(values) > 1 else min(len(data.shape), 2))
        return axes, tuple(per_axis(values, len(axes), option))

    def _windows(self, data: Source, axes: Sequence[int], sizes: Sequence[int]) -> tuple[Window, ...]:
        # An even kernel's center is the later of its two middle cells, and moves with it when it is flipped.
        pad = "same" if self.flip and self.kernel is not None else "same-lower"
        return place_windows(data.label, data.shape, axes, sizes, stride=1, dilation=1, pad=pad)

    def _narrowed(self, field: str, given: Sequence[Any], is_kept: Sequence[bool]) -> Self:
        return narrowed_lists(super()._narrowed(field, given, is_kept), ("gaussian", "median"), is_kept)

    def describe(self, sources: Sequence[Source], plan: Plan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        data = sources[0]
        # A Gaussian gives a weighted mean, so unlike a kernel's sums its results lie among the values.
        op = "filter" if self.kernel is not None else "mean" if self.median is None else "median"
        return [describing.computed(data.metadata, op, plan.results[0], has_missing=data.marks_missing)]

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        yield from super().ignored_options()
        if self.flip and self.kernel is None:
            yield "--flip", "only a kernel can be flipped"
