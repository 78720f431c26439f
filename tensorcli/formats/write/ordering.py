"""Puts a result's values in C order, whatever order its tiles arrive in.

A band is a slab of whole tiles that all arrive before any later one.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from math import prod

from tensorcli.arrays import Box, Shape, box_shape, box_size, number_of, slabs, whole
from tensorcli.engine.elementwise import copy, in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.files import explaining_failures, open_scratch, require_space, temporary_folder, write_at

# The most that is reordered in memory at a time.
BATCH_BYTES = 16 << 20


def relative(box: Box, frame: Box) -> Box:
    """`box` with its positions counted from the start of `frame`."""
    return tuple(range(span.start - at.start, span.stop - at.start) for span, at in zip(box, frame, strict=True))


def first_cell(box: Box, shape: Shape) -> int:
    """The position, in C order, at which `box` starts in an array of `shape`."""
    return number_of([span.start for span in box], shape)


def shared(one: Box, other: Box) -> Box:
    """What two boxes that overlap have in common."""
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True))


def cells_crossed(cuts: Sequence[int], span: range) -> list[range]:
    """The extent on one axis of each cell of a grid that `span` touches."""
    ends = cuts[bisect_right(cuts, span.start) - 1 : bisect_left(cuts, span.stop) + 1]
    return [range(start, stop) for start, stop in pairwise(ends)]


def cells_before(part: Box, frame: Box) -> int:
    """If a grid cuts `frame` into parts, and they are stored whole in C order, how many values come before this one."""
    frame_shape = box_shape(frame)
    part_shape = box_shape(part)
    return sum(
        prod(part_shape[:axis]) * span.start * prod(frame_shape[axis + 1 :])
        for axis, span in enumerate(relative(part, frame))
    )


def _band_axes(result: Result) -> set[int]:
    """The axes on which a band is one tile long. On all other axes it covers the whole result.

    They are the leading axes, for as long as tiles arrive in C order along them.
    """
    cut_axes = (axis for axis in result.order if len(result.cuts[axis]) > 2)
    axes = set()
    for axis, length in enumerate(result.shape):
        if length == 1:
            continue
        if axis != next(cut_axes, None):
            break
        axes.add(axis)
        # If tiles are thicker than one position here, their rows interleave, so no later axis can split a band.
        if len(result.cuts[axis]) <= length:
            break
    return axes


class InCOrder(Sink):
    """Takes the tiles of one result, and passes its values to `take` in C order.

    `take` gets flat arrays that are valid only during the call. A tile that is a whole band passes straight through.
    Other tiles wait in a temporary file in `folder` until their band is complete. Each tile is contiguous in that file,
    so even thin ones are written and read in long runs.
    """

    def __init__(
        self, result: Result, take: Callable[[Strided], None], folder: str | None = None, batch_bytes: int = BATCH_BYTES
    ) -> None:
        self._result = result
        self._take = take
        self._folder = folder or temporary_folder()
        self._batch_size = max(1, batch_bytes // result.dtype.itemsize)
        self._band_axes = _band_axes(result)
        self._scratch: int | None = None
        # Counts of values: those passed to `take`, and those in the temporary file.
        self._delivered = 0
        self._waiting = 0

    def write(self, name: str, box: Box, values: Strided) -> None:
        shape = self._result.shape
        band = tuple(box[axis] if axis in self._band_axes else range(length) for axis, length in enumerate(shape))
        if first_cell(band, shape) != self._delivered:
            raise RuntimeError(f"tile {box} of {name} is out of turn")
        if band == box:
            for part in slabs(whole(values.shape), self._batch_size):
                self._deliver(values.part(part))
            return
        with explaining_failures(f"temporary file in {self._folder}"):
            scratch = self._store(band, box, values)
        self._waiting += values.size
        if self._waiting == box_size(band):
            self._waiting = 0
            for part in slabs(band, self._batch_size):
                self._deliver(self._load(scratch, band, part))

    def close(self) -> None:
        if self._scratch is not None:
            os.close(self._scratch)

    def _deliver(self, values: Strided) -> None:
        self._delivered += values.size
        self._take(in_c_order(values, self._result.dtype))

    def _offset(self, band: Box, tile: Box, part: Box) -> int:
        """The byte offset of `part` of `tile` in the temporary file, which holds the band's tiles in C order."""
        return (
            cells_before(tile, band) + first_cell(relative(part, tile), box_shape(tile))
        ) * self._result.dtype.itemsize

    def _store(self, band: Box, tile: Box, values: Strided) -> int:
        """Writes a tile to the temporary file, and returns that file's descriptor."""
        dtype = self._result.dtype
        if self._scratch is None:
            self._scratch = open_scratch(self._folder)
            require_space(self._scratch, box_size(band) * dtype.itemsize)
        for part in slabs(tile, self._batch_size):
            stored = in_c_order(values.part(relative(part, tile)), dtype)
            write_at(self._scratch, stored.bytes(), self._offset(band, tile, part))
        return self._scratch

    def _load(self, scratch: int, band: Box, slab: Box) -> Strided:
        """Assembles a slab of a complete band from the tiles in the temporary file."""
        values = Strided.empty(box_shape(slab), self._result.dtype)
        for tile in product(*map(cells_crossed, self._result.cuts, slab, strict=True)):
            # What a slab shares with a tile is contiguous in the tile.
            part = shared(slab, tile)
            stored = os.pread(scratch, box_size(part) * values.dtype.itemsize, self._offset(band, tile, part))
            copy(values.part(relative(part, slab)), Strided.over(stored, box_shape(part), values.dtype))
        return values
