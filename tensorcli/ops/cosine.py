"""`cosine`: the dot product and both norms of two arrays in one pass."""

from itertools import zip_longest

from tensorcli import options
from tensorcli.arrays import DType, promoted
from tensorcli.engine.reduction import Reduction
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.reduce import ReducePlan, plan_groups
from tensorcli.ops.reductions import float_type


def plan_cosine(
    a: Source,
    b: Source,
    *,
    axis: options.Axis | None = None,
    eps: float | str | None = None,
    dtype: DType | None,
    memory: int,
) -> ReducePlan:
    lengths = list(zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    if any(first != second and 1 not in (first, second) for first, second in lengths):
        raise TensorError(f"the shapes of {a.label}, {a.shape}, and {b.label}, {b.shape}, do not broadcast")
    shape = tuple(second if first == 1 else first for first, second in lengths)
    dims = tuple(first or second for first, second in zip_longest(a.dims[::-1], b.dims[::-1]))[::-1]
    along = options.axis(int(len(shape) > 1) if axis is None else axis, dims, a.label)
    common = promoted(a.dtype, b.dtype)
    reduction = Reduction(
        ("cosine",),
        common,
        (float_type(common) if dtype is None else dtype,),
        shape[along],
        refuse_overflow=False,
        eps=0.0 if eps is None else options.number(eps, "--eps", lowest=0),
    )
    return plan_groups([a, b], shape, dims, [along], reduction, keepdims=False, memory=memory)
