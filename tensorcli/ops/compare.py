"""How far two arrays of one shape are from each other."""

from math import prod

import numpy as np

from tensorcli import options
from tensorcli.arrays import DType
from tensorcli.engine.reduction import Reduction
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.reduce import ReducePlan, plan_groups

_RESULT_TYPES = {"mismatches": "i8", "max_error": "f8", "worst_index": "i8", "rmse": "f8", "cosine": "f8"}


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
        np.dtype(np.float64),
        tuple(map(np.dtype, _RESULT_TYPES.values())),
        prod(a.shape),
        refuse_overflow=False,
        rtol=0.0 if rtol is None else options.number(rtol, "--rtol", lowest=0),
        atol=0.0 if atol is None else options.number(atol, "--atol", lowest=0),
    )
    return plan_groups([a, b], a.shape, a.dims, range(len(a.shape)), reduction, keepdims=False, memory=memory)
