"""The compiled module, the choice of kernels, and how arrays and failures cross into C."""

import os
from itertools import count, takewhile
from typing import Any

from tensorcli.arrays import TYPES, Array, DType
from tensorcli.engine._native import ffi, lib
from tensorcli.errors import TensorError

# The engine's code for each type, and whether its bytes are swapped.
_FORMATS = {dtype.newbyteorder(): (code, dtype.itemsize > 1) for code, dtype in enumerate(TYPES)}
_FORMATS |= {dtype: (code, False) for code, dtype in enumerate(TYPES)}
_ARRAY = ffi.typeof("struct tc_array *")

# Those that this CPU can run, best last.
INSTRUCTION_SETS = tuple(ffi.string(name).decode() for name in takewhile(bool, map(lib.tc_instruction_set, count())))
_in_use = INSTRUCTION_SETS[0]


class Misfit(Exception):
    """A value does not fit the type of the result at `place`."""

    def __init__(self, place: int) -> None:
        self.place = place


def instruction_set() -> str:
    return _in_use


def use_instruction_set(name: str) -> None:
    global _in_use
    if name not in INSTRUCTION_SETS:
        raise TensorError(f"TENSORCLI_ISA is {name!r}, but this CPU can only run {', '.join(INSTRUCTION_SETS)}")
    lib.tc_use_instruction_set(INSTRUCTION_SETS.index(name))
    _in_use = name


def type_code(dtype: DType) -> int:
    return _FORMATS[dtype][0]


def describe(array: Array) -> Any:
    """A `struct tc_array`, which does not keep the array alive."""
    code, swapped = _FORMATS[array.dtype]
    return ffi.new(_ARRAY, (array.ctypes.data, code, swapped, array.ndim, array.shape, array.strides))


def check(status: int) -> None:
    if status:
        raise MemoryError if status == lib.TC_OUT_OF_MEMORY else Misfit(status - lib.TC_MISFIT)


use_instruction_set(os.environ.get("TENSORCLI_ISA", "").strip().lower() or INSTRUCTION_SETS[-1])
