"""Reduces a series of blocks as one group, for code that has values at hand and no source to plan on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tensorcli.arrays import UINT8, DType
from tensorcli.engine.call import Call
from tensorcli.engine.formula import Formula
from tensorcli.engine.program import applied
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.searches import Searches
from tensorcli.engine.strided import Strided

# For each percentile's search.
_MAX_KEYS = 1 << 19


def summarize(
    ops: Sequence[str],
    result_type: DType,
    blocks: Callable[[], Iterable[Strided]],
    dtype: DType,
    size: int,
    preparation: Formula | None,
    threads: int,
) -> list[Strided]:
    """A scalar for each op, without the NaNs. Either all ops are percentiles or none is.

    Each call of `blocks` gives the same flat arrays of `dtype`, which hold `size` values in all, and at least one. The
    preparation is applied to them.
    """
    value_type = preparation.types[0] if preparation else dtype
    reduction = Reduction(tuple(ops), value_type, (result_type,) * len(ops), size, refuse_overflow=False, skip_nan=True)
    results = [Strided.empty((), result_type) for _ in ops]

    def arguments() -> Iterator[tuple[Sequence[Strided], dict[str, Any]]]:
        fields = {"groups": 1, "reduced_axes": 1, "first_index": 0, "index_steps": [1]}
        for block in blocks():
            if preparation is None:
                yield [block], fields
            else:
                deferred = applied(preparation, [block])
                yield deferred.operands, fields | deferred.call_fields()

    def accumulated(calls: Iterable[Call]) -> list[Any]:
        accumulator = None
        for call in calls:
            accumulator = call.run(threads, accumulator)
        return [accumulator]

    if not reduction.percentile_count:
        folds = (reduction.accumulate(operands, None, **fields) for operands, fields in arguments())
        reduction.combine(accumulated(folds), results, groups=1).run(threads)
        return results
    searches = Searches.start(reduction, groups=1, labels=None, max_keys=_MAX_KEYS)
    while not searches.are_over():
        tallies = (searches.tally(operands, None, **fields) for operands, fields in arguments())
        states = Strided.empty(searches.states.shape, UINT8)
        searches.combine(accumulated(tallies), states).run(threads)
        searches = searches._replace(states=states)
    searches.end(results).run(threads)
    return results
