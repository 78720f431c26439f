"""Part of a circular axis that runs over the axis's end, such as 10 W to 40 E on a grid that starts at Greenwich."""

from bisect import bisect_right
from collections.abc import Iterator
from math import prod

from tensorcli.arrays import Box, box_shape, whole
from tensorcli.engine.elementwise import copy
from tensorcli.engine.strided import Strided
from tensorcli.formats.read import cuts
from tensorcli.formats.read.layout import Scratch, overlap
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Source

# A portion may be this large however small the box is, so that its chunks keep all threads busy.
_SMALLEST_PORTION_BYTES = 8 << 20


class Wrapped(View):
    """The positions `first` of `axis`, and then the positions `second`. The caller sets the metadata."""

    def __init__(self, inner: Source, axis: int, first: range, second: range) -> None:
        length = len(first) + len(second)
        super().__init__(inner, (*inner.shape[:axis], length, *inner.shape[axis + 1 :]), inner.dtype)
        self._axis = axis
        # Each with its start along this source's axis.
        self._ends = (0, first), (len(first), second)
        self._block = Scratch()
        self.in_memory = False
        self.seams = {other: seams for other, seams in inner.seams.items() if other != axis}
        stored = inner.cuts[axis]
        # Most files store whole rows in each chunk. Reading the two ends apart would then decode every chunk twice.
        self._ends_share_chunks = len(stored) == 2
        parts = [(0, cuts.taken(stored, first)), (len(first), cuts.taken(stored, second))]
        own_cuts = (0, length) if self._ends_share_chunks else cuts.placed(parts, length)
        self.cuts = (*inner.cuts[:axis], own_cuts, *inner.cuts[axis + 1 :])

    def read(self, box: Box, threads: int) -> Strided:
        block = self._block.values(box_shape(box), self.dtype, self.order)
        if not block.size:
            return block
        axis = self._axis
        # For each of the two ends: its positions in the block, and those of the inner axis.
        ends = []
        for start, positions in self._ends:
            members = overlap(box[axis], start, start + len(positions))
            shift = positions.start - start
            if members:
                span = box[axis][members.start : members.stop]
                ends.append((members, range(span.start + shift, span.stop + shift, span.step)))
        if not self._ends_share_chunks:
            for members, span in ends:
                values = self.inner.read(_with(box, axis, span), threads)
                copy(block.part(_with(whole(block.shape), axis, members)), values, threads)
            return block
        rows = _with(box, axis, range(self.inner.shape[axis]))
        for portion in self._portions(rows, max(block.nbytes, _SMALLEST_PORTION_BYTES)):
            values = self.inner.read(
                tuple(span[part.start : part.stop] for span, part in zip(rows, portion, strict=True)), threads
            )
            for members, span in ends:
                copy(
                    block.part(_with(portion, axis, members)),
                    values.part(_with(whole(values.shape), axis, span)),
                    threads,
                )
        return block

    def _portions(self, rows: Box, limit: int) -> Iterator[Box]:
        """Splits `rows` between chunks, along its slowest axis that has several, into about `limit` bytes each."""
        shape = box_shape(rows)
        for axis in self.order:
            positions = cuts.taken(self.inner.cuts[axis], rows[axis])
            if len(positions) > 2:
                break
        else:
            yield whole(shape)
            return
        step = limit * shape[axis] // (prod(shape) * self.dtype.itemsize)
        start = 0
        while start < shape[axis]:
            stop = positions[max(bisect_right(positions, start), bisect_right(positions, start + step) - 1)]
            yield _with(whole(shape), axis, range(start, stop))
            start = stop

    def close(self) -> None:
        self._block.release()
        super().close()


def _with(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])
