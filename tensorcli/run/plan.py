"""What a command hands to an executor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from tensorcli.arrays import Box
from tensorcli.engine.call import Accumulator, Call, Work
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result
from tensorcli.run.grid import Grid


class Tiling(TypedDict):
    """The fields of a `Plan` that say how its results are cut, for the kinds of plan that share a way of cutting."""

    results: tuple[Result, ...]
    tiles: Grid
    working_bytes: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(ABC):
    """A job's work, cut up from its inputs' metadata alone. It holds no data and no source.

    The results are made tile by tile. Each tile takes the same number of blocks, in order; a block is one read of each
    source. None of the cuts depends on the number of threads or workers.
    """

    results: tuple[Result, ...]
    # The results' own grid: they all have one shape.
    tiles: Grid
    blocks_per_tile: int = 1
    # The most that one block and one tile hold in memory, together.
    working_bytes: int
    # Floating-point operations in all, for jobs that are bound by those and not by memory.
    flops: int = 0
    # Runs beforehand on the first source. Its results, which are small, are then appended to the sources.
    first_pass: "Plan | None" = None

    @property
    def takes_deferred(self) -> bool:
        """Whether `call` takes what `Source.defer` gives, and so computes such values in its own pass over them."""
        return False

    @abstractmethod
    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        """What the block needs of each source."""

    @abstractmethod
    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Work:
        """The engine call that takes a block, whose values are `inputs`, into the tile's accumulator.

        The tile's last block comes with `out`, and its call fills that instead: an array for each result, dense in the
        result's order. The call's arrays are views of `inputs` and then of `out`, in the same order.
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
    def combine(self, tile: Box, accumulators: Sequence[Accumulator], out: Sequence[Strided] | None) -> Call:
        """Combines those of consecutive runs of blocks: into a new one, or into `out` if they are all the tile's."""
