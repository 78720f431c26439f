"""The vocabulary that every layer shares: element types, shapes and boxes.

Loading NumPy takes longer than most jobs do, so nothing that a command on .npy files needs may import it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product
from math import ldexp, prod
from typing import TYPE_CHECKING, Any, NamedTuple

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
# For each axis, the rising positions at which it is, or may be, split. They include 0 and the axis's length.
Cuts = tuple[Sequence[int], ...]

MAX_RANK = 32


class DType(str):
    """An element type in one byte order.

    It is a string that holds NumPy's name for the type, so NumPy and h5py accept it as a dtype. An extension type is
    one that NumPy knows only once ml_dtypes is loaded, which `numpy` sees to.
    """

    name: str
    kind: str
    itemsize: int
    # Whether the bytes are big-endian, and so the reverse of this machine's.
    is_swapped: bool
    is_extension: bool
    # The type as a .npy header spells it, such as "<f4". To that format an extension type is only raw bytes.
    descr: str

    def __new__(cls, kind: str, itemsize: int, is_swapped: bool = False, extension: str = "") -> DType:
        """`extension` is the name of an extension type."""
        name = "bool" if kind == "b" else {"i": "int", "u": "uint", "f": "float"}[kind] + str(8 * itemsize)
        name = extension or name
        byte_order = ">" if is_swapped else "<"
        if itemsize == 1:
            byte_order = "|"
        descr = f"{byte_order}{'V' if extension else kind}{itemsize}"
        swapped_text = f">{name}" if extension else descr
        self = super().__new__(cls, swapped_text if is_swapped else name)
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self.is_swapped = is_swapped
        self.is_extension = bool(extension)
        self.descr = descr
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.itemsize, self.is_swapped, self.name if self.is_extension else ""

    @property
    def native(self) -> DType:
        """The same type in this machine's byte order."""
        return BY_NAME[self.name]

    @property
    def swapped(self) -> DType:
        """The same type, big-endian."""
        if self.itemsize == 1:
            return self
        return DType(self.kind, self.itemsize, is_swapped=True, extension=self.name if self.is_extension else "")

    @property
    def in_numpy(self) -> DType:
        """A type that NumPy has by itself, and that holds every value: float32 for an extension type."""
        return FLOAT32 if self.is_extension else self

    def numpy(self) -> NumpyType:
        """NumPy does not count an extension type among its floats, so compute with `in_numpy` instead."""
        import numpy as np

        if not self.is_extension:
            return np.dtype(self)
        import ml_dtypes

        dtype = np.dtype(getattr(ml_dtypes, self.name))
        return dtype.newbyteorder(">") if self.is_swapped else dtype


class FloatLayout(NamedTuple):
    """The widths in bits of the two fields that follow a float's sign."""

    exponent: int
    mantissa: int
    # A type without one uses its highest exponent for numbers, all but one NaN.
    has_infinity: bool = True

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def highest(self) -> float:
        """The highest finite value."""
        if self.has_infinity:
            return ldexp((2 << self.mantissa) - 1, self.bias - self.mantissa)
        return ldexp((2 << self.mantissa) - 2, self.bias + 1 - self.mantissa)


# The supported types. Each has a row of the same name in csrc/tables/types.h, which importing the engine checks.
TYPES = (
    DType("b", 1),
    *(DType(kind, size) for size in (1, 2, 4, 8) for kind in "iu"),
    *(DType("f", size) for size in (2, 4, 8)),
    DType("f", 2, extension="bfloat16"),
    DType("f", 1, extension="float8_e4m3fn"),
    DType("f", 1, extension="float8_e5m2"),
)
FLOAT_LAYOUTS = {
    "float16": FloatLayout(5, 10),
    "float32": FloatLayout(8, 23),
    "float64": FloatLayout(11, 52),
    "bfloat16": FloatLayout(8, 7),
    "float8_e4m3fn": FloatLayout(4, 3, has_infinity=False),
    "float8_e5m2": FloatLayout(5, 2),
}
BY_NAME = {dtype.name: dtype for dtype in TYPES}
BY_DESCR = {each.descr: each for dtype in TYPES if not dtype.is_extension for each in (dtype, dtype.swapped)}
BOOL = BY_NAME["bool"]
UINT8 = BY_NAME["uint8"]
INT32 = BY_NAME["int32"]
INT64 = BY_NAME["int64"]
UINT64 = BY_NAME["uint64"]
FLOAT32 = BY_NAME["float32"]
FLOAT64 = BY_NAME["float64"]
# What an error message calls an unsupported type, by NumPy's `kind`.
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
# NumPy's `isbuiltin` of a type that another library has registered.
_USER_DEFINED = 2


def supported_type(dtype: DType | NumpyType) -> DType | None:
    """`dtype` as a `DType`, with its byte order kept. None if there is no such type."""
    if isinstance(dtype, DType):
        return dtype
    if usual := BY_DESCR.get(dtype.str):
        return usual
    extension = BY_NAME.get(dtype.name)
    return extension if extension is None or dtype.isnative else extension.swapped


def unsupported_type(name: str, label: str) -> TensorError:
    return TensorError(
        f"{label}: {name} data is not supported, only bool, integers, float16 to float64, bfloat16, "
        "float8_e4m3fn and float8_e5m2"
    )


def stored_type(dtype: DType | NumpyType, label: str) -> DType:
    """Like `supported_type`, but an unsupported type raises an error about `label`."""
    if supported := supported_type(dtype):
        return supported
    # A library such as ml_dtypes gives its types kinds that say nothing about them.
    is_registered = getattr(dtype, "isbuiltin", 0) == _USER_DEFINED
    raise unsupported_type(dtype.name if is_registered else _REFUSED_KINDS.get(dtype.kind, str(dtype)), label)


