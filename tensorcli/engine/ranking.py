"""The search for nearest rows in the engine. The results are indices and scores, best first."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.strided import Strided

METRICS = {"cosine": lib.TC_METRIC_COSINE, "dot": lib.TC_METRIC_DOT, "l2": lib.TC_METRIC_L2}


class Ranking(NamedTuple):
    """What to find for each query."""

    metric: str
    top_k: int
    excludes_self: bool
    # A finite score that rounds to infinity in the result's type is an error.
    refuse_overflow: bool


def _fields(ranking: Ranking, queries: range) -> dict[str, Any]:
    struct = {
        "metric": METRICS[ranking.metric],
        "queries": len(queries),
        "top_k": ranking.top_k,
        "first_query": queries.start,
        "excludes_self": ranking.excludes_self,
    }
    return {
        "ranking": ffi.new("struct tc_ranking *", struct),
        "refuse_overflow": ranking.refuse_overflow,
        "accumulator_bytes": len(queries) * ranking.top_k * lib.TC_RANKED_ROW_BYTES,
    }


def rank(
    ranking: Ranking, queries: range, first_row: int, inputs: Sequence[Strided], results: Sequence[Strided] | None
) -> Call:
    """`inputs` are two matrices: rows of the corpus from `first_row` on, and the queries at these positions."""
    return Call(lib.TC_RANK, inputs, results, first_index=first_row, **_fields(ranking, queries))


def combine(
    ranking: Ranking, queries: range, accumulators: Sequence[Accumulator], results: Sequence[Strided] | None
) -> Call:
    return Call(lib.TC_COMBINE_RANKINGS, accumulators, results, **_fields(ranking, queries))
