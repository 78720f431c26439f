"""Runs a plan's blocks in this process, and is the base of the executor that runs them on a cluster."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from tensorcli.arrays import Box, box_shape, box_size, number_of
from tensorcli.engine import elementwise
from tensorcli.engine.call import Accumulator
from tensorcli.engine.core import ResultOverflow
from tensorcli.engine.memory import new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.sink import COPY, Result, Sink
from tensorcli.formats.source import Source
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan

# With fewer, loading a thread pool takes about as long as writing behind saves.
_FEWEST_TILES_TO_OVERLAP = 4


class ArraySink(Sink):
    """Gathers whole results in memory: in new arrays, or in the given ones, which are dense in the results' order."""

    def __init__(self, results: Sequence[Result], arrays: Sequence[Strided] = ()) -> None:
        arrays = arrays or [Strided.empty(result.shape, result.dtype, result.order) for result in results]
        self.arrays = {result.name: array for result, array in zip(results, arrays, strict=True)}

    def write(self, name: str, box: Box, values: Strided) -> None:
        # The executor computes a tile in its place in these arrays if it can.
        if values.owner is not self.arrays[name].owner:
            elementwise.copy(self.arrays[name].part(box), values)


class BlockRunner:
    """Reads blocks and computes them. A source that is asked for the same box again, as weights are, is read once."""

    def __init__(self, plan: Plan, sources: Sequence[Source], threads: int, monitor: Monitor) -> None:
        self._plan = plan
        self._sources = sources
        self._threads = threads
        self._monitor = monitor
        # The latest box and values of each source, by its position.
        self._latest: dict[int, tuple[Box, Any]] = {}

    def run(self, tile: Box, blocks: range, out: Sequence[Strided] | None) -> Accumulator | None:
        """Takes a run of the tile's blocks into an accumulator, or, if they are all its blocks, into `out`."""
        accumulator = None
        for block in blocks:
            self._read(tile, block)
            self._monitor.lap("read")
            try:
                accumulator = self._compute(tile, block, accumulator, out if block == blocks[-1] else None)
            finally:
                # A file that changed under the engine explains a failure, and makes a success worthless.
                for source in self._sources:
                    source.verify()
            self._monitor.lap("compute")
            self._monitor.advance(1)
        return accumulator

    def _read(self, tile: Box, block: int) -> None:
        for position, box in enumerate(self._plan.reads(tile, block)):
            if position in self._latest and self._latest[position][0] == box:
                continue
            # The old values go first, so that two blocks are never in memory together.
            self._latest.pop(position, None)
            self._latest[position] = box, self._plan.fetch(self._sources[position], box, self._threads)

    def _compute(
        self, tile: Box, block: int, earlier: Accumulator | None, out: Sequence[Strided] | None
    ) -> Accumulator | None:
        inputs = [self._latest[position][1] for position in sorted(self._latest)]
        return self._plan.call(tile, block, inputs, out).run(self._threads, earlier)


class TileWriter:
    """Gives the engine room for each tile, and hands the finished tile to the sink."""

    def __init__(self, results: Sequence[Result], sink: Sink) -> None:
        self._results = results
        self._sink = sink
        # By the results' names. They serve every tile, because fresh memory costs page faults.
        self._buffers: dict[str, memoryview] = {}

    def room_for(self, tile: Box) -> list[Strided]:
        return [self._room(result, tile) for result in self._results]

    def write(self, tile: Box, out: Sequence[Strided]) -> None:
        for result, values in zip(self._results, out, strict=True):
            self._sink.write(result.name, tile, values)

    def flush(self) -> None:
        """Returns once the sink has taken every tile, or raises what it raised."""

    def close(self) -> None:
        """After this, nothing uses the sink."""

    def _room(self, result: Result, tile: Box) -> Strided:
        """The tile's own place in a result in memory, if it is dense there, and otherwise a buffer."""
        if isinstance(self._sink, ArraySink):
            place = self._sink.arrays[result.name].part(tile)
            if place.is_dense(result.order):
                return place
        size = box_size(tile) * result.dtype.itemsize
        if result.name not in self._buffers or len(self._buffers[result.name]) < size:
            self._buffers[result.name] = new_bytes(size)
        return Strided.over(self._buffers[result.name], box_shape(tile), result.dtype, result.order)


