"""Where a box lies among bytes stored in C order, and how to take it in bounded pieces."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from tensorcli.arrays import MAX_RANK, Array, Box, DType, NumpyType, Shape, dense_strides, strides_of_part, whole
from tensorcli.engine.memory import address_of, new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError


def check_shape(shape: Shape, label: str) -> None:
    if len(shape) > MAX_RANK:
        raise TensorError(f"{label}: rank {len(shape)} is above the limit of {MAX_RANK}")
    # At 8 bytes a value, NumPy can describe nothing larger, even with an empty axis.
    if prod(filter(None, shape)) >= 1 << 60:
        raise TensorError(f"{label}: shape {shape} is above the limit of 2^60 values; the file is probably damaged")


def within(outer: Box, inner: Box) -> Box:
    """The positions that `inner`, counted from the start of `outer`, stands for."""
    return tuple(span[part.start : part.stop : part.step] for span, part in zip(outer, inner, strict=True))


def overlap(span: range, start: int, stop: int) -> range:
    """Which of `span`'s members, counted from its first, lie from `start` up to `stop`."""
    first, last = (min(max(-((span.start - end) // span.step), 0), len(span)) for end in (start, stop))
    return range(first, last)


class ByteLayout(NamedTuple):
    """Values at `offset` plus multiples of `strides`, in bytes, slowest axis first."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def dense(cls, shape: Shape, itemsize: int, offset: int = 0) -> "ByteLayout":
        return cls(offset, shape, dense_strides(shape, itemsize), itemsize)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize

    @property
    def span(self) -> int:
        """The bytes from the first value through the last. There must be a value."""
        return self.itemsize + sum([(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)])

    def part(self, box: Box) -> "ByteLayout":
        offset, strides = strides_of_part(self.strides, box)
        return ByteLayout(self.offset + offset, tuple(map(len, box)), strides, self.itemsize)

    def view(self, buffer: Any, start: int, dtype: DType) -> Strided:
        """The values in a buffer of bytes, where the first one is at `start`. There must be a value."""
        if start + self.span > len(buffer):
            raise ValueError(f"{self} does not fit in {len(buffer)} bytes")
        return Strided(buffer, address_of(buffer) + start, dtype, self.shape, self.strides)

    def pieces(self, limit: int) -> Iterator[Box]:
        """Boxes that tile the shape in storage order, each with a span of at most `limit` bytes or one value."""
        if 0 in self.shape:
            return
        inner = self.itemsize
        for axis in reversed(range(len(self.shape))):
            length, stride = self.shape[axis], self.strides[axis]
            if length > 1 and inner + (length - 1) * stride > limit:
                count, rest = max(0, limit - inner) // stride + 1, whole(self.shape[axis + 1 :])
                for position in product(*whole(self.shape[:axis])):
                    lead = [range(at, at + 1) for at in position]
                    for start in range(0, length, count):
                        yield (*lead, range(start, min(start + count, length)), *rest)
                return
            inner += (length - 1) * stride
        yield whole(self.shape)


class Scratch:
    """Memory that is used again and again, as fresh pages cost more than filling them does. Copies start empty."""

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

    def array(self, shape: Shape, dtype: "DType | NumpyType") -> Array:
        import numpy as np

        return np.ndarray(shape, dtype, self.bytes(prod(shape) * dtype.itemsize))

    def release(self) -> None:
        self._memory = None
