"""Split over workers and combine: puts any single-threaded formulation on all cores, block by block."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.jobs import Job, Shape
from benchmarks.peers import partials, tiling
from benchmarks.peers.result_types import result_types
from benchmarks.peers.workers import Workers


def block_job(job: Job, block_shape: Shape) -> Job:
    """What the formulation computes on a full block."""
    return tiling.part(_work(job, block_shape), block_shape)


def _work(job: Job, block_shape: Shape) -> Job:
    if job.command == "reduce" and tiling.cuts_groups(job, block_shape):
        return partials.partial_job(job)
    return job


class Split:
    """A function of a job's inputs. Those that are cut may be anything that gives an array for a tuple of slices.

    `formulate` gives the function for the job of one block. `adopt` prepares a block's array for that function.
    """

    def __init__(
        self,
        job: Job,
        block_shape: Shape,
        formulate: Callable[[Job], Callable[..., Any]],
        adopt: Callable[[np.ndarray], Any],
        workers: Workers,
    ) -> None:
        work = _work(job, block_shape)
        blocks = list(tiling.blocks(job, block_shape))
        self._job = job
        self._adopt = adopt
        self._workers = workers
        self._ops = work.ops
        self._types = result_types(work)
        self._cut_count = tiling.cut_input_count(job)
        self._folded = tiling.cuts_groups(job, block_shape)
        self._functions = {shape: formulate(tiling.part(work, shape)) for shape in {block.shape for block in blocks}}
        self._takes_out = all("out" in inspect.signature(each).parameters for each in self._functions.values())
        # Each worker takes one run of blocks, so that it reads memory in order.
        bounds = [len(blocks) * worker // workers.count for worker in range(workers.count + 1)]
        self._shares = [blocks[start:stop] for start, stop in itertools.pairwise(bounds)]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        return self._fold(inputs) if self._folded else self._assemble(inputs)

    def _assemble(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """Each block gives its own part of the results."""
        shape = self._job.result_shape
        results = [self._workers.empty(shape, dtype) for dtype in self._types]

        def work(worker: int) -> None:
            for block, function, arguments in self._tasks(worker, inputs):
                if self._takes_out and not block.crop and (out := results[0][block.target]).flags.c_contiguous:
                    function(*arguments, out=out)
                    continue
                for result, values in zip(results, as_arrays(function(*arguments)), strict=True):
                    result[block.target] = values[block.crop] if block.crop else values

        self._workers.run(work)
        return results

    def _fold(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """Each worker folds its blocks into totals of its own, which are then folded together."""
        job = self._job
        folds = [np.logical_and] if job.command == "compare" else [partials.FOLDS[op] for op in self._ops]
        totals = [self._workers.empty((self._workers.count, *job.result_shape), dtype) for dtype in self._types]

        def work(worker: int) -> None:
            for fold, total in zip(folds, totals, strict=True):
                total[worker] = partials.identity(fold, total.dtype.name)
            for block, function, arguments in self._tasks(worker, inputs):
                for fold, total, values in zip(folds, totals, as_arrays(function(*arguments)), strict=True):
                    running = total[worker, *block.target, ...]
                    fold(running, values, out=running, casting="unsafe")

        self._workers.run(work)
        results = [fold.reduce(total, dtype=total.dtype) for fold, total in zip(folds, totals, strict=True)]
        if job.command == "compare":
            return results
        return partials.finish(job.ops, dict(zip(self._ops, results, strict=True)), job.group_size)

    def _tasks(self, worker: int, inputs: Sequence[Any]) -> Iterator[tuple[tiling.Block, Callable[..., Any], list]]:
        cut = inputs[: self._cut_count]
        whole = [self._adopt(each) for each in inputs[self._cut_count :]]
        for block in self._shares[worker]:
            yield block, self._functions[block.shape], [self._adopt(each[block.source]) for each in cut] + whole


def as_arrays(returned: Any) -> Iterator[np.ndarray]:
    return map(np.asarray, returned if isinstance(returned, tuple | list) else [returned])
