"""A source's stored values, decoded by the rules that its attributes, its masks and `--missing` give."""

from collections.abc import Sequence
from math import inf, isnan, nan
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import FLOAT64, INT64, UINT64, DType, element_type, float_holding, holds_all, value_range
from tensorcli.engine.formula import Builder, Term, rounded
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, without
from tensorcli.formats.read.computed import Computed
from tensorcli.formats.read.missing import marking_missing, refusing_markers, type_with_missing
from tensorcli.formats.source import Decoding, Source

if TYPE_CHECKING:
    from tensorcli.formats.conventions.packing import Packing, ValidRange

# In NXmx, these bits of a pixel mask say that a pixel is to be left out. The others only tag it.
_REJECTING_BITS = 0xFFFF


def unpacked(stored: Source, decoding: Decoding) -> Source:
    """Wraps `stored` to mark its missing cells and apply its scale and offset. With no rule, it is returned."""
    packing = _packing_of(stored, decoding)
    masks = () if decoding.raw else stored.pixel_masks
    if packing is None and not masks and not decoding.missing:
        return stored

    # A masked array has its missing cells already, and a second marking would take their markers for values.
    stored = refusing_markers(stored)
    builder = Builder()
    packed_type = element_type(packing.packed_type, stored.label) if packing else stored.dtype
    operand = builder.operand(0, stored.dtype)
    packed = (
        builder.cast(operand, packed_type) if stored.dtype.is_extension else builder.reinterpret(operand, packed_type)
    )
    fills = [fill.item() for fill in packing.fills] if packing else []
    for number in decoding.missing:
        # Under `_Unsigned`, people give either the unsigned value or the signed one with the same bits.
        is_signed_form = (
            packed_type.kind != stored.dtype.kind and _as_stored(number, stored.dtype) is not None and number < 0
        )
        fill = _as_stored(number + (1 << 8 * packed_type.itemsize) if is_signed_form else number, packed_type)
        if fill is not None:
            fills.append(fill)
        elif decoding.missing_must_fit and not isnan(number):
            raise TensorError(f"{stored.label}: --missing {number} is no {packed_type} value, so it would mark no cell")
    conditions = [_is_rejected(builder, builder.operand(place, mask.dtype)) for place, mask in enumerate(masks, 1)]
    if packing:
        conditions += _beyond(builder, packed, packing.packed_range)

    value_type = element_type(packing.unpacked_type, stored.label) if packing else stored.dtype
    marks_missing = bool(fills or conditions or (packing and packing.marks_missing))
    dtype = type_with_missing(value_type, decoding) if marks_missing else value_type
    fills = [fill for fill in dict.fromkeys(fills) if not isnan(fill)]
    if packing is None and not marks_missing:
        return stored
    if packing and packing.is_scaled:
        values = _scaled(builder, packed, packing, fills, conditions)
    elif marks_missing:
        fix = "Use --raw for the stored integers"
        values = marking_missing(
            builder, packed, dtype, fills=fills, conditions=conditions, label=stored.label, fix=fix
        )
    else:
        values = packed

    source = Computed(builder.finish(builder.cast(values, dtype)), [stored, *masks])
    source.marks_missing = marks_missing or stored.marks_missing
    source.value_type = stored.value_type if value_type == stored.dtype else value_type
    if packing:
        attributes = without(stored.metadata.attributes, PACKING_ATTRIBUTES)
        source.metadata = stored.metadata._replace(attributes=attributes, has_default_fill=False)
        source.storage += ", NetCDF-decoded"
    return source


def _as_stored(number: float, dtype: DType) -> float | None:
    """The value of this type that a number stands for, or None if there is none. Floats are rounded to the type."""
    if dtype.kind == "f":
        return rounded(number, dtype)
    lowest, highest = value_range(dtype)
    return int(number) if lowest <= number <= highest and number == int(number) else None


