"""The compiled module, the choice of kernels, and how arrays and failures cross into C."""

import os
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

from tensorcli.arrays import TYPES, Array, DType, Shape
from tensorcli.engine._native import ffi, lib
from tensorcli.errors import TensorError

# The engine's code for each type, and whether its bytes are swapped.
_FORMATS = {dtype.newbyteorder(): (code, dtype.itemsize > 1) for code, dtype in enumerate(TYPES)}
_FORMATS |= {dtype: (code, False) for code, dtype in enumerate(TYPES)}
_ARRAY, _POINTER = ffi.typeof("struct tc_array *"), ffi.typeof("char *")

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


def address(array: Array) -> Any:
    """A `char *` to the first element. The first way is several times quicker, but takes dense arrays only."""
    return ffi.from_buffer(array) if array.flags.c_contiguous else ffi.cast(_POINTER, array.ctypes.data)


def describe(array: Array, shape: Shape | None = None) -> Any:
    """A `struct tc_array`, which does not keep the array alive; broadcast to `shape` if that is given."""
    code, swapped = _FORMATS[array.dtype]
    strides: Sequence[int] = array.strides
    if shape is None or shape == array.shape:
        shape = array.shape
    else:
        own = [stride if length > 1 else 0 for stride, length in zip(strides, array.shape, strict=True)]
        strides = ([0] * len(shape) + own)[array.ndim :]
    return ffi.new(_ARRAY, (address(array), code, swapped, len(shape), shape, strides))


def check(status: int) -> None:
    if status:
        raise MemoryError if status == lib.TC_OUT_OF_MEMORY else Misfit(status - lib.TC_MISFIT)


use_instruction_set(os.environ.get("TENSORCLI_ISA", "").strip().lower() or INSTRUCTION_SETS[-1])
