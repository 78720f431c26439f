"""JAX. The first call compiles."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, large_windows, partials, steps
from benchmarks.peers.result_types import result_types, sum_type

STRIDED = False
# XLA fuses and threads a whole job by itself.
SPLITS = False

# Beyond this, compiling a sum of shifted slices takes seconds.
MOST_TAPS = 128
PAD_MODES = {"zero": "constant", "reflect": "symmetric", "nearest": "edge"}

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)


def adopt(array: np.ndarray) -> Array:
    return jax.device_put(array).block_until_ready()


def use_threads(count: int) -> None:
    """XLA follows the affinity of the process."""


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if large_windows.applies(job):
        return {}
    return {name: _compiled(functools.partial(function, job)) for name, function in _functions(job).items()}


def _compiled(function: Callable) -> Callable:
    compiled = jax.jit(function)
    return lambda *inputs: jax.block_until_ready(compiled(*inputs))


def _functions(job: Job) -> dict[str, Callable]:
    match job.command:
        case "reduce" if job.op in ("sum", "mean", "max", "min") and len(steps.plan(job)) > 1:
            return {"JAX": _reduce, "JAX in steps": _reduce_in_steps}
        case "reduce":
            return {"JAX": _reduce}
        case "pool":
            return {"JAX reduce_window": _pool_windows, "JAX slices": _pool_slices}
        case "conv" | "filter":
            found = {"JAX conv": _conv if job.command == "conv" else _filter}
            is_depthwise = job.command == "filter" or job.inputs[1].shape[:2] == (job.groups, 1)
            if is_depthwise and math.prod(job.kernel) <= MOST_TAPS:
                found["JAX slices"] = _weighted_slices
            return found
        case "contrast":
            return {"JAX": _contrast}
        case "cosine":
            return {"JAX": _cosine}
        case "nearest":
            return {"JAX": _nearest}
        case "compare":
            return {"JAX": lambda job, x, y: jnp.allclose(x, y, **job.options)}
        case "convert":
            return {"JAX": lambda job, x: x.astype(job.options["dtype"])}
    return {}


def _reduce_in_steps(job: Job, x: Array) -> Array:
    count = 1
    for step in steps.plan(job):
        count *= step.length
        x = x.reshape(step)
        x = getattr(x, job.op)(1) if job.op in ("max", "min") else x.sum(1, sum_type(job.x.dtype, count))
        # Otherwise XLA may join the steps again.
        x = jax.lax.optimization_barrier(x)
    return (x / count if job.op == "mean" else x).reshape(job.result_shape)


def _reduce(job: Job, x: Array) -> list[Array]:
    return [_reduction(job, op, x) for op in job.ops]


def _reduction(job: Job, op: str, x: Array) -> Array:
    real = x.astype(job.x.real_dtype)
    summable = real if job.x.kind == "f" else x
    match op:
        case "sum" | "prod":
            return getattr(jnp, op)(summable, job.axes)
        case "mean" | "var" | "std":
            return getattr(jnp, op)(real, job.axes)
        case "argmax" | "argmin":
            return getattr(jnp, op)(x, job.axes[0] if len(job.axes) == 1 else None)
        case "l1":
            return jnp.abs(summable).sum(job.axes)
        case "sum_square":
            return jnp.square(real).sum(job.axes)
        case "l2":
            return jnp.sqrt(jnp.square(real).sum(job.axes))
        case "log_sum":
            return jnp.log(real.sum(job.axes))
        case "log_sum_exp":
            return jax.nn.logsumexp(real, job.axes)
    return getattr(jnp, op)(x, job.axes)


def _per_axis(job: Job, values: Sequence, default: object) -> list:
    given = dict(zip(job.axes, values, strict=True))
    return [given.get(axis, default) for axis in range(len(job.x.shape))]


def _padding(job: Job) -> list[tuple[int, int]]:
    return [(pad, pad) for pad in _per_axis(job, job.pad, 0)]


def _shifted(job: Job, padded: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each tap of the kernel, the cells that it meets in all the windows."""
    for tap in itertools.product(*map(range, job.kernel)):
        spans = [
            slice(start, start + (job.result_shape[axis] - 1) * stride + 1, stride)
            for axis, start, stride in zip(job.axes, tap, job.stride, strict=True)
        ]
        yield tap, _slice(padded, _per_axis(job, spans, slice(None)))


def _slice(x: Array, spans: Sequence[slice]) -> Array:
    """Indexing with a step would become a gather."""
    bounds = [span.indices(length) for span, length in zip(spans, x.shape, strict=True)]
    return jax.lax.slice(x, *zip(*bounds, strict=True))


