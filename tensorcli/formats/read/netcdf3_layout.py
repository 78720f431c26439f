"""Where a NetCDF-3 file's values lie. Its library does not tell, and reads zeros past the end of a truncated file.

This skips through the header as the NetCDF User's Guide lays it out, and leaves names and attributes to the library.
"""

from math import prod
from typing import NamedTuple

from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile

# By the number of the type.
_TYPE_SIZES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))
_READ_BYTES = 16 << 10


class Place(NamedTuple):
    offset: int
    # Whether its first axis is the unlimited one. Such variables take turns: a record has one step of each.
    is_in_records: bool
    # Of one step if it is in records, and otherwise of all its values.
    nbytes: int


class Layout(NamedTuple):
    # Of the variables, in the order of the header.
    places: list[Place]
    record_count: int
    record_bytes: int

    @property
    def end(self) -> int:
        last_record = (self.record_count - 1) * self.record_bytes
        present = [place for place in self.places if self.record_count or not place.is_in_records]
        return max((each.offset + each.nbytes + each.is_in_records * last_record for each in present), default=0)


class _Header:
    def __init__(self, file: InputFile, head: bytes) -> None:
        self._file = file
        self._buffer = head
        self._start = 0
        self._position = 4
        version = head[3]
        self.count_size = 8 if version == 5 else 4
        self.offset_size = 4 if version == 1 else 8

    def number(self, size: int) -> int:
        if self._position + size > self._start + len(self._buffer):
            self._start = self._position
            self._buffer = self._file.read(self._start, _READ_BYTES)
            if len(self._buffer) < size:
                raise self.damaged()
        at = self._position - self._start
        self._position += size
        return int.from_bytes(self._buffer[at : at + size])

    def count(self) -> int:
        return self.number(self.count_size)

    def items(self, has_tag: bool = True) -> range:
        """Of a list, each of which takes at least four bytes."""
        self._position += 4 * has_tag
        count = self.count()
        if self._position + 4 * count > self._file.size:
            raise self.damaged()
        return range(count)

    def type_size(self) -> int:
        size = _TYPE_SIZES.get(self.number(4))
        if size is None:
            raise self.damaged()
        return size

    def skip_values(self, item_size: int) -> None:
        size = self.count() * item_size
        self._position += _padded(size)

    def skip_name(self) -> None:
        self.skip_values(1)

    def skip_attributes(self) -> None:
        for _ in self.items():
            self.skip_name()
            self.skip_values(self.type_size())

    def damaged(self) -> TensorError:
        return TensorError(f"{self._file.label}: its NetCDF-3 header is truncated or damaged. Copy or write it again")


def _padded(size: int) -> int:
    return size + -size % 4


def layout_of(file: InputFile, head: bytes) -> Layout:
    header = _Header(file, head)
    record_count = header.count()
    if record_count == 256**header.count_size - 1:
        raise TensorError(
            f"{file.label}: its header gives no number of records. Its writer is not done, or streamed it"
        )
    lengths = []
    for _ in header.items():
        header.skip_name()
        lengths.append(header.count())
    header.skip_attributes()
    places = [_place(header, lengths) for _ in header.items()]
    steps = [place.nbytes for place in places if place.is_in_records]
    # The steps of a file's only such variable have no padding.
    return Layout(places, record_count, steps[0] if len(steps) == 1 else sum(map(_padded, steps)))


def _place(header: _Header, lengths: list[int]) -> Place:
    header.skip_name()
    dimensions = [header.count() for _ in header.items(has_tag=False)]
    if any(each >= len(lengths) for each in dimensions):
        raise header.damaged()
    # The unlimited dimension has a length of 0 here.
    shape = [lengths[each] for each in dimensions]
    header.skip_attributes()
    item_size = header.type_size()
    # The stated size overflows for a large variable.
    header.count()
    return Place(header.number(header.offset_size), shape[:1] == [0], prod(filter(None, shape)) * item_size)
