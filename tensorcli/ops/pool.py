"""The plan of `pool` and `filter --median`: a reduction over each window."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tensorcli.arrays import Box
from tensorcli.engine import windows as engine
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import MEDIAN, Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Window
from tensorcli.ops.halos import HaloPlan, tile_windows
from tensorcli.ops.periodic import Periodic

# Each thread holds a few windows, and their order.
MAX_MEDIAN_TAPS = 2**20
# A median slides by one face of its window. Each cell of that takes about as long as so many floating-point operations.
_FLOPS_PER_FACE_TAP = 64


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PoolPlan(HaloPlan):
    """Its reduction has one op, and takes each window as a group."""

    reduction: Reduction
    # As in `struct tc_windows`.
    is_filter: bool

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        assert out
        order = self.tiles.order
        results = out[0].transpose(order)
        values = inputs[0].transpose(order)
        return engine.pool(results, values, self.reduction, self.engine_axes(tile), self.border, self.is_filter)

    def facts(self) -> dict[str, Any]:
        op = self.reduction.ops[0] if self.is_filter else self.results[0].name
        facts = {"kernel": f"{op} of {self.reduction.dtype}", **self.window_facts()}
        return {**facts, "border": self.border} if self.is_filter else facts


def plan_pool(
    data: Source,
    windows: tuple[Window, ...],
    axes: tuple[int, ...],
    reduction: Reduction,
    *,
    name: str,
    memory: int,
    counts_padding: bool = False,
    border: str | None = None,
) -> PoolPlan:
    """Only a filter has a border."""
    work = 0
    if reduction.ops == (MEDIAN,):
        taps = reduction.group_size
        if taps > MAX_MEDIAN_TAPS:
            raise TensorError(
                f"{data.label}: a median's window has {taps:,} cells, and the limit is {MAX_MEDIAN_TAPS:,}"
            )
        face = taps // max((window.kernel for window in windows), default=1)
        work = _FLOPS_PER_FACE_TAP * face * prod(window.count for window in windows)
    return PoolPlan(
        **tile_windows(data, windows, name, reduction.result_types[0], memory, flops=work),
        windows=windows,
        axes=axes,
        border=border or "zero",
        reads_past_ends=isinstance(data, Periodic),
        counts_padding=counts_padding,
        reduction=reduction,
        is_filter=border is not None,
    )
