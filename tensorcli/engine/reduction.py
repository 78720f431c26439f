"""Reductions in the engine. A state is an opaque array of bytes; results are dense, in the order of the kept axes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array, DType
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.core import address, check, describe, type_code

_BLOCK = ffi.typeof("struct tc_block *")


class Reduction(NamedTuple):
    ops: tuple[str, ...]
    dtype: DType
    result_types: tuple[DType, ...]
    group_size: int
    refuse_overflow: bool
    skip_nan: bool = False
    coeff: float = 1.0
    ddof: float = 0.0
    eps: float = 0.0
    rtol: float = 0.0
    atol: float = 0.0

    def state_bytes(self, groups: int) -> int:
        return lib.tc_state_bytes(as_struct(self), groups)

    def update(
        self,
        operands: Sequence[Array],
        reduced_axes: int,
        numbering: tuple[int, Sequence[int]],
        groups: int,
        state: Array | None,
        results: Sequence[Array] | None,
        threads: int,
    ) -> Array | None:
        """Takes one block, whose axes come slowest first, into `state`; or finishes into `results` if given.

        `reduced_axes` has a bit for each axis. `numbering` is the first element's index for argmax, and each axis's
        step.
        """
        earlier = ffi.NULL if state is None else ffi.from_buffer(state)
        if results is None and state is None:
            state = np.empty(self.state_bytes(groups), np.uint8)
        x, y = describe(operands[0]), describe(operands[1]) if len(operands) > 1 else ffi.NULL
        block = ffi.new(_BLOCK, (reduced_axes, *numbering))
        check(lib.tc_reduce(as_struct(self), block, x, y, earlier, *_destination(state, results), threads))
        return state if results is None else None

    def merge(
        self, states: Sequence[Array], groups: int, results: Sequence[Array] | None, threads: int
    ) -> Array | None:
        """Merges states in the order given into a new one; or finishes into `results` if given."""
        merged = np.empty_like(states[0]) if results is None else None
        buffers = [ffi.from_buffer(state) for state in states]
        check(lib.tc_merge(as_struct(self), groups, buffers, len(buffers), *_destination(merged, results), threads))
        return merged


def _destination(state: Array | None, results: Sequence[Array] | None) -> tuple[Any, Any]:
    if results is None:
        return ffi.from_buffer(state, require_writable=True), ffi.NULL
    return ffi.NULL, list(map(address, results))


@lru_cache(maxsize=256)
def as_struct(reduction: Reduction) -> Any:
    fields = reduction._asdict()
    fields["type"] = type_code(fields.pop("dtype"))
    fields["op_count"] = len(reduction.ops)
    fields["ops"] = [getattr(lib, f"TC_{op.upper()}") for op in reduction.ops]
    fields["result_types"] = [type_code(dtype) for dtype in reduction.result_types]
    return ffi.new("struct tc_reduction *", fields)
