"""A block's values as Python's numbers, or as text."""

import struct
from typing import Any

from tensorcli.arrays import FLOAT64, INT64, UINT64
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import type_code

_new_uncleared = ffi.new_allocator(should_clear_after_alloc=False)
# For each kind of number, the type that holds any, and a pointer to that in C.
_WIDEST = {
    "f": (FLOAT64, ffi.typeof("double *")),
    "u": (UINT64, ffi.typeof("uint64_t *")),
    "i": (INT64, ffi.typeof("int64_t *")),
}


def as_numbers(values: Strided) -> list[Any]:
    """In C order, as ints or floats. Bools are 0 and 1."""
    dtype, pointer = _WIDEST.get(values.dtype.kind) or _WIDEST["i"]
    wide = values if values.dtype == dtype and not values.shape else in_c_order(values, dtype)
    return ffi.unpack(ffi.cast(pointer, wide.address), wide.size)


def constant(number: float) -> Strided:
    """As a float64 of rank 0."""
    return Strided.over(struct.pack("d", number), (), FLOAT64)


def as_text(values: Strided, separator: str, row_length: int, column: int) -> str:
    """In C order, from that column on. A newline follows the last value of each row, and the separator the others."""
    dense = in_c_order(values, values.dtype.in_numpy.native)
    text = _new_uncleared("char[]", dense.size * lib.TC_NUMBER_ROOM)
    code = type_code(dense.dtype)
    length = lib.tc_write_numbers(text, dense.pointer, code, dense.size, separator.encode(), row_length, column)
    return str(ffi.buffer(text, length), "ascii")
