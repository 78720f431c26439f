"""The plan of `nearest`: each query's best rows of a corpus by cosine, exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorcli.arrays import FLOAT64, INT64, Box, DType, box_size, promoted
from tensorcli.engine import ranking
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.ops.reductions import float_type
from tensorcli.run.grid import MAX_BLOCK_FLOPS, Grid, choose_extents, cut, layout_of, tile_bytes, widest_gap
from tensorcli.run.plan import CombiningPlan

# An index and a score, in the ranking and again in the results.
_BYTES_PER_HIT = 32
# With more queries at once, a block of the corpus would have too few rows to pay for preparing them.
_MAX_TILE_QUERIES = 2048


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NearestPlan(CombiningPlan):
    """A tile is a run of queries, and its blocks are runs of the corpus's rows."""

    cosine: Reduction
    row_cuts: Sequence[int]

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        columns = range(self.cosine.group_size)
        return (range(*self.row_cuts[block : block + 2]), columns), (*tile[:-1], columns)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        corpus, queries = inputs
        queries = queries.with_unit_axes((box_size(tile[:-1]), queries.shape[-1]))
        return ranking.rank(self.cosine, corpus, queries, self.row_cuts[block], len(tile[-1]), out)

    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Call:
        return ranking.combine(accumulators, box_size(tile[:-1]), len(tile[-1]), out)

    def facts(self) -> dict[str, Any]:
        return {
            "kernel": f"int16 estimates, then exact cosine of {self.cosine.dtype}",
            "top_k": self.results[0].shape[-1],
        }


def _row_cuts(source: Source, memory: int, max_rows: int) -> Sequence[int]:
    """Cuts between runs of whole rows that fit the budget."""
    rows, columns = source.shape
    layout = layout_of([source], (rows, max(columns, 1)), memory)
    layout = layout._replace(cuts=(layout.cuts[0], (0, layout.shape[1])))
    return cut(layout, choose_extents(layout, [0], max_rows))[0]


def plan_nearest(corpus: Source, queries: Source, top_k: int, *, dtype: DType | None, memory: int) -> NearestPlan:
    """`queries` is one row or a matrix of them, and `top_k` is at most the number of the corpus's rows."""
    rows, columns = corpus.shape
    common_type = promoted(queries.dtype, corpus.dtype)
    hit_cuts = (0, top_k) if top_k else (0,)
    if len(queries.shape) == 1:
        query_count = queries_per_tile = 1
        tiles = Grid((hit_cuts,), (0,))
    else:
        max_queries = min(tile_bytes(memory, [corpus]) // (_BYTES_PER_HIT * max(top_k, 1)), _MAX_TILE_QUERIES)
        query_cuts = _row_cuts(queries, memory // 2, max_queries)
        query_count = queries.shape[0]
        queries_per_tile = widest_gap(query_cuts)
        tiles = Grid((query_cuts, hit_cuts), (0, 1))
    # The estimates run at twice the rate of floating point, and a short row costs as much as one of 16 values.
    flops_per_row = max(queries_per_tile * max(columns, 16), 1)
    row_cuts = _row_cuts(corpus, memory, MAX_BLOCK_FLOPS // flops_per_row)

    shape = (*queries.shape[:-1], top_k)
    dims = (*queries.dims[:-1], None)
    types = {"indices": INT64, "scores": dtype or float_type(common_type)}
    row_bytes = columns * common_type.itemsize
    return NearestPlan(
        results=tuple(Result(name, shape, types[name], Metadata(dims), tiles.cuts, tiles.order) for name in types),
        tiles=tiles,
        blocks_per_tile=len(row_cuts) - 1,
        working_bytes=widest_gap(row_cuts) * row_bytes + queries_per_tile * (row_bytes + top_k * _BYTES_PER_HIT),
        flops=2 * rows * columns * query_count,
        cosine=Reduction(
            ops=("cosine",), dtype=common_type, result_types=(FLOAT64,), group_size=columns, refuse_overflow=False
        ),
        row_cuts=row_cuts,
    )
