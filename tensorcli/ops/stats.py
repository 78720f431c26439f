"""The summary that `info --stats` shows, from one read."""

from math import prod

from tensorcli.arrays import INT64, DType
from tensorcli.engine.reduction import Reduction
from tensorcli.formats.source import Source
from tensorcli.ops.reduce import ReducePlan, plan_groups
from tensorcli.ops.reductions import RESULT_TYPES


def plan_stats(source: Source, *, dtype: DType | None, memory: int) -> ReducePlan:
    """Min, max, mean and std with NaNs left out; for floats, `nan_count` and `inf_count` too."""
    types = {op: RESULT_TYPES[op](source.dtype) for op in ("min", "max", "mean", "std")}
    if source.dtype.kind == "f":
        types |= dict.fromkeys(("nan_count", "inf_count"), INT64)
    reduction = Reduction(
        tuple(types), source.dtype, tuple(types.values()), prod(source.shape), refuse_overflow=False, skip_nan=True
    )
    every = range(len(source.shape))
    return plan_groups([source], source.shape, source.dims, every, reduction, keepdims=False, memory=memory)
