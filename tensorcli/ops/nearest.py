"""The plan of `nearest`: each query's best rows of a corpus, exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorcli.arrays import INT64, Box, DType, promoted, widest_gap
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.ranking import Ranking, combine, rank
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.ops.reductions import float_type
from tensorcli.run.grid import MAX_BLOCK_FLOPS, Grid, choose_extents, cut, layout_of, tile_bytes
from tensorcli.run.plan import CombiningPlan

# An index and a score, in the ranking and in the results, and room for two candidates.
_BYTES_PER_HIT = 64
# With more queries at once, a block of the corpus would have too few rows to pay for preparing them.
_MAX_TILE_QUERIES = 2048


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NearestPlan(CombiningPlan):
    """A tile is a run of queries, and its blocks are runs of the corpus's rows."""

    ranking: Ranking
    columns: int
    row_cuts: Sequence[int]

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        columns = range(self.columns)
        return (range(*self.row_cuts[block : block + 2]), columns), (*tile[:-1], columns)

    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        corpus, queries = inputs
        positions = _query_positions(tile)
        queries = queries.with_unit_axes((len(positions), self.columns))
        return rank(self.ranking, positions, self.row_cuts[block], [corpus, queries], out)

    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Call:
        return combine(self.ranking, _query_positions(tile), accumulators, out)

    def facts(self) -> dict[str, Any]:
        return {"kernel": f"int16 estimates, then {self.ranking.metric} in float64", "top_k": self.ranking.top_k}


def _query_positions(tile: Box) -> range:
    """A lone query, which has no axis of its own, is query 0."""
    return tile[0] if len(tile) == 2 else range(1)


def _row_cuts(source: Source, memory: int, max_rows: int) -> Sequence[int]:
    """Cuts between runs of whole rows that fit the budget."""
    rows, columns = source.shape
    layout = layout_of([source], (rows, max(columns, 1)), memory)
    layout = layout._replace(cuts=(layout.cuts[0], (0, layout.shape[1])))
    return cut(layout, choose_extents(layout, [0], max_rows))[0]


def plan_nearest(corpus: Source, queries: Source, ranking: Ranking, *, dtype: DType | None, memory: int) -> NearestPlan:
    """`queries` is one row or a matrix of them. The corpus must have `top_k` rows to offer each query."""
    rows, columns = corpus.shape
    top_k = ranking.top_k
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
        ranking=ranking,
        columns=columns,
        row_cuts=row_cuts,
    )
