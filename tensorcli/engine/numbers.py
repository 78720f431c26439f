"""A block's values as Python's numbers."""

import struct
from typing import Any

from tensorcli.arrays import FLOAT64, INT64, UINT64
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import type_code


def as_numbers(values: Strided) -> list[Any]:
    """In C order, as ints or floats. Bools are 0 and 1."""
    dtype, code = {"f": (FLOAT64, "d"), "u": (UINT64, "Q")}.get(values.dtype.kind, (INT64, "q"))
    wide = in_c_order(values, dtype)
    return wide.bytes().cast(code).tolist()  # type: ignore[call-overload]


def constant(number: float) -> Strided:
    """As a float64 of rank 0."""
    return Strided.over(struct.pack("d", number), (), FLOAT64)


def shortest_decimals(values: Strided) -> list[float]:
    """For float16 or float32. The first nine digits of each number, without trailing zeros, identify its value."""
    dense, decimals = in_c_order(values, values.dtype.native), ffi.new("double[]", values.size)
    lib.tc_shortest_decimals(decimals, dense.pointer, type_code(dense.dtype), dense.size)
    return ffi.unpack(decimals, dense.size)
