"""What is known about a value at planning, and the type in which a program holds it.

Integers and bools are int32 or int64, as their range needs. If they can be missing they are floats instead, which have
NaN for that and are exact up to 2^53.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tensorcli.arrays import BOOL, BY_NAME, FLOAT32, FLOAT64, INT32, INT64, DType, float_holding, value_range
from tensorcli.engine.formula import Term, rounded

FLOAT32_INTEGERS = 2**24
FLOAT64_INTEGERS = 2**53
LOWEST_INT64, HIGHEST_INT64 = value_range(INT64)
_INTEGER_TYPES = tuple(BY_NAME[name] for name in ("uint8", "int8", "uint16", "int16", "int32", "uint32", "int64"))


class Value(NamedTuple):
    # A term of the formula, or None for a number. A number takes its type from what it is combined with.
    term: Term | None
    # "b", "i" or "f".
    kind: str
    number: float = 0
    # The range of a bool or an integer.
    lowest: int = 0
    highest: int = 0
    # Whether it depends on an array that is wider than float32 or 16-bit integers.
    is_wide: bool = False
    # Whether a NaN in it stands for a missing cell.
    may_be_missing: bool = False
    # Its type, if it is itself an array of floats narrower than float32. What is computed from one is float32.
    narrow_float: DType | None = None

    @classmethod
    def of_number(cls, number: float) -> Value:
        if isinstance(number, float):
            return cls(None, "f", number)
        return cls(None, "b" if isinstance(number, bool) else "i", int(number), int(number), int(number))

    @classmethod
    def of_array(cls, term: Term, value_type: DType, may_be_missing: bool) -> Value:
        """`value_type` is that of the cells that are present."""
        is_wide = float_holding(value_type) == FLOAT64
        if value_type.kind == "f":
            narrow_float = value_type if value_type.itemsize < FLOAT32.itemsize else None
            return cls(term, "f", is_wide=is_wide, may_be_missing=may_be_missing, narrow_float=narrow_float)
        lowest, highest = value_range(value_type)
        kind = "b" if value_type == BOOL else "i"
        return cls(term, kind, 0, lowest, highest, is_wide, may_be_missing)

    @property
    def magnitude(self) -> int:
        return max(-self.lowest, self.highest)

    @property
    def narrowest_type(self) -> DType:
        """That holds every value of a bool or an integer."""
        if self.kind == "b":
            return BOOL
        fitting = (each for each in _INTEGER_TYPES if fits(self.lowest, self.highest, each))
        return next(fitting, INT64)


def fits(lowest: int, highest: int, dtype: DType) -> bool:
    low, high = value_range(dtype)
    return low <= lowest and highest <= high


def integer_type(*ranges: tuple[int, int]) -> DType:
    """The type in which to compute with integers of these ranges."""
    return INT32 if all(fits(lowest, highest, INT32) for lowest, highest in ranges) else INT64


def exact_float_type(magnitude: int) -> DType:
    """For integers up to this size. Float64 is exact for them only up to FLOAT64_INTEGERS."""
    return FLOAT32 if magnitude <= FLOAT32_INTEGERS else FLOAT64


def float_type(values: Sequence[Value]) -> DType:
    """The type of a float that is computed from these. Float32 must also have the range for each number."""
    if all(value.term is None for value in values) or any(value.is_wide for value in values):
        return FLOAT64
    numbers = [value.number for value in values if value.term is None]
    return FLOAT32 if all(rounded(number, FLOAT32) is not None for number in numbers) else FLOAT64


def derived(term: Term, kind: str, sources: Sequence[Value], bounds: tuple[int, int] = (0, 1)) -> Value:
    """A value that is wide, and may be missing, if one of `sources` is."""
    return Value(
        term,
        kind,
        lowest=bounds[0],
        highest=bounds[1],
        is_wide=any(each.is_wide for each in sources),
        may_be_missing=any(each.may_be_missing for each in sources),
    )
