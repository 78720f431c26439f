"""OpenCV, image by image."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations

STRIDED = False
adopt = np.asarray

BORDERS = {"zero": cv2.BORDER_CONSTANT, "reflect": cv2.BORDER_REFLECT, "nearest": cv2.BORDER_REPLICATE}
OWN_TYPES = ("uint8", "uint16", "int16", "float32", "float64")
# Beyond this, the loop over images is Python's work more than OpenCV's.
MOST_IMAGES = 1 << 16

ImageFunction = Callable[[np.ndarray, np.ndarray], object]


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    cv2.setNumThreads(threads)
    if job.x.dtype not in OWN_TYPES:
        return {}
    if job.command == "contrast":
        return {"OpenCV": lambda x: _contrast(job, x)}
    if job.command == "conv" or len(job.kernel) != 2 or np.prod(job.x.shape[: job.axes[0]]) > MOST_IMAGES:
        return {}
    if job.command == "filter":
        function, dtype = _filter(job, arrays[1]), job.x.real_dtype
    elif job.op in ("max", "min") and 2 * job.pad[0] < min(job.kernel):
        function, dtype = _extreme(job), job.x.dtype
    elif job.op == "avg" and job.x.kind == "f" and job.kernel == job.stride and not any(job.pad):
        function, dtype = _area_average(job), job.x.dtype
    else:
        return {}

    def over_images(x: np.ndarray, *weights: np.ndarray) -> np.ndarray:
        out = np.empty(job.result_shape, dtype)
        first = job.axes[0]
        for image, target in zip(x.reshape(-1, *x.shape[first:]), out.reshape(-1, *out.shape[first:]), strict=True):
            function(image, target)
        return out

    return {"OpenCV": over_images}


def _filter(job: Job, kernel: np.ndarray) -> ImageFunction:
    depth = cv2.CV_64F if job.x.dtype == "float64" else cv2.CV_32F
    border = BORDERS[job.options["border"]]
    return lambda image, out: cv2.filter2D(image, depth, kernel, out, borderType=border)


def _extreme(job: Job) -> ImageFunction:
    morph = cv2.dilate if job.op == "max" else cv2.erode
    box, anchor = np.ones(job.kernel, np.uint8), job.pad[::-1]
    rows, columns = (job.result_shape[axis] for axis in job.axes)
    if job.result_shape == job.x.shape:
        return lambda image, out: morph(image, box, out, anchor)
    wanted = np.s_[: rows * job.stride[0] : job.stride[0], : columns * job.stride[1] : job.stride[1]]
    return lambda image, out: np.copyto(out, morph(image, box, None, anchor)[wanted])


def _area_average(job: Job) -> ImageFunction:
    rows, columns = (job.result_shape[axis] for axis in job.axes)
    covered = np.s_[: rows * job.kernel[0], : columns * job.kernel[1]]
    return lambda image, out: cv2.resize(image[covered], (columns, rows), out, interpolation=cv2.INTER_AREA)


def _contrast(job: Job, x: np.ndarray) -> np.ndarray:
    factor, out = job.options["factor"], np.empty_like(x)
    images = (-1, *x.shape[-3:]) if job.options.get("per_image") else (1, -1, *x.shape[-2:])
    for image, target in zip(x.reshape(images), out.reshape(images), strict=True):
        offsets = (1 - factor) * np.array(cv2.mean(image)[:3])
        cv2.transform(image, np.column_stack([factor * np.eye(3), offsets]), target)
    return out
