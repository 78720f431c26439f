"""The reduction ops that users can name, and their result types. Both come from the engine's table of ops."""

from collections.abc import Callable, Sequence

from tensorcli import options
from tensorcli.arrays import INT32, INT64, DType, float_holding, holds_all
from tensorcli.engine.tables import OPS
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source

RESULT_TYPES: dict[str, Callable[[DType], DType]] = {name: op.result_type for name, op in OPS.items() if op.is_public}
# Float32 for floats that it holds, and otherwise float64.
float_type = OPS["mean"].result_type
ALIASES = {"asum": "l1", "avg": "mean", "average": "mean"}
# These give the same results for integers whichever type holds them exactly.
_OPS_OF_ANY_WIDTH = {"sum", "mean", "l1", "max", "min", "absmax", "argmax", "argmin", "count", "all", "any"}


def result_type(op: str, dtype: DType) -> DType:
    """For data of `dtype`, unless the user asks for another. `op` is one of `op_names`."""
    return RESULT_TYPES[op](dtype)


def narrowest_type(data: Source, ops: Sequence[str]) -> DType:
    """The type in which to reduce. Integers that were widened need not be, if they are computed in the same pass."""
    if data.value_type.kind == "f" or data.has_missing_marker or not _OPS_OF_ANY_WIDTH.issuperset(ops):
        return data.dtype
    if data.dtype.kind == "f":
        return float_holding(data.value_type)
    return INT32 if data.dtype == INT64 and holds_all(INT32, data.value_type) else data.dtype


def op_names(ops: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(options.choice(op, RESULT_TYPES, "op", ALIASES) for op in options.items(ops) or [""])
    if len(set(names)) < len(names):
        raise TensorError(f"an op is given twice in {ops!r}")
    return names
