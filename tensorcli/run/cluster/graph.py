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

from tensorcli.engine.core import Misfit
from tensorcli.errors import TensorError
from tensorcli.run.cluster.connection import Connection, without_dask_warnings
from tensorcli.run.cluster.parcel import Parcel
from tensorcli.run.cluster.roster import Roster
from tensorcli.run.cluster.tasks import Task
from tensorcli.run.cluster.worker import Outcome, perform
from tensorcli.run.plan import Plan

_CHECK_S = 0.25
# Larger results are several times quicker to fetch from the workers than through the scheduler.
_RELAYED_BYTES = 16 << 20


class Graph:
    """Dask keeps a value while it has a future or a task needs it, so each future is held no longer than it must be."""

    def __init__(self, connection: Connection, roster: Roster, plan: Plan, parcel: Parcel) -> None:
        self._connection, self._roster, self._plan, self._parcel = connection, roster, plan, parcel
        self._token = uuid4().hex
        self._is_bulky = sum(prod(result.shape) * result.dtype.itemsize for result in plan.results) > _RELAYED_BYTES
        self._parcel_future: Any = None
        # By task number: states whose merge is yet to be submitted, and tasks that `wait` is yet to see.
        self._unmerged: dict[int, Any] = {}
        self._unseen: dict[int, Any] = {}

    def submit(self, tasks: Sequence[Task]) -> None:
        """Earlier submissions run first."""
        if self._parcel_future is None:
            # A large parcel draws a warning.
            with without_dask_warnings():
                self._connection.call(self._submit(tasks))
        else:
            self._connection.call(self._submit(tasks))

    def wait(self, task: Task) -> Outcome | None:
        """For a task that reads or gives results. Only results are fetched: states stay on the workers."""
        return self._connection.call(self._wait(task))

    def close(self) -> None:
        """Cancels what has not run."""
        with suppress(TensorError):
            self._connection.call(self._release())

    def _key(self, task: Task) -> tuple[str, int]:
        return f"tensorcli-{'merge' if task.merges else 'read'}-{self._token}", task.number

    async def _submit(self, tasks: Sequence[Task]) -> None:
        parcel_key = f"tensorcli-parcel-{self._token}"
        keys = {task.number: self._key(task) for task in tasks}
        graph: dict[Any, Any] = {}
        if self._parcel_future is None:
            # In the graph and not scattered, so that it outlives the worker that holds it.
            graph[parcel_key] = task_spec.DataNode(parcel_key, self._parcel)
        for task in tasks:
            states = [keys.get(number) or self._unmerged[number].key for number in task.merges]
            parcel, *merged = map(task_spec.TaskRef, [parcel_key, *states])
            key = keys[task.number]
            # A producer goes to the first free worker. Any other task would go where the parcel is.
            graph[key] = task_spec.Task(key, perform, parcel, task, *merged, _data_producer=not task.merges)
        futures = dict(
            zip(graph, self._connection.client.get(graph, list(graph), sync=False, fifo_timeout=0), strict=True)
        )
        self._parcel_future = futures.get(parcel_key, self._parcel_future)
        for task in tasks:
            future, gives_results = futures[keys[task.number]], task.gives_results(self._plan)
            for number in task.merges:
                del self._unmerged[number]
            if not gives_results:
                self._unmerged[task.number] = future
            if gives_results or not task.merges:
                self._unseen[task.number] = future

    async def _wait(self, task: Task) -> Outcome | None:
        finishing, watching = asyncio.create_task(self._finish(task)), asyncio.create_task(self._roster.watch())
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
                outcome = await client.gather(future, direct=self._is_bulky and await self._roster.in_reach())
        except (TensorError, Misfit) as error:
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
        for future in [*self._unseen.values(), *self._unmerged.values(), self._parcel_future]:
            if future is not None:
                future.release()
