"""The plan of `histogram`: a pass for the range, unless that is given, and then one that counts."""

from array import array
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from math import inf, isfinite, nan, prod
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import FLOAT32, FLOAT64, INT64, Box, Dims, DType, box_shape, box_size, whole
from tensorcli.engine import elementwise, histogram
from tensorcli.engine.call import Accumulator, Call, Steps, Work
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.bins import COUNTS, EDGES
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.source import Source
from tensorcli.ops.reduce import ReducePlan, cut_for_folds, plan_reduction, reduce_fields
from tensorcli.ops.reductions import narrowest_type
from tensorcli.run.executor import ArraySink
from tensorcli.run.grid import Grid, layout_of
from tensorcli.run.plan import CombiningPlan, Pass

if TYPE_CHECKING:
    from tensorcli.engine.program import Values

MAX_BINS = 2**22


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HistogramPlan(CombiningPlan):
    """Its tiles are those of the counts, and have all the bins. The edges are written beside them."""

    # It cuts the data into groups and blocks. Its own results are not computed.
    grouping: ReducePlan
    # As doubles. Without them, `range_plan` runs first.
    edges: array[float] | None
    # It finds the lowest and the highest value that is not NaN.
    range_plan: ReducePlan | None
    label: str

    @property
    def takes_deferred(self) -> bool:
        return True

    @property
    def pass_count(self) -> int:
        return 2 if self.edges is None else 1

    @property
    def is_one_call(self) -> bool:
        return False

    def passes(self, sink: Sink, threads: int) -> Iterator[Pass]:
        counts, described = self.results
        edges = self.edges
        if edges is None:
            low, high = yield from self._finite_range()
            edges = bin_edges(self.label, low, high, counts.shape[-1], described.dtype, is_from_data=True)
        yield Pass(replace(self, results=(counts,), edges=edges, range_plan=None), sink)
        values = Strided.over(memoryview(edges).cast("B"), described.shape, FLOAT64)
        sink.write(EDGES, whole(described.shape), elementwise.stored(values, described.dtype))

    def _finite_range(self) -> Generator[Pass, None, tuple[float, float]]:
        """Infinities are rare, and leaving them out takes a program, so that is for a second try."""
        plan = self.range_plan
        assert plan is not None
        low, high = yield from _extremes(plan)
        if plan.reduction.group_size and (abs(low) == inf or abs(high) == inf):
            low, high = yield from _extremes(_without_infinities(plan))
        # NumPy's range for no values.
        return (low, high) if plan.reduction.group_size and low <= high else (0.0, 1.0)

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return self.grouping.reads(tile[:-1], block)

    def call(self, tile: Box, block: int, inputs: Sequence[Values], out: Sequence[Strided] | None) -> Work:
        assert self.edges is not None
        operands, fields = self.grouping.block_arguments(tile[:-1], block, inputs)
        counts = self._engine_counts(tile, out)
        call = histogram.count_bins(self.grouping.reduction, self.edges, operands, counts, **fields)
        return _delivering(call, counts, out)

    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Work:
        assert self.edges is not None
        counts = self._engine_counts(tile, out)
        return _delivering(histogram.combine(self.edges, accumulators, box_size(tile[:-1]), counts), counts, out)

    def _engine_counts(self, tile: Box, out: Sequence[Strided] | None) -> Strided | None:
        if out is None:
            return None
        return out[0] if out[0].dtype == INT64 else Strided.empty(box_shape(tile), INT64, self.tiles.order)

    def facts(self) -> dict[str, Any]:
        facts = self.grouping.facts()
        return {
            "kernel": f"histogram of {self.grouping.reduction.dtype}",
            "axes": facts["axes"],
            "group_size": facts["group_size"],
            "bins": self.results[0].shape[-1],
        }

    def depends_on_order(self, axis: int) -> bool:
        return self.grouping.depends_on_order(axis)


def _delivering(call: Call, counts: Strided | None, out: Sequence[Strided] | None) -> Work:
    """The engine counts in int64, and `--dtype` may ask for another type."""
    if counts is None or out is None or counts is out[0]:
        return call
    return Steps(elementwise.conversion(out[0], counts).run, after=call)


def _extremes(plan: ReducePlan) -> Generator[Pass, None, tuple[float, float]]:
    gathered = ArraySink(plan.results)
    yield Pass(plan, gathered)
    [low], [high] = map(as_numbers, gathered.arrays.values())
    return low, high


