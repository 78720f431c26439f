"""Writes tiles into an array that a file holds uncompressed in C order."""

from math import prod

from tensorcli.arrays import Box, Cuts, slab_shape, slabs, whole
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.files import write_at
from tensorcli.formats.write.ordering import BATCH_BYTES, first_cell
from tensorcli.options import DEFAULT_MEMORY

# If the runs of a tile are shorter than this, a write call for each costs more than reordering in a temporary file.
SHORTEST_RUN_BYTES = 8 << 10
REGROUPED_RUN_BYTES = 256 << 10


def contiguous_writer(result: Result, descriptor: int, offset: int, folder: str, memory: int = DEFAULT_MEMORY) -> Sink:
    """A sink that writes `result` in C order from `offset` on. It may keep a temporary file in `folder`."""
    axis = _last_cut_axis(result.cuts)
    is_one_tile = all(len(cuts) <= 2 for cuts in result.cuts)
    if is_one_tile or 0 in result.shape:
        return _RunWriter(result, axis, descriptor, offset)
    mean_run = prod(result.shape[axis:]) // (len(result.cuts[axis]) - 1)
    if mean_run * result.dtype.itemsize >= SHORTEST_RUN_BYTES:
        return _RunWriter(result, axis, descriptor, offset)
    from tensorcli.formats.write.regrouping import cell_extents, regrouped, regular_cuts

    run = slab_shape(result.shape, max(REGROUPED_RUN_BYTES // result.dtype.itemsize, 1))
    extents = cell_extents(result, run, memory)
    writer = _RunWriter(result, _last_cut_axis(regular_cuts(result.shape, extents)), descriptor, offset)
    return regrouped(result, extents, writer, folder, memory)


def _last_cut_axis(cuts: Cuts) -> int:
    return max((axis for axis, positions in enumerate(cuts) if len(positions) > 2), default=0)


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

    @property
    def can_write_behind(self) -> bool:
        return True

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
