"""The commands as functions. Each takes arrays or `"FILE"` / `"FILE:NAME"`, and returns new arrays."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

import numpy as np

from tensorcli.arrays import Array, Box, box_shape, index
from tensorcli.engine.core import Misfit
from tensorcli.jobs import Input, Reading, data_items, factor_input, open_executor, prepare
from tensorcli.options import Axes, Axis, Integers
from tensorcli.run.cpus import thread_count
from tensorcli.run.executor import block_count
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan
from tensorcli.run.results import new_result

if TYPE_CHECKING:
    from tensorcli.ops.geometry import Pad


class Neighbours(NamedTuple):
    indices: Array
    scores: Array


class Common(TypedDict, total=False):
    """The options of every function. With `concat` or `stack`, the data is a sequence of inputs."""

    dataset: str | None
    slice: Any
    concat: Axis | None
    stack: bool
    raw: bool
    dtype: Any
    threads: int | None
    memory: int | str | None
    scheduler: str | None


class _Shortcut(NamedTuple):
    """A plan of one block over plain arrays, ready to run again."""

    plan: Plan
    tile: Box
    # What the block takes of each input, unless that is the whole of each.
    indices: list[Any] | None
    is_small: bool

    def run(self, inputs: Sequence[Array], threads: int | None) -> list[Array]:
        if self.indices:
            inputs = [array[taken] for array, taken in zip(inputs, self.indices, strict=True)]
        out = list(map(new_result, self.plan.results))
        self.plan.compute(
            self.tile, 0, inputs, None, out, 1 if self.is_small and threads is None else thread_count(threads)
        )
        return out


# Counting the CPUs takes longer than sharing so little work among them could save.
_SMALL_BYTES, _SMALL_FLOPS = 2**15, 2**18
_MAX_REMEMBERED = 512
# By everything that went into the plan. Planning costs more than a small job.
_remembered: dict[Any, _Shortcut] = {}


def _is_constant(value: Any) -> bool:
    """Some objects, such as PyTorch's tensors, keep their hash when their value changes."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | int | float | range | type | np.dtype | np.generic)


def _remember(key: Any, plan: Plan, inputs: Sequence[Array]) -> None:
    if len(_remembered) >= _MAX_REMEMBERED:
        _remembered.clear()
    tile = plan.tiles.cell(0)
    boxes = plan.reads(tile, 0)
    is_whole = all(box_shape(box) == array.shape for box, array in zip(boxes, inputs, strict=True))
    is_small = plan.working_bytes <= _SMALL_BYTES and plan.flops <= _SMALL_FLOPS
    _remembered[key] = _Shortcut(plan, tile, None if is_whole else list(map(index, boxes)), is_small)


def _run(
    command: str, data: Input, others: Mapping[str, Input], settings: dict[str, Any], common: Common
) -> list[Array]:
    threads = common.pop("threads", None)
    inputs = (data, *others.values())
    try:
        layouts = [(item.shape, item.strides, item.dtype) for item in inputs if type(item) is np.ndarray]
        key: Any = (command, *layouts, *settings.values(), *common.items()) if len(layouts) == len(inputs) else None
        shortcut = _remembered.get(key)
    except TypeError:
        key = shortcut = None
    if shortcut:
        try:
            return shortcut.run(inputs, threads)
        except Misfit:
            pass  # The full route names the cause.

    if unknown := common.keys() - Common.__optional_keys__:
        raise TypeError(f"{command}() got an unexpected keyword argument {min(unknown)!r}")
    reading = Reading(**{name: value for name, value in common.items() if name in Reading._fields})  # type: ignore[arg-type]
    items = data_items(data, reading)
    plan, sources = prepare(
        command, items, others, settings, reading, dtype=common.get("dtype"), memory=common.get("memory")
    )
    executor = open_executor(threads, common.get("scheduler"))
    try:
        results = executor.arrays(plan, sources, Monitor())
    finally:
        executor.close()
    if key and common.keys() <= {"dtype", "memory"} and _is_constant(key) and block_count(plan) == 1 and not plan.first:
        _remember(key, plan, inputs)
    return list(results.values())


@cache
def _named_results(op: str | tuple[str, ...]) -> Any:
    from tensorcli.ops.reductions import op_names

    # Pickle cannot find a class made here by its name, and multiprocessing returns results through pickle.
    members = {"__slots__": (), "__reduce__": lambda self: (_named, (op, *self))}
    return type("Results", (namedtuple("Results", op_names(op)),), members)


def _named(op: str | tuple[str, ...], *arrays: Array) -> Any:
    return _named_results(op)(*arrays)


