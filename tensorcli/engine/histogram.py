"""Counting into bins in the engine. The counts are dense int64, with a row for each group."""

from array import array
from collections.abc import Sequence
from typing import Any

from tensorcli.arrays import INT64, DType
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.reduction import Reduction, as_struct
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import type_code


def space_edges(low: float, high: float, bins: int, arithmetic: DType, dtype: DType) -> tuple[array[float], bool]:
    """NumPy's edges as doubles, computed in one float type and rounded to another; and whether they all differ."""
    edges = array("d", [0]) * (bins + 1)
    types = map(type_code, (arithmetic, dtype))
    return edges, lib.tc_space_edges(ffi.from_buffer("double[]", edges), bins, low, high, *types)


def count_bins(
    reduction: Reduction, edges: array[float], operands: Sequence[Strided], counts: Strided | None, **fields: Any
) -> Call:
    """`edges` are doubles. The reduction gives only the type, and the rest is as for `Reduction.accumulate`."""
    return _call(lib.TC_COUNT_BINS, edges, operands, counts, {**fields, "reduction": as_struct(reduction)})


def combine(edges: array[float], accumulators: Sequence[Accumulator], groups: int, counts: Strided | None) -> Call:
    return _call(lib.TC_COMBINE_COUNTS, edges, accumulators, counts, {"groups": groups})


def _call(
    action: int, edges: array[float], inputs: Sequence[Strided], counts: Strided | None, fields: dict[str, Any]
) -> Call:
    bins = len(edges) - 1
    pointer = ffi.from_buffer("double[]", edges)
    fields["bins"] = ffi.new("struct tc_bins *", (bins, pointer))
    fields["keeps_alive"] = pointer, fields.get("keeps_alive")
    size = fields["groups"] * bins * INT64.itemsize
    return Call(action, inputs, [counts] if counts else None, accumulator_bytes=size, **fields)
