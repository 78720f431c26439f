"""`nearest`: each query's best rows of a corpus by cosine, exactly."""

from collections.abc import Sequence
from typing import Any

from tensorcli import options
from tensorcli.arrays import FLOAT64, INT64, Box, DType, box_size, promoted
from tensorcli.engine import ranking
from tensorcli.engine.call import Call, State
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.ops.reductions import float_type
from tensorcli.run.grid import MAX_BLOCK_FLOPS, Grid, choose_extents, cut, layout_of, tile_bytes
from tensorcli.run.plan import MergingPlan

# An index and a score, in the ranking and again in the results.
_BYTES_PER_HIT = 32
# With more queries at once, a block of the corpus would have too few rows to pay for preparing them.
_MAX_TILE_QUERIES = 2048


class NearestPlan(MergingPlan):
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

    def merge(self, tile: Box, states: Sequence[State], out: Sequence[Strided] | None) -> Call:
        return ranking.merge(states, box_size(tile[:-1]), len(tile[-1]), out)

    def facts(self) -> dict[str, Any]:
        return {
            "kernel": f"int16 estimates, then exact cosine of {self.cosine.dtype}",
            "top_k": self.results[0].shape[-1],
        }


def _row_cuts(source: Source, memory: int, max_rows: int) -> Sequence[int]:
    rows, columns = source.shape
    layout = layout_of([source], (rows, max(columns, 1)), memory)
    layout = layout._replace(cuts=(layout.cuts[0], (0, layout.shape[1])))
    return cut(layout, choose_extents(layout, [0], max_rows))[0]


def plan_nearest(
    corpus: Source, queries: Source, *, top_k: int | str | None = None, dtype: DType | None, memory: int
) -> NearestPlan:
    if len(corpus.shape) != 2:
        raise TensorError(f"{corpus.label}: the corpus needs two axes, rows and features, but has shape {corpus.shape}")
    if len(queries.shape) not in (1, 2) or queries.shape[-1] != corpus.shape[1]:
        raise TensorError(
            f"nearest takes rows of one length, but {queries.label} has shape {queries.shape} "
            f"and {corpus.label} has shape {corpus.shape}"
        )
    rows, columns = corpus.shape
    k = min(10 if top_k is None else options.integer(top_k, "--top-k", highest=2**63), rows)
    common, is_one_query = promoted(queries.dtype, corpus.dtype), len(queries.shape) == 1
    room = min(tile_bytes(memory, [corpus]) // (_BYTES_PER_HIT * max(k, 1)), _MAX_TILE_QUERIES)
    cuts = (*([] if is_one_query else [_row_cuts(queries, memory // 2, room)]), (0, k) if k else (0,))
    tiles = Grid(cuts, tuple(range(len(cuts))))
    tile_queries = 1 if is_one_query else tiles.largest[0]
    row_cuts = _row_cuts(corpus, memory, 2 * MAX_BLOCK_FLOPS // max(2 * tile_queries * max(columns, 16), 1))
    block_rows = Grid((row_cuts,), (0,)).largest[0]

    shape, dims = (*queries.shape[:-1], k), (*queries.dims[:-1], None)
    types = {"indices": INT64, "scores": float_type(common) if dtype is None else dtype}
    return NearestPlan(
        results=tuple(Result(name, shape, dtype, dims, tiles.cuts, tiles.order) for name, dtype in types.items()),
        tiles=tiles,
        blocks_per_tile=len(row_cuts) - 1,
        working_bytes=(block_rows + tile_queries) * columns * common.itemsize + tile_queries * k * _BYTES_PER_HIT,
        flops=2 * rows * columns * (1 if is_one_query else queries.shape[0]),
        cosine=Reduction(("cosine",), common, (FLOAT64,), columns, refuse_overflow=False),
        row_cuts=row_cuts,
    )
