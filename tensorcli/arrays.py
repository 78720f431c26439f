"""The vocabulary that every layer shares: element types, shapes and boxes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tensorcli.errors import TensorError

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]
Shape = tuple[int, ...]
# A name or None for each axis.
Dims = tuple[str | None, ...]
# Part of an array: for each axis, the positions taken, with a positive step.
Box = tuple[range, ...]
# For each axis, rising positions from 0 to its length, both included.
Cuts = tuple[Sequence[int], ...]

MAX_RANK = 32
# In the order of the engine's `enum tc_type`.
TYPES: tuple[DType, ...] = tuple(map(np.dtype, ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]))
_BY_KIND_AND_SIZE = {(dtype.kind, dtype.itemsize): dtype for dtype in TYPES}
_C_ORDER = tuple(range(MAX_RANK))
_REFUSED_KINDS = {
    "c": "complex",
    "f": "long double",
    "S": "string",
    "U": "string",
    "T": "string",
    "V": "compound",
    "O": "object",
    "M": "datetime",
    "m": "timedelta",
}


def element_type(dtype: DType, label: str) -> DType:
    """The member of TYPES that holds `dtype`'s values; any other type is refused by name."""
    supported = _BY_KIND_AND_SIZE.get((dtype.kind, dtype.itemsize))
    if supported is None:
        name = _REFUSED_KINDS.get(dtype.kind, str(dtype))
        raise TensorError(f"{label}: {name} data is not supported, only bool, integers and float16 to float64")
    return supported


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def box_shape(box: Box) -> Shape:
    return tuple(map(len, box))


def box_size(box: Box) -> int:
    return prod(map(len, box))


def index(box: Box) -> tuple[Any, ...]:
    """The NumPy index that takes `box` as a view, at rank 0 too."""
    return (*(slice(span.start, span.stop, span.step) for span in box), ...)


def in_order(flat: Array, shape: Shape, order: Sequence[int]) -> Array:
    """A view of `flat` whose axes lie in memory in `order`, slowest first."""
    stored = flat.reshape([shape[axis] for axis in order])
    return stored.transpose(sorted(range(len(order)), key=order.__getitem__))


def empty_in_order(shape: Shape, dtype: DType, order: Sequence[int]) -> Array:
    if tuple(order) == _C_ORDER[: len(order)]:
        return np.empty(shape, dtype)
    return in_order(np.empty(prod(shape), dtype), shape, order)
