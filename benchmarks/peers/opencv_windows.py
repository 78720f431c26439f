"""OpenCV's pooling, filters and depthwise convolution, image by image."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, large_windows
from benchmarks.peers.opencv_reductions import DEPTHS
from benchmarks.peers.result_types import float_sum_type, result_types

BORDERS = {"zero": cv2.BORDER_CONSTANT, "reflect": cv2.BORDER_REFLECT, "nearest": cv2.BORDER_REPLICATE}
MORPHOLOGY = {"max": cv2.dilate, "min": cv2.erode}
# Beyond this, the loop over images is Python's work more than OpenCV's.
MOST_IMAGES = 1 << 16

ImageFunction = Callable[[np.ndarray, np.ndarray], object]
"""A function of an image and the image to write."""


def formulations(job: Job, arrays: Sequence[np.ndarray]) -> Formulations:
    # OpenCV has one window for each pixel, and wider padding would need more.
    if any(2 * pad >= kernel for pad, kernel in zip(job.pad, job.kernel, strict=True)):
        return {}
    if math.prod(job.x.shape[: job.axes[0]]) > MOST_IMAGES and len(job.kernel) > 1:
        return {}
    found: Formulations = {}
    if job.op in MORPHOLOGY and len(job.kernel) != 2:
        found["OpenCV axis by axis"] = functools.partial(_extreme_by_axis, job)
    if job.command == "filter" and len(job.kernel) == 1:
        found["OpenCV filter2D"] = functools.partial(_filter_rows, job)
    if len(job.kernel) == 2:
        for name, functions in _image_functions(job, arrays).items():
            found[f"OpenCV {name}"] = _over_images(job, functions)
    return found


def _image_functions(job: Job, arrays: Sequence[np.ndarray]) -> dict[str, list[ImageFunction]]:
    """For each formulation, the functions that the images take in turn."""
    if job.command == "filter":
        return {"filter2D": [_correlation(job, arrays[1])]}
    if job.command == "conv":
        is_depthwise = job.channel_axis == 1 and job.groups == job.x.shape[1] == job.result_shape[1]
        return {"filter2D": [_correlation(job, kernel) for kernel in arrays[1][:, 0]]} if is_depthwise else {}
    if job.op in MORPHOLOGY:
        box, anchor = np.ones(job.kernel, np.uint8), job.pad[::-1]
        return {"morphology": [_sampled(job, lambda image, out: MORPHOLOGY[job.op](image, box, out, anchor))]}
    found = {}
    if job.op in ("sum", "avg"):
        found["boxFilter"] = [_box(job)]
        if large_windows.applies(job):
            found["blur"] = [functools.partial(_blur, job)]
        if job.kernel == job.stride and not any(job.pad):
            found["resize"] = [_area(job)]
    return found


def _over_images(job: Job, functions: list[ImageFunction]) -> Callable[..., np.ndarray]:
    first, shape, (dtype,) = job.axes[0], job.result_shape, result_types(job)

    def run(x: np.ndarray, *weights: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(shape, dtype) if out is None else out
        images, targets = x.reshape(-1, *x.shape[first:]), out.reshape(-1, *shape[first:])
        for image, target, function in zip(images, targets, itertools.cycle(functions)):
            function(image, target)
        return out

    return run


def _wanted_windows(job: Job) -> tuple[slice, ...]:
    steps = zip(job.axes, job.stride, strict=True)
    return tuple(slice(0, job.result_shape[axis] * stride, stride) for axis, stride in steps)


def _sampled(job: Job, at_every_pixel: Callable[[np.ndarray, np.ndarray | None], np.ndarray]) -> ImageFunction:
    """OpenCV has no stride, so the job's windows are picked out of all of them."""
    if all(job.result_shape[axis] == job.x.shape[axis] for axis in job.axes):
        return at_every_pixel
    wanted = _wanted_windows(job)
    return lambda image, out: np.copyto(out, at_every_pixel(image, None)[wanted])


def _correlation(job: Job, kernel: np.ndarray) -> ImageFunction:
    depth, anchor = DEPTHS[job.x.real_dtype], job.pad[::-1]
    border = BORDERS[job.options.get("border", "zero")]
    return _sampled(job, lambda image, out: cv2.filter2D(image, depth, kernel, out, anchor, 0, border))


def _filter_rows(job: Job, x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    rows, border = x.reshape(-1, x.shape[-1]), BORDERS[job.options["border"]]
    return cv2.filter2D(rows, DEPTHS[job.x.real_dtype], kernel[None], borderType=border).reshape(x.shape)


def _box(job: Job) -> ImageFunction:
    depth = DEPTHS[job.x.real_dtype if job.x.kind == "f" else "int32"]
    size, anchor, wanted = job.kernel[::-1], job.pad[::-1], _wanted_windows(job)

    def sums(image: np.ndarray) -> np.ndarray:
        return cv2.boxFilter(image, depth, size, None, anchor, False, cv2.BORDER_CONSTANT)[wanted]

    if job.op == "sum":
        return lambda image, out: np.copyto(out, sums(image), casting="unsafe")
    counts = functools.cache(lambda: sums(np.ones(job.x.shape[job.axes[0] :], job.x.dtype)).copy())
    return lambda image, out: np.divide(sums(image), counts(), out=out, dtype=out.dtype)


def _blur(job: Job, image: np.ndarray, out: np.ndarray) -> None:
    large_windows.mend_edges(job, cv2.blur(image, job.kernel[::-1], out, borderType=cv2.BORDER_CONSTANT))


def _area(job: Job) -> ImageFunction:
    rows, columns = (job.result_shape[axis] for axis in job.axes)
    covered = np.s_[: rows * job.kernel[0], : columns * job.kernel[1]]
    cells = math.prod(job.kernel)
    real = float_sum_type(job.x.dtype, cells)

    def averages(image: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        # Integers would be averaged in their own type, and so be rounded.
        return cv2.resize(image[covered].astype(real, copy=False), (columns, rows), out, interpolation=cv2.INTER_AREA)

    if job.op == "avg":
        return averages
    if job.x.kind == "f":
        return lambda image, out: np.multiply(averages(image, out), cells, out=out)
    return lambda image, out: np.rint(averages(image, None) * cells, out=out, casting="unsafe")


def _extreme_by_axis(job: Job, x: np.ndarray) -> np.ndarray:
    morph = MORPHOLOGY[job.op]
    for axis, kernel, pad, wanted in zip(job.axes, job.kernel, job.pad, _wanted_windows(job), strict=True):
        out = np.empty(x.shape, x.dtype)
        if axis == x.ndim - 1:
            images, box, anchor = (1, -1, x.shape[axis]), (1, kernel), (pad, 0)
        else:
            images, box, anchor = (math.prod(x.shape[:axis]), x.shape[axis], -1), (kernel, 1), (0, pad)
        for image, target in zip(x.reshape(images), out.reshape(images), strict=True):
            morph(image, np.ones(box, np.uint8), target, anchor)
        x = out[(slice(None),) * axis + (wanted,)]
    return np.ascontiguousarray(x)
