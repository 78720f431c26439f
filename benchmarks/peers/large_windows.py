"""Running sums and Fourier transforms, for windows so large that visiting every tap would take minutes."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations

FEWEST_TAPS = 2000
# The elements of one transform, and of a batch of them.
TRANSFORM_SIZES = (1 << 16, 1 << 18)
BATCH_SIZE = 1 << 19


class Transforms(NamedTuple):
    """A library's real transforms, which take an array of its own, a shape and some axes."""

    library: str
    adopt: Callable[[np.ndarray], Any]
    forward: Callable[..., Any]
    inverse: Callable[..., Any]


def applies(job: Job) -> bool:
    """Whether the job is left to the forms here and to OpenCV, which has such methods of its own."""
    is_sum = (job.command, job.op) in (("pool", "avg"), ("filter", ""))
    if not is_sum or job.x.kind != "f" or job.options.get("border", "zero") != "zero":
        return False
    keeps_shape = job.result_shape == job.x.shape and set(job.stride) == {1}
    return keeps_shape and len(job.kernel) == len(job.x.shape) and math.prod(job.kernel) >= FEWEST_TAPS


def by_scipy(job: Job, threads: int) -> Formulations:
    from scipy import fft, ndimage, signal

    if job.command == "pool":
        return {
            "SciPy uniform_filter": lambda x: mend_edges(job, ndimage.uniform_filter(x, job.kernel, mode="constant")),
            "NumPy cumsum": functools.partial(_by_cumulative_sums, job),
        }

    def on_threads(convolve: Callable[..., np.ndarray], x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        with fft.set_workers(threads):
            return convolve(x, np.flip(kernel), "same")

    forward, inverse = (functools.partial(each, workers=threads) for each in (fft.rfftn, fft.irfftn))
    return {
        "SciPy oaconvolve": functools.partial(on_threads, signal.oaconvolve),
        "SciPy fftconvolve": functools.partial(on_threads, signal.fftconvolve),
        **by_overlap_save(job, Transforms("SciPy", np.asarray, forward, inverse)),
    }


def by_overlap_save(job: Job, transforms: Transforms) -> Formulations:
    found: Formulations = {}
    for size in TRANSFORM_SIZES:
        side = round(size ** (1 / len(job.kernel)))
        if job.command == "filter" and side > max(job.kernel):
            found[f"{transforms.library} overlap-save by {side}"] = functools.partial(
                _overlap_save, job, transforms, side
            )
    return found


def mend_edges(job: Job, means: np.ndarray) -> np.ndarray:
    """Turns means that count the padding as zeros into means that leave it out, in place."""
    for axis, kernel, pad in zip(job.axes, job.kernel, job.pad, strict=True):
        along = np.moveaxis(means, axis, -1)
        length = along.shape[-1]
        for edge in slice(0, pad), slice(max(length - pad, pad), length):
            starts = np.arange(*edge.indices(length)) - pad
            inside = np.minimum(starts + kernel, length) - np.maximum(starts, 0)
            along[..., edge] *= (kernel / inside).astype(means.dtype)
    return means


def _by_cumulative_sums(job: Job, x: np.ndarray) -> np.ndarray:
    for axis, kernel, pad in zip(job.axes, job.kernel, job.pad, strict=True):
        widths = [(pad + 1, pad) if other == axis else (0, 0) for other in range(x.ndim)]
        totals = np.pad(x, widths)
        along = np.moveaxis(np.cumsum(totals, axis, out=totals), axis, 0)
        x = np.moveaxis(along[kernel:] - along[:-kernel], 0, axis)
    x /= math.prod(job.kernel)
    return mend_edges(job, x)


def _overlap_save(
    job: Job, transforms: Transforms, side: int, x: Any, kernel: Any, out: np.ndarray | None = None
) -> np.ndarray:
    """Transforms a cache-sized batch of overlapping blocks at a time."""
    x = np.asarray(x)
    out = np.empty(x.shape, job.x.real_dtype) if out is None else out
    shape, axes = (side,) * x.ndim, tuple(range(-x.ndim, 0))
    spectrum = transforms.forward(kernel, shape, axes).conj()
    steps = [side - length + 1 for length in job.kernel]
    corners = itertools.product(*map(range, itertools.repeat(0), x.shape, steps))
    for batch in itertools.batched(corners, BATCH_SIZE // math.prod(shape), strict=False):
        blocks = np.zeros((len(batch), *shape), out.dtype)
        for block, corner in zip(blocks, batch, strict=True):
            firsts = [start - pad for start, pad in zip(corner, job.pad, strict=True)]
            values = x[*(slice(max(first, 0), first + side) for first in firsts)]
            block[*(slice(max(-first, 0), None) for first in firsts)][*map(slice, values.shape)] = values
        product = transforms.forward(transforms.adopt(blocks), shape, axes)
        product *= spectrum
        for sums, corner in zip(np.asarray(transforms.inverse(product, shape, axes)), batch, strict=True):
            target = out[*(slice(start, start + step) for start, step in zip(corner, steps, strict=True))]
            target[...] = sums[*map(slice, target.shape)]
    return out
