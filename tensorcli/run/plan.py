"""What a command hands to an executor."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from tensorcli.arrays import Box
from tensorcli.engine.call import Accumulator, Work
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.source import Source
from tensorcli.run.grid import Grid


class Tiling(TypedDict):
    """The fields of a `Plan` that say how its results are cut, for the kinds of plan that share a way of cutting."""

    results: tuple[Result, ...]
    tiles: Grid
    working_bytes: int


class Pass(NamedTuple):
    """A plan to run once over a job's sources, and where its results go."""

    plan: Plan
    sink: Sink


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(ABC):
    """A job's work, cut up from its inputs' metadata alone. It holds no data and no source.

    The results are made tile by tile. Each tile takes its blocks in order; a block is one read of each
    source. None of the cuts depends on the number of threads or workers.
    """

    results: tuple[Result, ...]
    # The grid of the results that its blocks compute, which all have one shape.
    tiles: Grid
    # The most that any tile has.
    blocks_per_tile: int = 1
    # The most that one block and one tile hold in memory, together.
    working_bytes: int
    # Floating-point operations in all, for jobs that are bound by those and not by memory.
    flops: int = 0

    @property
    def pass_count(self) -> int:
        """How often it usually reads its sources."""
        return 1

    @property
    def is_one_call(self) -> bool:
        """Whether the `call` for its only block gives all its results."""
        return self.pass_count * self.tiles.count * self.blocks_per_tile == 1

    def passes(self, sink: Sink, threads: int) -> Iterator[Pass]:
        """What to run so that `sink` gets the results. Each pass is over before the next is asked for."""
        yield Pass(self, sink)

    def blocks_in(self, tile: Box) -> int:
        return self.blocks_per_tile

    @property
    def takes_deferred(self) -> bool:
        """Whether `call` takes what `Source.defer` gives, and so computes such values in its own pass over them."""
        return False

    def fetch(self, source: Source, box: Box, threads: int) -> Any:
        """A source's values in the form that `call` takes."""
        return source.defer(box, threads) if self.takes_deferred else source.read(box, threads)

    @abstractmethod
    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        """What the block needs of each source. One pass of several may leave out the last sources."""

    @abstractmethod
    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Work:
        """The engine call that takes a block, whose values are `inputs`, into the tile's accumulator.

        The tile's last block comes with `out`, and its call fills that instead: an array for each result, dense in the
        result's order. Work that depends on the inputs' values must be `Steps`, since a `Call` may be run again on
        other arrays.
        """

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What `--explain` shows of this kind of plan, as plain data, with the kernel under "kernel"."""

    def depends_on_order(self, axis: int) -> bool:
        """Whether reordering the first source along `axis`, counted back from -1, changes more than the rounding."""
        return True


class CombiningPlan(Plan):
    """A plan whose tiles can have several blocks, which may be taken in separate runs."""

    @abstractmethod
    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Work:
        """Combines those of consecutive runs of blocks: into a new one, or into `out` if they are all the tile's."""
