"""What the executor needs of an output."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from tensorcli.arrays import Box, Cuts, Dims, DType, Shape
from tensorcli.engine.strided import Strided


class Result(NamedTuple):
    """One array that a plan produces, and the tiles that it arrives in."""

    name: str
    shape: Shape
    dtype: DType
    dims: Dims
    # The tiles are the cells of this grid. Each arrives once; an empty result has none.
    cuts: Cuts
    # The order in which the grid is walked, slowest axis first. A tile's values usually lie in memory this way too.
    order: tuple[int, ...]


class Sink(ABC):
    """Takes the tiles of one plan's results. Nothing shows under an output's name before `commit`."""

    @abstractmethod
    def write(self, name: str, box: Box, values: Strided) -> None:
        """Takes one tile, with any strides. The caller may reuse `values` afterwards. Results' tiles interleave."""

    def commit(self) -> None:  # noqa: B027
        """Publishes the results, all of whose tiles have been written."""

    def close(self) -> None:  # noqa: B027
        """Removes whatever was not committed. Always called, once."""
