"""The commands as functions. Each takes arrays or `"FILE"` / `"FILE:NAME"`, and returns new arrays."""

from collections import namedtuple
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

import numpy as np

from tensorcli.arrays import Array
from tensorcli.engine.strided import Strided
from tensorcli.jobs import Input, Reading, data_items, factor_input, open_executor, prepare
from tensorcli.options import Axes, Axis, Integers
from tensorcli.run.executor import ArraySink
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan
from tensorcli.run.results import result_maker
from tensorcli.shortcuts import remember, remembered, without_lists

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


# A shortcut knows nothing of reading or of clusters.
_SHORTCUT_OPTIONS = {"dtype", "memory", "threads"}
_OTHER_INPUTS = {
    "conv": ("weights", "bias"),
    "filter": ("kernel",),
    "contrast": ("factor",),
    "cosine": ("second input",),
    "nearest": ("queries",),
}


def _run(command: str, inputs: tuple[Input, ...], settings: dict[str, Any], common: Common) -> list[Array]:
    """The data comes first among the inputs. On a small array, the lookup is a good part of the time."""
    key, shortcut = [command, *settings.values(), *common.items()], None
    try:
        for item in inputs:
            key += type(item), item.shape, item.strides, item.dtype
        shortcut = remembered.get(tuple(key))
    except AttributeError:
        pass  # An input is not an array.
    except TypeError:
        with suppress(TypeError):
            shortcut = remembered.get(without_lists(key))
    if shortcut and (results := shortcut.run(inputs)):
        return results
    plan, results = _plan_and_run(command, inputs, settings, common)
    if common.keys() <= _SHORTCUT_OPTIONS:
        remember(without_lists(key), plan, inputs, common.get("threads"))
    return results


def _plan_and_run(
    command: str, inputs: tuple[Input, ...], settings: dict[str, Any], common: Common
) -> tuple[Plan, list[Array]]:
    if unknown := common.keys() - Common.__optional_keys__:
        raise TypeError(f"{command}() got an unexpected keyword argument {min(unknown)!r}")
    reading = Reading(**{name: value for name, value in common.items() if name in Reading._fields})  # type: ignore[arg-type]
    items, others = data_items(inputs[0], reading), dict(zip(_OTHER_INPUTS.get(command, ()), inputs[1:], strict=False))
    plan, sources = prepare(
        command, items, others, settings, reading, dtype=common.get("dtype"), memory=common.get("memory")
    )
    results = [result_maker(result)() for result in plan.results]
    with closing(open_executor(common.get("threads"), common.get("scheduler"))) as executor:
        executor.run(plan, sources, ArraySink(plan.results, list(map(Strided.of, results))), Monitor())
    return plan, results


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
    results = _run("reduce", (data,), settings, common)
    return results[0] if len(results) == 1 else _named_results(op)._make(results)


def convert(data: Input, **common: Unpack[Common]) -> Array:
    """Reads an array into memory, after any joining, slicing and change of type."""
    return _run("convert", (data,), {}, common)[0]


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
    return _run("pool", (data,), settings, common)[0]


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
    inputs = (data, weights) if bias is None else (data, weights, bias)
    settings = {"stride": stride, "dilation": dilation, "pad": pad, "groups": groups, "channels_last": channels_last}
    return _run("conv", inputs, settings, common)[0]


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
    return _run("filter", (data, kernel), {"axes": axes, "border": border, "flip": flip}, common)[0]


def contrast(
    data: Input, factor: Input, *, per_image: bool = False, channel_axis: Axis | None = None, **common: Unpack[Common]
) -> Array:
    """Multiplies each value's distance from its channel's mean by `factor`, a number or an array."""
    factor = np.array(factor) if isinstance(factor, float | int) else factor_input(factor)
    settings = {"per_image": per_image, "channel_axis": channel_axis}
    return _run("contrast", (data, factor), settings, common)[0]


def cosine(a: Input, b: Input, axis: Axis | None = None, *, eps: float = 0.0, **common: Unpack[Common]) -> Array:
    """The cosine similarity of two arrays that broadcast, along `axis`: by default 1, or 0 for vectors."""
    return _run("cosine", (a, b), {"axis": axis, "eps": eps}, common)[0]


def nearest(queries: Input, corpus: Input, top_k: int = 10, **common: Unpack[Common]) -> Neighbours:
    """For each query, the `top_k` rows of `corpus` with the highest cosine similarity, best first."""
    return Neighbours(*_run("nearest", (corpus, queries), {"top_k": top_k}, common))
