"""One pass's tasks on the scheduler. Dask places them, and repeats those that a dead worker took with it."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from math import prod
from typing import Any
from uuid import uuid4

from dask import task_spec
from distributed import KilledWorker

from tensorcli.engine.core import ResultOverflow
from tensorcli.errors import TensorError
from tensorcli.run.cluster.connection import Connection, without_dask_warnings
from tensorcli.run.cluster.packed_job import PackedJob
from tensorcli.run.cluster.task_runner import Outcome, perform
from tensorcli.run.cluster.tasks import Task
from tensorcli.run.cluster.workers import Workers
from tensorcli.run.plan import Plan

_CHECK_S = 0.25
# Larger results are several times quicker to fetch from the workers than through the scheduler.
_RELAYED_BYTES = 16 << 20


class Graph:
    """Dask keeps a value while it has a future or a task needs it, so each future is held no longer than it must be."""

    def __init__(self, connection: Connection, workers: Workers, plan: Plan, job: PackedJob) -> None:
        self._connection = connection
        self._workers = workers
        self._plan = plan
        self._job = job
        # Dask spreads tasks of one kind over the cluster once there are more than two for each slot. Before that it
        # would put them all on the worker that holds the packed job, so the first ones are placed here.
        self._first_places = iter(2 * workers.slot_addresses())
        self._token = uuid4().hex
        self._is_bulky = sum(prod(result.shape) * result.dtype.itemsize for result in plan.results) > _RELAYED_BYTES
        self._job_future: Any = None
        # By task number: accumulators that no submitted task combines yet, and tasks that `wait` is yet to see.
        self._uncombined: dict[int, Any] = {}
        self._unseen: dict[int, Any] = {}

    def submit(self, tasks: Sequence[Task]) -> None:
        """Earlier submissions run first."""
        if self._job_future is None:
            # A large packed job draws a warning.
            with without_dask_warnings():
                self._connection.call(self._submit(tasks))
        else:
            self._connection.call(self._submit(tasks))

    def wait(self, task: Task) -> Outcome | None:
        """For a task that reads or gives results. Only results are fetched: accumulators stay on the workers."""
        return self._connection.call(self._wait(task))

    def close(self) -> None:
        """Cancels what has not run."""
        with suppress(TensorError):
            self._connection.call(self._release())

    def _key(self, task: Task) -> tuple[str, int]:
        return f"tensorcli-{'combine' if task.combines else 'read'}-{self._token}", task.number

    async def _submit(self, tasks: Sequence[Task]) -> None:
        if self._job_future is None:
            # In the graph and not scattered, so that it outlives the worker that holds it.
            key = f"tensorcli-job-{self._token}"
            [self._job_future] = self._submit_graph({key: task_spec.DataNode(key, self._job)}, worker=None)

        keys = {task.number: self._key(task) for task in tasks}
        # The tasks that may run anywhere come last, since none may be submitted before those that it combines.
        graphs: dict[str | None, dict[Any, Any]] = {}
        unplaced: dict[Any, Any] = {}
        for task in tasks:
            combined = [keys.get(number) or self._uncombined[number].key for number in task.combines]
            job, *outcomes = map(task_spec.TaskRef, [self._job_future.key, *combined])
            worker = None if task.combines else next(self._first_places, None)
            graph = unplaced if worker is None else graphs.setdefault(worker, {})
            graph[keys[task.number]] = task_spec.Task(keys[task.number], perform, job, task, *outcomes)
        if unplaced:
            graphs[None] = unplaced
        futures = {future.key: future for worker in graphs for future in self._submit_graph(graphs[worker], worker)}

        for task in tasks:
            future = futures[keys[task.number]]
            for number in task.combines:
                del self._uncombined[number]
            if not task.gives_results(self._plan):
                self._uncombined[task.number] = future
            if task.gives_results(self._plan) or not task.combines:
                self._unseen[task.number] = future

    def _submit_graph(self, graph: dict[Any, Any], worker: str | None) -> list[Any]:
        """The futures of all its tasks. They prefer `worker`, and run elsewhere if it is busy or gone."""
        placement = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        return self._connection.client.get(graph, list(graph), sync=False, fifo_timeout=0, **placement)

    async def _wait(self, task: Task) -> Outcome | None:
        finishing, watching = asyncio.create_task(self._finish(task)), asyncio.create_task(self._workers.watch())
        try:
            while not (finishing.done() or watching.done()):
                # Either may be stuck in redialling a scheduler that the client knows to be gone.
                self._connection.check()
                await asyncio.wait([finishing, watching], timeout=_CHECK_S, return_when=asyncio.FIRST_COMPLETED)
            return (finishing if finishing.done() else watching).result()
        finally:
            finishing.cancel()
            watching.cancel()

    async def _finish(self, task: Task) -> Outcome | None:
        client, future = self._connection.client, self._unseen[task.number]
        try:
            await future.exception()
            outcome = None
            # Fetching a task that failed raises its error.
            if task.gives_results(self._plan) or future.status in ("error", "cancelled"):
                outcome = await client.gather(future, direct=self._is_bulky and await self._workers.in_reach())
        except (TensorError, ResultOverflow) as error:
            raise error.with_traceback(None) from None
        except Exception as error:
            raise self._explained(error, future) from error
        del self._unseen[task.number]
        return outcome

    def _explained(self, error: Exception, future: Any) -> TensorError:
        if isinstance(error, KilledWorker):
            return TensorError(
                f"a task was tried on several workers and each died, the last at {error.last_worker.address}. "
                "See their logs; if they ran out of memory, lower --memory or give them fewer threads"
            )
        if isinstance(error, MemoryError):
            return TensorError("a worker ran out of memory. Lower --memory, or give the workers fewer threads")
        if isinstance(error, CancelledError) or future.status != "error":
            return self._connection.lost()
        return TensorError(f"a task failed on the cluster with {type(error).__name__}: {error}. See the workers' logs")

    async def _release(self) -> None:
        # An exception's traceback can keep a future alive, so they are not left to the collector.
        for future in [*self._unseen.values(), *self._uncombined.values(), self._job_future]:
            if future is not None:
                future.release()
