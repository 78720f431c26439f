"""Finding a virtual data set's stored layout in the bytes of its file, by the HDF5 File Format Specification.

libhdf5 is kept from seeing a layout. It takes quadratic time over strided selections, loops forever over a damaged
heap, and opens the sources of unlimited mappings, unchecked, as soon as it is asked for the shape.
"""

import struct
from typing import NamedTuple

import h5py

from tensorcli.formats.read.files import InputFile

# Types of messages in an object header.
_LINK_INFO = 0x02
_LAYOUT = 0x08
_CONTINUATION = 0x10
_SYMBOL_TABLE = 0x11
_FIRST_VIRTUAL_VERSION = 4
# Flags of a version 2 header.
_SIZE_WIDTH = 0x03
_HAS_MESSAGE_ORDER = 0x04
_HAS_THRESHOLDS = 0x10
_HAS_TIMES = 0x20
# The most bytes that a header can have before its first message.
_LONGEST_PREFIX = 34
CHECKSUM_SIZE = 4


class Cursor:
    """Takes fields from the front of some bytes. Running past their end raises ValueError."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data = data
        self.position = position

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self._data):
            raise ValueError("a record ends early")
        return self._data[start : self.position]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def string(self) -> bytes:
        return self.take(self._data.index(0, self.position) + 1 - self.position)[:-1]

    def align(self) -> None:
        self.position += -self.position % 8


def checksum(data: bytes) -> bytes:
    import imagecodecs

    return int(imagecodecs.h5checksum_lookup3(data)).to_bytes(CHECKSUM_SIZE, "little")


class _Message(NamedTuple):
    """A message of an object header.

    Its body starts at `position` in `chunk`, the specification's word for one stretch of a header.
    """

    kind: int
    position: int
    chunk: bytes
    chunk_address: int
    has_checksum: bool


class _HeaderFormat(NamedTuple):
    """What differs between the two versions of an object header."""

    # A message starts with its type, its size in 2 bytes, and other fields that do not matter here.
    start: struct.Struct
    # What comes before the messages of a continuation chunk, and after those of every chunk.
    signature_size: int
    checksum_size: int


_VERSION_1 = _HeaderFormat(struct.Struct("<HH4x"), signature_size=0, checksum_size=0)
_VERSION_2 = _HeaderFormat(struct.Struct("<BHx"), signature_size=len(b"OCHK"), checksum_size=CHECKSUM_SIZE)
_VERSION_2_WITH_ORDER = _VERSION_2._replace(start=struct.Struct("<BH3x"))


def _read_prefix(prefix: Cursor) -> tuple[_HeaderFormat, int]:
    """Moves to a header's first message. Returns its format and the size of the messages in its first chunk."""
    if prefix.take(4) != b"OHDR":
        # Version 1 has no signature. Skip its reference count.
        prefix.take(4)
        size = prefix.number(4)
        prefix.align()
        return _VERSION_1, size
    _version, flags = prefix.take(2)
    if flags & _HAS_TIMES:
        prefix.take(16)
    if flags & _HAS_THRESHOLDS:
        prefix.take(4)
    size = prefix.number(1 << (flags & _SIZE_WIDTH))
    return _VERSION_2_WITH_ORDER if flags & _HAS_MESSAGE_ORDER else _VERSION_2, size


class LayoutFinder:
    """Reads virtual layouts from one file. It takes HDF5 addresses, which count from the end of any user block."""

    def __init__(self, file: InputFile, root: h5py.File) -> None:
        properties = root.id.get_create_plist()
        self._file = file.copy()
        self._base: int = properties.get_userblock()
        self._address_size, self.length_size = properties.get_sizes()

    def concealment(self, address: int) -> dict[int, bytes]:
        """Patches, as bytes by file offset, that hide the mappings of the virtual data set at `address` from libhdf5.

        It returns none if the object is not a virtual data set, or if its header is damaged.
        """
        try:
            message = self._virtual_message(address)
        except ValueError:
            # libhdf5 will say what is wrong with the header.
            return {}
        if message is None:
            return {}
        # The version and the class come before the heap's address, and an address of all ones leads nowhere.
        position = message.position + 2
        chunk = bytearray(message.chunk)
        chunk[position : position + self._address_size] = b"\xff" * self._address_size
        if message.has_checksum:
            if checksum(message.chunk[:-CHECKSUM_SIZE]) != message.chunk[-CHECKSUM_SIZE:]:
                return {}
            chunk[-CHECKSUM_SIZE:] = checksum(bytes(chunk[:-CHECKSUM_SIZE]))
        return {self._base + message.chunk_address: bytes(chunk)}

    def stored_layout(self, address: int) -> bytes:
        """The encoded mappings of the virtual data set at this address; empty if it has none."""
        message = self._virtual_message(address)
        if message is None:
            raise ValueError("its virtual layout cannot be found")
        fields = Cursor(message.chunk, message.position + 2)
        heap_address = fields.number(self._address_size)
        if heap_address == 256**self._address_size - 1:
            return b""
        return self._heap_object(heap_address, fields.number(4))

    def _read(self, address: int, size: int) -> bytes:
        return self._file.read(self._base + address, min(size, self._file.size))

    def close(self) -> None:
        self._file.close()

    def _virtual_message(self, address: int) -> _Message | None:
        message = self._telling_message(address)
        if message is None or message.kind != _LAYOUT:
            return None
        version, layout_class = Cursor(message.chunk, message.position).take(2)
        return message if version >= _FIRST_VIRTUAL_VERSION and layout_class == h5py.h5d.VIRTUAL else None

    def _telling_message(self, address: int) -> _Message | None:
        """A data set's layout, or a message that only groups have, whichever comes first."""
        prefix = Cursor(self._read(address, _LONGEST_PREFIX))
        form, size = _read_prefix(prefix)
        # Each chunk's address, its size, and where in it the messages start.
        chunks = [(address, prefix.position + size + form.checksum_size, prefix.position)]
        seen = set()
        while chunks:
            address, size, start = chunks.pop()
            if address in seen:
                raise ValueError("its header runs in a circle")
            seen.add(address)
            chunk = self._read(address, size)
            while start + form.start.size <= min(size - form.checksum_size, len(chunk)):
                kind, message_size = form.start.unpack_from(chunk, start)
                start += form.start.size
                if kind in (_LAYOUT, _LINK_INFO, _SYMBOL_TABLE):
                    return _Message(kind, start, chunk, address, has_checksum=form.checksum_size > 0)
                if kind == _CONTINUATION:
                    body = Cursor(Cursor(chunk, start).take(message_size))
                    next_address = body.number(self._address_size)
                    next_size = body.number(self.length_size)
                    chunks.append((next_address, next_size, form.signature_size))
                start += message_size
        return None

    def _heap_object(self, address: int, wanted: int) -> bytes:
        """The content of object number `wanted` in the global heap collection at `address`."""
        header = Cursor(self._read(address, 8 + self.length_size))
        if not header.take(8).startswith(b"GCOL"):
            raise ValueError("its virtual layout is not where its header says")
        size = header.number(self.length_size)
        header.align()
        heap = Cursor(self._read(address, size), header.position)
        # Free space has the number 0, and comes last.
        while number := heap.number(2):
            # A count of references, and reserved bytes.
            heap.take(6)
            size = heap.number(self.length_size)
            heap.align()
            content = heap.take(size)
            if number == wanted:
                return content
            heap.align()
        raise ValueError("its virtual layout is missing from the heap")
