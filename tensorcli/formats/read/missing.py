"""How a missing cell is held: as NaN, or as the engine's marker among integers that must stay exact."""

from collections.abc import Sequence
from math import nan

from tensorcli.arrays import FLOAT64, INT64, UINT64, DType, float_holding, holds_all
from tensorcli.engine.formula import TRUTH, Builder, Fault, Term
from tensorcli.engine.reduction import missing_marker
from tensorcli.errors import IntegerFormError, TensorError
from tensorcli.formats.read.computed import Computed
from tensorcli.formats.source import Decoding, Source


def type_with_missing(dtype: DType, decoding: Decoding) -> DType:
    """The type that holds values of `dtype` and missing cells too."""
    if dtype.kind == "f":
        return dtype
    if not decoding.exact_integers:
        return FLOAT64
    return UINT64 if dtype.kind == "u" else INT64


def marking_missing(
    builder: Builder,
    values: Term,
    dtype: DType,
    *,
    fills: Sequence[float] = (),
    conditions: Sequence[Term] = (),
    label: str,
    fix: str,
    will_widen: bool = False,
) -> Term:
    """`values` as `dtype`, with the cells marked as missing that equal a fill or meet a condition.

    `dtype` is a float type, or what `type_with_missing` gives. `fix` is the advice that ends the error message if a
    value cannot be held exactly. `will_widen` says that the next step needs all of `dtype`.
    """
    given = builder.type_of(values)
    if dtype.kind == "f" and holds_all(FLOAT64, given):
        # The narrowest float keeps the most lanes in a vector, for a reader that need not widen it.
        narrow = float_holding(dtype if will_widen else given)
        is_markable = given.kind in "iu" or given == float_holding(given)
        marked = values if fills and is_markable else builder.cast(values, narrow)
        for fill in fills:
            marked = builder.apply(f"mark_as_{narrow}", marked, builder.constant(fill, narrow))
        return builder.cast(builder.replace_where(builder.union(conditions), nan, marked), dtype)

    wide = builder.cast(values, UINT64 if given.kind == "u" else INT64)
    missing = builder.union([*(builder.against("equal", wide, fill) for fill in fills), *conditions])
    # What lies under a missing cell may be any value, so it must not be checked.
    present = builder.replace_where(missing, 0, wide)
    if dtype.kind == "f":
        fault = Fault(f"{label}: float64 cannot hold one of its {given} values. {fix}", IntegerFormError)
        builder.check(builder.apply("rounds_as_float64", present), fault)
        return builder.cast(builder.replace_where(missing, nan, builder.cast(wide, FLOAT64)), dtype)
    if given.itemsize == dtype.itemsize:
        _refuse_marker_value(builder, present, label, fix)
    return builder.replace_where(missing, missing_marker(dtype), wide)


def _refuse_marker_value(builder: Builder, values: Term, label: str, fix: str) -> None:
    marker = missing_marker(builder.type_of(values))
    fault = Fault(f"{label}: it holds {marker}, which is reserved for missing cells. {fix}", TensorError)
    builder.check(builder.against("equal", values, marker), fault)


def masked(source: Source, mask: Source | None, decoding: Decoding) -> Source:
    """With the cells missing where `mask`, of bools, is true. The type is the same if there is no mask."""
    builder = Builder()
    conditions = [] if mask is None else [builder.cast(builder.operand(1, mask.dtype), TRUTH)]
    marked = marking_missing(
        builder,
        builder.operand(0, source.dtype),
        type_with_missing(source.dtype, decoding),
        conditions=conditions,
        label=source.label,
        fix="Fill the masked cells first",
    )
    return _derived(builder, marked, [source] if mask is None else [source, mask], marks_missing=True)


def _derived(builder: Builder, values: Term, operands: Sequence[Source], marks_missing: bool) -> Source:
    """The first operand's values in another form."""
    source = Computed(builder.finish(values), operands)
    source.marks_missing = marks_missing
    source.value_type = operands[0].value_type
    return source


def markers_as_nan(source: Source, may_round: bool = False) -> Source:
    """`source` as float64 if it has a missing marker. By default a value that would round is an error."""
    if not source.has_missing_marker:
        return source
    builder = Builder()
    if may_round:
        values = builder.operand(0, source.dtype)
        is_missing = builder.against("equal", values, missing_marker(source.dtype))
        rounded = builder.replace_where(is_missing, nan, builder.cast(values, FLOAT64))
        return _derived(builder, rounded, [source], marks_missing=True)
    floats = marking_missing(
        builder,
        builder.operand(0, source.dtype),
        FLOAT64,
        fills=[missing_marker(source.dtype)],
        label=source.label,
        fix="Convert the files to one type first",
    )
    return _derived(builder, floats, [source], marks_missing=True)


def among_markers(source: Source) -> Source:
    """Makes `source` safe to join or compare with one that has a missing marker."""
    if source.marks_missing or source.dtype.kind == "f" or source.dtype.itemsize < 8:
        return source
    builder = Builder()
    values = builder.operand(0, source.dtype)
    _refuse_marker_value(builder, values, source.label, "Use --raw for the stored integers")
    return _derived(builder, values, [source], marks_missing=False)


def refusing_markers(source: Source) -> Source:
    """Makes it an error to read a missing marker. It is for jobs that would mistake the marker for a number."""
    if not source.has_missing_marker:
        return source
    builder = Builder()
    values = builder.operand(0, source.dtype)
    message = (
        f"{source.label}: it has missing cells, which this job cannot hold as integers. "
        "Slice them away, or use --raw for the stored integers"
    )
    builder.check(builder.against("equal", values, missing_marker(source.dtype)), Fault(message, IntegerFormError))
    return _derived(builder, values, [source], marks_missing=False)
