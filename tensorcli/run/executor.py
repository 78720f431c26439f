"""Runs a plan's blocks in this process, and is the base of the executor that runs them elsewhere."""

from collections.abc import Sequence
from typing import Any

from tensorcli.arrays import Box, box_shape, box_size
from tensorcli.engine import elementwise
from tensorcli.engine.call import State
from tensorcli.engine.core import Misfit
from tensorcli.engine.memory import new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.source import Source
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan


class ArraySink(Sink):
    """Gathers whole results in memory: in `arrays` if those are given, which are dense in the results' order."""

    def __init__(self, results: Sequence[Result], arrays: Sequence[Strided] = ()) -> None:
        arrays = arrays or [Strided.empty(result.shape, result.dtype, result.order) for result in results]
        self.arrays = {result.name: array for result, array in zip(results, arrays, strict=True)}

    def write(self, name: str, box: Box, values: Strided) -> None:
        if values.owner is not self.arrays[name].owner:
            elementwise.copy(self.arrays[name].part(box), values)


class BlockRunner:
    """Reads blocks and computes them. A source that is asked for the same box again is not read again."""

    def __init__(self, plan: Plan, sources: Sequence[Source], threads: int, monitor: Monitor) -> None:
        self._plan, self._sources, self._threads, self._monitor = plan, sources, threads, monitor
        self._held: dict[int, tuple[Box, Strided]] = {}

    def run(self, tile: Box, blocks: range, out: Sequence[Strided] | None) -> State | None:
        """The state of a run of the tile's blocks; or, if they are all its blocks, its results in `out`."""
        state = None
        for block in blocks:
            for place, box in enumerate(self._plan.reads(tile, block)):
                if place not in self._held or self._held[place][0] != box:
                    self._held.pop(place, None)
                    self._held[place] = box, self._sources[place].read(box, self._threads)
            self._monitor.lap("read")
            try:
                call = self._plan.call(tile, block, self._inputs(), out if block == blocks[-1] else None)
                state = call.run(self._threads, state)
                # It would keep the block mapped during the next read.
                del call
            finally:
                for source in self._sources:
                    source.verify()
            self._monitor.lap("compute")
            self._monitor.advance(1)
        return state

    def _inputs(self) -> list[Strided]:
        return [self._held[place][1] for place in range(len(self._sources))]


class Executor:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def run(self, plan: Plan, sources: Sequence[Source], sink: Sink, monitor: Monitor) -> None:
        """Writes every tile to `sink`, which the caller commits, and closes the sources."""
        sources = list(sources)
        monitor.expected += block_count(plan)
        try:
            for place, source in enumerate(sources):
                if source.forward_only and not _reads_forward(plan, place, source):
                    sources[place] = self._random_access(source)
                    monitor.lap("read")
            if plan.first_pass:
                gathered = ArraySink(plan.first_pass.results)
                self._fill(plan.first_pass, sources[:1], gathered, monitor)
                sources += [read.MemorySource(array, name) for name, array in gathered.arrays.items()]
            self._fill(plan, sources, sink, monitor)
        except Misfit as misfit:
            raise misfit_error(plan, sources[0].label, misfit) from None
        finally:
            for source in sources:
                source.close()

    def facts(self) -> dict[str, Any]:
        """What `--bench` shows of where the work runs, if that is not here."""
        return {}

    def close(self) -> None:
        """Gives back whatever the executor started."""

    def _random_access(self, stream: Source) -> Source:
        return read.spooled(stream)

    def _fill(self, plan: Plan, sources: Sequence[Source], sink: Sink, monitor: Monitor) -> None:
        runner = BlockRunner(plan, sources, self.threads, monitor)
        spare: dict[str, memoryview] = {}
        for number in range(plan.tiles.count):
            tile = plan.tiles.cell(number)
            out = [_tile_buffer(result, tile, sink, spare) for result in plan.results]
            runner.run(tile, range(plan.blocks_per_tile), out)
            for result, values in zip(plan.results, out, strict=True):
                sink.write(result.name, tile, values)
            monitor.lap("write")


def block_count(plan: Plan) -> int:
    return plan.tiles.count * plan.blocks_per_tile + (block_count(plan.first_pass) if plan.first_pass else 0)


def misfit_error(plan: Plan, label: str, misfit: Misfit) -> TensorError:
    result = plan.results[misfit.place]
    return TensorError(f"{label}: a value of {result.name} does not fit {result.dtype}; use --dtype float64")


def _tile_buffer(result: Result, tile: Box, sink: Sink, spare: dict[str, memoryview]) -> Strided:
    """The tile's own place in a result in memory if that is dense; else a buffer, reused to spare its page faults."""
    if isinstance(sink, ArraySink) and (view := sink.arrays[result.name].part(tile)).is_dense(result.order):
        return view
    size = box_size(tile) * result.dtype.itemsize
    if result.name not in spare or len(spare[result.name]) < size:
        spare[result.name] = new_bytes(size)
    return Strided.over(spare[result.name], box_shape(tile), result.dtype, result.order)


def _reads_forward(plan: Plan, place: int, source: Source) -> bool:
    """Whether the plan reads this source in one pass, as unbroken stretches of storage that never start earlier."""
    if plan.first_pass and place == 0:
        return False
    previous = 0
    for number in range(plan.tiles.count):
        for block in range(plan.blocks_per_tile):
            box = plan.reads(plan.tiles.cell(number), block)[place]
            if size := box_size(box):
                start = last = 0
                for axis in source.order:
                    start, last = start * source.shape[axis] + box[axis][0], last * source.shape[axis] + box[axis][-1]
                if start < previous or last - start >= 2 * size:
                    return False
                previous = start
    return True
