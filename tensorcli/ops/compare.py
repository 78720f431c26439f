"""How far two arrays of one shape are from each other."""

from math import prod

from tensorcli import options
from tensorcli.arrays import FLOAT64, INT64, DType
from tensorcli.engine.reduction import Reduction
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.reduce import ReducePlan, plan_groups

_RESULT_TYPES = {"mismatches": INT64, "max_error": FLOAT64, "worst_index": INT64, "rmse": FLOAT64, "cosine": FLOAT64}


def plan_compare(
    a: Source,
    b: Source,
    *,
    rtol: float | str | None = None,
    atol: float | str | None = None,
    dtype: DType | None,
    memory: int,
) -> ReducePlan:
    """`worst_index` counts in C order, and is -1 for empty arrays. Equal NaNs and infinities have no error."""
    if a.shape != b.shape:
        raise TensorError(f"the shapes of {a.label}, {a.shape}, and {b.label}, {b.shape}, differ")
    reduction = Reduction(
        tuple(_RESULT_TYPES),
        FLOAT64,
        tuple(_RESULT_TYPES.values()),
        prod(a.shape),
        refuse_overflow=False,
        rtol=0.0 if rtol is None else options.number(rtol, "--rtol", lowest=0),
        atol=0.0 if atol is None else options.number(atol, "--atol", lowest=0),
    )
    return plan_groups([a, b], a.shape, a.dims, range(len(a.shape)), reduction, keepdims=False, memory=memory)
