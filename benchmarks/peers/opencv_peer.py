"""OpenCV. Its reductions and its windows have modules of their own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.jobs import Job, reduce
from benchmarks.peers import Formulations, numpy_reductions, opencv_reductions, opencv_windows, steps

STRIDED = False
SPLITS = True
adopt = np.asarray
use_threads = cv2.setNumThreads

OWN_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "float16", "float32", "float64")
# OpenCV has scalar code for diagonal matrices and vector code for the rest. This just passes its test for zero.
NEARLY_ZERO = 2e-7

Stretch = Callable[[np.ndarray, np.ndarray, np.ndarray], object]
"""A function of an image, its channel means and the image to write."""


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.x.dtype not in OWN_TYPES:
        return {}
    if job.x.dtype == "float16" and job.command not in ("compare", "convert"):
        return _half_precision(job, arrays, threads)
    match job.command:
        case "reduce":
            return opencv_reductions.formulations(job)
        case "pool" | "conv" | "filter":
            return opencv_windows.formulations(job, arrays)
        case "stretch":
            return {f"OpenCV {name}": functools.partial(_stretch, each) for name, each in _stretches(job).items()}
        case "contrast":
            return _contrasts(job)
        case "compare":
            return {"OpenCV norm": functools.partial(_compare, job.options)}
        case "convert":
            return {"OpenCV": functools.partial(_convert, job.options["dtype"])}
    return {}


def _convert(dtype: str, x: np.ndarray) -> np.ndarray:
    return cv2.add(x.reshape(1, -1), 0, dtype=opencv_reductions.DEPTHS[dtype]).reshape(x.shape)


def _half_precision(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    """Only OpenCV's statistics take float16. Everything can work on a float32 copy."""

    def on_copy(function: Callable) -> Callable:
        return lambda x, *others: function(_convert("float32", x), *others)

    widened = replace(job, inputs=(replace(job.x, dtype="float32"), *job.inputs[1:]))
    found = {f"{name} in float32": on_copy(each) for name, each in formulations(widened, arrays, threads).items()}
    if job.command == "reduce" and (statistics := opencv_reductions.by_image(job)):
        found["OpenCV statistics"] = statistics
    return found


def _compare(tolerances: dict[str, float], x: np.ndarray, y: np.ndarray) -> bool:
    """Equal data needs no tolerances. Unlike the maximum norm, the L1 norm lets no NaN pass."""
    return cv2.norm(x.reshape(1, -1), y.reshape(1, -1), cv2.NORM_L1) == 0 or np.allclose(x, y, **tolerances)


def _stretches(job: Job) -> dict[str, Stretch]:
    factor = job.options["factor"]

    def transform(off_diagonal: float) -> Stretch:
        scaling = np.where(np.eye(3, 4), factor, off_diagonal)

        def run(image: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
            matrix = scaling.copy()
            matrix[:, 3] = (1 - factor) * means
            cv2.transform(image, matrix, out)

        return run

    @functools.lru_cache(maxsize=1)
    def table(*means: float) -> np.ndarray:
        levels = factor * np.arange(256).reshape(1, 256, 1) + (1 - factor) * np.array(means)
        return np.rint(levels).clip(0, 255).astype(np.uint8)

    found = {"transform": transform(0), "full transform": transform(NEARLY_ZERO)}
    if job.x.dtype == "uint8":
        found["LUT"] = lambda image, means, out: cv2.LUT(image, table(*means), out)
    return found


def _stretch(stretch: Stretch, x: np.ndarray, means: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    out = np.empty_like(x) if out is None else out
    tall_image = (-1, *x.shape[-2:])
    stretch(x.reshape(tall_image), means, out.reshape(tall_image))
    return out


def _contrasts(job: Job) -> Formulations:
    """Both passes over one image before the next, while it is in cache."""
    image_shape = (job.group_size // job.x.shape[-2], *job.x.shape[-2:])
    by_blas = steps.formulation(reduce("mean", replace(job.x, shape=image_shape), 0, 1), numpy_reductions.blas)
    measures = {"mean": lambda image: np.array(cv2.mean(image)[:3])}
    if job.x.kind == "f":
        measures["BLAS mean"] = lambda image: by_blas(image)[0]

    def run(measure: Callable, stretch: Stretch, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty_like(x) if out is None else out
        for image, target in zip(x.reshape(-1, *image_shape), out.reshape(-1, *image_shape), strict=True):
            stretch(image, measure(image), target)
        return out

    return {
        f"OpenCV {first} and {second}": functools.partial(run, measure, stretch)
        for first, measure in measures.items()
        for second, stretch in _stretches(job).items()
    }
