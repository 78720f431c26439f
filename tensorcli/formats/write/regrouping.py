"""Cuts a result anew: takes its tiles in any order, and passes on the cells of another grid as each is completed.

This turns maps into time series, in fixed memory. A tile and a cell share a piece. Pieces wait in memory while there is
room, and else in a temporary file, so each value is written and read once. If the two grids cross so sharply that the
pieces would be tiny, the values go through a grid in between. That keeps the time in proportion to the data.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import product
from math import isqrt, prod

from tensorcli.arrays import Box, Cuts, Shape, box_shape, box_size, ceil_div
from tensorcli.engine.elementwise import copy
from tensorcli.engine.memory import new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.layout import Scratch
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.files import explaining_failures, open_scratch, write_at
from tensorcli.formats.write.ordering import cells_before, cells_crossed, relative, shared

# Cells grow until their pieces are this large, at which the calls for each piece no longer count.
WANTED_PIECE_BYTES = 256 << 10
# A grid in between costs another pass, which pays if a tile has more pieces than this and they are smaller than this.
MAX_PIECES = 64
SMALLEST_PIECE_BYTES = 24 << 10
# However small `--memory` is, this much may be used.
LEAST_BYTES = 2 << 20


def regular_cuts(shape: Shape, extents: Sequence[int]) -> Cuts:
    return tuple([*range(0, length, extent), length] for length, extent in zip(shape, extents, strict=True))


def cell_extents(result: Result, unit: Shape, memory: int) -> Shape:
    """A whole number of `unit`s along each axis. Cells grow along the axes on which tiles are longer than they are."""
    tile = result.tile_shape
    itemsize = result.dtype.itemsize
    extents = list(unit)
    for axis in reversed(range(len(unit))):
        piece_bytes = prod(map(min, tile, extents, strict=True)) * itemsize
        room = max(memory // 8, LEAST_BYTES) // (prod(extents) * itemsize)
        factor = min(ceil_div(tile[axis], unit[axis]), ceil_div(WANTED_PIECE_BYTES, piece_bytes), room)
        extents[axis] *= max(factor, 1)
    return tuple(map(min, extents, result.shape, strict=True))


def regrouped(result: Result, extents: Shape, receiver: Sink, folder: str, memory: int, threads: int = 1) -> Sink:
    """A sink for the tiles of `result`, which must not be empty. `receiver` gets cells of `extents`, and is closed."""
    tile = result.tile_shape
    piece_size = prod(map(min, tile, extents, strict=True))
    has_many_pieces = min(prod(tile), prod(extents)) > MAX_PIECES * piece_size
    if has_many_pieces and piece_size * result.dtype.itemsize < SMALLEST_PIECE_BYTES:
        between = tuple(isqrt(one * other) for one, other in zip(tile, extents, strict=True))
        if between not in (tile, extents):
            halfway = result._replace(cuts=regular_cuts(result.shape, between))
            second = regrouped(halfway, extents, receiver, folder, memory // 2, threads)
            return regrouped(result, between, second, folder, memory // 2, threads)
    return _Regrouper(result, regular_cuts(result.shape, extents), receiver, folder, memory, threads)


class _OpenCell:
    """A cell of which some pieces have come. They are in `values` if it has that, and else in a slot of the file."""

    def __init__(self, size: int, values: Strided | None, slot: int) -> None:
        self.missing = size
        self.values = values
        self.slot = slot


class _Regrouper(Sink):
    def __init__(self, result: Result, cuts: Cuts, receiver: Sink, folder: str, memory: int, threads: int) -> None:
        self._result = result
        self._cuts = cuts
        self._receiver = receiver
        self._folder = folder
        self._threads = threads
        self._cell_bytes = prod(positions[1] for positions in cuts) * result.dtype.itemsize
        self._buffers_left = max(memory // 4, LEAST_BYTES) // self._cell_bytes
        self._free_buffers: list[memoryview] = []
        self._open: dict[Box, _OpenCell] = {}
        self._scratch: int | None = None
        self._slot_count = 0
        self._free_slots: list[int] = []
        # Pieces on their way to or from the file, and a cell that is put together from those.
        self._stored = Scratch()
        self._assembled = Scratch()

    @property
    def can_write_behind(self) -> bool:
        """If cells are longer than tiles, one tile may complete any amount of the result."""
        lengths = zip(self._cuts, self._result.tile_shape, strict=True)
        return all(positions[1] <= tile for positions, tile in lengths) and self._receiver.can_write_behind

    def write(self, name: str, box: Box, values: Strided) -> None:
        for cell in product(*map(cells_crossed, self._cuts, box, strict=True)):
            piece = shared(box, cell)
            part = values.part(relative(piece, box))
            if piece == cell:
                self._receiver.write(name, cell, part)
                continue
            with explaining_failures(f"temporary file in {self._folder}"):
                complete = self._add(cell, piece, part)
            if complete is not None:
                self._receiver.write(name, cell, complete)

    def close(self) -> None:
        if self._scratch is not None:
            os.close(self._scratch)
        self._receiver.close()

    def _add(self, cell: Box, piece: Box, values: Strided) -> Strided | None:
        """Returns the cell's values if this was its last piece. They are valid until the next call."""
        if cell not in self._open:
            self._open[cell] = self._opened(cell)
        state = self._open[cell]
        if state.values is not None:
            copy(state.values.part(relative(piece, cell)), values, self._threads)
        else:
            stored = copy(self._stored.values(values.shape, self._result.dtype), values, self._threads)
            write_at(self._file(), stored.bytes(), state.slot * self._cell_bytes + self._offset(cell, piece))
        state.missing -= values.size
        if state.missing:
            return None
        del self._open[cell]
        if state.values is None:
            self._free_slots.append(state.slot)
            return self._load(cell, state.slot)
        self._free_buffers.append(state.values.owner)
        return state.values

    def _opened(self, cell: Box) -> _OpenCell:
        if not self._free_buffers and self._buffers_left:
            self._buffers_left -= 1
            self._free_buffers.append(new_bytes(self._cell_bytes))
        if self._free_buffers:
            values = Strided.over(self._free_buffers.pop(), box_shape(cell), self._result.dtype)
            return _OpenCell(box_size(cell), values, slot=-1)
        if not self._free_slots:
            self._free_slots.append(self._slot_count)
            self._slot_count += 1
        return _OpenCell(box_size(cell), None, self._free_slots.pop())

    def _file(self) -> int:
        if self._scratch is None:
            self._scratch = open_scratch(self._folder)
        return self._scratch

    def _offset(self, cell: Box, piece: Box) -> int:
        """Within its slot, which holds the cell's pieces in C order, each of them contiguous."""
        return cells_before(piece, cell) * self._result.dtype.itemsize

    def _pieces(self, cell: Box) -> Iterator[Box]:
        return (shared(tile, cell) for tile in product(*map(cells_crossed, self._result.cuts, cell, strict=True)))

    def _load(self, cell: Box, slot: int) -> Strided:
        dtype = self._result.dtype
        stored = self._stored.bytes(box_size(cell) * dtype.itemsize)
        rest = stored
        offset = slot * self._cell_bytes
        while rest:
            count = os.preadv(self._file(), [rest], offset)
            if not count:
                raise OSError("it has lost some of what was written to it")
            rest = rest[count:]
            offset += count
        values = self._assembled.values(box_shape(cell), dtype)
        for piece in self._pieces(cell):
            source = Strided.over(stored[self._offset(cell, piece) :], box_shape(piece), dtype)
            copy(values.part(relative(piece, cell)), source, self._threads)
        return values
