"""The vocabulary that every layer shares: element types, shapes and boxes.

Loading NumPy takes longer than most jobs do, so nothing that a command on .npy files needs may import it.
"""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

from tensorcli.errors import TensorError

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, np.dtype[Any]]
    NumpyType = np.dtype[Any]
else:
    Array = NumpyType = Any

Shape = tuple[int, ...]
# A name or None for each axis.
Dims = tuple[str | None, ...]
# Part of an array: for each axis, the positions taken, with a positive step.
Box = tuple[range, ...]
# For each axis, rising positions from 0 to its length, both included.
Cuts = tuple[Sequence[int], ...]

MAX_RANK = 32


class DType(str):
    """An element type in one byte order. As text it is NumPy's name for the type, so NumPy and h5py take it."""

    name: str
    kind: str
    itemsize: int
    is_swapped: bool
    # As in a .npy header.
    descr: str

    def __new__(cls, kind: str, itemsize: int, is_swapped: bool = False) -> "DType":
        name = "bool" if kind == "b" else {"i": "int", "u": "uint", "f": "float"}[kind] + str(8 * itemsize)
        descr = f"{'|' if itemsize == 1 else '>' if is_swapped else '<'}{kind}{itemsize}"
        self = super().__new__(cls, descr if is_swapped else name)
        self.name, self.kind, self.itemsize, self.is_swapped, self.descr = name, kind, itemsize, is_swapped, descr
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.itemsize, self.is_swapped

    @property
    def native(self) -> "DType":
        return BY_NAME[self.name]


# Each has the row of the same name in the engine's table, csrc/tables/types.h. Importing the engine checks that.
TYPES = (
    DType("b", 1),
    *(DType(kind, size) for size in (1, 2, 4, 8) for kind in "iu"),
    *(DType("f", size) for size in (2, 4, 8)),
)
BY_NAME = {dtype.name: dtype for dtype in TYPES}
BY_DESCR = {each.descr: each for dtype in TYPES for each in (DType(dtype.kind, dtype.itemsize, True), dtype)}
BOOL, UINT8, INT64, UINT64, FLOAT32, FLOAT64 = map(
    BY_NAME.__getitem__, ("bool", "uint8", "int64", "uint64", "float32", "float64")
)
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


def stored_type(dtype: "DType | NumpyType", label: str) -> DType:
    """The supported type, in its own byte order, that `dtype` is; any other is refused by name."""
    supported = dtype if isinstance(dtype, DType) else BY_DESCR.get(dtype.str)
    if supported is None:
        name = _REFUSED_KINDS.get(dtype.kind, str(dtype))
        raise TensorError(f"{label}: {name} data is not supported, only bool, integers and float16 to float64")
    return supported


def element_type(dtype: "DType | NumpyType", label: str) -> DType:
    """The member of TYPES that holds `dtype`'s values."""
    return stored_type(dtype, label).native


def promoted(*types: DType) -> DType:
    """NumPy's common type."""
    if len(set(types)) == 1:
        return types[0]
    import numpy as np

    return BY_NAME[np.result_type(*set(types)).name]


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def box_shape(box: Box) -> Shape:
    return tuple(map(len, box))


def box_size(box: Box) -> int:
    return prod(map(len, box))


def index(box: Box) -> tuple[Any, ...]:
    """The NumPy index that takes `box` as a view, at rank 0 too."""
    return (*(slice(span.start, span.stop, span.step) for span in box), ...)


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def position_of(number: int, shape: Shape) -> tuple[int, ...]:
    """Where the element with this number, counted in C order, lies."""
    return tuple(number // prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """For axes that lie in memory in `order`, slowest first; by default in C order."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def strides_of_part(strides: Sequence[int], box: Box) -> tuple[int, tuple[int, ...]]:
    """How many bytes on `box` starts, and its own strides. Its steps may be negative."""
    offset, steps = 0, []
    for span, stride in zip(box, strides, strict=True):
        offset += span.start * stride
        steps.append(stride * span.step if len(span) > 1 else stride)
    return offset, tuple(steps)
