"""The form in which blocks pass from sources through the engine to sinks."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorcli.arrays import Array, Box, DType, Shape, box_shape, dense_strides, stored_type, strides_of_part
from tensorcli.engine._native import ffi
from tensorcli.engine.memory import address_of, new_bytes

_POINTER = ffi.typeof("char *")


class Strided:
    """A view of values in memory that `owner`, a buffer, keeps alive: the little of NumPy's array that a job needs."""

    __slots__ = ("address", "dtype", "owner", "shape", "strides")

    def __init__(self, owner: Any, address: int, dtype: DType, shape: Shape, strides: tuple[int, ...]) -> None:
        self.owner = owner
        self.address = address
        self.dtype = dtype
        self.shape = shape
        self.strides = strides

    @classmethod
    def of(cls, array: Array) -> Strided:
        dtype = stored_type(array.dtype, "an array")
        # An array of an extension type is no buffer.
        owner = array.view(f"u{dtype.itemsize}") if dtype.is_extension else array
        return cls(owner, array.ctypes.data, dtype, array.shape, array.strides)

    @classmethod
    def over(cls, buffer: Any, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Strided:
        """Dense values at the start of a buffer of bytes, with their axes in `order`, slowest first."""
        if prod(shape) * dtype.itemsize > len(buffer):
            raise ValueError(f"{len(buffer)} bytes cannot hold {dtype} of shape {shape}")
        return cls(buffer, address_of(buffer), dtype, shape, dense_strides(shape, dtype.itemsize, order))

    @classmethod
    def empty(cls, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Strided:
        return cls.over(new_bytes(prod(shape) * dtype.itemsize), shape, dtype, order)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def pointer(self) -> Any:
        return ffi.cast(_POINTER, self.address)

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        wanted = dense_strides(self.shape, self.dtype.itemsize, order)
        if self.strides == wanted or 0 in self.shape:
            return True
        return all(length == 1 or a == b for length, a, b in zip(self.shape, self.strides, wanted, strict=True))

    def _seen_as(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Strided:
        return Strided(self.owner, self.address + offset, self.dtype, tuple(shape), tuple(strides))

    def transpose(self, order: Sequence[int]) -> Strided:
        return self._seen_as([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def part(self, box: Box) -> Strided:
        """The box's steps may be negative."""
        for span, length in zip(box, self.shape, strict=True):
            if span and not (0 <= span[0] < length and 0 <= span[-1] < length):
                raise IndexError(f"{box} is outside shape {self.shape}")
        offset, strides = strides_of_part(self.strides, box)
        return self._seen_as(box_shape(box), strides, offset if all(box) else 0)

    def broadcast(self, shape: Shape) -> Strided:
        """Axes that are added or stretched get a stride of 0. A single value may also lose axes."""
        strides = [0] * len(shape)
        for axis in range(-min(len(shape), len(self.shape)), 0):
            if self.shape[axis] > 1:
                strides[axis] = self.strides[axis]
        return self._seen_as(shape, strides)

    def with_unit_axes(self, shape: Shape) -> Strided:
        """In a shape that differs from its own only in axes of length 1."""
        strides = iter([stride for stride, length in zip(self.strides, self.shape, strict=True) if length != 1])
        return self._seen_as(shape, [0 if length == 1 else next(strides) for length in shape])

    def flat(self) -> Strided:
        """Values that are dense in C order, along one axis."""
        assert self.is_dense()
        return self._seen_as([self.size], [self.dtype.itemsize])

    def bytes(self) -> memoryview:
        """Of values that are dense in C order. Valid for as long as this view lives."""
        assert self.is_dense()
        return memoryview(ffi.buffer(self.pointer, self.nbytes))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = self.address, memoryview(self.owner).readonly
        return {"version": 3, "data": data, "typestr": self.dtype.descr, "shape": self.shape, "strides": self.strides}

    def numpy(self) -> Array:
        import numpy as np

        array = np.asarray(self)
        return array.view(self.dtype.numpy()) if self.dtype.is_extension else array

    def __reduce__(self) -> tuple[Any, ...]:
        return Strided.of, (self.numpy(),)

    def __sizeof__(self) -> int:
        """Dask asks for this, to know what a value costs to keep and to move."""
        return self.nbytes
