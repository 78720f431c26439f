"""A plan and its sources, pickled once on the client and unpickled once on each worker."""

import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.indexed import IndexedSource
from tensorcli.formats.source import Source
from tensorcli.run.executor import BlockRunner
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan
from tensorcli.version import __version__

# Of each input. The scheduler holds a copy, and so does every thread of every worker.
MAX_ARRAY_BYTES = 128 << 20


class _SourcePickler(pickle.Pickler):
    """Refuses large arrays before it copies them, and leaves out coordinates, since workers only compute."""

    def __init__(self, file: io.BytesIO, label: str) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._label = label
        self._array_bytes = 0

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Metadata):
            return Metadata, (item.dims, item.name)
        if isinstance(item, np.ndarray):
            self._array_bytes += item.nbytes
            self._check_size(self._array_bytes)
        elif isinstance(item, IndexedSource):
            # Pickling it loads it.
            self._check_size(prod(item.shape) * item.value_type.itemsize)
        return NotImplemented

    def _check_size(self, size: int) -> None:
        if size > MAX_ARRAY_BYTES:
            raise TensorError(
                f"{self._label}: over {MAX_ARRAY_BYTES >> 20} MiB in memory is too much to send to every worker. "
                "Save it to a file that the workers can see, or run without a scheduler"
            )


def packed(source: Source) -> bytes:
    """Raises for a source that cannot travel: a pipe, or a large array in memory."""
    file = io.BytesIO()
    _SourcePickler(file, source.label).dump(source)
    return file.getvalue()


def version_error(process: str, theirs: str, ours: str) -> TensorError:
    return TensorError(f"{process} has tensorcli {theirs}, and this is {ours}. Install {ours} there and restart it")


class Reader:
    """One thread's own copy of the sources, with whatever they have opened, indexed or last read."""

    def __init__(self, plan: Plan, sources: Sequence[Source], threads: int) -> None:
        self.sources = sources
        self.monitor = Monitor()
        self.runner = BlockRunner(plan, sources, threads, self.monitor)


class PackedJob:
    """What all the tasks of one pass depend on.

    Dask sends it to each worker once and drops it after the last task, and the readers, with their open files, go
    with it. Only the packed bytes travel.
    """

    def __init__(self, version: str, plan: bytes, sources: Sequence[bytes], threads: int) -> None:
        self.version = version
        self.threads = threads
        self._plan = plan
        self._sources = sources
        self._idle: list[Reader] = []

    @classmethod
    def of(cls, plan: Plan, sources: Sequence[Source], threads: int) -> PackedJob:
        return cls(__version__, pickle.dumps(plan), [packed(source) for source in sources], threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedJob, (self.version, self._plan, self._sources, self.threads)

    def __sizeof__(self) -> int:
        return len(self._plan) + sum(map(len, self._sources))

    @cached_property
    def plan(self) -> Plan:
        return pickle.loads(self._plan)

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Lends a reader that no other task is using. One that has failed is not lent again."""
        try:
            reader = self._idle.pop()
        except IndexError:
            reader = Reader(self.plan, [pickle.loads(source) for source in self._sources], self.threads)
        try:
            yield reader
        except BaseException:
            for source in reader.sources:
                source.close()
            raise
        self._idle.append(reader)
