"""Reductions as partial results that can be folded together in any order, and then finished."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.jobs import Job

FOLDS = {
    "sum": np.add,
    "l1": np.add,
    "sum_square": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "all": np.logical_and,
    "any": np.logical_or,
    "log_sum_exp": np.logaddexp,
}
# The ops that are finished from the results of other ops.
INGREDIENTS = {
    "mean": ("sum",),
    "log_sum": ("sum",),
    "l2": ("sum_square",),
    "var": ("sum", "sum_square"),
    "std": ("sum", "sum_square"),
}


def partial_job(job: Job) -> Job:
    ops = dict.fromkeys(each for op in job.ops for each in INGREDIENTS.get(op, (op,)))
    return replace(job, op=",".join(ops))


def identity(fold: np.ufunc, dtype: str) -> Any:
    if fold.identity is not None:
        return fold.identity
    match np.dtype(dtype).kind:
        case "f":
            lowest, highest = -np.inf, np.inf
        case "b":
            lowest, highest = False, True
        case _:
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return lowest if fold is np.maximum else highest


def finish(ops: Sequence[str], totals: dict[str, Any], count: int) -> list[Any]:
    """The results of `ops` over groups of `count` values, from the results of their ingredients."""
    return [_finish(op, totals, count) for op in ops]


def _finish(op: str, totals: dict[str, Any], count: int) -> Any:
    match op:
        case "mean":
            return totals["sum"] / float(count)
        case "log_sum":
            return np.log(totals["sum"] * 1.0)
        case "l2":
            return np.sqrt(totals["sum_square"])
        case "var":
            return np.maximum(totals["sum_square"] / count - np.square(totals["sum"] / float(count)), 0)
        case "std":
            return np.sqrt(_finish("var", totals, count))
    return totals[op]
