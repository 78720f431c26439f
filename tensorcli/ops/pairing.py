"""The formulas that prepare two arrays for one reduction: data and weights, or the two sides of a cosine."""

from math import inf, nan

from tensorcli.arrays import FLOAT32, FLOAT64, INT64, UINT64, DType, float_holding, value_range
from tensorcli.engine.formula import Builder, Fault, Formula
from tensorcli.engine.reduction import Reduction
from tensorcli.errors import TensorError
from tensorcli.expressions.arithmetic import Arithmetic
from tensorcli.expressions.parsing import Place
from tensorcli.expressions.values import FLOAT64_INTEGERS, Value, integer_type
from tensorcli.formats.source import Source


def _common_float_type(*sources: Source) -> DType:
    return FLOAT32 if all(float_holding(source.value_type) == FLOAT32 for source in sources) else FLOAT64


def weighted(plain: Reduction, data: Source, weights: Source) -> tuple[Reduction, Formula | None]:
    """The reduction with weights, and what prepares its operands. The data alone decides the type of a float result."""
    are_integers = "f" not in (data.dtype.kind, weights.dtype.kind)
    is_exact = are_integers and set(plain.ops) <= {"sum", "count"}
    types = [
        FLOAT64 if op == "sum" and each.kind != "f" else each
        for op, each in zip(plain.ops, plain.result_types, strict=True)
    ]
    if is_exact:
        # Signed weights can make a sum of unsigned data negative.
        types = [INT64 if each == UINT64 and weights.dtype.kind == "i" else each for each in plain.result_types]
        if _magnitude(data) * _magnitude(weights) * plain.group_size > FLOAT64_INTEGERS:
            products = _integer_products(data, weights)
            return plain._replace(dtype=products.types[0], result_types=tuple(types)), products

    has_spread = not {"var", "std"}.isdisjoint(plain.ops)
    skips_weights = plain.skip_nan and weights.marks_missing
    stays_integer = data.dtype.kind != "f" and data.dtype.itemsize <= 2 and not has_spread and not skips_weights
    reduction = plain._replace(
        ops=tuple(op if op == "count" else f"weighted_{op}" for op in plain.ops),
        dtype=data.dtype if stays_integer else float_holding(data.value_type),
        result_types=tuple(types),
    )
    counts_cells = plain.min_valid > 0 or not {"sum", "count"}.isdisjoint(plain.ops)
    marks_data = skips_weights and (counts_cells or _has_plain_nans(data))
    return reduction, _preparation(
        reduction.dtype, data, weights, marks_data, has_spread and weights.value_type.kind in "if"
    )


def _has_plain_nans(source: Source) -> bool:
    """Whether it can hold a NaN that does not stand for a missing cell."""
    return source.dtype.kind == "f" and not source.marks_missing


def _magnitude(source: Source) -> int:
    return max(map(abs, value_range(source.value_type)))


def _preparation(
    dtype: DType, data: Source, weights: Source, marks_data: bool, refuses_negative: bool
) -> Formula | None:
    """The engine's count of cells looks only at the data, so `marks_data` makes that NaN where a weight is."""
    if not marks_data and not refuses_negative:
        return None
    builder = Builder()
    values = builder.cast(builder.operand(0, data.dtype), dtype)
    factors = builder.cast(builder.operand(1, weights.dtype), FLOAT64)
    if marks_data:
        is_missing = builder.is_nan(factors)
        if _has_plain_nans(data):
            # The engine would skip those too. Zero with an infinite weight makes the sums NaN, as they should.
            factors = builder.replace_where(builder.is_nan(values), inf, factors)
            values = builder.replace_where(builder.is_nan(values), 0, values)
        values = builder.replace_where(is_missing, nan, values)
    if refuses_negative:
        is_wrong = builder.replace_where(builder.is_nan(values), 0, builder.against("less", factors, 0))
        builder.check(is_wrong, Fault("--weights: one is negative, and var and std take none that is", TensorError))
    return builder.finish(values, factors)


def _integer_products(data: Source, weights: Source) -> Formula:
    """Of two arrays of integers with no missing cells: exact, or an error."""
    builder = Builder()
    arithmetic = Arithmetic(builder)
    text = "x * weights"
    arithmetic.place = Place("--weights", text, 0, len(text))
    factors = (
        Value.of_array(builder.operand(number, source.dtype), source.value_type, may_be_missing=False)
        for number, source in enumerate((data, weights))
    )
    product = arithmetic.operations["multiply"](*factors)
    return builder.finish(arithmetic.term(product, integer_type((product.lowest, product.highest))))


def missing_together(a: Source, b: Source) -> Formula:
    """Both in one float type, and both NaN wherever either is missing."""
    builder = Builder()
    dtype = _common_float_type(a, b)
    terms = [builder.cast(builder.operand(number, source.dtype), dtype) for number, source in enumerate((a, b))]
    missing = builder.union([builder.is_nan(terms[side]) for side, each in enumerate((a, b)) if each.marks_missing])
    for side, source in enumerate((a, b)):
        if _has_plain_nans(source):
            # The engine would skip a plain NaN too. An infinity makes the cosine NaN, as that should.
            terms[side] = builder.replace_where(builder.is_nan(terms[side]), inf, terms[side])
    return builder.finish(*(builder.replace_where(missing, nan, term) for term in terms))
