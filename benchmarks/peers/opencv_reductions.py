"""OpenCV's reductions: `reduce` along rows or columns, and its statistics of whole images."""

import functools
import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, partials, steps
from benchmarks.peers.numpy_reductions import log_sum_exp
from benchmarks.peers.result_types import float_sum_type
from benchmarks.peers.steps import Step, StepFunction

DEPTHS = {"int32": cv2.CV_32S, "float32": cv2.CV_32F, "float64": cv2.CV_64F}
REDUCERS = {"sum": cv2.REDUCE_SUM, "sum_square": cv2.REDUCE_SUM2, "max": cv2.REDUCE_MAX, "min": cv2.REDUCE_MIN}
MOST_CHANNELS = 4
# With more calls than this, on less data than this each, the loop is Python's work more than OpenCV's.
FEW_CALLS = 64
SMALLEST_IMAGE = 1024

# Each gives one value for each channel, perhaps followed by zeros.
CHANNEL_STATISTICS = {"sum": cv2.sumElems, "mean": cv2.mean}
GREY_STATISTICS = {
    "l1": lambda image: cv2.norm(image, cv2.NORM_L1),
    "l2": lambda image: cv2.norm(image, cv2.NORM_L2),
    "sum_square": lambda image: cv2.norm(image, cv2.NORM_L2SQR),
    "min": lambda image: cv2.minMaxLoc(image)[0],
    "max": lambda image: cv2.minMaxLoc(image)[1],
    "argmin": lambda image: cv2.minMaxLoc(image)[2][0],
    "argmax": lambda image: cv2.minMaxLoc(image)[3][0],
    "any": cv2.hasNonZero,
    "all": lambda image: cv2.countNonZero(image) == image.size,
}


def formulations(job: Job) -> Formulations:
    found = {"OpenCV reduce": steps.formulation(job, _reduce), "OpenCV statistics": by_image(job)}
    if job.op == "log_sum_exp":
        found["OpenCV exp"] = steps.formulation(job, lambda op, dtype, step: log_sum_exp(dtype, _exp))
    if job.op in ("argmax", "argmin") and len(job.axes) == 1:
        locate = cv2.reduceArgMax if job.op == "argmax" else cv2.reduceArgMin
        step = _single_step(job)
        found["OpenCV reduceArg"] = lambda x: _along_middle(locate, step, x.reshape(step)).reshape(job.result_shape)
    return {name: function for name, function in found.items() if function}


def _exp(values: np.ndarray) -> None:
    row = values.reshape(1, -1)
    cv2.exp(row, row)


def _worth_a_loop(step: Step) -> bool:
    return step.outer <= FEW_CALLS or step.length * step.inner >= SMALLEST_IMAGE


def _reduce(op: str, dtype: str, step: Step) -> StepFunction | None:
    if op not in REDUCERS or (step.inner > 1 and not _worth_a_loop(step)):
        return None
    if op in ("max", "min"):
        depth = -1
    elif op == "sum_square":
        depth = DEPTHS["float64" if dtype == "float64" else "float32"]
    elif dtype == "uint8" and 255 * step.length < 1 << 31:
        depth = DEPTHS["int32"]
    else:
        depth = DEPTHS[float_sum_type(dtype, step.length)]

    def reduce(image: np.ndarray, axis: int) -> np.ndarray:
        return cv2.reduce(image, axis, REDUCERS[op], dtype=depth)

    return functools.partial(_along_middle, reduce, step)


def _along_middle(function: Callable[[np.ndarray, int], np.ndarray], step: Step, x: np.ndarray) -> np.ndarray:
    if step.inner == 1:
        return function(x[:, :, 0], 1)
    if step.outer == 1:
        return function(x[0], 0)
    return np.concatenate([function(image, 0) for image in x])


def _single_step(job: Job) -> Step | None:
    """The job as one step, if its axes are neighbours. Axes of length 1 count as either reduced or kept."""
    shape = job.x.shape
    axes = [axis for axis in job.axes if shape[axis] > 1] or job.axes[:1]
    start, stop = min(axes), max(axes) + 1
    step = Step(math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:]))
    return step if step.length == job.group_size else None


def by_image(job: Job) -> Callable[[np.ndarray], list[np.ndarray]] | None:
    """Each group, with up to four interleaved neighbours as its channels, is an image of one row."""
    step = _single_step(job)
    if step is None or step.inner > MOST_CHANNELS or not _worth_a_loop(step):
        return None
    statistics = _statistics(job.ops, step)
    if statistics is None:
        return None
    shape = job.result_shape

    def run(x: np.ndarray) -> list[np.ndarray]:
        values = np.array([statistics(image) for image in x.reshape(step.outer, 1, step.length, step.inner)])
        return [each.reshape(shape) for each in values.swapaxes(0, 1)]

    return run


def _statistics(ops: list[str], step: Step) -> Callable[[np.ndarray], Any] | None:
    """A function of an image that gives, for each op, the values of the channels."""
    if len(ops) == 1 and ops[0] in CHANNEL_STATISTICS:
        return lambda image: [CHANNEL_STATISTICS[ops[0]](image)[: step.inner]]
    if step.inner == 1 and ops == ["min", "max"]:
        return lambda image: cv2.minMaxLoc(image)[:2]
    if step.inner == 1 and len(ops) == 1 and ops[0] in GREY_STATISTICS:
        return lambda image: [GREY_STATISTICS[ops[0]](image)]
    if not set(ops) <= {"sum", "sum_square", *partials.INGREDIENTS}:
        return None

    def from_moments(image: np.ndarray) -> list[np.ndarray]:
        mean, deviation = cv2.meanStdDev(image)
        totals = {"sum": mean * step.length, "sum_square": (deviation**2 + mean**2) * step.length}
        return partials.finish(ops, totals, step.length)

    return from_moments
