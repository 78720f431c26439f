"""`convert`, and the plan that every op with one result for each element shares."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorcli.arrays import Box, DType, Shape
from tensorcli.engine import elementwise
from tensorcli.engine.call import Call
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.run.grid import Grid, Layout, broadcast_box, choose_extents, cut, layout_of, tile_bytes
from tensorcli.run.plan import Plan


class ElementwisePlan(Plan):
    source_shapes: tuple[Shape, ...]

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return tuple(broadcast_box(tile, shape) for shape in self.source_shapes)


class ConvertPlan(ElementwisePlan):
    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        return elementwise.conversion(out[0], inputs[0])

    def facts(self) -> dict[str, Any]:
        return {"kernel": f"convert to {self.results[0].dtype}"}


def elementwise_fields(
    source: Source, layout: Layout, extents: Sequence[int], name: str, dtype: DType
) -> dict[str, Any]:
    """The fields of a plan whose result is laid out like `source`."""
    tiles = Grid(cut(layout, extents), layout.order)
    return {
        "results": (Result(name, source.shape, dtype, source.dims, tiles.cuts, tiles.order),),
        "tiles": tiles,
        "working_bytes": prod(extents) * (layout.element_bytes + dtype.itemsize),
    }


def plan_convert(source: Source, *, dtype: DType | None, memory: int) -> ConvertPlan:
    dtype = source.dtype if dtype is None else dtype
    layout = layout_of([source], source.shape, memory)
    extents = choose_extents(layout, range(len(source.shape)), tile_bytes(memory, [source]) // dtype.itemsize)
    return ConvertPlan(source_shapes=(source.shape,), **elementwise_fields(source, layout, extents, "data", dtype))
