"""Reductions in the engine. Results are dense, in the order of the kept axes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorcli.arrays import FLOAT64, DType
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import OPS, type_code

# The ops that can leave out the missing cells of 64-bit integers.
OPS_THAT_SKIP_MARKERS = tuple(name for name, op in OPS.items() if op.is_public and op.skips_missing_marker)


def missing_marker(dtype: DType) -> int:
    """The value that marks a missing cell among int64 or uint64 values, where float64 and its NaN will not do."""
    bits = lib.tc_missing_marker(type_code(dtype))
    return int.from_bytes(bits.to_bytes(8), signed=dtype.kind == "i")


class Reduction(NamedTuple):
    """As `struct tc_reduction`: what to compute of each group, whatever blocks its elements come in."""

    ops: tuple[str, ...]
    # The type that the elements are read as.
    dtype: DType
    # One for each op.
    result_types: tuple[DType, ...]
    group_size: int
    # Whether a finite value that rounds to infinity is an overflow. An integer out of range always is.
    refuse_overflow: bool
    skip_nan: bool = False
    # In 64-bit integers, `missing_marker` stands for NaN.
    has_missing_marker: bool = False
    # The commands' options of these names.
    min_valid: float = 0.0
    coeff: float = 1.0
    ddof: float = 0.0
    eps: float = 0.0
    rtol: float = 0.0
    atol: float = 0.0

    @property
    def has_weights(self) -> bool:
        return any(op.startswith("weighted_") for op in self.ops)

    def operand_types(self, given: tuple[DType, ...]) -> tuple[DType, ...]:
        """Those in which a program must give operands of these types, as in `operand_type` of reducer.h."""
        if "mismatches" in self.ops:
            return given
        return (self.dtype, FLOAT64) if self.has_weights else (self.dtype,) * len(given)

    def accumulator_bytes(self, groups: int) -> int:
        return lib.tc_accumulator_bytes(as_struct(self), groups)

    def accumulate(
        self,
        operands: Sequence[Strided],
        results: Sequence[Strided] | None,
        *,
        groups: int,
        reduced_axes: int,
        first_index: int,
        index_steps: Sequence[int],
        **program: Any,
    ) -> Call:
        """The call that takes one block of `groups` groups, whose axes come slowest first.

        `reduced_axes` has a bit for each axis. For argmax, `first_index` is the index of the block's first element,
        and `index_steps` says what a step along each axis adds to it. With `Deferred.call_fields` as `program`, the
        operands are those of its formula.
        """
        fields = {"reduced_axes": reduced_axes, "first_index": first_index, "index_steps": index_steps}
        return self._call(lib.TC_REDUCE, operands, groups, results, fields | program)

    def combine(self, accumulators: Sequence[Accumulator], groups: int, results: Sequence[Strided] | None) -> Call:
        return self._call(lib.TC_COMBINE, accumulators, groups, results, {})

    def _call(
        self,
        action: int,
        inputs: Sequence[Strided],
        groups: int,
        results: Sequence[Strided] | None,
        fields: dict[str, Any],
    ) -> Call:
        size = 0 if results else self.accumulator_bytes(groups)
        return Call(action, inputs, results, accumulator_bytes=size, reduction=as_struct(self), groups=groups, **fields)


@lru_cache(maxsize=256)
def as_struct(reduction: Reduction) -> Any:
    fields = reduction._asdict()
    fields["type"] = type_code(fields.pop("dtype"))
    fields["op_count"] = len(reduction.ops)
    fields["ops"] = [OPS[op].code for op in reduction.ops]
    fields["result_types"] = [type_code(dtype) for dtype in reduction.result_types]
    return ffi.new("struct tc_reduction *", fields)