class Executor:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def run(self, plan: Plan, sources: Sequence[Source], sink: Sink, monitor: Monitor) -> None:
        """Computes the plan and writes every tile to `sink`.

        The sources are closed afterwards. Committing the sink is left to the caller.
        """
        sources = list(sources)
        monitor.expected += block_count(plan)
        try:
            for position, source in enumerate(sources):
                if source.forward_only and not _reads_forward(plan, position, source):
                    sources[position] = self._random_access(source)
                    monitor.lap("read")
            for position, decodings in copied_first(plan, sources).items():
                sources[position] = self._unchunked(sources[position], decodings, plan.working_bytes, monitor)
                monitor.lap("read")
            for each in plan.passes(sink, self.threads):
                # A job may take more passes than usual.
                monitor.expected = max(monitor.expected, monitor.done + block_count(each.plan))
                self._run_pass(each.plan, sources, each.sink, monitor)
            monitor.advance(monitor.expected - monitor.done)
        except ResultOverflow as overflow:
            result = plan.results[overflow.position]
            cause = f"a value of {result.name} does not fit {result.dtype}"
            if sources[0].has_missing_marker:
                cause += ", or all its cells are missing"
            elif sources[0].marks_missing and result.dtype.kind != "f":
                cause += ", or is missing, which no integer can show"
            fix = "use --dtype float64, or --saturate" if result.name == COPY else "use --dtype float64"
            raise TensorError(f"{sources[0].label}: {cause}; {fix}") from None
        finally:
            for source in sources:
                source.close()

    def facts(self) -> dict[str, Any]:
        """What `--bench` shows of where the work runs, if that is not here."""
        return {}

    def close(self) -> None:
        """Gives back whatever the executor started."""

    def _random_access(self, stream: Source) -> Source:
        """A source to use in place of a stream that the plan does not read in order."""
        return read.spooled(stream)

    def _unchunked(self, source: Source, decodings: float, memory: int, monitor: Monitor) -> Source:
        """A source to use in place of one whose chunks the plan would decode this often."""
        from tensorcli.run.spooling import unchunked

        return source.through_copy(lambda stored: unchunked(stored, decodings, memory, self.threads, monitor))

    def _run_pass(self, plan: Plan, sources: Sequence[Source], sink: Sink, monitor: Monitor) -> None:
        """Computes the plan's tiles in order, and hands each to the sink."""
        runner = BlockRunner(plan, sources, self.threads, monitor)
        with closing(self._tile_writer(plan, sink)) as writer:
            for tile in map(plan.tiles.cell, range(plan.tiles.count)):
                out = writer.room_for(tile)
                runner.run(tile, range(plan.blocks_in(tile)), out)
                writer.write(tile, out)
                monitor.lap("write")
            writer.flush()

    def _tile_writer(self, plan: Plan, sink: Sink) -> TileWriter:
        if self.threads > 1 and plan.tiles.count >= _FEWEST_TILES_TO_OVERLAP and sink.can_write_behind:
            from tensorcli.run.write_behind import WriteBehind

            with suppress(RuntimeError):
                return WriteBehind(plan.results, sink)
        return TileWriter(plan.results, sink)


def copied_first(plan: Plan, sources: Sequence[Source]) -> dict[int, float]:
    """As `often_decoded`, which most jobs need not load."""
    if not any(source.is_chunked for source in sources):
        return {}
    from tensorcli.run.rereading import often_decoded

    return often_decoded(plan, sources)


def block_count(plan: Plan) -> int:
    """At most so many, in the usual number of passes."""
    return plan.pass_count * plan.tiles.count * plan.blocks_per_tile


def _reads_forward(plan: Plan, position: int, source: Source) -> bool:
    """Whether a stream can serve the plan: no read starts before the one before it, or is mostly gaps."""
    if plan.pass_count > 1:
        return False
    previous_first = 0
    for tile in map(plan.tiles.cell, range(plan.tiles.count)):
        for block in range(plan.blocks_in(tile)):
            box = plan.reads(tile, block)[position]
            size = box_size(box)
            if size == 0:
                continue
            first = _stored_index(source, [span[0] for span in box])
            last = _stored_index(source, [span[-1] for span in box])
            if first < previous_first or last - first >= 2 * size:
                return False
            previous_first = first
    return True


def _stored_index(source: Source, position: Sequence[int]) -> int:
    """How many elements come before this one in the source's storage."""
    return number_of([position[axis] for axis in source.order], [source.shape[axis] for axis in source.order])