def stored_alike(sources: Sequence[Source]) -> bool:
    """Whether a stored value means the same in all of these, so that they can be joined without being decoded."""
    from tensorcli.formats.conventions.packing import packed_alike

    forms = {(source.dtype, source.metadata.has_default_fill) for source in sources}
    return len(forms) == 1 and packed_alike([source.metadata.attributes for source in sources])


def _packing_of(stored: Source, decoding: Decoding) -> Packing | None:
    """None if the attributes change no value."""
    metadata = stored.metadata
    has_rules = metadata.data_array is None and (metadata.attributes or metadata.has_default_fill)
    if decoding.raw or stored.dtype.kind == "b" or not has_rules:
        return None
    # Only here is NumPy needed, and a file that has attributes has loaded it.
    import numpy as np

    from tensorcli.formats.conventions.packing import packing_of

    dtype = stored.dtype.in_numpy
    packing = packing_of(metadata.attributes, np.dtype(dtype), metadata.has_default_fill, stored.label)
    if not decoding.valid_range:
        packing = packing.without_range()
    is_plain = packing.unpacked_type == dtype and not packing.marks_missing and not packing.is_scaled
    return None if is_plain else packing


def _is_rejected(builder: Builder, mask: Term) -> Term:
    bits = builder.cast(mask, UINT64 if builder.type_of(mask) == UINT64 else INT64)
    return builder.against("not_equal", builder.against("and", bits, _REJECTING_BITS), 0)


def _beyond(builder: Builder, values: Term, valid: ValidRange) -> list[Term]:
    """For each end of the range that is not open, whether a value lies beyond it."""

    def compared(bound: Any) -> tuple[Term, Term]:
        dtype = builder.type_of(values)
        number = bound.item()
        if holds_all(FLOAT64, dtype):
            dtype = float_holding(dtype)
        is_exact = isinstance(number, int) if dtype.kind != "f" else rounded(number, dtype) == number
        dtype = dtype if is_exact else FLOAT64
        return builder.cast(values, dtype), builder.constant(number, dtype)

    tests = []
    if valid.lowest is not None and valid.lowest != -inf:
        tests.append(builder.apply("less", *compared(valid.lowest)))
    if valid.highest is not None and valid.highest != inf:
        tests.append(builder.apply("less", *reversed(compared(valid.highest))))
    return tests


def _scaled(builder: Builder, packed: Term, packing: Packing, fills: Sequence[float], conditions: list[Term]) -> Term:
    """`packed * scale + offset`, rounded after each step as NumPy would. Missing cells become NaN beforehand."""
    import numpy as np

    packed_type = builder.type_of(packed)
    dtype = element_type(packing.unpacked_type, "")
    product_type = dtype if packing.scale is None else element_type(np.result_type(packed_type, packing.scale), "")
    if holds_all(FLOAT64, packed_type):
        values = marking_missing(
            builder, packed, product_type, fills=fills, conditions=conditions, label="", fix="", will_widen=True
        )
    else:
        # Scaled values are floats by nature, so a 64-bit integer may round.
        missing = builder.union([*(builder.against("equal", packed, fill) for fill in fills), *conditions])
        values = builder.replace_where(missing, nan, builder.cast(packed, FLOAT64))

    def combined(operation: str, result_type: DType, *factors: Any) -> Term:
        arithmetic = float_holding(result_type)
        constants = [builder.constant(factor.item(), arithmetic) for factor in factors]
        return builder.cast(builder.apply(operation, builder.cast(values, arithmetic), *constants), result_type)

    if packing.scale is not None and packing.offset is not None and product_type == float_holding(dtype):
        values = combined("scale_and_offset", dtype, packing.scale, packing.offset)
    else:
        if packing.scale is not None:
            values = combined("multiply", product_type, packing.scale)
        if packing.offset is not None:
            values = combined("add", dtype, packing.offset)
    outside = builder.union(_beyond(builder, values, packing.unpacked_range))
    return builder.replace_where(outside, nan, builder.cast(values, float_holding(dtype)))
