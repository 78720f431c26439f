"""Writes tiles into an array that a file holds uncompressed in C order."""

from collections.abc import Callable
from math import prod

from tensorcli.arrays import Box, whole
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.files import write_at
from tensorcli.formats.write.ordering import BATCH_BYTES, InCOrder, first_cell, slabs

# If the runs of a tile are shorter than this, a write call for each costs more than reordering in a temporary file.
SHORTEST_RUN_BYTES = 8 << 10


def _appender(descriptor: int, offset: int) -> Callable[[Strided], None]:
    """A function that writes flat arrays one after another, from `offset` on."""

    def append(values: Strided) -> None:
        nonlocal offset
        write_at(descriptor, values.bytes(), offset)
        offset += values.nbytes

    return append


def contiguous_writer(result: Result, descriptor: int, offset: int, folder: str) -> Sink:
    """A sink that writes `result` in C order from `offset` on. It may keep a temporary file in `folder`."""
    cut_axes = [axis for axis, cuts in enumerate(result.cuts) if len(cuts) > 2]
    if cut_axes:
        axis = cut_axes[-1]
        mean_run = prod(result.shape[axis:]) // (len(result.cuts[axis]) - 1)
        if mean_run * result.dtype.itemsize >= SHORTEST_RUN_BYTES:
            return _RunWriter(result, axis, descriptor, offset)
    return InCOrder(result, _appender(descriptor, offset), folder)


class _RunWriter(Sink):
    """Writes each tile straight to its place in the file.

    `axis` is the last axis that is cut. A run is a tile's values on that axis and all later ones, which are contiguous
    in the file.
    """

    def __init__(self, result: Result, axis: int, descriptor: int, offset: int) -> None:
        self._result = result
        self._axis = axis
        self._descriptor = descriptor
        self._offset = offset

    def write(self, name: str, box: Box, values: Strided) -> None:
        shape = self._result.shape
        dtype = self._result.dtype
        for slab in slabs(whole(values.shape), BATCH_BYTES // dtype.itemsize):
            # Where each run of the slab starts in the array, counted in elements.
            starts = [first_cell(box, shape) + first_cell(slab, shape)]
            for axis in range(self._axis):
                step = prod(shape[axis + 1 :])
                starts = [start + at * step for start in starts for at in range(len(slab[axis]))]
            runs = in_c_order(values.part(slab), dtype)
            data = runs.bytes()
            run_bytes = runs.nbytes // len(starts)
            for at, start in zip(range(0, len(data), run_bytes), starts, strict=True):
                write_at(self._descriptor, data[at : at + run_bytes], self._offset + start * dtype.itemsize)
