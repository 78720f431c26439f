"""The formulas that prepare two arrays for one reduction: data and weights, or the two sides of a cosine."""

from math import nan

from tensorcli.arrays import FLOAT32, FLOAT64, INT64, UINT64, DType, float_holding
from tensorcli.engine.formula import Builder, Fault, Formula
from tensorcli.engine.reduction import Reduction
from tensorcli.errors import TensorError
from tensorcli.expressions.arithmetic import Arithmetic
from tensorcli.expressions.parsing import Place
from tensorcli.expressions.values import Value, integer_type
from tensorcli.formats.source import Source


def _common_float_type(*sources: Source) -> DType:
    return FLOAT32 if all(float_holding(source.value_type) == FLOAT32 for source in sources) else FLOAT64


def weighted(plain: Reduction, data: Source, weights: Source) -> tuple[Reduction, Formula]:
    """The reduction with weights, and what prepares its operands. The data alone decides the type of a float result."""
    are_integers = "f" not in (data.dtype.kind, weights.dtype.kind)
    if are_integers and set(plain.ops) <= {"sum", "count"}:
        products = _integer_products(data, weights)
        # Signed weights can make a sum of unsigned data negative.
        types = [INT64 if each == UINT64 and weights.dtype.kind == "i" else each for each in plain.result_types]
        return plain._replace(dtype=products.types[0], result_types=tuple(types)), products

    skips_weights = plain.skip_nan and weights.marks_missing
    preparation = _with_weights(data, weights, skips_weights, not {"var", "std"}.isdisjoint(plain.ops))
    results = zip(plain.ops, plain.result_types, strict=True)
    reduction = plain._replace(
        ops=tuple(op if op == "count" else f"weighted_{op}" for op in plain.ops),
        dtype=preparation.types[0],
        result_types=tuple(dtype if op == "count" or dtype.kind == "f" else FLOAT64 for op, dtype in results),
    )
    return reduction, preparation


def _with_weights(data: Source, weights: Source, skips_weights: bool, refuses_negative: bool) -> Formula:
    """Both in one float type. The engine skips a cell where the data is NaN, so a missing weight makes it so."""
    builder = Builder()
    dtype = _common_float_type(data, weights)
    values = builder.cast(builder.operand(0, data.dtype), dtype)
    factors = builder.cast(builder.operand(1, weights.dtype), dtype)
    if skips_weights:
        values = builder.replace_where(builder.is_nan(factors), nan, values)
    if refuses_negative and weights.value_type.kind in "if":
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
    """Both in one float type, and both NaN wherever either is."""
    builder = Builder()
    dtype = _common_float_type(a, b)
    terms = [builder.cast(builder.operand(number, source.dtype), dtype) for number, source in enumerate((a, b))]
    missing = builder.union([builder.is_nan(term) for term in terms])
    return builder.finish(*(builder.replace_where(missing, nan, term) for term in terms))
