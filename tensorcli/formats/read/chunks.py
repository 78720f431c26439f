"""The adapter for libraries that fill a box. It cuts each read along the chunks, and shares those among threads."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from tensorcli.arrays import Array, Box, DType, NumpyType, Shape, box_shape, element_type, index, stored_type
from tensorcli.engine.strided import Strided
from tensorcli.formats.read import cuts
from tensorcli.formats.read.layout import Scratch, overlap, within
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.source import Source

# A task takes small chunks up to this many bytes.
_TASK_BYTES = 512 << 10


class Run(NamedTuple):
    """Neighbouring chunks on one axis."""

    # The chunks' numbers on the axis.
    chunks: range
    # The indices, into a box's span on the axis, of the positions that lie in these chunks.
    members: range


def chunk_batches(box: Box, chunk_shape: Shape, most_chunks: int) -> Iterator[tuple[Run, ...]]:
    """Splits the chunks that `box` touches into batches, in storage order.

    A batch is a run on each axis. It has at most `most_chunks` chunks, but always at least one.
    """
    axes: list[list[Run]] = []
    for span, length in zip(reversed(box), reversed(chunk_shape), strict=True):
        if span.step > length:
            # The box skips whole chunks, so each position has a chunk to itself.
            runs = [range(position // length, position // length + 1) for position in span]
        else:
            touched = range(span[0] // length, span[-1] // length + 1)
            count = max(1, most_chunks)
            runs = [touched[first : first + count] for first in range(0, len(touched), count)]
        axes.append([Run(run, overlap(span, run.start * length, run.stop * length)) for run in runs])
        most_chunks //= len(runs[0])
    return product(*reversed(axes))


class FilledSource(Source):
    """A chunked array whose values a library supplies. A subclass implements `fill`."""

    def __init__(self, label: str, shape: Shape, dtype: DType | NumpyType, chunk_shape: Shape) -> None:
        super().__init__(label, shape, element_type(dtype, label))
        self.stored_type = stored_type(dtype, label)
        self.chunk_shape = chunk_shape
        self.cuts = tuple(map(cuts.every, chunk_shape, shape, strict=True))
        # How many chunks one call of `fill` may be given.
        self.chunks_per_task = _TASK_BYTES // max(prod(chunk_shape) * dtype.itemsize, 1)
        self._block = Scratch()

    @abstractmethod
    def fill(self, box: Box, target: Array) -> None:
        """Writes the values in `box` to `target`, which has the box's shape and any strides.

        The box is not empty, and its steps are 1. Several threads call this at once, for boxes that share no chunk.
        """

    def prepare(self, threads: int) -> int:
        """Opens whatever `fill` needs, and returns how many threads are to call that."""
        return threads

    def read(self, box: Box, threads: int) -> Strided:
        block = self._block.values(box_shape(box), self.stored_type)
        if not block.size:
            return block
        values = block.numpy()

        def fill_batch(batch: tuple[Run, ...], _slot: int) -> None:
            members = tuple(run.members for run in batch)
            self._fill_stepped(within(box, members), values[index(members)])

        run_tasks(fill_batch, chunk_batches(box, self.chunk_shape, self.chunks_per_task), self.prepare(threads))
        return block

    def close(self) -> None:
        self._block.release()

    def _fill_stepped(self, box: Box, target: Array) -> None:
        hull = tuple(range(span[0], span[-1] + 1) for span in box)
        if hull == box:
            self.fill(hull, target)
            return
        values = Strided.empty(box_shape(hull), self.stored_type).numpy()
        self.fill(hull, values)
        target[...] = values[tuple(slice(None, None, span.step) for span in box)]
