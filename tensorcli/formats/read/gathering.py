"""A table that is looked up by each cell's label, as a climatology is by each time step's month."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, box_shape, free_cuts
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.computed import SMALL_BYTES, Remembered, Stored
from tensorcli.formats.read.layout import Scratch
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Source

# What the indices that a read works out take for each label.
_INDEX_BYTES = 24


class Gathered(View):
    """Like `numpy.take(table, rows[labels], axis)`: the labels' axes stand in place of `axis`.

    A negative label takes the last of `rows`. The caller sets the metadata.
    """

    def __init__(self, table: Source, axis: int, labels: Source, rows: Array) -> None:
        shape = (*table.shape[:axis], *labels.shape, *table.shape[axis + 1 :])
        super().__init__(Remembered(Stored(table)), shape, table.dtype)
        self._axis = axis
        self._labels = labels
        self._rows = rows
        self._block = Scratch()
        self.metadata = Metadata((None,) * len(shape))
        self.order = tuple(range(len(shape)))
        # The table's chunks are not to decide how the data, which is larger, is cut.
        self.cuts = free_cuts(shape)
        self.seams = {}
        self.origins = (*table.origins, *labels.origins)
        self.in_memory = False

    def cell_bytes(self, is_deferred: bool = False) -> int:
        """The block and the rows that it comes from, and the labels with their indices unless those are few."""
        label_bytes = self._labels.cell_bytes() + _INDEX_BYTES
        are_few = label_bytes * prod(self._labels.shape) <= SMALL_BYTES
        return self.dtype.itemsize + self.inner.cell_bytes() + (0 if are_few else label_bytes)

    def stored_bytes(self) -> int:
        return self.inner.stored_bytes()

    def read(self, box: Box, threads: int) -> Strided:
        shape = box_shape(box)
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        axis = self._axis
        end = axis + len(self._labels.shape)
        labels = self._labels.read(box[axis:end], threads).numpy()
        rows = self._rows[np.maximum(labels, -1)]
        cells_per_row = prod(shape) // rows.size
        spans = list(self._spans(rows, cells_per_row))
        before = (slice(None),) * axis
        for span in spans:
            table = self.inner.read((*box[:axis], span, *box[end:]), threads).numpy()
            own_rows = rows - span.start
            if len(spans) > 1:
                is_inside = (own_rows >= 0) & (own_rows < len(span))
                block = self._block.array(shape, self.dtype)
                place: Any = (*before, is_inside)
                block[place] = table.take(own_rows[is_inside], axis)
            elif (run := _as_slice(own_rows)) is not None:
                block = np.broadcast_to(table[(*before, run)], shape)
            else:
                block = table.take(own_rows, axis, self._block.array(shape, table.dtype), mode="clip")
        return Strided.of(block)

    def _spans(self, rows: Array, cells_per_row: int) -> Iterator[range]:
        """Runs of the table's rows that hold all of `rows`. None is larger than the block, unless it is small."""
        small_count = SMALL_BYTES // (cells_per_row * self.dtype.itemsize)
        row_count = self.inner.shape[self._axis]
        if row_count <= small_count:
            # Each block then asks for the same box, which is read once.
            yield range(row_count)
            return
        longest = max(rows.size, small_count)
        rest = rows.ravel()
        while rest.size:
            first = int(rest.min())
            is_near = rest < first + longest
            yield range(first, int(rest[is_near].max()) + 1)
            rest = rest[~is_near]

    def verify(self) -> None:
        super().verify()
        self._labels.verify()

    def close(self) -> None:
        self._block.release()
        self._labels.close()
        super().close()


def _as_slice(rows: Array) -> slice | None:
    """If a line of rows repeats one, or takes them in order, then a view of the table serves and nothing is copied."""
    if rows.ndim != 1:
        return None
    steps = np.diff(rows)
    is_run = not steps.any() or (steps == 1).all()
    return slice(rows[0], rows[-1] + 1) if is_run else None
