"""The search for nearest rows in the engine. The results are indices and scores, best first."""

from collections.abc import Sequence
from typing import Any

from tensorcli.engine._native import lib
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.reduction import Reduction, as_struct
from tensorcli.engine.strided import Strided


def _sizes(queries: int, top_k: int) -> dict[str, Any]:
    return {"queries": queries, "top_k": top_k, "accumulator_bytes": queries * top_k * lib.TC_RANKED_ROW_BYTES}


def rank(
    cosine: Reduction,
    corpus: Strided,
    queries: Strided,
    first_index: int,
    top_k: int,
    results: Sequence[Strided] | None,
) -> Call:
    sizes = _sizes(queries.shape[0], top_k)
    return Call(lib.TC_RANK, [corpus, queries], results, reduction=as_struct(cosine), first_index=first_index, **sizes)


def combine(accumulators: Sequence[Accumulator], queries: int, top_k: int, results: Sequence[Strided] | None) -> Call:
    return Call(lib.TC_COMBINE_RANKINGS, accumulators, results, **_sizes(queries, top_k))
