"""Where a box lies among bytes stored in C order, and how to take it in bounded portions."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from tensorcli.arrays import (
    MAX_RANK,
    Array,
    Box,
    DType,
    NumpyType,
    Shape,
    ceil_div,
    dense_strides,
    strides_of_part,
    whole,
)
from tensorcli.engine.memory import address_of, new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError


def check_shape(shape: Shape, label: str) -> None:
    """Refuses a shape that has too many axes or values."""
    if len(shape) > MAX_RANK:
        raise TensorError(f"{label}: rank {len(shape)} is above the limit of {MAX_RANK}")
    # NumPy cannot describe a larger array of 8-byte values. It ignores empty axes when it checks that, and so do we.
    if prod(filter(None, shape)) >= 1 << 60:
        raise TensorError(f"{label}: shape {shape} is above the limit of 2^60 values; the file is probably damaged")


def within(outer: Box, inner: Box) -> Box:
    """Translates `inner`, a box within the values of `outer`, to positions in the array that `outer` is part of."""
    return tuple(span[part.start : part.stop : part.step] for span, part in zip(outer, inner, strict=True))


def overlap(span: range, start: int, stop: int) -> range:
    """The indices into `span` of those of its positions that lie in `range(start, stop)`."""

    def count_before(position: int) -> int:
        return min(max(ceil_div(position - span.start, span.step), 0), len(span))

    return range(count_before(start), count_before(stop))


class Share(NamedTuple):
    """What one of several parts, which lie end to end along an axis, contributes to a span of that axis."""

    # Its number.
    part: int
    in_part: range
    in_box: range

    def split(self, length: int) -> Iterator[Share]:
        for start in range(0, len(self.in_box), length):
            yield Share(self.part, self.in_part[start : start + length], self.in_box[start : start + length])


def shares_of(span: range, starts: Sequence[int]) -> Iterator[Share]:
    """`starts` has the position at which each part starts, and then the end of the last."""
    done = 0
    while done < len(span):
        part = bisect_right(starts, span[done]) - 1
        start = starts[part]
        end = overlap(span, start, starts[part + 1]).stop
        yield Share(part, range(span[done] - start, span[end - 1] - start + 1, span.step), range(done, end))
        done = end


class ByteLayout(NamedTuple):
    """Where an array's values lie in a file or stream. `offset` and `strides` are in bytes, and the strides fall."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def dense(cls, shape: Shape, itemsize: int, offset: int = 0) -> ByteLayout:
        return cls(offset, shape, dense_strides(shape, itemsize), itemsize)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize

    @property
    def span(self) -> int:
        """The number of bytes from the first value through the last, gaps included. The shape must not be empty."""
        return self.itemsize + sum([(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)])

    def part(self, box: Box) -> ByteLayout:
        offset, strides = strides_of_part(self.strides, box)
        return ByteLayout(self.offset + offset, tuple(map(len, box)), strides, self.itemsize)

    def view(self, buffer: Any, start: int, dtype: DType) -> Strided:
        """A view of the values in `buffer`, with the first at byte `start`. The shape must not be empty."""
        if start + self.span > len(buffer):
            raise ValueError(f"{self} does not fit in {len(buffer)} bytes")
        return Strided(buffer, address_of(buffer) + start, dtype, self.shape, self.strides)

    def portions(self, limit: int) -> Iterator[Box]:
        """Splits the shape into boxes, in storage order. Each spans at most `limit` bytes, or is a single value."""
        if 0 in self.shape:
            return
        # The span of the axes after `axis`, which every portion takes whole.
        inner_span = self.itemsize
        for axis in reversed(range(len(self.shape))):
            length = self.shape[axis]
            stride = self.strides[axis]
            if length > 1 and inner_span + (length - 1) * stride > limit:
                yield from self._split(axis, count=max(0, limit - inner_span) // stride + 1)
                return
            inner_span += (length - 1) * stride
        yield whole(self.shape)

    def _split(self, axis: int, count: int) -> Iterator[Box]:
        """Boxes with one position on each axis before `axis`, up to `count` on `axis`, and all on the later axes."""
        length = self.shape[axis]
        after = whole(self.shape[axis + 1 :])
        for position in product(*whole(self.shape[:axis])):
            before = [range(at, at + 1) for at in position]
            for start in range(0, length, count):
                yield (*before, range(start, min(start + count, length)), *after)


class Scratch:
    """A buffer that is reused from one read to the next, since getting fresh pages costs more than filling them.

    Each request invalidates what the one before returned. A pickled copy starts empty.
    """

    _memory: memoryview | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()

    def bytes(self, size: int) -> memoryview:
        if self._memory is None or len(self._memory) < size:
            self.release()
            self._memory = new_bytes(size)
        return self._memory[:size]

    def values(self, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Strided:
        return Strided.over(self.bytes(prod(shape) * dtype.itemsize), shape, dtype, order)

    def array(self, shape: Shape, dtype: DType | NumpyType) -> Array:
        import numpy as np

        return np.ndarray(
            shape, dtype.numpy() if isinstance(dtype, DType) else dtype, self.bytes(prod(shape) * dtype.itemsize)
        )

    def release(self) -> None:
        self._memory = None
