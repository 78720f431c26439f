"""Jobs, and the one loop that runs those of every command, for the command line and the API alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from tensorcli.arrays import whole
from tensorcli.engine.strided import Strided
from tensorcli.errors import IntegerFormError, TensorError
from tensorcli.forking import FEWEST_ARRAYS, made_by_helpers
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.source import Source
from tensorcli.run.cpus import thread_count
from tensorcli.run.executor import ArraySink, Executor
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan

# These end one job and leave the rest of a batch to run.
JOB_FAILURES = (TensorError, MemoryError)


class Job(NamedTuple):
    """A plan with the sources that it runs on."""

    # Its place among its command's jobs, those that could not be planned included.
    number: int
    label: str
    plan: Plan
    # Those of the plan, with their coordinates and attributes if the recipient has a use for them.
    results: tuple[Result, ...]
    # The data first, then the command's other inputs.
    sources: tuple[Source, ...]
    # As in `Decoding`.
    exact_integers: bool
    # Opens the inputs and plans them again, for the given `exact_integers`. None if one setting serves for all values.
    reopen: Callable[[bool], Job] | None


class Recipient(ABC):
    """Where the results of a command's jobs go, and their failures."""

    # If so, nothing that it does can change a later job's input, and that job may be computed ahead of its turn.
    leaves_files_alone = False

    @abstractmethod
    def open_sink(self, job: Job) -> Sink:
        """The loop fills the sink, hands it to `deliver`, and closes it."""

    def deliver(self, job: Job, sink: Sink) -> None:
        sink.commit()

    def take(self, job: Job, arrays: dict[str, Strided]) -> None:
        """Takes results that are whole already."""
        with closing(self.open_sink(job)) as sink:
            if isinstance(sink, ArraySink):
                sink.arrays.update(arrays)
            else:
                for name, values in arrays.items():
                    sink.write(name, whole(values.shape), values)
            self.deliver(job, sink)

    def can_take_back(self, job: Job) -> bool:
        """Whether closing the job's sink undoes what was written to it, which is not so for a stream."""
        return True

    def fail(self, job: Job, error: Exception) -> None:
        """Returning lets the other jobs run."""
        raise error


class Gatherer(Recipient):
    """Holds each job's results, which must be small, or its failure, by the job's number."""

    leaves_files_alone = True

    def __init__(self) -> None:
        self.outcomes: dict[int, dict[str, Strided] | Exception] = {}

    def open_sink(self, job: Job) -> Sink:
        sink = ArraySink(job.results)
        self.outcomes[job.number] = sink.arrays
        return sink

    def take(self, job: Job, arrays: dict[str, Strided]) -> None:
        self.outcomes[job.number] = arrays

    def fail(self, job: Job, error: Exception) -> None:
        self.outcomes[job.number] = error


def open_executor(threads: int | str | None = None, scheduler: str | None = None) -> Executor:
    """The caller closes it."""
    if scheduler is None:
        return Executor(thread_count(threads))
    from tensorcli.run.cluster import ClusterExecutor

    return ClusterExecutor(scheduler, threads)


def run_jobs(
    jobs: Sequence[Job], executor: Executor, recipient: Recipient, monitor: Monitor, small_memory: int = 0
) -> None:
    """Where many small jobs in a row each need less than `small_memory`, they run here or in helpers, and ahead."""
    with closing(_computed_ahead(jobs, small_memory)) as computed:
        for position, job in enumerate(jobs):
            monitor.begin(job.label, position, len(jobs))
            arrays = next(computed)
            try:
                if arrays is None:
                    _run_exactly(job, executor, recipient, monitor)
                else:
                    monitor.lap("compute")
                    recipient.take(job, arrays)
            except JOB_FAILURES as error:
                recipient.fail(job, error)
            monitor.lap("write")


def _computed_ahead(jobs: Sequence[Job], memory: int) -> Generator[dict[str, Strided] | None]:
    """Each job's results, or None if it is left to the executor. No helper runs beside a large job."""
    if len(jobs) < FEWEST_ARRAYS or not memory:
        yield from [None] * len(jobs)
        return
    from tensorcli.run.small_jobs import SmallPlan, is_small

    small_plan = lru_cache(SmallPlan)

    def compute(job: Job) -> bytes | None:
        return small_plan(job.plan).compute(job.sources)

    for are_small, group in groupby(jobs, lambda job: is_small(job.plan, job.sources, memory)):
        row = list(group)
        if not are_small:
            yield from [None] * len(row)
            continue
        with closing(made_by_helpers(compute, row, FEWEST_ARRAYS)) as delivered:
            for sent, job in zip(delivered, row, strict=True):
                buffer = sent or compute(job)
                yield None if buffer is None else small_plan(job.plan).arrays(buffer)


def _run_exactly(job: Job, executor: Executor, recipient: Recipient, monitor: Monitor) -> None:
    """Integers that can have missing cells are read either as float64, with NaN for those, or as exact integers.

    Float64 rounds large values, and not every op can skip a missing integer. Only reading shows whether the job meets
    such a cell, and it then starts again in the other form.
    """
    try:
        _run(job, executor, recipient, monitor)
    except IntegerFormError:
        has_pipe = any(source.is_pipe for source in job.sources)
        may_have_written = monitor.done >= job.plan.blocks_in(job.plan.tiles.cell(0))
        if job.reopen is None or has_pipe or (may_have_written and not recipient.can_take_back(job)):
            raise
        _run(job.reopen(not job.exact_integers), executor, recipient, monitor)


def _run(job: Job, executor: Executor, recipient: Recipient, monitor: Monitor) -> None:
    with closing(recipient.open_sink(job)) as sink:
        monitor.lap("write")
        executor.run(job.plan, job.sources, sink, monitor)
        recipient.deliver(job, sink)
