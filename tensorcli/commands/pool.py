"""`pool`."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import Annotated, Any, Self

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import MIN_VALID, Argument, Data, Flag, Option, axes_option
from tensorcli.commands.windows import DILATION, PAD, narrowed_lists, window_axes
from tensorcli.engine.reduction import Reduction
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.geometry import Pad, pad_sizes, per_axis, place_windows
from tensorcli.ops.pool import PoolPlan, plan_pool
from tensorcli.ops.reduce import ReducePlan, plan_reduction
from tensorcli.ops.reductions import result_type
from tensorcli.run.plan import Plan

# Each op by its name here, with the reduction that it applies to a window.
POOL_OPS = {
    "max": "max",
    "min": "min",
    "avg": "mean",
    "sum": "sum",
    "l2": "l2",
    "median": "median",
    "std": "std",
    "var": "var",
    "count": "count",
}
_ALIASES = {"mean": "avg", "average": "avg"}
# How many of the last axes a single kernel size covers, by the input's rank. At any other rank it is ambiguous.
_AXES_OF_ONE_SIZE = {1: 1, 2: 2, 4: 2}


@dataclass(eq=False, repr=False)
class Pool(ArrayCommand[Array]):
    """Reduce each window: binning and pooling.

    Where a list has one number, it holds for every window axis.
    """

    name = "pool"
    examples = (
        "sum scan.h5 --kernel 2,2 -o binned.h5 --compress gzip",
        "max nhwc.npy --kernel 3 --axes 1,2 --stride 2 --pad 1 -o y.npy",
        "avg features.npy --global",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    op: Annotated[str, Argument("OP", choices=tuple(POOL_OPS))]
    kernel: Annotated[
        options.Integers | None, Option("SIZES", "The window, such as 3x3, over the last axes or --axes.", is_list=True)
    ] = None
    _: KW_ONLY
    stride: Annotated[
        options.Integers | None, Option("STEPS", "Distance between windows. Default: the kernel.", is_list=True)
    ] = None
    dilation: Annotated[options.Integers | None, DILATION] = 1
    pad: Annotated[Pad | None, PAD] = 0
    axes: Annotated[options.Axes | None, axes_option("The axes that the window covers.")] = None
    ceil_mode: Annotated[bool, Flag("Keep a last window that runs over the end.")] = False
    count_pad: Annotated[bool, Flag("Count padding in an average.")] = False
    global_pool: Annotated[bool, Flag("One window over --axes, or all axes after the first two.", ("--global",))] = (
        False
    )
    ddof: Annotated[options.Number, Option("N", "var and std divide by the count less N.")] = 0
    min_valid: Annotated[options.Number | None, MIN_VALID] = None

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        [data] = sources
        given_axes = options.optional_axes(self.axes, data.dims, data.label)
        if self.global_pool:
            self._refuse_window_options()
            return self._plan_whole_axes(data, _global_axes(data, given_axes), dtype, memory)
        if self.kernel is None:
            raise TensorError("pool needs --kernel, such as --kernel 2,2, or --global")
        sizes = options.integers(self.kernel, "--kernel")
        axes = _kernel_axes(data, given_axes, sizes)
        sizes = tuple(per_axis(sizes, len(axes), "--kernel"))
        windows = place_windows(
            data.label,
            data.shape,
            axes,
            sizes,
            stride=(sizes or 1) if self.stride is None else self.stride,
            dilation=self.dilation,
            pad=self.pad,
            ceil_mode=self.ceil_mode,
        )
        if all(windows[axis].is_whole_axis for axis in axes):
            return self._plan_whole_axes(data, axes, dtype, memory)
        reduction = self._reduction(data, prod(sizes), dtype)
        counts_padding = self.count_pad and self._op() == "avg"
        return plan_pool(data, windows, axes, reduction, name=self._op(), counts_padding=counts_padding, memory=memory)

    def describe(self, sources: Sequence[Source], plan: PoolPlan | ReducePlan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        [data] = sources
        if isinstance(plan, ReducePlan):
            metadata = describing.reduced(data.metadata, plan.axes, keepdims=True)
            axes = list(plan.axes)
        else:
            metadata = describing.windowed(data.metadata, plan.windows)
            axes = [axis for axis in plan.axes if plan.windows[axis].kernel > 1]
        op = POOL_OPS[self._op()]
        names = describing.method_names(data.metadata, axes)
        return [describing.computed(metadata, op, plan.results[0], has_missing=data.marks_missing, axis_names=names)]

    def _narrowed(self, field: str, given: Sequence[Any], is_kept: Sequence[bool]) -> Self:
        lists = "kernel", "stride", "dilation", "pad"
        return narrowed_lists(super()._narrowed(field, given, is_kept), lists, is_kept)

    def _op(self) -> str:
        return options.choice(self.op, POOL_OPS, "op", _ALIASES)

    def _reduction(self, data: Source, window_size: int, dtype: DType | None) -> Reduction:
        op = POOL_OPS[self._op()]
        return Reduction(
            ops=(op,),
            dtype=data.dtype,
            result_types=(dtype or result_type(op, data.dtype),),
            group_size=window_size,
            refuse_overflow=dtype is not None,
            skip_nan=self.skips_missing(data),
            min_valid=options.share(self.min_valid, "--min-valid"),
            ddof=options.number(self.ddof, "--ddof", lowest=0),
        )

    def _plan_whole_axes(self, data: Source, axes: Sequence[int], dtype: DType | None, memory: int) -> Plan:
        """A window that covers its axes is a plain reduction, which need not hold the window in memory."""
        reduction = self._reduction(data, prod(data.shape[axis] for axis in axes), dtype)
        return plan_reduction([data], axes, reduction, keepdims=True, memory=memory, names=[self._op()])

    def _refuse_window_options(self) -> None:
        is_given = {
            "--kernel": self.kernel is not None,
            "--stride": self.stride is not None and set(options.integers(self.stride, "--stride")) != {1},
            "--dilation": self.dilation is not None and set(options.integers(self.dilation, "--dilation")) != {1},
            "--pad": any(before or after for before, after in pad_sizes(self.pad)),
        }
        for option in is_given:
            if is_given[option]:
                raise TensorError(f"--global pools whole axes, so it takes no {option}")

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        yield from super().ignored_options()
        if self.count_pad and self._op() != "avg":
            yield "--count-pad", "only avg uses it"
        if self.ddof != Pool.ddof and self._op() not in ("var", "std"):
            yield "--ddof", "only var and std use it"


def _global_axes(data: Source, given: Sequence[int] | None) -> Sequence[int]:
    if given is not None:
        return given
    if len(data.shape) < 3:
        raise TensorError(
            f"{data.label}: --global pools the axes after the first two, and shape {data.shape} has none; give --axes"
        )
    return window_axes(data, None, len(data.shape) - 2)


def _kernel_axes(data: Source, given: Sequence[int] | None, sizes: Sequence[int]) -> tuple[int, ...]:
    if given is not None:
        return tuple(given)
    count = len(sizes) if len(sizes) > 1 else _AXES_OF_ONE_SIZE.get(len(data.shape))
    if count is None:
        raise TensorError(
            f"{data.label}: a single kernel size is ambiguous for shape {data.shape}; "
            f"give one for each of the last axes, as in --kernel {sizes[0]},{sizes[0]}, or name them with --axes"
        )
    return window_axes(data, None, count)
