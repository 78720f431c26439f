"""`filter` over missing cells. A kernel with no negative weight spreads its weight over the cells that are present."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import fsum, inf, nan

from tensorcli.arrays import BOOL, INT64, Box, DType
from tensorcli.engine import elementwise
from tensorcli.engine.call import Steps, Work
from tensorcli.engine.formula import Builder, Formula, rounded
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.program import applied
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.ops.conv import ConvPlan

# What the blocks of a plain filter would take, as a multiple: there are two more of the input, and two of the results.
MEMORY_FACTOR = 4
# Sums of weights are rounded, and a share that is exactly the minimum must not fall below it.
_TOLERANCE = 1 - 1e-5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RenormalizingPlan(ConvPlan):
    """It filters the values, with zeros for the missing ones, and then the cells' presence, and divides the two."""

    # A result is missing if the cells that are present carry less than this share of the kernel's weight.
    min_valid: float

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Work:
        assert out
        values, *kernel = inputs
        return Steps(partial(self._filter, tile, values, kernel, out[0]))

    def _filter(self, tile: Box, values: Strided, kernel: Sequence[Strided], to: Strided, threads: int) -> None:
        """`kernel` is empty for a Gaussian, whose weights are positive and add up to 1."""
        weights = as_numbers(kernel[0]) if kernel else [1.0]
        if not (all(weight >= 0 for weight in weights) and any(weights) and _has_nan(values, threads)):
            self.convolution(self.engine_axes(tile), tile, [values, *kernel], to).run(threads)
            return
        total_weight = sum(weights)
        if total_weight == inf or rounded(total_weight, self.arithmetic) is None:
            raise TensorError(f"the sum of the kernel is outside the range of {self.arithmetic}; scale the kernel")
        filled = Strided.empty(values.shape, self.arithmetic, self.tiles.order)
        applied(_filling(values.dtype.native, self.arithmetic), [values]).writing(filled).run(threads)
        sums = Strided.empty(to.shape, self.arithmetic, self.tiles.order)
        self.convolution(self.engine_axes(tile), tile, [filled, *kernel], sums).run(threads)
        del filled
        present_weight = self._present_weight(tile, values, kernel, threads)

        block = self.input_box(tile)
        centres = values.part(tuple(_relative(span, outer) for span, outer in zip(tile, block, strict=True)))
        formula = _renormalizing(values.dtype.native, self.arithmetic, fsum(weights), self.min_valid)
        applied(formula, [centres, sums, present_weight]).writing(to).run(threads)

    def _present_weight(self, tile: Box, values: Strided, kernel: Sequence[Strided], threads: int) -> Strided:
        """The zeros beyond the edges of the input are present, so for that border the block is padded with ones."""
        block = self.input_box(tile)
        axes = self.engine_axes(tile)
        padded = block
        if self.border == "zero":
            padded = tuple(window.covered(span) for span, window in zip(tile, self.windows, strict=True))
            axes = tuple(
                each._replace(first_tap=0, block_start=0, input_length=len(padded[axis]))
                for each, axis in zip(axes, self.tiles.order, strict=True)
            )
        presence = Strided.empty(tuple(map(len, padded)), self.arithmetic, self.tiles.order)
        if padded != block:
            elementwise.copy(presence, Strided.over(b"\1", (), BOOL).broadcast(presence.shape), threads)
        inside = presence.part(tuple(map(_relative, block, padded, strict=True)))
        applied(_presence(values.dtype.native, self.arithmetic), [values]).writing(inside).run(threads)
        sums = Strided.empty(tuple(map(len, tile)), self.arithmetic, self.tiles.order)
        self.convolution(axes, tile, [presence, *kernel], sums).run(threads)
        return sums


def _relative(span: range, outer: range) -> range:
    return range(span.start - outer.start, span.stop - outer.start)


def _has_nan(values: Strided, threads: int) -> bool:
    reduction = Reduction(("nan_count",), values.dtype.native, (INT64,), values.size, refuse_overflow=False)
    count = Strided.empty((), INT64)
    in_storage_order = values.transpose(sorted(range(len(values.shape)), key=lambda axis: -abs(values.strides[axis])))
    every_axis = (1 << len(values.shape)) - 1
    reduction.accumulate(
        [in_storage_order], [count], groups=1, reduced_axes=every_axis, first_index=0, index_steps=()
    ).run(threads)
    return as_numbers(count)[0] > 0


@lru_cache(maxsize=8)
def _filling(given: DType, dtype: DType) -> Formula:
    builder = Builder()
    values = builder.cast(builder.operand(0, given), dtype)
    return builder.finish(builder.replace_where(builder.is_nan(values), 0, values))


@lru_cache(maxsize=8)
def _presence(given: DType, dtype: DType) -> Formula:
    builder = Builder()
    values = builder.cast(builder.operand(0, given), dtype)
    return builder.finish(builder.cast(builder.apply("equal", values, values), dtype))


@lru_cache(maxsize=8)
def _renormalizing(given: DType, dtype: DType, total_weight: float, min_valid: float) -> Formula:
    """Of the values at the windows' centres, the weighted sums, and the weights of the cells that are present."""
    builder = Builder()
    centres = builder.cast(builder.operand(0, given), dtype)
    share = builder.against("divide", builder.operand(2, dtype), total_weight)
    missing = [builder.is_nan(centres)]
    if min_valid:
        missing.append(builder.against("less", share, min_valid * _TOLERANCE))
    renormalized = builder.apply("divide", builder.operand(1, dtype), share)
    return builder.finish(builder.replace_where(builder.union(missing), nan, renormalized))