def _without_infinities(plan: ReducePlan) -> ReducePlan:
    from tensorcli.engine.formula import Builder

    builder = Builder()
    values = builder.cast(builder.operand(0, plan.reduction.dtype), FLOAT64)
    finite = builder.replace_where(builder.against("equal", builder.apply("abs", values), inf), nan, values)
    return replace(plan, reduction=plan.reduction._replace(dtype=FLOAT64), preparation=builder.finish(finite))


def bin_edges(label: str, low: float, high: float, bins: int, dtype: DType, is_from_data: bool) -> array[float]:
    """Those of `numpy.histogram`, as doubles. Each is a value of `dtype`, the type in which NumPy compares.

    NumPy spaces them in float32 if its ends are of that type, as the extremes of float32 data are.
    """
    if low == high:
        # Half a unit is lost beside a large value, and the bins then take the least room in which they differ.
        margin = max(0.5, abs(low) * bins * 2.0 ** (-22 if dtype == FLOAT32 else -51))
        low, high = array("f" if dtype == FLOAT32 else "d", [low - margin, high + margin])
    edges, all_differ = histogram.space_edges(low, high, bins, dtype if is_from_data else FLOAT64, dtype)
    if not isfinite(edges[-1] - edges[0]):
        raise TensorError(f"{label}: the range {low:g}:{high:g} is too wide for {dtype}; give a narrower --range")
    if not (all_differ or is_from_data):
        raise TensorError(
            f"{label}: {dtype} cannot tell {bins:,} bins apart in the range {low!r}:{high!r}; "
            "give fewer --bins or a wider --range"
        )
    return edges


def _unused_name(name: str, dims: Dims) -> str:
    """A kept axis may have the name already, as one of an earlier histogram does."""
    return next(each for each in chain([name], (f"{name}_{number}" for number in count(2))) if each not in dims)


def plan_histogram(
    data: Source,
    axes: Sequence[int],
    bins: int,
    value_range: tuple[float, float] | None,
    *,
    dtype: DType | None,
    memory: int,
) -> HistogramPlan:
    """Each group spans `axes`. Without a range, the bins span the finite values of all groups."""
    stored_type = narrowest_type(data, ["count"]) if prod(data.shape) else data.dtype
    extremes = Reduction(("min", "max"), stored_type, (FLOAT64,) * 2, prod(data.shape), False, skip_nan=True)
    edge_type = FLOAT32 if data.dtype.kind == "f" and data.dtype.itemsize <= 4 else FLOAT64
    range_plan = None
    edges = None
    if value_range is None:
        range_plan = plan_reduction([data], range(len(data.shape)), extremes, keepdims=False, memory=memory)
    else:
        edges = bin_edges(data.label, *value_range, bins, edge_type, is_from_data=False)

    count_type = dtype or INT64
    group_size = prod(data.shape[axis] for axis in axes)
    group_bytes = bins * (INT64.itemsize + count_type.itemsize)
    kept = [axis for axis in range(len(data.shape)) if axis not in axes]
    layout = layout_of([data], data.shape, memory, is_deferred=True)
    cutting = cut_for_folds([data], layout, kept, group_size, group_bytes, memory)
    counting = Reduction(("count",), stored_type, (INT64,), group_size, refuse_overflow=False)
    fields = reduce_fields([data], data.shape, data.dims, axes, counting, cutting, False, None)
    grouping = ReducePlan(**fields, preparation=None)

    [of_groups] = grouping.results
    tiles = Grid((*of_groups.cuts, (0, bins)), (*of_groups.order, len(kept)))
    dims = (*of_groups.dims, _unused_name("bin", of_groups.dims))
    return HistogramPlan(
        results=(
            Result(COUNTS, (*of_groups.shape, bins), count_type, Metadata(dims), tiles.cuts, tiles.order),
            Result(EDGES, (bins + 1,), edge_type, Metadata((_unused_name("edge", dims),)), ((0, bins + 1),), (0,)),
        ),
        tiles=tiles,
        blocks_per_tile=grouping.blocks_per_tile,
        working_bytes=grouping.working_bytes,
        grouping=grouping,
        edges=edges,
        range_plan=range_plan,
        label=data.label,
    )
