"""What the plans with one result for each element share, and the simplest of them, that of `convert`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt, prod
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import Box, DType, Shape, broadcast_box
from tensorcli.engine import elementwise
from tensorcli.engine.call import Call
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import COPY, Result
from tensorcli.formats.source import Source
from tensorcli.run.grid import BlockLayout, Grid, choose_extents, cut, fitted, layout_of, tile_bytes
from tensorcli.run.plan import Plan, Tiling

if TYPE_CHECKING:
    from tensorcli.engine.program import Values


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ElementwisePlan(Plan):
    """Each tile has one block: the same box of every source, which may be broadcast to it."""

    source_shapes: tuple[Shape, ...]

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return tuple(broadcast_box(tile, shape) for shape in self.source_shapes)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConvertPlan(ElementwisePlan):
    saturates: bool

    @property
    def takes_deferred(self) -> bool:
        return not self.saturates

    def call(self, tile: Box, block: int, inputs: Sequence[Values], out: Sequence[Strided] | None) -> Call:
        assert out
        if not isinstance(inputs[0], Strided):
            return inputs[0].writing(out[0])
        return elementwise.conversion(out[0], inputs[0], self.saturates)

    def facts(self) -> dict[str, Any]:
        return {"kernel": f"convert to {self.results[0].dtype}"}


def tile_like(data: Source, layout: BlockLayout, extents: Sequence[int], name: str, dtype: DType) -> Tiling:
    """Tiles of at most `extents`, of a result that is laid out like `data`."""
    tiles = Grid(cut(layout, extents), layout.order)
    return Tiling(
        results=(Result(name, data.shape, dtype, Metadata(data.dims), tiles.cuts, tiles.order),),
        tiles=tiles,
        working_bytes=prod(extents) * (layout.element_bytes + dtype.itemsize),
    )


def plan_convert(data: Source, *, dtype: DType, saturates: bool, in_c_order: bool, memory: int) -> ConvertPlan:
    """Blocks follow the data's storage. The result does too, unless it is to be `in_c_order`."""
    layout = layout_of([data], data.shape, memory, is_deferred=not saturates)
    max_size = tile_bytes(memory, [data], is_deferred=not saturates) // dtype.itemsize
    layout = fitted(layout, range(len(data.shape)), memory // (layout.element_bytes + dtype.itemsize))
    if in_c_order:
        # A tile that followed either order alone would be scattered over the other in tiny runs.
        run = choose_extents(layout, range(len(data.shape)), isqrt(max_size))
        layout = layout._replace(order=tuple(range(len(data.shape))))
        extents = choose_extents(layout, range(len(data.shape)), max_size, smallest=run)
    else:
        extents = choose_extents(layout, range(len(data.shape)), max_size)
    tiling = tile_like(data, layout, extents, COPY, dtype)
    return ConvertPlan(**tiling, source_shapes=(data.shape,), saturates=saturates)
