"""Writes tiles into an array that a file holds uncompressed in C order."""

from collections.abc import Callable
from math import prod

import numpy as np

from tensorcli.arrays import Array, Box, index, whole
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.files import write_at
from tensorcli.formats.write.ordering import BATCH_BYTES, InCOrder, first_cell, slabs

# Below this, a system call for each run costs more than a detour through a temporary file.
SHORTEST_RUN_BYTES = 8 << 10


def _appender(descriptor: int, offset: int) -> Callable[[Array], None]:
    """A function that writes flat arrays one after another, from `offset` on."""

    def append(values: Array) -> None:
        nonlocal offset
        write_at(descriptor, values.view(np.uint8), offset)
        offset += values.nbytes

    return append


def contiguous_writer(result: Result, descriptor: int, offset: int, folder: str) -> Sink:
    """A sink for the array that starts at `offset`. It may keep a temporary file in `folder`."""
    cut_axes = [axis for axis, cuts in enumerate(result.cuts) if len(cuts) > 2]
    if cut_axes:
        axis = cut_axes[-1]
        mean_run = prod(result.shape[axis:]) // (len(result.cuts[axis]) - 1)
        if mean_run * result.dtype.itemsize >= SHORTEST_RUN_BYTES:
            return _RunWriter(result, axis, descriptor, offset)
    return InCOrder(result, _appender(descriptor, offset), folder)


class _RunWriter(Sink):
    """Writes each tile in place, as runs that span `axis` and the uncut axes after it."""

    def __init__(self, result: Result, axis: int, descriptor: int, offset: int) -> None:
        self._result = result
        self._axis = axis
        self._descriptor = descriptor
        self._offset = offset

    def write(self, name: str, box: Box, values: Array) -> None:
        shape, dtype = self._result.shape, self._result.dtype
        for part in slabs(whole(values.shape), BATCH_BYTES // dtype.itemsize):
            starts = np.array(first_cell(box, shape) + first_cell(part, shape))
            for axis in range(self._axis):
                starts = np.add.outer(starts, np.arange(len(part[axis])) * prod(shape[axis + 1 :]))
            offsets = (starts.reshape(-1) * dtype.itemsize + self._offset).tolist()
            runs = np.ascontiguousarray(values[index(part)], dtype).reshape(len(offsets), -1).view(np.uint8)
            for run, offset in zip(runs, offsets, strict=True):
                write_at(self._descriptor, run, offset)
