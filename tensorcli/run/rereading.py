"""Which of a plan's sources would have their chunks decoded so often that an uncompressed copy is quicker."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import prod

from tensorcli.arrays import Box, Cuts, ceil_div
from tensorcli.formats.source import Source
from tensorcli.run.plan import Plan

# Copying costs one decoding, one write and one plain read.
MAX_DECODINGS = 2.5
# Of the tiles, and of each one's blocks, this many are looked at.
_SAMPLE = 16


def decodings(plan: Plan, position: int, source: Source) -> float:
    """About how often the plan has each chunk of its source at this position decoded."""
    total = 0.0
    tiles = _spread(plan.tiles.count)
    for tile in map(plan.tiles.cell, tiles):
        count = plan.blocks_in(tile)
        boxes = [plan.reads(tile, block)[position] for block in _spread(count)]
        # A box that all of a tile's blocks share is read once.
        read_count = count if len(set(boxes)) > 1 else 1
        total += read_count * sum(_cells_decoded(box, source.cuts) for box in boxes) / len(boxes)
    return plan.pass_count * total * plan.tiles.count / len(tiles) / prod(source.shape)


def often_decoded(plan: Plan, sources: Sequence[Source]) -> dict[int, float]:
    """The sources that are worth copying, by their positions, each with its `decodings`."""
    if plan.tiles.count * plan.blocks_per_tile < 2:
        return {}
    chunked = {place: source for place, source in enumerate(sources) if source.is_chunked and 0 not in source.shape}
    counts = {place: decodings(plan, place, source) for place, source in chunked.items()}
    return {place: count for place, count in counts.items() if count > MAX_DECODINGS}


def _spread(count: int) -> range:
    return range(0, count, max(ceil_div(count, _SAMPLE), 1))


def _cells_decoded(box: Box, cuts: Cuts) -> int:
    """Those of the chunks that a box touches. It may run past the ends of a periodic source."""
    cells = 1
    for span, positions in zip(box, cuts, strict=True):
        first = max(bisect_right(positions, span.start) - 1, 0)
        last = min(bisect_left(positions, span.stop), len(positions) - 1)
        cells *= positions[last] - positions[first] if span else 0
    return cells