def _pool(job: Job, x: Array, over_windows: Callable[[Array, np.ndarray, Callable], Array]) -> Array:
    (dtype,) = result_types(job)
    fold = {"max": np.maximum, "min": np.minimum}.get(job.op, np.add)
    combine = {"max": jax.lax.max, "min": jax.lax.min}.get(job.op, jax.lax.add)
    start = np.array(partials.identity(fold, dtype), dtype)
    x = x.astype(dtype)
    out = over_windows(x * x if job.op == "l2" else x, start, combine)
    if job.op == "avg":
        for axis, kernel, stride, pad in zip(job.axes, job.kernel, job.stride, job.pad, strict=True):
            inside = np.convolve(np.pad(np.ones(x.shape[axis]), pad), np.ones(kernel), "valid")[::stride]
            out *= (1 / inside).astype(dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    return jnp.sqrt(out) if job.op == "l2" else out


def _pool_windows(job: Job, x: Array) -> Array:
    geometry = _per_axis(job, job.kernel, 1), _per_axis(job, job.stride, 1), _padding(job)
    return _pool(job, x, lambda values, start, combine: jax.lax.reduce_window(values, start, combine, *geometry))


def _pool_slices(job: Job, x: Array) -> Array:
    def axis_by_axis(values: Array, start: np.ndarray, combine: Callable) -> Array:
        values = jnp.pad(values, _padding(job), constant_values=start)
        for axis, kernel, stride in zip(job.axes, job.kernel, job.stride, strict=True):
            span = (job.result_shape[axis] - 1) * stride + 1
            taps = [jax.lax.slice_in_dim(values, tap, tap + span, stride, axis) for tap in range(kernel)]
            values = functools.reduce(combine, taps)
        return values

    return _pool(job, x, axis_by_axis)


def _bordered(job: Job, x: Array) -> Array:
    return jnp.pad(x.astype(job.x.real_dtype), _padding(job), PAD_MODES[job.options.get("border", "zero")])


def _weighted_slices(job: Job, x: Array, weights: Array) -> Array:
    def weight(tap: tuple[int, ...]) -> Array:
        if job.command == "filter":
            return weights[tap]
        return weights[:, 0, *tap].reshape(-1, *[1] * (x.ndim - job.channel_axis - 1))

    return sum(weight(tap) * cells for tap, cells in _shifted(job, _bordered(job, x)))


def _conv(job: Job, x: Array, weights: Array) -> Array:
    order = (0, job.channel_axis, *job.axes)
    numbers = jax.lax.ConvDimensionNumbers(order, tuple(range(x.ndim)), order)
    padding = [(pad, pad) for pad in job.pad]
    return jax.lax.conv_general_dilated(
        x.astype(weights.dtype), weights, job.stride, padding, None, None, numbers, job.groups
    )


def _filter(job: Job, x: Array, kernel: Array) -> Array:
    bordered = _bordered(job, x)
    planes = bordered.reshape(-1, 1, *bordered.shape[-kernel.ndim :])
    return jax.lax.conv(planes, kernel[None, None], job.stride, "VALID").reshape(x.shape)


def _contrast(job: Job, x: Array) -> Array:
    real = x.astype(job.x.real_dtype)
    mean = real.mean(job.axes, keepdims=True)
    out = (real - mean) * job.options["factor"] + mean
    if job.x.kind != "f":
        out = jnp.rint(out).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return out.astype(x.dtype)


def _cosine(job: Job, x: Array, y: Array) -> Array:
    x, y = x.astype(job.x.real_dtype), y.astype(job.x.real_dtype)
    return (x * y).sum(job.axes) / jnp.sqrt((x * x).sum(job.axes) * (y * y).sum(job.axes)).clip(1e-30)


def _nearest(job: Job, queries: Array, corpus: Array) -> tuple[Array, Array]:
    queries, corpus = queries.astype(job.x.real_dtype), corpus.astype(job.x.real_dtype)
    if job.metric == "cosine":
        queries = queries / jnp.linalg.norm(queries, axis=1, keepdims=True)
        scores = queries @ corpus.T / jnp.linalg.norm(corpus, axis=1)
    elif job.metric == "l2":
        scores = 2 * queries @ corpus.T - (corpus * corpus).sum(1)
    else:
        scores = queries @ corpus.T
    best, indices = jax.lax.top_k(scores, job.options["top_k"])
    if job.metric == "l2":
        best = jnp.sqrt(((queries * queries).sum(1, keepdims=True) - best).clip(0))
    return indices, best
