"""How far two arrays of real numbers, of one shape, are from each other."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from tensorcli.arrays import FLOAT64, INT64
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.formats.source import Source
from tensorcli.ops.reduce import ReducePlan, plan_reduction

# The engine's ops, in the order of the fields of `Figures`.
_RESULT_TYPES = {
    "mismatches": INT64,
    "worst_index": INT64,
    "max_error": FLOAT64,
    "rmse": FLOAT64,
    "cosine": FLOAT64,
    "x_nans": INT64,
    "y_nans": INT64,
}


class Tolerance(NamedTuple):
    """Values match when |a - b| <= atol + rtol |b|."""

    rtol: float
    atol: float


class Figures(NamedTuple):
    """Equal NaNs and infinities match, have no error, and take no part in the cosine."""

    mismatches: int
    # In C order: the mismatch with the largest error or, if there is none, the cell with the largest error.
    worst_index: int
    # The rest are None for values that hold no numbers.
    max_error: float | None = None
    rmse: float | None = None
    cosine: float | None = None
    a_nan_count: int | None = None
    b_nan_count: int | None = None
    # Whether every cell is one number. The cosine of records says nothing of their text, and mixes their fields.
    is_vector: bool = True

    @classmethod
    def of_results(cls, results: Mapping[str, Strided]) -> Figures:
        """From the results of `plan_compare`."""
        return cls(*(as_numbers(results[op])[0] for op in _RESULT_TYPES))


def plan_compare(a: Source, b: Source, tolerance: Tolerance, memory: int) -> ReducePlan:
    reduction = Reduction(
        ops=tuple(_RESULT_TYPES),
        dtype=FLOAT64,
        result_types=tuple(_RESULT_TYPES.values()),
        group_size=prod(a.shape),
        refuse_overflow=False,
        has_missing_marker=a.has_missing_marker or b.has_missing_marker,
        rtol=tolerance.rtol,
        atol=tolerance.atol,
    )
    return plan_reduction([a, b], range(len(a.shape)), reduction, keepdims=False, memory=memory)
