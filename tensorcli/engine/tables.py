"""Python's view of the engine's tables of types and ops, which are in csrc/tables/. Rows are found by name."""

from typing import NamedTuple

from tensorcli.arrays import BY_NAME, DType
from tensorcli.engine._native import ffi, lib

_TYPE_NAMES = [ffi.string(lib.tc_type_name(code)).decode() for code in range(lib.TC_TYPES)]
_TYPE_CODES = {name: code for code, name in enumerate(_TYPE_NAMES)}
if _TYPE_CODES.keys() != BY_NAME.keys():
    raise ImportError(f"tensorcli.arrays and the engine disagree on the types {_TYPE_CODES.keys() ^ BY_NAME.keys()}")


def type_code(dtype: DType) -> int:
    return _TYPE_CODES[dtype.name]


class Op(NamedTuple):
    code: int
    # Users can name it in `reduce`.
    is_public: bool
    # It treats the missing marker of 64-bit integers as it does NaN.
    skips_missing_marker: bool

    def result_type(self, dtype: DType) -> DType:
        """For data of `dtype`, unless the user asks for another."""
        return BY_NAME[_TYPE_NAMES[lib.tc_result_type(self.code, type_code(dtype))]]


def _read_ops() -> dict[str, Op]:
    ops = {}
    for code in range(lib.TC_OPS):
        row = lib.tc_describe_op(code)
        ops[ffi.string(row.name).decode()] = Op(code, row.is_public, row.skips_missing_marker)
    return ops


OPS = _read_ops()
