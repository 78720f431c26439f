"""What an op hands to an executor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, dataclass_transform

from tensorcli.arrays import Box
from tensorcli.engine.call import Call, State
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result
from tensorcli.run.grid import Grid


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Frozen:
    """Subclasses are frozen dataclasses, but for the milliseconds that making one adds to every command's start."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a plan cannot be changed")


class Plan(_Frozen, ABC):
    """A job, cut up from its inputs' metadata alone. It holds no data and no source.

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
    first: "Plan | None" = None

    @abstractmethod
    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        """What the block needs of each source."""

    @abstractmethod
    def call(self, tile: Box, block: int, inputs: Sequence[Strided], out: Sequence[Strided] | None) -> Call:
        """The work of taking a block into the tile's state, on views of `inputs` and then `out`, in their order.

        The tile's last block comes with `out` to fill instead: an array for each result, dense in the result's order.
        """

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What `--explain` shows of this kind of plan, as plain data, with the kernel under "kernel"."""


class MergingPlan(Plan):
    """A plan whose tiles can have several blocks, which may be taken in separate runs."""

    @abstractmethod
    def merge(self, tile: Box, states: Sequence[State], out: Sequence[Strided] | None) -> Call:
        """Joins the states of consecutive runs of blocks into a new state, or into `out` if they are all the tile's."""
