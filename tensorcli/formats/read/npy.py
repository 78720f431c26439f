"""The .npy format."""

import ast
import re
from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.arrays import BY_DESCR, UINT8, DType, NumpyType, Shape, stored_type
from tensorcli.errors import ShortageError, TensorError, present_shortage
from tensorcli.formats.read.catalog import Entry, type_name
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.read.views import transposed, with_axes_reversed
from tensorcli.formats.source import Origin, Source

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells

# Gives the bytes after the header as an array of this shape and type, in C order.
OpenStored = Callable[[Shape, DType], Source]

MAGIC = b"\x93NUMPY"
# The magic, the version and the longer form of the header's length.
PREFIX_SIZE = 12
MAX_HEADER_SIZE = 1 << 16


class Header(NamedTuple):
    size: int
    shape: Shape
    # It may be one that is not supported.
    dtype: "DType | NumpyType"
    fortran_order: bool

    @property
    def stored_shape(self) -> Shape:
        return self.shape[::-1] if self.fortran_order else self.shape

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def source(self, label: str, open_stored: OpenStored) -> Source:
        dtype = stored_type(self.dtype, label)
        check_shape(self.shape, label)
        stored = open_stored(self.stored_shape, dtype)
        return with_axes_reversed(stored) if self.fortran_order else stored

    def entry(self, name: str | None, label: str, open_stored: OpenStored) -> Entry:
        dims = (None,) * len(self.shape)
        entry = Entry(name, self.shape, type_name(self.dtype), dims, None, "", self.nbytes, self.nbytes)
        try:
            return entry._replace(source=self.source(label, open_stored))
        except TensorError as error:
            # Objects are stored as a pickle, which is never loaded.
            if not isinstance(self.dtype, DType) and not self.dtype.hasobject:
                entry = entry._replace(open_cells=partial(self._cells, label, open_stored, self.dtype))
            return entry.refused(label, error)

    def _cells(self, label: str, open_stored: OpenStored, dtype: NumpyType) -> "Cells":
        from tensorcli.formats.read.cells import ByteCells

        check_shape(self.shape, label)
        stored = open_stored((*self.stored_shape, dtype.itemsize), UINT8)
        if self.fortran_order:
            rank = len(self.shape)
            stored = transposed(stored, (*reversed(range(rank)), rank))
        return ByteCells(stored, dtype)


def _text_start(head: bytes) -> int:
    return 10 if head[6] == 1 else 12


def header_size(head: bytes, label: str) -> int:
    """Where the values start, given at least PREFIX_SIZE bytes."""
    if len(head) < PREFIX_SIZE:
        raise truncated(label, PREFIX_SIZE, len(head))
    if head[6] not in (1, 2, 3):
        raise TensorError(f"{label}: .npy version {head[6]}.{head[7]} is not supported, only 1.0 to 3.0")
    start = _text_start(head)
    size = start + int.from_bytes(head[8:start], "little")
    if not PREFIX_SIZE <= size <= MAX_HEADER_SIZE:
        raise TensorError(f"{label}: the .npy header claims {size:,} bytes; the limit is {MAX_HEADER_SIZE:,}")
    return size


def parse_header(head: bytes, label: str) -> Header:
    size = header_size(head, label)
    if len(head) < size:
        raise truncated(label, size, len(head))
    try:
        return _parse(head[:size])
    except (ValueError, TypeError, KeyError, SyntaxError, OverflowError, RecursionError, MemoryError):
        # Python's parser also gives MemoryError for brackets that nest too deep.
        if lack := present_shortage():
            raise ShortageError(f"{label}: {lack}") from None
        raise TensorError(f"{label}: the .npy header is damaged. Copy or write the file again") from None


# Shards mostly share one header.
@lru_cache(maxsize=256)
def _parse(header: bytes) -> Header:
    text = header[_text_start(header) :].decode("utf-8" if header[6] == 3 else "latin-1")
    if "L" in text:
        # Python 2 wrote its long integers as `5L`.
        text = re.sub(r"\b(\d+)L\b", r"\1", text)
    fields = ast.literal_eval(text)
    shape, fortran_order = fields["shape"], fields["fortran_order"]
    lengths_valid = type(shape) is tuple and all(type(length) is int and 0 <= length < 1 << 63 for length in shape)
    if not lengths_valid or type(fortran_order) is not bool:
        raise ValueError(text)
    return Header(len(header), shape, _described_type(fields["descr"]), fortran_order)


def _described_type(descr: Any) -> "DType | NumpyType":
    if isinstance(descr, str) and descr in BY_DESCR:
        return BY_DESCR[descr]
    from numpy.lib.format import descr_to_dtype

    return descr_to_dtype(descr)


class NpyFile:
    def __init__(self, file: InputFile, head: bytes) -> None:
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