def reduce(
    data: Input,
    op: str | Sequence[str],
    axes: Axes | None = None,
    *,
    axis: Axes | None = None,
    keep_axes: Axes | None = None,
    keepdims: bool = False,
    noop_with_empty_axes: bool = False,
    to_end: bool = False,
    coeff: float | None = None,
    ddof: float = 0,
    skip_nan: bool | None = None,
    **common: Unpack[Common],
) -> Any:
    """Reduces over `axes` (or `axis`), by default all of them.

    One op gives an array. Several (`"mean,std"`) share one read and give a named tuple of arrays.
    """
    if axis is not None and axes is not None:
        raise TypeError("reduce() takes axes or axis, not both")
    if not isinstance(op, str):
        if not isinstance(op, Sequence):
            raise TypeError(f'reduce() takes the data and then names, as in reduce(x, "sum"), not {type(op).__name__}')
        op = tuple(op)
    settings = {
        "op": op,
        "axes": axes if axis is None else axis,
        "keep_axes": keep_axes,
        "keepdims": keepdims,
        "noop_with_empty_axes": noop_with_empty_axes,
        "to_end": to_end,
        "coeff": coeff,
        "ddof": ddof,
        "skip_nan": skip_nan,
    }
    results = _run("reduce", data, {}, settings, common)
    return results[0] if len(results) == 1 else _named(op, *results)


def convert(data: Input, **common: Unpack[Common]) -> Array:
    """Reads an array into memory, after any joining, slicing and change of type."""
    return _run("convert", data, {}, {}, common)[0]


def pool(
    data: Input,
    op: str,
    kernel: Integers | None = None,
    *,
    stride: Integers | None = None,
    dilation: Integers | None = None,
    pad: "Pad | None" = None,
    axes: Axes | None = None,
    ceil_mode: bool = False,
    count_pad: bool = False,
    global_pool: bool = False,
    **common: Unpack[Common],
) -> Array:
    """The `max`, `min`, `avg`, `sum` or `l2` of each window over the last axes, or over `axes`."""
    settings = {
        "op": op,
        "kernel": kernel,
        "stride": stride,
        "dilation": dilation,
        "pad": pad,
        "axes": axes,
        "ceil_mode": ceil_mode,
        "count_pad": count_pad,
        "global_pool": global_pool,
    }
    return _run("pool", data, {}, settings, common)[0]


def conv(
    data: Input,
    weights: Input,
    bias: Input | None = None,
    *,
    stride: Integers = 1,
    dilation: Integers = 1,
    pad: "Pad" = 0,
    groups: int = 1,
    channels_last: bool = False,
    **common: Unpack[Common],
) -> Array:
    """A network's convolution layer: data (N, C, *S) or (N, *S, C), and weights (M, C / groups, *K)."""
    others = {"weights": weights} if bias is None else {"weights": weights, "bias": bias}
    settings = {"stride": stride, "dilation": dilation, "pad": pad, "groups": groups, "channels_last": channels_last}
    return _run("conv", data, others, settings, common)[0]


def filter(
    data: Input,
    kernel: Input,
    *,
    axes: Axes | None = None,
    border: str = "reflect",
    flip: bool = False,
    **common: Unpack[Common],
) -> Array:
    """Correlates the last axes, or `axes`, with a plain kernel and keeps the shape. `flip` makes it a convolution."""
    return _run("filter", data, {"kernel": kernel}, {"axes": axes, "border": border, "flip": flip}, common)[0]


def contrast(
    data: Input, factor: Input, *, per_image: bool = False, channel_axis: Axis | None = None, **common: Unpack[Common]
) -> Array:
    """Multiplies each value's distance from its channel's mean by `factor`, a number or an array."""
    factor = np.array(factor) if isinstance(factor, float) and isfinite(factor) else factor_input(factor)
    settings = {"per_image": per_image, "channel_axis": channel_axis}
    return _run("contrast", data, {"factor": factor}, settings, common)[0]


def cosine(a: Input, b: Input, axis: Axis | None = None, *, eps: float = 0.0, **common: Unpack[Common]) -> Array:
    """The cosine similarity of two arrays that broadcast, along `axis`: by default 1, or 0 for vectors."""
    return _run("cosine", a, {"second input": b}, {"axis": axis, "eps": eps}, common)[0]


def nearest(queries: Input, corpus: Input, top_k: int = 10, **common: Unpack[Common]) -> Neighbours:
    """For each query, the `top_k` rows of `corpus` with the highest cosine similarity, best first."""
    return Neighbours(*_run("nearest", corpus, {"queries": queries}, {"top_k": top_k}, common))
