"""The reduction ops: their names and result types. The engine has a row for each in `finish.c`."""

from collections.abc import Callable, Sequence

from tensorcli import options
from tensorcli.arrays import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from tensorcli.errors import TensorError


def same_type(dtype: DType) -> DType:
    return dtype


def float_type(dtype: DType) -> DType:
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize <= 4 else FLOAT64


def total_type(dtype: DType) -> DType:
    return float_type(dtype) if dtype.kind == "f" else UINT64 if dtype.kind == "u" else INT64


def truth_type(_: DType) -> DType:
    return BOOL


def index_type(_: DType) -> DType:
    return INT64


RESULT_TYPES: dict[str, Callable[[DType], DType]] = {
    "sum": total_type,
    "mean": float_type,
    "max": same_type,
    "min": same_type,
    "prod": total_type,
    "sum_square": float_type,
    "l1": total_type,
    "l2": float_type,
    "log_sum": float_type,
    "log_sum_exp": float_type,
    "all": truth_type,
    "any": truth_type,
    "var": float_type,
    "std": float_type,
    "argmax": index_type,
    "argmin": index_type,
}
POOL_OPS = ("max", "min", "avg", "sum", "l2")
ALIASES = {"asum": "l1", "avg": "mean", "average": "mean"}


def op_names(ops: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(options.choice(op, RESULT_TYPES, "op", ALIASES) for op in options.items(ops) or [""])
    if len(set(names)) < len(names):
        raise TensorError(f"an op is given twice in {ops!r}")
    return names
