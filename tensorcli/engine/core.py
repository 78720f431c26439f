"""The compiled module's choice of kernels, and how its failures reach Python."""

import os
from itertools import count, takewhile

from tensorcli.engine._native import ffi, lib
from tensorcli.errors import TensorError

# Those that this CPU can run, best last.
INSTRUCTION_SETS = tuple(ffi.string(name).decode() for name in takewhile(bool, map(lib.tc_instruction_set, count())))
_in_use = INSTRUCTION_SETS[0]


class ResultOverflow(Exception):
    """A value does not fit the type of the result at `position` among its call's results."""

    def __init__(self, position: int) -> None:
        self.position = position


def instruction_set() -> str:
    return _in_use


def use_instruction_set(name: str) -> None:
    global _in_use
    if name not in INSTRUCTION_SETS:
        raise TensorError(f"TENSORCLI_ISA is {name!r}, but this CPU can only run {', '.join(INSTRUCTION_SETS)}")
    lib.tc_use_instruction_set(INSTRUCTION_SETS.index(name))
    _in_use = name


def check(status: int, if_unusable: str = "") -> None:
    """Raises for an `enum tc_status` other than TC_OK. `if_unusable` is the message for TC_UNUSABLE."""
    if status == lib.TC_UNUSABLE:
        raise TensorError(if_unusable)
    if status == lib.TC_OUT_OF_MEMORY:
        raise MemoryError
    if status != lib.TC_OK:
        raise ResultOverflow(status - lib.TC_OVERFLOW)


use_instruction_set(os.environ.get("TENSORCLI_ISA", "").strip().lower() or INSTRUCTION_SETS[-1])