def element_type(dtype: DType | NumpyType, label: str) -> DType:
    """Like `stored_type`, but in this machine's byte order, so the result is a member of TYPES."""
    return stored_type(dtype, label).native


def promoted(*types: DType) -> DType:
    """The type that NumPy would give a mix of these types. An extension type that cannot hold the rest is widened."""
    distinct = set(types)
    for dtype in distinct:
        if all(holds_all(dtype, other) for other in distinct):
            return dtype
    import numpy as np

    return BY_NAME[np.result_type(*(dtype.in_numpy for dtype in distinct)).name]


def value_range(dtype: DType) -> tuple[int, int]:
    """The lowest and the highest value of a bool or an integer type."""
    if dtype.kind == "b":
        return 0, 1
    count = 1 << 8 * dtype.itemsize
    return (0, count - 1) if dtype.kind == "u" else (-count // 2, count // 2 - 1)


def holds_all(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is exactly one of `wide`."""
    if wide.kind == "f":
        room = FLOAT_LAYOUTS[wide.name]
        if narrow.kind != "f":
            return max(map(abs, value_range(narrow))) <= 2 << room.mantissa
        needed = FLOAT_LAYOUTS[narrow.name]
        return needed.exponent <= room.exponent and needed.mantissa <= room.mantissa
    if narrow.kind == "f":
        return False
    lowest, highest = value_range(wide)
    return all(lowest <= end <= highest for end in value_range(narrow))


def float_holding(dtype: DType) -> DType:
    """Float32 if that holds every value of the type, and otherwise float64."""
    return FLOAT32 if holds_all(FLOAT32, dtype) else FLOAT64


def widest_gap(positions: Sequence[int]) -> int:
    """For a source's cuts along an axis, this is the length of its chunks."""
    if isinstance(positions, range):
        return positions.step if len(positions) > 1 else 0
    return max((stop - start for start, stop in pairwise(positions)), default=0)


def free_cuts(shape: Shape) -> Cuts:
    """Those of an array that can be cut anywhere."""
    return tuple(range(length + 1) for length in shape)


def ceil_div(dividend: int, divisor: int) -> int:
    """The quotient, rounded up. `divisor` must be positive."""
    return (dividend + divisor - 1) // divisor


def whole(shape: Shape) -> Box:
    """The box that covers all of an array."""
    return tuple(map(range, shape))


def box_shape(box: Box) -> Shape:
    return tuple(map(len, box))


def box_size(box: Box) -> int:
    return prod(map(len, box))


def index(box: Box) -> tuple[Any, ...]:
    """The NumPy index for `box`. The final `...` makes NumPy return a view, not a scalar, at rank 0."""
    return (*(slice(span.start, span.stop, span.step) for span in box), ...)


def slab_shape(shape: Shape, limit: int) -> Shape:
    """The shape of slabs, or boxes contiguous in C order, that have at most `limit` cells and split `shape` evenly."""
    lengths = []
    for length in reversed(shape):
        parts = ceil_div(length, limit)
        lengths.append(ceil_div(length, parts))
        # Once an axis is split, a slab is contiguous only if it has one position on each earlier axis.
        limit = limit // length if parts == 1 else 1
    return tuple(reversed(lengths))


def slabs(box: Box, limit: int) -> Iterator[Box]:
    """Splits `box`, which must not be empty, into slabs of at most `limit` cells, in C order."""
    steps = slab_shape(box_shape(box), limit)
    return product(*map(_split_span, box, steps, strict=True))


def _split_span(span: range, step: int) -> list[range]:
    return [span[start : start + step] for start in range(0, len(span), step)]


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes `order`: for each axis, its place in `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def position_of(number: int, shape: Shape) -> tuple[int, ...]:
    """The coordinates of the element that has this number when the elements are counted in C order."""
    return tuple(number // prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))


def number_of(position: Iterable[int], shape: Iterable[int]) -> int:
    """How many elements come before this one in C order. It is the inverse of `position_of`."""
    number = 0
    for coordinate, length in zip(position, shape, strict=True):
        number = number * length + coordinate
    return number


def can_broadcast(one: Shape, other: Shape) -> bool:
    """Whether NumPy could stretch both shapes to a common one."""
    return all(a == b or 1 in (a, b) for a, b in zip(reversed(one), reversed(other), strict=False))


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """For shapes of one rank that broadcast."""
    return tuple(next((length for length in lengths if length != 1), 1) for lengths in zip(*shapes, strict=True))


def broadcast_box(box: Box, shape: Shape) -> Box:
    """What an array of `shape` supplies to `box` of the shape that it is broadcast to."""
    return tuple(range(1) if length == 1 else box[axis] for axis, length in enumerate(shape, -len(shape)))


def dims_text(dims: Dims) -> str:
    """The names as a message lists them, with a dash for an axis that has none."""
    return ", ".join(name or "-" for name in dims)


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """The strides in bytes of an array with no gaps. `order` lists its axes slowest first, and defaults to C order."""
    strides = [0] * len(shape)
    stride = itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis] or 1
    return tuple(strides)


def strides_of_part(strides: Sequence[int], box: Box) -> tuple[int, tuple[int, ...]]:
    """The byte offset of `box` within an array, and the box's own strides. Here the box may have negative steps."""
    offset = 0
    steps = []
    for span, stride in zip(box, strides, strict=True):
        offset += span.start * stride
        steps.append(stride * span.step if len(span) > 1 else stride)
    return offset, tuple(steps)
