"""PyTorch, in eager mode."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.jobs import Job, reduce
from benchmarks.peers import Formulations, large_windows, steps
from benchmarks.peers.result_types import float_sum_type
from benchmarks.peers.steps import Step, StepFunction
from benchmarks.tensors import Tensor as Description

STRIDED = True
SPLITS = True
adopt = torch.from_numpy
use_threads = torch.set_num_threads

Layout = Callable[[Tensor], Tensor]

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

torch.set_grad_enabled(False)
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    real = getattr(torch, job.x.real_dtype)
    match job.command:
        case "reduce":
            return _reduce(job, real)
        case "pool" | "conv" | "filter":
            return _windows(job, real)
        case "contrast":
            return {"PyTorch": functools.partial(_contrast, job, real)}
        case "stretch":
            return {"PyTorch": functools.partial(_stretch, job, real)}
        case "cosine":
            return {
                "PyTorch": functools.partial(_cosine, job, real),
                "PyTorch built-in": lambda x, y: functional.cosine_similarity(x.to(real), y.to(real), job.axes[0]),
            }
        case "nearest":
            return {"PyTorch": functools.partial(_nearest, job, real)}
        case "compare":
            return {"PyTorch": lambda x, y: torch.equal(x, y) or torch.allclose(x, y, **job.options)}
    return {"PyTorch": lambda x: x.to(getattr(torch, job.options["dtype"]))}


def _windows(job: Job, real: torch.dtype) -> Formulations:
    if job.options.get("border", "zero") != "zero":
        return {}
    if large_windows.applies(job):
        transforms = large_windows.Transforms("PyTorch", adopt, torch.fft.rfftn, torch.fft.irfftn)
        return large_windows.by_overlap_save(job, transforms)
    function = {"pool": _pool, "conv": _conv, "filter": _filter}[job.command]
    found: Formulations = {"PyTorch": functools.partial(function, job, real, _as_given)}
    if len(job.kernel) > 1 and job.axes[-1] == len(job.x.shape) - 1:
        found["PyTorch channels last"] = functools.partial(function, job, real, _channels_last)
    if job.command == "pool" and (job.x.dtype == "float16" or (job.op == "max" and job.x.kind != "f")):
        found["PyTorch own type"] = functools.partial(_pool, job, getattr(torch, job.x.dtype), _as_given)
    return found


def _as_given(x: Tensor) -> Tensor:
    return x


def _channels_last(x: Tensor) -> Tensor:
    """The job says how its input lies in memory, so this copy is timed. The result may stay in this order."""
    return x.contiguous(memory_format=CHANNELS_LAST[x.ndim])


def _reduce(job: Job, real: torch.dtype) -> Formulations:
    def computing_in(dtype: torch.dtype) -> Callable[[Tensor], object]:
        if job.op == "mean,std":
            return lambda x: torch.std_mean(x.to(dtype), job.axes, correction=0)[::-1]
        reductions = [_reduction(job, op, dtype) for op in job.ops]
        return lambda x: [reduction(x) for reduction in reductions]

    found: Formulations = {"PyTorch": computing_in(real)}
    if job.x.dtype == "float16":
        found["PyTorch own type"] = computing_in(torch.float16)
    if len(steps.plan(job)) > 1 and (in_steps := steps.formulation(job, _step)):
        found["PyTorch in steps"] = in_steps
    return found


def _step(op: str, dtype: str, step: Step) -> StepFunction:
    if op == "sum":
        total = getattr(torch, float_sum_type(dtype, step.length))
        return lambda x: x.sum(1, dtype=total)
    job = reduce(op, Description(step, dtype), 1)
    return _reduction(job, op, getattr(torch, job.x.real_dtype))


def _reduction(job: Job, op: str, real: torch.dtype) -> Callable[[Tensor], Tensor]:
    axes = job.axes
    single_axis = axes[0] if len(axes) == 1 else None
    total = real if job.x.kind == "f" else torch.int64
    return {
        "sum": lambda x: x.sum(axes, dtype=total),
        "mean": lambda x: x.mean(axes, dtype=real),
        "max": lambda x: x.amax(axes),
        "min": lambda x: x.amin(axes),
        "prod": lambda x: functools.reduce(lambda part, axis: part.prod(axis, dtype=total), reversed(axes), x),
        "sum_square": lambda x: torch.linalg.vector_norm(x.to(real), 2, axes).square(),
        "l1": lambda x: torch.linalg.vector_norm(x.to(real), 1, axes) if job.x.kind == "f" else x.abs().sum(axes),
        "l2": lambda x: torch.linalg.vector_norm(x.to(real), 2, axes),
        "log_sum": lambda x: x.sum(axes, dtype=real).log(),
        "log_sum_exp": lambda x: x.to(real).logsumexp(axes),
        "all": lambda x: x.all(axes),
        "any": lambda x: x.any(axes),
        "var": lambda x: x.to(real).var(axes, correction=0),
        "std": lambda x: x.to(real).std(axes, correction=0),
        "argmax": lambda x: x.argmax(single_axis),
        "argmin": lambda x: x.argmin(single_axis),
    }[op]


def _pool(job: Job, dtype: torch.dtype, layout: Layout, x: Tensor) -> Tensor:
    rank = len(job.kernel)
    channels_last = job.axes[-1] != x.ndim - 1
    x = x.movedim(-1, 1) if channels_last else x.reshape(1, -1, *x.shape[-rank:])
    x = layout(x.to(dtype))
    geometry = (job.kernel, job.stride, job.pad)
    largest, average = getattr(functional, f"max_pool{rank}d"), getattr(functional, f"avg_pool{rank}d")

    def total(values: Tensor) -> Tensor:
        return (
            average(values, *geometry, divisor_override=1) if rank > 1 else average(values, *geometry) * job.kernel[0]
        )

    match job.op:
        case "max":
            out = largest(x, *geometry)
        case "min":
            out = largest(-x, *geometry).neg_()
        case "avg":
            out = average(x, *geometry, count_include_pad=False)
        case "sum":
            out = total(x)
        case _:
            out = total(x.square()).sqrt_()
    return out.movedim(1, -1) if channels_last else out.reshape(job.result_shape)


def _conv(job: Job, real: torch.dtype, layout: Layout, x: Tensor, weights: Tensor) -> Tensor:
    convolve = getattr(functional, f"conv{len(job.kernel)}d")
    x = layout(x.movedim(job.channel_axis, 1).to(real))
    out = convolve(x, weights, None, job.stride, job.pad, 1, job.groups)
    return out.movedim(1, job.channel_axis)


def _filter(job: Job, real: torch.dtype, layout: Layout, x: Tensor, kernel: Tensor) -> Tensor:
    """Planes become the channels of a depthwise convolution, which oneDNN runs faster than a batch of them."""
    rank = len(job.kernel)
    planes = math.prod(x.shape[:-rank])
    weights = kernel.expand(planes, 1, *job.kernel)
    convolve = getattr(functional, f"conv{rank}d")
    batch = layout(x.reshape(1, planes, *x.shape[-rank:]).to(real))
    return convolve(batch, weights, None, 1, job.pad, 1, planes).reshape(x.shape)


def _contrast(job: Job, real: torch.dtype, x: Tensor) -> Tensor:
    values = x.to(real)
    out = torch.lerp(values.mean(job.axes, keepdim=True), values, job.options["factor"])
    return _as_pixels(job, out)


def _stretch(job: Job, real: torch.dtype, x: Tensor, means: Tensor) -> Tensor:
    factor = job.options["factor"]
    offsets = ((1 - factor) * means).to(real).repeat(x.shape[-2])
    return _as_pixels(job, torch.add(offsets, x.flatten(-2).to(real), alpha=factor)).reshape(x.shape)


def _as_pixels(job: Job, out: Tensor) -> Tensor:
    if job.x.kind != "f":
        limits = np.iinfo(job.x.dtype)
        out.round_().clamp_(limits.min, limits.max)
    return out.to(getattr(torch, job.x.dtype))


def _cosine(job: Job, real: torch.dtype, x: Tensor, y: Tensor) -> Tensor:
    x, y = x.to(real), y.to(real)
    norms = torch.linalg.vector_norm(x, 2, job.axes) * torch.linalg.vector_norm(y, 2, job.axes)
    return torch.linalg.vecdot(x, y, dim=job.axes[0]) / norms.clamp(1e-30)


def _nearest(job: Job, real: torch.dtype, queries: Tensor, corpus: Tensor) -> tuple[Tensor, Tensor]:
    queries, corpus = queries.to(real), corpus.to(real)
    if job.metric == "cosine":
        scores = (functional.normalize(queries) @ corpus.T).div_(torch.linalg.vector_norm(corpus, 2, 1))
    elif job.metric == "l2":
        scores = torch.addmm(torch.linalg.vector_norm(corpus, 2, 1).square_(), queries, corpus.T, beta=-1, alpha=2)
    else:
        scores = queries @ corpus.T
    best, indices = scores.topk(job.options["top_k"])
    if job.metric == "l2":
        best = (queries.square().sum(1, keepdim=True) - best).clamp_(0).sqrt_()
    return indices, best
