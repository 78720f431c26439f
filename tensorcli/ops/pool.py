"""The plan of `pool`: a reduction over each window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorcli.arrays import Box
from tensorcli.engine import windows as engine
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Window
from tensorcli.ops.halos import HaloPlan, tile_windows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PoolPlan(HaloPlan):
    """Its reduction has one op, and takes each window as a group."""

    reduction: Reduction

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return (self.input_box(tile),)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        order = self.tiles.order
        return engine.pool(out[0].transpose(order), inputs[0].transpose(order), self.reduction, self.engine_axes(tile))

    def facts(self) -> dict[str, Any]:
        return {
            "kernel": f"{self.results[0].name} of {self.reduction.dtype}",
            **self.window_facts(),
        }


def plan_pool(
    data: Source,
    windows: tuple[Window, ...],
    axes: tuple[int, ...],
    reduction: Reduction,
    *,
    name: str,
    counts_padding: bool,
    memory: int,
) -> PoolPlan:
    tiling = tile_windows(data, windows, name, reduction.result_types[0], memory)
    return PoolPlan(**tiling, windows=windows, axes=axes, counts_padding=counts_padding, reduction=reduction)
