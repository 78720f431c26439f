"""Values of any type that are read or computed box by box. Coordinates are these: a 2-D one can take gigabytes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from tensorcli.arrays import Array, Box, NumpyType, Shape, box_shape, index, slabs, whole
from tensorcli.errors import TensorError
from tensorcli.formats.read.layout import shares_of

_PORTION_SIZE = 1 << 20


class LazyArray(NamedTuple):
    shape: Shape
    # Text of variable length has the type `object`, and its values are `str`.
    dtype: NumpyType
    # Gives the values in a box that is not empty. The caller must not change them.
    read: Callable[[Box], Array]

    @classmethod
    def of(cls, array: Array) -> LazyArray:
        """Unlike the others, this kind can be pickled."""
        return cls(array.shape, array.dtype, partial(_part, array))

    @classmethod
    def unreadable(cls, shape: Shape, error: TensorError) -> LazyArray:
        """Values that fail only the jobs that need them."""

        def fail(box: Box) -> Array:
            raise error

        return cls(shape, np.dtype(float), fail)

    @classmethod
    def computed(cls, shape: Shape, dtype: NumpyType, compute: Callable[[], Array]) -> LazyArray:
        """For a few values, which are all computed for each read."""
        return cls(shape, dtype, lambda box: np.asarray(compute(), dtype).reshape(shape)[index(box)])

    @property
    def size(self) -> int:
        return prod(self.shape)

    def load(self) -> Array:
        return self.read(whole(self.shape)) if self.size else np.empty(self.shape, self.dtype)

    def portions(self) -> Iterator[Box]:
        """Boxes of bounded size that cover the array in C order."""
        return slabs(whole(self.shape), _PORTION_SIZE) if self.size else iter(())

    def mapped(self, function: Callable[[Array], Array], dtype: NumpyType) -> LazyArray:
        """With `function` applied to each value."""
        return LazyArray(self.shape, dtype, lambda box: np.asarray(function(self.read(box)), dtype))

    def taken(self, spans: Sequence[range]) -> LazyArray:
        """The values at these positions on each axis. A step may be negative."""

        def read(box: Box) -> Array:
            wanted = [span[part.start : part.stop : part.step] for span, part in zip(spans, box, strict=True)]
            falling = tuple(axis for axis, span in enumerate(wanted) if span.step < 0)
            values = self.read(tuple(span[::-1] if span.step < 0 else span for span in wanted))
            return np.flip(values, falling) if falling else values

        return LazyArray(box_shape(tuple(spans)), self.dtype, read)

    def with_unit_axes(self, shape: Shape) -> LazyArray:
        """In a shape that differs from its own only in axes of length 1."""

        def read(box: Box) -> Array:
            spans = iter([span for span, length in zip(box, shape, strict=True) if length != 1])
            own = tuple(range(1) if length == 1 else next(spans) for length in self.shape)
            return self.read(own).reshape(box_shape(box))

        return self if shape == self.shape else LazyArray(shape, self.dtype, read)

    def repeated(self, length: int) -> LazyArray:
        """The same values at each position of a new first axis."""
        return LazyArray(
            (length, *self.shape), self.dtype, lambda box: np.broadcast_to(self.read(box[1:]), box_shape(box))
        )


def _part(array: Array, box: Box) -> Array:
    return array[index(box)]


def concatenated(parts: Sequence[LazyArray], axis: int) -> LazyArray:
    """The parts end to end, in NumPy's promoted type."""
    starts = [0, *accumulate(part.shape[axis] for part in parts)]
    dtype = np.result_type(*{part.dtype for part in parts})

    def read(box: Box) -> Array:
        shares = shares_of(box[axis], starts)
        pieces = [parts[share.part].read((*box[:axis], share.in_part, *box[axis + 1 :])) for share in shares]
        return np.concatenate(pieces, axis, dtype=dtype)

    shape = parts[0].shape
    return LazyArray((*shape[:axis], starts[-1], *shape[axis + 1 :]), dtype, read)
