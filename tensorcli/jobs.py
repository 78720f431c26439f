"""From a command's inputs and options to a plan and its sources, for both the command line and the API."""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from operator import attrgetter
from typing import Any, NamedTuple

from tensorcli import options
from tensorcli.arrays import FLOAT64
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.source import Source
from tensorcli.run.cpus import thread_count
from tensorcli.run.executor import Executor
from tensorcli.run.plan import Plan

# A file as `FILE`, `FILE:NAME` or `-`; a source; or anything that NumPy takes as an array.
Input = Any


class Reading(NamedTuple):
    """The options that say how inputs are read, as typed or as Python values."""

    dataset: str | None = None
    slice: Any = None
    concat: options.Axis | None = None
    stack: bool = False
    raw: bool = False

    @property
    def joins(self) -> bool:
        return self.stack or self.concat is not None


class Job(NamedTuple):
    plan: Plan
    # The data first, then the command's other inputs.
    sources: tuple[Source, ...]


def open_input(item: Input, reading: Reading, role: str) -> Source:
    """`role` is the label of an input that has no file name."""
    if isinstance(item, Source):
        return item
    if isinstance(item, str | os.PathLike):
        return read.open_source(os.fspath(item), dataset=reading.dataset, raw=reading.raw)
    if isinstance(item, float):
        return read.MemorySource(Strided.over(struct.pack("d", item), (), FLOAT64), role)
    return read.array_source(item, role)


def list_input(spec: str, reading: Reading) -> list[read.Entry]:
    """The arrays in a file, or under the name that `spec` or else `--dataset` gives."""
    return read.list_arrays(spec, dataset=reading.dataset, raw=reading.raw)


def data_items(data: Input, reading: Reading) -> list[Input]:
    """The inputs that a Python caller's `data` stands for. A list is one array, unless it is joined or names files."""
    if isinstance(data, list | tuple | Iterator) and reading.joins:
        return list(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return list(data)
    return [data]


def open_data(items: Sequence[Input], reading: Reading) -> Source:
    """The one input, or all of them joined."""
    if reading.stack and reading.concat is not None:
        raise TensorError("give --concat or --stack, not both")
    if len(items) != 1 and not (reading.joins and len(items)):
        raise TensorError(f"there are {len(items)} inputs; give one, or join several with --concat or --stack")
    sources = [
        open_input(item, reading, "the input" if len(items) == 1 else f"input {n}") for n, item in enumerate(items)
    ]
    if reading.concat is not None:
        return read.concatenated(sources, options.axis(reading.concat, sources[0].dims, sources[0].label))
    return read.stacked(sources) if reading.stack else sources[0]


# All that a planner sees of a source, but for the names in its messages.
_metadata = attrgetter("shape", "dtype", "dims", "order", "cuts", "seams", "marks_missing", "forward_only", "in_memory")


def _planned_alike(one: Source, other: Source) -> bool:
    return _metadata(one) == _metadata(other)


def prepare(
    command: str,
    data: Sequence[Input],
    others: Mapping[str, Input],
    settings: Mapping[str, Any],
    reading: Reading,
    *,
    dtype: Any = None,
    memory: int | str | None = None,
    like: Job | None = None,
) -> Job:
    """Opens the inputs and plans `command`, reading metadata only.

    `data` is joined and sliced. `others` are the command's further inputs by role (weights, bias, ...), in the order
    that its planner takes them; `settings` are the planner's own options. `like` is a job that differs in its data
    alone, whose plan serves again if the metadata agree.
    """
    sources = [open_data(data, reading), *(open_input(item, reading, f"the {role}") for role, item in others.items())]
    if reading.slice is not None:
        selection = options.selection(reading.slice)
        # The two sides of a pair are both data, unless the second only broadcasts against the first.
        both = command == "cosine" and sources[0].shape == sources[1].shape
        sources[: 1 + both] = [read.sliced(source, selection) for source in sources[: 1 + both]]
    if like and all(map(_planned_alike, sources, like.sources)):
        return Job(like.plan, tuple(sources))
    planner = getattr(import_module(f"tensorcli.ops.{command}"), f"plan_{command}")
    plan = planner(*sources, **settings, dtype=options.dtype(dtype), memory=options.memory(memory))
    return Job(plan, tuple(sources))


def factor_input(factor: Input) -> Input:
    """A contrast factor given as text is a number if it reads as one, and otherwise a file."""
    if not isinstance(factor, str):
        return factor
    # With a decimal comma it is still meant as a number.
    if options.as_number(factor.replace(",", ".")) is not None:
        return options.number(factor, "--factor")
    return factor


def open_executor(threads: int | str | None = None, scheduler: str | None = None) -> Executor:
    """The caller closes it."""
    if scheduler is None:
        return Executor(thread_count(threads))
    from tensorcli.run.cluster import ClusterExecutor

    return ClusterExecutor(scheduler, threads)
