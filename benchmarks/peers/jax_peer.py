"""JAX, compiled ahead of the timing."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.jobs import Job
from benchmarks.peers import Formulations

STRIDED = False

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)


def adopt(array: np.ndarray) -> Array:
    return jax.device_put(array).block_until_ready()


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    function = {"reduce": _reduce, "contrast": _contrast, "cosine": _cosine, "nearest": _nearest}[job.command]
    signature = [jax.ShapeDtypeStruct(tensor.shape, tensor.dtype) for tensor in job.inputs]
    compiled = jax.jit(functools.partial(function, job)).lower(*signature).compile()
    return {"JAX": lambda *inputs: jax.block_until_ready(compiled(*inputs))}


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
    scores = (queries / jnp.linalg.norm(queries, axis=1, keepdims=True)) @ corpus.T / jnp.linalg.norm(corpus, axis=1)
    best, indices = jax.lax.top_k(scores, job.options["top_k"])
    return indices, best
