"""The reduction ops that users can name, and their result types. Both come from the engine's table of ops."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from tensorcli import options
from tensorcli.arrays import INT32, INT64, DType, float_holding, holds_all
from tensorcli.engine.reduction import MAX_OPS, MEDIAN, PERCENTILE, percent_of
from tensorcli.engine.tables import OPS
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source

RESULT_TYPES: dict[str, Callable[[DType], DType]] = {name: op.result_type for name, op in OPS.items() if op.is_public}
RESULT_TYPES[MEDIAN] = PERCENTILE.result_type
# Float32 for floats that it holds, and otherwise float64.
float_type = OPS["mean"].result_type
ALIASES = {"asum": "l1", "avg": "mean", "average": "mean"}
# These give the same results for integers whichever type holds them exactly. So do percentiles.
_OPS_OF_ANY_WIDTH = {"sum", "mean", "l1", "max", "min", "absmax", "argmax", "argmin", "count", "all", "any"}


def result_type(op: str, dtype: DType) -> DType:
    """For data of `dtype`, unless the user asks for another. `op` is one of `op_names`."""
    return RESULT_TYPES.get(op, PERCENTILE.result_type)(dtype)


def narrowest_type(data: Source, ops: Sequence[str]) -> DType:
    """The type in which to reduce. Integers that were widened need not be, if they are computed in the same pass."""
    needs_width = any(op in OPS and op not in _OPS_OF_ANY_WIDTH for op in ops)
    if data.value_type.kind == "f" or data.has_missing_marker or needs_width:
        return data.dtype
    if data.dtype.kind == "f":
        return float_holding(data.value_type)
    return INT32 if data.dtype == INT64 and holds_all(INT32, data.value_type) else data.dtype


@lru_cache(maxsize=256)
def _op_name(given: str) -> str:
    """A percentile keeps its digits as they were typed, since they name its result."""
    percentile = re.fullmatch(r"[pP](-?(?:[0-9]+\.?[0-9]*|\.[0-9]+))%?", given.strip())
    if percentile is None:
        # The example shows the form in the message for an unknown op.
        return options.choice(given, [*RESULT_TYPES, "p95"], "op", ALIASES)
    name = f"p{percentile[1]}"
    if not 0 <= percent_of(name) <= 100:
        raise TensorError(f"{name}: a percentile runs from p0 to p100")
    return name


def op_names(ops: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(_op_name(str(op)) for op in options.items(ops) or [""])
    if len(names) > MAX_OPS:
        raise TensorError(f"{len(names):,} ops are given, and the limit is {MAX_OPS}")
    if len(set(names)) < len(names):
        raise TensorError(f"an op is given twice in {ops!r}")
    return names
