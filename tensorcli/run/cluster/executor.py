"""The executor that hands a plan's tasks to Dask and writes their results as they come."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tensorcli.errors import TensorError
from tensorcli.formats.sink import Sink
from tensorcli.formats.source import Source
from tensorcli.run.cluster.packed_job import PackedJob
from tensorcli.run.cluster.tasks import Task, tasks_of
from tensorcli.run.cpus import thread_count
from tensorcli.run.executor import Executor
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan

if TYPE_CHECKING:
    from tensorcli.run.cluster.graph import Graph

# Tasks are submitted in rounds, of one read for each worker thread, and only this many rounds ahead of the sink. That
# bounds the accumulators and results that wait on the workers, however slow the sink is.
_ROUNDS_AHEAD = 4


class ClusterExecutor(Executor):
    """`scheduler` is an address, a scheduler file or `local`.

    `threads` is the size of a local cluster. On any other it asks for engine threads in each task: one by default,
    since a worker already runs a task on each of its own threads.
    """

    def __init__(self, scheduler: str, threads: int | str | None) -> None:
        if find_spec("distributed") is None:
            raise TensorError("--scheduler needs Dask, which is not installed: pip install 'tensorcli[cluster]'")
        wanted = 1 if threads is None or scheduler == "local" else thread_count(threads)
        with ExitStack() as started:
            # It starts up while this process imports Dask.
            local = None
            if scheduler == "local":
                from tensorcli.run.cluster.local import LocalProcesses

                local = started.enter_context(closing(LocalProcesses(thread_count(threads))))
            from tensorcli.run.cluster.connection import Connection, scheduler_address
            from tensorcli.run.cluster.workers import Workers

            address, security = local.contact() if local else (scheduler_address(scheduler), None)
            self._connection = started.enter_context(closing(Connection(address, security)))
            self._workers = Workers(self._connection)
            self._started = started.pop_all()
        super().__init__(min(wanted, self._workers.cpus_per_slot))

    def facts(self) -> dict[str, Any]:
        return {
            "scheduler": self._connection.address,
            "workers": self._workers.count,
            "worker_threads": self._workers.slots,
            "threads_per_task": self.threads,
            "instruction_sets": self._workers.instruction_sets,
        }

    def close(self) -> None:
        self._started.close()

    def _random_access(self, stream: Source) -> Source:
        """A stream from a file starts again when a task goes back. A copy would cost every worker the whole input."""
        return stream

    def _unchunked(self, source: Source, decodings: float, memory: int, monitor: Monitor) -> Source:
        """The workers could not reach a temporary copy, so each task decodes the chunks that it needs part of."""
        return source

    def _run_pass(self, plan: Plan, sources: Sequence[Source], sink: Sink, monitor: Monitor) -> None:
        from tensorcli.run.cluster.graph import Graph

        job = PackedJob.of(plan, sources, self.threads)
        monitor.lap("open")
        before = monitor.seconds["compute"]
        # The workers' own seconds.
        reading = 0.0
        computing = 0.0
        with closing(Graph(self._connection, self._workers, plan, job)) as graph:
            for task in self._submitted(plan, graph):
                outcome = graph.wait(task)
                monitor.lap("compute")
                if outcome:
                    reading += outcome.read_seconds
                    computing += outcome.compute_seconds
                    for number, arrays in zip(task.tiles, outcome.tiles, strict=True):
                        for result, values in zip(plan.results, arrays, strict=True):
                            sink.write(result.name, plan.tiles.cell(number), values)
                    monitor.lap("write")
                if not task.combines:
                    monitor.advance(len(task.tiles) * len(task.blocks))
        # The stages add up to wall time, so the wait is divided as the workers' time was.
        if reading:
            share = (monitor.seconds["compute"] - before) * reading / (reading + computing)
            monitor.seconds["read"] += share
            monitor.seconds["compute"] -= share

    def _submitted(self, plan: Plan, graph: Graph) -> Iterator[Task]:
        """The tasks that read or give results, in order, each once the rounds after it are on their way too."""
        ahead: deque[list[Task]] = deque()
        for tasks in self._rounds(plan):
            graph.submit(tasks)
            ahead.append([task for task in tasks if not task.combines or task.gives_results(plan)])
            if len(ahead) == _ROUNDS_AHEAD:
                yield from ahead.popleft()
        for tasks in ahead:
            yield from tasks

    def _rounds(self, plan: Plan) -> Iterator[list[Task]]:
        tasks: list[Task] = []
        reads = 0
        for task in tasks_of(plan):
            if not task.combines:
                if reads >= max(1, self._workers.slots):
                    yield tasks
                    tasks = []
                    reads = 0
                reads += 1
            tasks.append(task)
        if tasks:
            yield tasks
