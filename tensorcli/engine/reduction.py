"""Reductions in the engine. Results are dense, in the order of the kept axes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorcli.arrays import FLOAT64, DType
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import OPS, type_code

MAX_OPS: int = lib.TC_MAX_OPS
MEDIAN = "median"
PERCENTILE = OPS["percentile"]
# The ops that can leave out the missing cells of 64-bit integers.
OPS_THAT_SKIP_MARKERS = tuple(name for name, op in OPS.items() if op.is_public and op.skips_missing_marker)


def missing_marker(dtype: DType) -> int:
    """The value that marks a missing cell among int64 or uint64 values, where float64 and its NaN will not do."""
    bits = lib.tc_missing_marker(type_code(dtype))
    return int.from_bytes(bits.to_bytes(8), signed=dtype.kind == "i")


class Reduction(NamedTuple):
    """As `struct tc_reduction`: what to compute of each group, whatever blocks its elements come in."""

    # Each is the name of a row in the table of ops, or else a percentile: "median", or "p" and a number.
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

    @property
    def percentile_count(self) -> int:
        return sum(op not in OPS for op in self.ops)

    def accumulator_bytes(self, groups: int) -> int:
        return lib.tc_accumulator_bytes(as_struct(self), groups)

    def bytes_per_group(self) -> int:
        """Of its accumulator and its results."""
        return self.accumulator_bytes(1) + sum(dtype.itemsize for dtype in self.result_types)

    def accumulate(
        self, operands: Sequence[Strided], results: Sequence[Strided] | None, *, groups: int, **fields: Any
    ) -> Call:
        """The call that takes one block of `groups` groups, whose axes come slowest first.

        `fields` are those of `Call`. They have `reduced_axes`, and for argmax `first_index` and `index_steps`. With
        `Deferred.call_fields` among them, the operands are those of its formula.
        """
        return self._call(lib.TC_REDUCE, operands, groups, results, fields)

    def combine(
        self, accumulators: Sequence[Accumulator], results: Sequence[Strided] | None, *, groups: int, **fields: Any
    ) -> Call:
        return self._call(lib.TC_COMBINE, accumulators, groups, results, fields)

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


def percent_of(op: str) -> float:
    """For the name of a percentile."""
    return 50.0 if op == MEDIAN else float(op.removeprefix("p"))


@lru_cache(maxsize=256)
def as_struct(reduction: Reduction) -> Any:
    fields = reduction._asdict()
    fields["type"] = type_code(fields.pop("dtype"))
    fields["op_count"] = len(reduction.ops)
    fields["ops"] = [OPS.get(op, PERCENTILE).code for op in reduction.ops]
    fields["percents"] = [0 if op in OPS else percent_of(op) for op in reduction.ops]
    fields["result_types"] = [type_code(dtype) for dtype in reduction.result_types]
    return ffi.new("struct tc_reduction *", fields)
