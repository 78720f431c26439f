"""From a result's values to a picture's levels of brightness: the choice of a scale, and the formula for it."""

from collections.abc import Callable, Iterable
from math import floor, inf, isfinite, log1p, nan
from typing import NamedTuple

from tensorcli.arrays import BOOL, BY_NAME, FLOAT32, FLOAT64, UINT8, UINT64, DType, float_holding, value_range
from tensorcli.engine.formula import Builder, Formula, Term
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.engine.summaries import summarize

_UINT16 = BY_NAME["uint16"]
# These leave out hot and dead pixels.
_DARKEST = "p0.1"
_BRIGHTEST = "p99.9"
# The widest ratios whose logarithms are taken in float32, which is much quicker, and at all.
_FLOAT32_RATIO = 2.0**100
_FLOAT64_RATIO = 2.0**1000


class Scaling(NamedTuple):
    """What the user asks of a picture."""

    value_range: tuple[float, float] | None = None
    is_log: bool = False
    # That of `--dtype`.
    dtype: DType | None = None

    @property
    def pixel_type(self) -> DType:
        return _UINT16 if self.dtype == _UINT16 else UINT8

    @property
    def sets_only_depth(self) -> bool:
        """Whether `dtype` is that of the pixels alone. Values that are to be scaled must not be rounded to it first."""
        return self.dtype == self.pixel_type and (self.value_range is not None or self.is_log)

    def keeps(self, dtype: DType) -> bool:
        """Whether values of that type are the pixels, and so need no scale."""
        return self.value_range is None and not self.is_log and dtype == self.pixel_type


class Scale(NamedTuple):
    """The values that become black and white. Integers may stand for the floats, and are then exact."""

    low: float
    high: float
    # None if the scale is linear. Otherwise brightness goes with log(1 + (value - low) / log_unit).
    log_unit: float | None = None


def choose_scale(
    scaling: Scaling, dtype: DType, blocks: Callable[[], Iterable[Strided]], size: int, threads: int
) -> Scale:
    """Each call of `blocks` gives all `size` of the values."""

    def measure(*ops: str, above: float = -inf, result_type: DType = FLOAT64) -> list[float]:
        preparation = _only_finite(dtype, above) if dtype.kind == "f" else None
        results = summarize(ops, result_type, blocks, dtype, size, preparation, threads)
        return [number for result in results for number in as_numbers(result)]

    # No logarithmic scale reaches below zero.
    lowest = 0 if scaling.is_log else -inf
    if scaling.value_range is not None:
        low, high = scaling.value_range
    elif dtype == BOOL:
        low, high = 0, 1
    else:
        low, high = (max(end, lowest) for end in measure(_DARKEST, _BRIGHTEST))
        if low == high:
            exact_type = FLOAT64 if dtype.kind == "f" else dtype
            low, high = (max(end, lowest) for end in measure("min", "max", result_type=exact_type))
        if not isfinite(low):
            low = high = 0
    if not scaling.is_log:
        return Scale(low, high)
    if low > 0:
        return Scale(low, high, log_unit=low)
    # The faintest values must differ from zeros. For counts this makes the scale log(1 + count).
    [faintest] = measure(_DARKEST, above=0) if dtype.kind == "f" else [1]
    return Scale(low, high, log_unit=faintest if faintest < high else high)


def _only_finite(dtype: DType, above: float) -> Formula:
    """Floats with NaN for the infinities and for all that are not greater than `above`."""
    builder = Builder()
    values = builder.cast(builder.operand(0, dtype), float_holding(dtype))
    unwanted = builder.union([builder.against("less_equal", values, above), builder.against("equal", values, inf)])
    return builder.finish(builder.replace_where(unwanted, nan, values))


def levels_formula(scale: Scale, dtype: DType, pixel_type: DType) -> Formula:
    """Gives floats that round to the pixels. NaN and -inf are black, inf is white, and a constant is mid-grey."""
    builder = Builder()
    _, white = value_range(pixel_type)
    # The widest ranges overflow unless they are halved, and the narrowest would vanish if they were.
    factor = 1 if isfinite(scale.high - scale.low) else 0.5
    span = scale.high * factor - scale.low * factor
    excess = _excess(builder, builder.operand(0, dtype), scale.low, factor)
    is_above = builder.apply("less", builder.constant(0, FLOAT64), excess)
    if span == 0:
        levels = builder.replace_where(is_above, white, builder.constant(0, FLOAT64))
        return builder.finish(builder.replace_where(builder.against("equal", excess, 0), white / 2, levels))

    clipped = builder.apply("select", is_above, builder.against("minimum", excess, span), builder.constant(0, FLOAT64))
    shares = builder.against("divide", clipped, span)
    if scale.log_unit is None:
        return builder.finish(builder.against("multiply", shares, white))
    ratio = min(span / scale.log_unit, _FLOAT64_RATIO)
    ratios = builder.cast(builder.against("multiply", shares, ratio), FLOAT32 if ratio < _FLOAT32_RATIO else FLOAT64)
    return builder.finish(builder.against("multiply", builder.apply("log1p", ratios), white / log1p(ratio)))


def _excess(builder: Builder, values: Term, low: float, factor: float) -> Term:
    """(values - low) * factor as float64, or any negative number for a value below `low`."""
    dtype = builder.type_of(values)
    if dtype.kind in "iu" and dtype.itemsize == 8:
        # Subtracting modulo 2**64 is exact where float64 cannot tell large neighbours apart.
        lowest, highest = value_range(dtype)
        origin = min(max(floor(low), lowest), highest)
        differences = builder.cast(builder.reinterpret(builder.against("subtract", values, origin), UINT64), FLOAT64)
        values = builder.replace_where(builder.against("less", values, origin), -inf, differences)
        low -= origin
    values = builder.cast(values, FLOAT64)
    if factor != 1:
        values = builder.against("multiply", values, factor)
    return builder.against("subtract", values, low * factor)
