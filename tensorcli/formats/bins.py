"""The two results of a histogram. They differ in shape, so whatever shows them together must know them."""

from collections.abc import Sequence

from tensorcli.formats.sink import Result

# Its last axis has the bins.
COUNTS = "counts"
# Its one axis has the start of each bin, and then the end of the last.
EDGES = "edges"


def is_histogram(results: Sequence[Result]) -> bool:
    return [result.name for result in results] == [COUNTS, EDGES]
