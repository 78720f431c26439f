"""Jobs that are so short that setting each one up would take longer than computing it.

All of a job's results go into one buffer, which is quick to make and to send from a helper. Nothing is reported from
here: a job that fails is run again in the usual way.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

from tensorcli.arrays import UINT8
from tensorcli.engine.call import Call, Pointer
from tensorcli.engine.memory import address_of, new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.run.executor import ArraySink, Executor
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan

# A job that reads no more than this is too short for threads to share.
_MAX_INPUT_BYTES = 1 << 20
# Results are copied on their way from a helper, and several wait in memory.
_MAX_RESULT_CELLS = 1 << 10
# That of NumPy's arrays.
_ALIGNMENT = 16

# What `Call.relocatable` gives.
_RunAt = Callable[[Sequence[Pointer], int], int]


def is_small(plan: Plan, sources: Sequence[Source], memory: int) -> bool:
    """It must also need less than `memory`."""
    if plan.working_bytes >= memory or sum([source.stored_bytes() for source in sources]) > _MAX_INPUT_BYTES:
        return False
    return len(plan.results) * prod(plan.results[0].shape) <= _MAX_RESULT_CELLS


def _can_be_read_again(source: Source) -> bool:
    """Unlike a stream, or a connection that a helper would share with its parent."""
    if source.forward_only:
        return False
    return source.in_memory or (bool(source.origins) and all(os.path.isfile(each.path) for each in source.origins))


class SmallPlan:
    """Runs one plan on the sources of job after job, on one thread."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Each result's place in the buffer, as a view whose address counts from the buffer's start.
        self._places: dict[str, Strided] = {}
        self._size = 0
        for result in plan.results:
            place = self._places[result.name] = result.view_at(self._size)
            self._size += place.nbytes + -place.nbytes % _ALIGNMENT
        # What the only block takes of each source. None if each job needs a call of its own.
        self._boxes = plan.reads(plan.tiles.cell(0), 0) if plan.is_one_call else None
        # By the layouts of the inputs: a call, and the function that runs it on others for as long as it lives.
        self._calls: dict[object, tuple[Call, _RunAt]] = {}

    def compute(self, sources: Sequence[Source]) -> bytes | None:
        """The buffer for `arrays`, or None if the job is to run in the usual way."""
        if not all(map(_can_be_read_again, sources)):
            return None
        buffer = new_bytes(self._size)
        with suppress(TensorError, MemoryError):
            if not self._repeat_call(sources, buffer):
                sink = ArraySink(self._plan.results, list(self.arrays(buffer).values()))
                Executor(threads=1).run(self._plan, sources, sink, Monitor())
            return bytes(buffer)
        return None

    def arrays(self, buffer: bytes | memoryview) -> dict[str, Strided]:
        start = address_of(buffer)
        return {
            name: Strided(buffer, start + place.address, place.dtype, place.shape, place.strides)
            for name, place in self._places.items()
        }

    def _repeat_call(self, sources: Sequence[Source], buffer: memoryview) -> bool:
        """Whether a call that was made once for such inputs has filled the buffer."""
        if self._boxes is None:
            return False
        try:
            inputs = [self._plan.fetch(source, box, 1) for source, box in zip(sources, self._boxes, strict=True)]
            if (run_at := self._call_for(inputs)) is None:
                self._boxes = None
                return False
            results = Strided.over(buffer, (self._size,), UINT8)
            status = run_at([each.pointer for each in inputs] + [results.pointer] * len(self._places), 1)
            for source in sources:
                source.verify()
            return status == 0
        finally:
            for source in sources:
                source.close()

    def _call_for(self, inputs: Sequence[Any]) -> _RunAt | None:
        """None unless the plan makes one call that reads each of these where it lies, and nothing else."""
        if not all(isinstance(each, Strided) for each in inputs):
            return None
        layouts = tuple([(each.dtype, each.shape, each.strides) for each in inputs])
        if layouts not in self._calls:
            call = self._plan.call(self._plan.tiles.cell(0), 0, inputs, list(self._places.values()))
            if not isinstance(call, Call) or _owners(call.inputs) != _owners(inputs):
                return None
            self._calls[layouts] = call, call.relocatable([each.address for each in inputs])
        return self._calls[layouts][1]


def _owners(views: Sequence[Strided]) -> list[int]:
    return [id(view.owner) for view in views]
