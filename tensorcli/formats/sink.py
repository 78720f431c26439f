"""Sinks: the interface through which the executor hands over results."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from tensorcli.arrays import Box, Cuts, Dims, DType, Shape, dense_strides, widest_gap
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata

# The name of the result that holds its input's own values.
COPY = "data"


class Result(NamedTuple):
    """Describes one array that a plan produces. Its values arrive later, tile by tile."""

    name: str
    shape: Shape
    dtype: DType
    # A plan gives only the dimensions' names. Its command says what becomes of the coordinates and attributes.
    metadata: Metadata
    # Where one tile ends and the next begins, on each axis. Each tile arrives once; an empty result has no tiles.
    cuts: Cuts
    # The order in which tiles arrive, as axes from slowest to fastest. A tile's values usually lie in memory in this
    # order too.
    order: tuple[int, ...]

    @property
    def dims(self) -> Dims:
        return self.metadata.dims

    @property
    def tile_shape(self) -> Shape:
        """The greatest length of any tile along each axis."""
        return tuple(map(widest_gap, self.cuts))

    def view_at(self, address: int) -> Strided:
        """All its values, dense in its order, as a view with no memory behind it. A relocatable call takes these."""
        return Strided(
            None, address, self.dtype, self.shape, dense_strides(self.shape, self.dtype.itemsize, self.order)
        )

    @property
    def heading(self) -> str:
        """What a table calls it. A copy is still the array that it was."""
        return self.metadata.name or self.name if self.name == COPY else self.name


class Sink(ABC):
    """Receives the results of one plan, tile by tile.

    The executor calls `write` for each tile, `commit` if all went well, and `close` in any case. Nothing appears under
    an output file's name before `commit`.
    """

    @property
    def can_write_behind(self) -> bool:
        """Whether `write` may run on another thread, beside the reading of the next tile.

        Ctrl-C cannot interrupt it there, so it must never wait for a pipe, nor do more than a few tiles' work. It must
        not read any input either.
        """
        return False

    @abstractmethod
    def write(self, name: str, box: Box, values: Strided) -> None:
        """Takes the tile at `box` of the result called `name`.

        `values` may have any strides, and a narrower type than the sink was opened for. The caller may overwrite it
        once this returns. The tiles of different results may arrive interleaved.
        """

    def commit(self) -> None:  # noqa: B027
        """Publishes the results. It is called only after every tile has been written."""

    def close(self) -> None:  # noqa: B027
        """Frees resources and discards whatever was not committed. It is always called, exactly once."""
