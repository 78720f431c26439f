"""NumPy's reductions in steps: by ufuncs with narrow accumulators, by BLAS, by einsum and by slices."""

import functools
from collections.abc import Callable

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, partials, steps
from benchmarks.peers.result_types import float_sum_type, sum_type
from benchmarks.peers.steps import Step, StepFunction

MOST_SLICES = 16


def formulations(job: Job) -> Formulations:
    kernels = {"NumPy in steps": _ufunc, "NumPy BLAS": blas, "NumPy einsum": _einsum, "NumPy slices": _slices}
    return {name: function for name, kernel in kernels.items() if (function := steps.formulation(job, kernel))}


def _ufunc(op: str, dtype: str, step: Step) -> StepFunction | None:
    total = sum_type(dtype, step.length)
    match op:
        case "sum":
            return lambda x: np.add.reduce(x, 1, total)
        case "l1":
            return lambda x: np.add.reduce(np.abs(x), 1, total)
        case "sum_square":
            return _einsum(op, dtype, step)
        case "log_sum_exp":
            return log_sum_exp(dtype, lambda values: np.exp(values, out=values))
        case "prod" if dtype == "float16":
            return lambda x: np.multiply.reduce(x, 1, "float32")
    return lambda x: partials.FOLDS[op].reduce(x, 1)


def log_sum_exp(dtype: str, exp_in_place: Callable[[np.ndarray], object]) -> StepFunction:
    real = _real(dtype)

    def run(x: np.ndarray) -> np.ndarray:
        x = x.astype(real, copy=False)
        peak = x.max(1, keepdims=True)
        terms = np.subtract(x, peak, order="C")
        exp_in_place(terms)
        return np.log(np.einsum("onp->op", terms)) + peak[:, 0]

    return run


def blas(op: str, dtype: str, step: Step) -> StepFunction | None:
    """Sums as products with ones."""
    if op not in ("sum", "l1", "sum_square"):
        return None
    real = _real(dtype) if op == "sum_square" else float_sum_type(dtype, step.length)
    if op == "sum_square" and step.inner == 1:
        return lambda x: np.vecdot(rows := x[:, :, 0].astype(real, copy=False), rows)
    term = {"sum": np.asarray, "l1": np.abs, "sum_square": np.square}[op]
    # Made on first use, since most formulations are only listed.
    ones = functools.cache(lambda: np.ones(step.length, real))
    if step.inner == 1:
        return lambda x: np.dot(term(x[:, :, 0].astype(real, copy=False)), ones())
    if step.outer == 1:
        return lambda x: np.dot(ones(), term(x[0].astype(real, copy=False)))
    return lambda x: ones() @ term(x.astype(real, copy=False))


def _einsum(op: str, dtype: str, step: Step) -> StepFunction | None:
    if op == "sum":
        total = sum_type(dtype, step.length)
        return lambda x: np.einsum("onp->op", x, dtype=total)
    if op == "sum_square":
        real = _real(dtype)
        return lambda x: np.einsum("onp,onp->op", values := x.astype(real, copy=False), values)
    return None


def _slices(op: str, dtype: str, step: Step) -> StepFunction | None:
    """A short axis, one slice after another."""
    if op not in ("sum", "max", "min", "all", "any") or not 2 <= step.length <= MOST_SLICES:
        return None
    fold = partials.FOLDS[op]
    total = sum_type(dtype, step.length) if op == "sum" else None

    def run(x: np.ndarray) -> np.ndarray:
        out = fold(x[:, 0], x[:, 1], dtype=total)
        for index in range(2, step.length):
            fold(out, x[:, index], out=out)
        return out

    return run


def _real(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"
