"""The reduction ops that users can name, and their result types. Both come from the engine's table of ops."""

from collections.abc import Callable, Sequence

from tensorcli import options
from tensorcli.arrays import DType
from tensorcli.engine.tables import OPS
from tensorcli.errors import TensorError

RESULT_TYPES: dict[str, Callable[[DType], DType]] = {name: op.result_type for name, op in OPS.items() if op.is_public}
# Float32 for floats that it holds, and otherwise float64.
float_type = OPS["mean"].result_type
ALIASES = {"asum": "l1", "avg": "mean", "average": "mean"}


def op_names(ops: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(options.choice(op, RESULT_TYPES, "op", ALIASES) for op in options.items(ops) or [""])
    if len(set(names)) < len(names):
        raise TensorError(f"an op is given twice in {ops!r}")
    return names
