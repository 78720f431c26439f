"""What runs on a worker. A task changes none of its arguments, so Dask may repeat it anywhere."""

import os
import platform
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

from tensorcli.arrays import Box, box_shape
from tensorcli.engine.call import Accumulator
from tensorcli.engine.core import instruction_set
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.run.cluster.packed_job import PackedJob, version_error
from tensorcli.run.cluster.tasks import Task
from tensorcli.run.cpus import thread_count
from tensorcli.run.plan import CombiningPlan, Plan
from tensorcli.urls import is_url
from tensorcli.version import __version__


class Outcome(NamedTuple):
    accumulator: Accumulator | None
    # For each tile, an array for each result; empty if the task gives an accumulator.
    tiles: list[list[Strided]]
    # These include the tasks that were combined.
    read_seconds: float
    compute_seconds: float


def abilities() -> tuple[int, str]:
    """The CPUs that this worker may use, and its kernels."""
    return thread_count(None), instruction_set()


def perform(job: PackedJob, task: Task, *combined: Outcome) -> Outcome:
    # A worker that joined during the run has not been asked for its version.
    if job.version != __version__:
        raise version_error(f"a worker on {platform.node()}", __version__, job.version)
    return _combine(job, task, combined) if combined else _read(job, task)


def _read(job: PackedJob, task: Task) -> Outcome:
    plan = job.plan
    accumulator = None
    tiles = []
    with job.reader() as reader:
        reader.monitor.lap("open")
        before = dict(reader.monitor.seconds)
        for tile in map(plan.tiles.cell, task.tiles):
            try:
                if task.gives_results(plan):
                    tiles.append(_empty_results(plan, tile))
                    reader.runner.run(tile, range(plan.blocks_in(tile)), tiles[-1])
                else:
                    accumulator = reader.runner.run(tile, task.blocks, None)
            except TensorError as error:
                _blame_unseen_file(error, reader.sources)
                raise
        return Outcome(
            accumulator, tiles, *(reader.monitor.seconds[stage] - before[stage] for stage in ("read", "compute"))
        )


def _combine(job: PackedJob, task: Task, combined: Sequence[Outcome]) -> Outcome:
    plan = job.plan
    start = perf_counter()
    assert isinstance(plan, CombiningPlan)
    tile = plan.tiles.cell(task.tiles[0])
    out = _empty_results(plan, tile) if task.gives_results(plan) else None
    accumulator = plan.combine(tile, [outcome.accumulator for outcome in combined if outcome.accumulator], out).run(
        job.threads
    )
    read_seconds = sum(outcome.read_seconds for outcome in combined)
    compute_seconds = sum(outcome.compute_seconds for outcome in combined) + perf_counter() - start
    return Outcome(accumulator, [out] if out else [], read_seconds, compute_seconds)


def _empty_results(plan: Plan, tile: Box) -> list[Strided]:
    return [Strided.empty(box_shape(tile), result.dtype, result.order) for result in plan.results]


def _blame_unseen_file(error: TensorError, sources: Sequence[Source]) -> None:
    """The client could open every file, so one that is out of reach here needs another fix than it would there."""
    message = str(error)
    for source in sources:
        for path, _ in source.origins:
            if message.startswith(f"{path}:") and not is_url(path) and not os.access(path, os.R_OK):
                raise TensorError(
                    f"{message}, on a worker on {platform.node()}. "
                    "Put the file on a shared file system, where every worker can read it at this path"
                ) from None
