"""`convert`, and the plan that every op with one result for each element shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tensorcli.arrays import Array, Box, DType, Shape
from tensorcli.engine import elementwise
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.run.grid import Grid, broadcast_box, choose_extents, cut, layout_of, tile_bytes
from tensorcli.run.plan import Plan, State


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConvertPlan(Plan):
    source_shapes: tuple[Shape, ...]

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return tuple(broadcast_box(tile, shape) for shape in self.source_shapes)

    def compute(
        self, tile: Box, block: int, inputs: Sequence[Array], state: State, out: Sequence[Array] | None, threads: int
    ) -> State:
        assert out
        elementwise.convert(out[0], inputs[0], threads)

    def facts(self) -> dict[str, Any]:
        return {"kernel": f"convert to {self.results[0].dtype}"}


def elementwise_fields(sources: Sequence[Source], name: str, dtype: DType, memory: int) -> dict[str, Any]:
    """The fields of a plan whose result has the shape of the first source, which the others broadcast to."""
    shape = sources[0].shape
    layout = layout_of(sources, shape, memory)
    extents = choose_extents(layout, range(len(shape)), tile_bytes(memory, sources) // dtype.itemsize)
    tiles = Grid(cut(layout, extents), layout.order)
    return {
        "results": (Result(name, shape, dtype, sources[0].dims, tiles.cuts, tiles.order),),
        "tiles": tiles,
        "working_bytes": prod(extents) * (layout.element_bytes + dtype.itemsize),
    }


def plan_convert(source: Source, *, dtype: DType | None, memory: int) -> ConvertPlan:
    fields = elementwise_fields([source], "data", source.dtype if dtype is None else dtype, memory)
    return ConvertPlan(source_shapes=(source.shape,), **fields)
