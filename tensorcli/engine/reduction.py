"""Reductions in the engine. Results are dense, in the order of the kept axes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorcli.arrays import DType
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Call, State
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import OPS, type_code

# The ops that can leave out the missing cells of 64-bit integers.
OPS_THAT_SKIP_MARKERS = tuple(name for name, op in OPS.items() if op.is_public and op.skips_missing_marker)


def missing_marker(dtype: DType) -> int:
    """The value that marks a missing cell among int64 or uint64 values, where float64 and its NaN will not do."""
    bits = lib.tc_missing_marker(type_code(dtype))
    return int.from_bytes(bits.to_bytes(8), signed=dtype.kind == "i")


class Reduction(NamedTuple):
    ops: tuple[str, ...]
    dtype: DType
    result_types: tuple[DType, ...]
    group_size: int
    refuse_overflow: bool
    skip_nan: bool = False
    # In 64-bit integers, `missing_marker` stands for NaN.
    has_missing_marker: bool = False
    coeff: float = 1.0
    ddof: float = 0.0
    eps: float = 0.0
    rtol: float = 0.0
    atol: float = 0.0

    def state_bytes(self, groups: int) -> int:
        return lib.tc_accumulator_bytes(as_struct(self), groups)

    def update(
        self,
        operands: Sequence[Strided],
        reduced_axes: int,
        numbering: tuple[int, Sequence[int]],
        groups: int,
        results: Sequence[Strided] | None,
    ) -> Call:
        """Takes one block, whose axes come slowest first.

        `reduced_axes` has a bit for each axis. `numbering` is the first element's index for argmax, and each axis's
        step.
        """
        fields = {"reduced_axes": reduced_axes, "first_index": numbering[0], "index_steps": numbering[1]}
        return self._call(lib.TC_REDUCE, operands, groups, results, fields)

    def merge(self, accumulators: Sequence[State], groups: int, results: Sequence[Strided] | None) -> Call:
        return self._call(lib.TC_COMBINE, accumulators, groups, results, {})

    def _call(
        self,
        action: int,
        inputs: Sequence[Strided],
        groups: int,
        results: Sequence[Strided] | None,
        fields: dict[str, Any],
    ) -> Call:
        size = 0 if results else self.state_bytes(groups)
        return Call(action, inputs, results, accumulator_bytes=size, reduction=as_struct(self), groups=groups, **fields)


@lru_cache(maxsize=256)
def as_struct(reduction: Reduction) -> Any:
    fields = reduction._asdict()
    fields["type"] = type_code(fields.pop("dtype"))
    fields["op_count"] = len(reduction.ops)
    fields["ops"] = [OPS[op].code for op in reduction.ops]
    fields["result_types"] = [type_code(dtype) for dtype in reduction.result_types]
    return ffi.new("struct tc_reduction *", fields)
