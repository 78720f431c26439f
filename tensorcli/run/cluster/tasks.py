"""How a plan is cut into tasks. The plan alone decides, so the bits do not depend on the cluster."""

from collections.abc import Generator, Iterator
from itertools import count
from math import isqrt, prod
from typing import NamedTuple

from tensorcli.arrays import ceil_div
from tensorcli.run.plan import Plan

# A combining task holds this many accumulators at once.
FAN_IN = 4


class Task(NamedTuple):
    """Covers `blocks` of one tile, or several whole `tiles`: by reading, or from the tasks that it `combines`."""

    number: int
    tiles: range
    blocks: range
    combines: tuple[int, ...] = ()

    def gives_results(self, plan: Plan) -> bool:
        """Otherwise it gives the accumulator of its one tile."""
        return len(self.blocks) == plan.blocks_in(plan.tiles.cell(self.tiles[0]))


def tasks_of(plan: Plan) -> Iterator[Task]:
    """Every task after those that it combines, with results in the order of the tiles.

    A tile's blocks are divided into runs. One task reads each run, and a tree of tasks combines their accumulators.
    """
    numbers = count()

    def tree(tiles: range, runs: range, run_count: int, block_count: int) -> Generator[Task, None, int]:
        """Yields the tasks that cover these runs, and returns the number of the one at the top."""
        children = []
        for branch in _branches(runs):
            children.append((yield from tree(tiles, branch, run_count, block_count)))
        blocks = range(block_count * runs.start // run_count, block_count * runs.stop // run_count)
        task = Task(next(numbers), tiles, blocks, tuple(children))
        yield task
        return task.number

    step = _tiles_per_task(plan)
    for start in range(0, plan.tiles.count, step):
        block_count = plan.blocks_in(plan.tiles.cell(start))
        run_count = ceil_div(block_count, _blocks_per_task(plan))
        yield from tree(range(start, min(start + step, plan.tiles.count)), range(run_count), run_count, block_count)


def task_count(plan: Plan) -> int:
    """The tasks that read or combine: at most so many, in the usual number of passes."""

    def tree_size(runs: range) -> int:
        return 1 + sum(map(tree_size, _branches(runs)))

    trees = ceil_div(plan.tiles.count, _tiles_per_task(plan))
    return plan.pass_count * trees * tree_size(range(ceil_div(plan.blocks_per_tile, _blocks_per_task(plan))))


def _branches(runs: range) -> list[range]:
    """The runs under each child of a node; all but the last child are full trees. A single run is a leaf."""
    if len(runs) == 1:
        return []
    width = 1
    while width * FAN_IN < len(runs):
        width *= FAN_IN
    return [runs[start : start + width] for start in range(0, len(runs), width)]


def _blocks_per_task(plan: Plan) -> int:
    """The fourth root makes 32 reads of 4 GB, which two workers share evenly, and only 45,000 of 100 TB."""
    return max(1, isqrt(isqrt(plan.tiles.count * plan.blocks_per_tile)))


def _tiles_per_task(plan: Plan) -> int:
    """A task's results travel whole, so they stay within the plan's working memory."""
    tile_bytes = prod(plan.tiles.largest) * sum(result.dtype.itemsize for result in plan.results)
    return max(1, min(_blocks_per_task(plan) // plan.blocks_per_tile, plan.working_bytes // max(1, tile_bytes)))
