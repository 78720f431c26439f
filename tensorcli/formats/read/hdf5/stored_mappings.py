"""Decoding a virtual layout: the specification's "Global Heap Block for Virtual Datasets"."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import h5py
import numpy as np

from tensorcli.formats.read.hdf5 import selections
from tensorcli.formats.read.hdf5.layout_message import CHECKSUM_SIZE, Cursor, checksum
from tensorcli.formats.read.hdf5.links import text
from tensorcli.formats.read.hdf5.selections import Selection, Stripes

# From version 1 on, flags say that a name is that of an earlier mapping, or that the source is in the same file.
_SHARED_FILE = 1
_SHARED_DATASET = 2
_SAME_FILE = 4
# A flag of a hyperslab selection.
_IS_REGULAR = 1
_NUMBER_CODES = {2: "H", 4: "I", 8: "Q"}


class StoredMapping(NamedTuple):
    """A mapping as the file records it. A selection of None is a whole data set, whose shape is not recorded."""

    # The names of the source's file and data set, which may contain `%b`.
    patterns: tuple[str, str]
    taken: Selection | None
    target: Selection | None


def stored_mappings(layout: bytes, length_size: int) -> Iterator[StoredMapping]:
    """Decodes the bytes of a layout. Damaged ones raise ValueError or LookupError."""
    if not layout:
        return
    if checksum(layout[:-CHECKSUM_SIZE]) != layout[-CHECKSUM_SIZE:]:
        raise ValueError("the checksum of its virtual layout does not match")
    fields = Cursor(layout)
    version = fields.number(1)
    if version > 1:
        raise ValueError(f"version {version} of the virtual layout is not supported")
    patterns: list[tuple[str, str]] = []
    for _ in range(fields.number(length_size)):
        flags = fields.number(1) if version else 0
        if flags & _SAME_FILE:
            file_name = "."
        elif flags & _SHARED_FILE:
            file_name = patterns[fields.number(length_size)][0]
        else:
            file_name = text(fields.string())
        name = patterns[fields.number(length_size)][1] if flags & _SHARED_DATASET else text(fields.string())
        patterns.append((file_name, name))
        yield StoredMapping(patterns[-1], taken=_selection(fields), target=_selection(fields))


def _selection(fields: Cursor) -> Selection | None:
    """Decodes one serialized dataspace selection."""
    kind, version = struct.unpack("<II", fields.take(8))
    if kind in (h5py.h5s.SEL_ALL, h5py.h5s.SEL_NONE):
        fields.take(8)
        return None if kind == h5py.h5s.SEL_ALL else (Stripes(0, 0),)
    if kind != h5py.h5s.SEL_HYPERSLABS or version not in (1, 2, 3):
        raise ValueError("a mapping has a kind of selection that is not supported")
    if version == 1:
        flags = 0
        number_size = 4
        fields.take(8)
    elif version == 2:
        flags = fields.number(1)
        number_size = 8
        fields.take(4)
    else:
        flags, number_size = fields.take(2)
    code = _NUMBER_CODES[number_size]
    rank = fields.number(4)

    def numbers(count: int) -> tuple[int, ...]:
        data = fields.take(count * number_size)
        return struct.unpack(f"<{count}{code}", data)

    if flags & _IS_REGULAR:
        # All ones stand for an unlimited count or block.
        slabs = [selections.UNLIMITED if number == 256**number_size - 1 else number for number in numbers(4 * rank)]
        return tuple(selections.stripes(*slabs[4 * axis : 4 * axis + 4]) for axis in range(rank))
    count = fields.number(number_size)
    if count == 1:
        # Thousands of single blocks are usual, and not worth an array each.
        corners = zip(numbers(rank), numbers(rank), strict=True)
        return tuple([selections.stripes(first, 1, 1, last + 1 - first) for first, last in corners])
    blocks = np.frombuffer(fields.take(count * 2 * rank * number_size), f"<u{number_size}")
    return selections.union(blocks.reshape(count, 2, rank))
