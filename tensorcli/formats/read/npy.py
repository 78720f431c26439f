"""Reading the .npy format: a header that gives the shape, type and order, followed by the raw values.

The header code also serves .npz members and pipes, each of which supplies its own `OpenStored`.
"""

import ast
import re
from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.arrays import BY_DESCR, UINT8, DType, NumpyType, Shape, stored_type
from tensorcli.errors import ShortageError, TensorError, present_shortage
from tensorcli.formats.read.catalog import Entry, Member, type_name
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.read.views import transposed, with_axes_reversed
from tensorcli.formats.source import Decoding, Origin, Source

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells

# Opens the bytes that follow the header as a C-order array of the given shape and type.
OpenStored = Callable[[Shape, DType], Source]

MAGIC = b"\x93NUMPY"
# The magic is followed by the major and minor version, a byte each, and then by the length of the header's text.
_VERSION_AT = 6
_LENGTH_AT = 8
# Enough bytes to hold that length, which takes 2 bytes in version 1 and 4 in later versions.
PREFIX_SIZE = 12
MAX_HEADER_SIZE = 1 << 16


class Header(NamedTuple):
    """A parsed .npy header."""

    # The header's size in bytes, which is also the offset of the values.
    size: int
    shape: Shape
    # A NumPy type if it is unsupported, or spelled in an unusual way.
    dtype: DType | NumpyType
    fortran_order: bool

    @property
    def stored_shape(self) -> Shape:
        """The shape of the stored values when read in C order. For Fortran order, that is the transpose."""
        return self.shape[::-1] if self.fortran_order else self.shape

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def source(self, label: str, open_stored: OpenStored) -> Source:
        """Opens the array that this header describes, or raises if it is not supported."""
        if self.dtype.kind == "V" and self.dtype.itemsize <= 2 and not getattr(self.dtype, "names", None):
            likely = "bfloat16" if self.dtype.itemsize == 2 else "float8"
            raise TensorError(
                f"{label}: its values are raw bytes of no named type, which is how NumPy saves {likely}. "
                "Save the array as .safetensors, or as float32"
            )
        dtype = stored_type(self.dtype, label)
        check_shape(self.shape, label)
        stored = open_stored(self.stored_shape, dtype)
        return with_axes_reversed(stored) if self.fortran_order else stored

    def entry(self, name: str | None, label: str, open_stored: OpenStored) -> Entry:
        """Describes the array for a listing. Unlike `source`, it records a problem instead of raising it."""
        entry = Entry(
            name,
            shape=self.shape,
            dtype=type_name(self.dtype),
            dims=(None,) * len(self.shape),
            nbytes=self.nbytes,
            stored_nbytes=self.nbytes,
        )
        try:
            return entry._replace(source=self.source(label, open_stored))
        except TensorError as error:
            # Objects are stored as a pickle, which is never loaded.
            if not isinstance(self.dtype, DType) and not self.dtype.hasobject:
                entry = entry._replace(open_cells=partial(self._cells, label, open_stored, self.dtype))
            return entry.refused(label, error)

    def _cells(self, label: str, open_stored: OpenStored, dtype: NumpyType) -> Cells:
        """Opens values of an unsupported type as bytes, with an extra last axis for the bytes of each value."""
        from tensorcli.formats.read.cells import ByteCells

        check_shape(self.shape, label)
        stored = open_stored((*self.stored_shape, dtype.itemsize), UINT8)
        if self.fortran_order:
            rank = len(self.shape)
            stored = transposed(stored, (*reversed(range(rank)), rank))
        return ByteCells(stored, dtype)


def _text_start(head: bytes) -> int:
    return _LENGTH_AT + (2 if head[_VERSION_AT] == 1 else 4)


def header_size(head: bytes, label: str) -> int:
    """The size of the whole header, worked out from `head`, the first PREFIX_SIZE or more bytes of the file."""
    if len(head) < PREFIX_SIZE:
        raise truncated(label, PREFIX_SIZE, len(head))
    major, minor = head[_VERSION_AT:_LENGTH_AT]
    if major not in (1, 2, 3):
        raise TensorError(f"{label}: .npy version {major}.{minor} is not supported, only 1.0 to 3.0")
    start = _text_start(head)
    size = start + int.from_bytes(head[_LENGTH_AT:start], "little")
    if not PREFIX_SIZE <= size <= MAX_HEADER_SIZE:
        raise TensorError(f"{label}: the .npy header claims {size:,} bytes; the limit is {MAX_HEADER_SIZE:,}")
    return size


def parse_header(head: bytes, label: str) -> Header:
    """`head` is the start of the file, and may go on past the header."""
    size = header_size(head, label)
    if len(head) < size:
        raise truncated(label, size, len(head))
    try:
        return _parse(head[:size])
    except ValueError, TypeError, KeyError, SyntaxError, OverflowError, RecursionError, MemoryError:
        # MemoryError need not mean a shortage: Python's parser also raises it for brackets that nest too deep.
        if lack := present_shortage():
            raise ShortageError(f"{label}: {lack}") from None
        raise TensorError(f"{label}: the .npy header is damaged. Copy or write the file again") from None


# The files of a batch usually have identical headers, so each distinct one is parsed once.
@lru_cache(maxsize=256)
def _parse(header: bytes) -> Header:
    text = header[_text_start(header) :].decode("utf-8" if header[_VERSION_AT] == 3 else "latin-1")
    if "L" in text:
        # Python 2 wrote its long integers as `5L`.
        text = re.sub(r"\b(\d+)L\b", r"\1", text)
    fields = ast.literal_eval(text)
    shape = fields["shape"]
    fortran_order = fields["fortran_order"]
    lengths_valid = type(shape) is tuple and all(type(length) is int and 0 <= length < 1 << 63 for length in shape)
    if not lengths_valid or type(fortran_order) is not bool:
        raise ValueError(text)
    return Header(len(header), shape, _described_type(fields["descr"]), fortran_order)


def _described_type(descr: Any) -> DType | NumpyType:
    """The type that a header's `descr` names. Only unusual ones need NumPy to be imported."""
    if isinstance(descr, str) and descr in BY_DESCR:
        return BY_DESCR[descr]
    from numpy.lib.format import descr_to_dtype

    # NumPy writes the first for float8_e5m2, and cannot read it back.
    spelling: Any = "|V1" if descr == "<f1" else descr
    return descr_to_dtype(spelling)


class NpyFile:
    """A .npy file as a container of one unnamed array. `head` is the first bytes of the file."""

    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        size = header_size(head, file.label)
        self._file = file
        self._header = parse_header(head if size <= len(head) else file.read(0, size), file.label)

    def _open_stored(self, shape: Shape, dtype: DType) -> Source:
        file = self._file
        source = ContiguousSource(file.label, file, self._header.size, shape, dtype)
        source.origins = (Origin(file.path, None),)
        return source

    def source(self, name: str | None) -> Source:
        return self._header.source(self._file.label, self._open_stored)

    def entries(self, name: str | None) -> list[Entry]:
        return [self._header.entry(None, self._file.label, self._open_stored)]

    def names(self) -> set[str]:
        return set()

    def members(self, name: str | None) -> list[Member]:
        return []
