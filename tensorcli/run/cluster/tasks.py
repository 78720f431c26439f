"""How a plan is cut into tasks. The plan alone decides, so the bits do not depend on the cluster."""

from collections.abc import Generator, Iterator
from itertools import count
from math import isqrt, prod
from typing import NamedTuple

from tensorcli.run.plan import Plan

# A merge holds this many states at once.
FAN_IN = 4


class Task(NamedTuple):
    """Covers `blocks` of each of `tiles`: by reading them, or by merging the states of the tasks in `merges`."""

    number: int
    tiles: range
    blocks: range
    merges: tuple[int, ...] = ()

    def gives_results(self, plan: Plan) -> bool:
        """Otherwise it gives the state of its one tile."""
        return len(self.blocks) == plan.blocks_per_tile


def tasks_of(plan: Plan) -> Iterator[Task]:
    """Every task after those that it merges, with results in the order of the tiles. `plan.first_pass` is left out."""
    numbers = count()
    tiles, blocks = range(plan.tiles.count), range(plan.blocks_per_tile)
    step, runs = _tiles_per_task(plan), _runs_per_tile(plan)

    def tree(group: range, under: range) -> Generator[Task, None, int]:
        merges = []
        for branch in _branches(under):
            merges.append((yield from tree(group, branch)))
        covered = blocks[len(blocks) * under.start // runs : len(blocks) * under.stop // runs]
        task = Task(next(numbers), group, covered, tuple(merges))
        yield task
        return task.number

    for start in tiles[::step]:
        yield from tree(tiles[start : start + step], range(runs))


def task_count(plan: Plan) -> int:
    """The tasks that read or merge, in all passes."""

    def tree_size(under: range) -> int:
        return 1 + sum(map(tree_size, _branches(under)))

    trees = -(-plan.tiles.count // _tiles_per_task(plan))
    return trees * tree_size(range(_runs_per_tile(plan))) + (task_count(plan.first_pass) if plan.first_pass else 0)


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


def _runs_per_tile(plan: Plan) -> int:
    return -(-plan.blocks_per_tile // _blocks_per_task(plan))


def _tiles_per_task(plan: Plan) -> int:
    """A task's results travel in one piece, so they stay within the plan's working memory."""
    tile_bytes = prod(plan.tiles.largest) * sum(result.dtype.itemsize for result in plan.results)
    return max(1, min(_blocks_per_task(plan) // plan.blocks_per_tile, plan.working_bytes // max(1, tile_bytes)))
