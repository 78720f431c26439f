"""A reduction as a few steps, each over the middle axis of a 3-D view.

Libraries are slow over scattered axes and over short rows. Steps give them one axis at a time, and wide rows.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import partials
from benchmarks.peers.result_types import sum_type

# In elements. A row of the widest kind still leaves its accumulators in cache.
NARROW_ROW = 512
WIDEST_ROW = 1 << 14
# This many bytes add up exactly in 16 bits.
BEST_ROW_COUNT = 256


class Step(NamedTuple):
    outer: int
    length: int
    inner: int


StepFunction = Callable[[Any], Any]
Kernel = Callable[[str, str, Step], StepFunction | None]
"""For an op and an input type, a function that reduces an array of the step's shape; None if there is none."""


def plan(job: Job) -> list[Step]:
    shape = list(job.x.shape)
    runs = _runs(job.axes)
    steps = []
    # The longest run goes first, since it leaves the least for the others.
    for run in sorted(runs, key=lambda run: -math.prod(shape[run])):
        step = Step(math.prod(shape[: run.start]), math.prod(shape[run]), math.prod(shape[run.stop :]))
        while (width := _widening(step)) > 1:
            steps.append(Step(step.outer, step.length // width, width * step.inner))
            step = step._replace(length=width)
        steps.append(step)
        shape[run] = [1] * (run.stop - run.start)
    return [step for step in steps if step.length > 1] or steps[:1]


def formulation(job: Job, kernel: Kernel) -> Callable[[Any], list[np.ndarray]] | None:
    """The kernel takes the first step, which reads all the data, and NumPy takes the rest."""
    ops = partials.partial_job(job).ops
    if not set(ops) <= set(partials.FOLDS):
        return None
    first, *rest = plan(job)
    functions = {op: kernel(op, job.x.dtype, first) for op in ops}
    if not all(functions.values()):
        return None
    wanted, shape, count = job.ops, job.result_shape, job.group_size
    total_types = {op: sum_type(job.x.dtype, count) if op in ("sum", "l1") else None for op in ops}

    def run(x: Any) -> list[np.ndarray]:
        x = x.reshape(first)
        totals = {}
        for op, function in functions.items():
            values = np.asarray(function(x))
            for step in rest:
                values = partials.FOLDS[op].reduce(values.reshape(step), 1, total_types[op])
            totals[op] = values.reshape(shape)
        return partials.finish(wanted, totals, count)

    return run


def _runs(axes: tuple[int, ...]) -> list[slice]:
    """Neighbouring axes, joined."""
    runs: list[slice] = []
    for axis in sorted(axes):
        start = runs.pop().start if runs and runs[-1].stop == axis else axis
        runs.append(slice(start, axis + 1))
    return runs


def _widening(step: Step) -> int:
    """How many narrow rows to take as one."""
    if not 1 < step.inner < NARROW_ROW or step.length < BEST_ROW_COUNT:
        return 1
    best = min(WIDEST_ROW // step.inner, max(step.length // BEST_ROW_COUNT, math.isqrt(step.length)))
    divisors = [width for width in range(2, min(8 * best, step.length // 2) + 1) if step.length % width == 0]
    return min((width for width in divisors if width >= best), default=max(divisors, default=1))
