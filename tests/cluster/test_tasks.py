import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
from planning import job_of_command

from tensorcli.commands.convert import Convert
from tensorcli.commands.reduce import Reduce
from tensorcli.formats.read import array_source
from tensorcli.run.cluster import task_count
from tensorcli.run.cluster.tasks import FAN_IN, tasks_of


def stored(*shape):
    """A source of any size that is planned as a file is."""
    source = array_source(np.broadcast_to(np.float32(0), shape), "x")
    source.in_memory, source.order = False, tuple(range(len(shape)))
    return source


@pytest.mark.parametrize("rows", [0, 1, 70, 333, 1100, 9000])
@pytest.mark.parametrize(("width", "axes"), [(1000, None), (1000, 0), (1000, 1), (100_000, 0)])
def test_tasks_cover_each_block_once_and_in_order(rows, width, axes):
    plan = job_of_command(Reduce(stored(rows, width), "std", axes, memory="1M")).plan
    tasks, uncombined, finished = list(tasks_of(plan)), {}, []
    for task in tasks:
        if task.combines:
            combined = [uncombined.pop(number) for number in task.combines]
            assert 2 <= len(combined) <= FAN_IN
            assert {each.tiles for each in combined} == {task.tiles}
            assert list(chain(*(each.blocks for each in combined))) == list(task.blocks)
        if task.gives_results(plan):
            finished += task.tiles
        else:
            assert len(task.tiles) == 1 and task.blocks
            uncombined[task.number] = task
        assert len(uncombined) <= 4 * FAN_IN
    assert not uncombined
    assert finished == list(range(plan.tiles.count))
    assert task_count(plan) == len(tasks)


@pytest.mark.parametrize(("frames", "fewest", "most"), [(4096, 32, 64), (4_000_000, 3000, 6000)])
def test_tasks_are_few_but_enough(frames, fewest, most):
    plan = job_of_command(Reduce(stored(frames, 512, 512), "mean,std", axes=0)).plan
    assert fewest <= task_count(plan) <= most


def test_results_of_a_task_fit_the_working_memory():
    plan = job_of_command(Convert(stored(100_000, 1000), memory="1M")).plan
    tile_bytes = np.prod(plan.tiles.largest) * 4
    assert all(len(task.tiles) * tile_bytes <= plan.working_bytes for task in tasks_of(plan))


def test_counting_tasks_does_not_import_dask():
    script = "import sys, tensorcli.run.cluster; sys.exit(bool({'dask', 'distributed'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)
