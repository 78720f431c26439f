"""A source whose ends are joined, for `filter --border wrap`. A block at one end then need not span its whole axis."""

from collections.abc import Callable, Iterator
from itertools import product

from tensorcli.arrays import Box, box_shape
from tensorcli.engine import elementwise
from tensorcli.engine.strided import Strided
from tensorcli.formats import read
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Source


class Periodic(View):
    """A box may run past either end of an axis, and goes on from the other end."""

    def __init__(self, inner: Source) -> None:
        # The first block needs the input's end, which a stream cannot give first.
        inner = read.spooled(inner) if inner.forward_only else inner
        super().__init__(inner, inner.shape, inner.dtype)

    def read(self, box: Box, threads: int) -> Strided:
        parts = list(product(*map(_runs, box, self.shape, strict=True)))
        if len(parts) <= 1 and all(span.start >= 0 for span in box):
            return self.inner.read(box, threads)
        values = Strided.empty(box_shape(box), self.dtype.native, self.order)
        for runs in parts:
            stored, placed = zip(*runs, strict=True)
            elementwise.copy(values.part(placed), self.inner.read(stored, threads), threads)
            self.inner.verify()
        return values

    def through_copy(self, copy: Callable[[Source], Source]) -> Source:
        return Periodic(copy(self.inner))

    def cell_bytes(self, is_deferred: bool = False) -> int:
        return self.inner.cell_bytes() + self.dtype.itemsize


def _runs(span: range, length: int) -> Iterator[tuple[range, range]]:
    """Each stretch of the span that crosses no end: where it lies in the input, and where in the span."""
    done = 0
    while done < len(span):
        start = span[done] % length
        count = min(len(span) - done, length - start)
        yield range(start, start + count), range(done, done + count)
        done += count
