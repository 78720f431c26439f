"""A strict look at a file's directories, where tifffile is lenient.

tifffile stops at a broken link and gives the pages before it, and takes it on trust that
a page is stored like the first of its series. Having it parse every page in full would take ten times as long as this.
"""

import struct
from collections.abc import Container, Sequence

from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.tiff.library import damaged
from tensorcli.formats.tiff_structure import OFFSET_TAGS, SIZE_TAGS, Tag, Variant

# The tag, the type, the number of values, and the field that holds them or their offset.
_Entry = tuple[int, int, int, bytes]

# The size of one value, by the number of its type.
_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
_NOT_OF_LAYOUT = (
    *OFFSET_TAGS,
    *SIZE_TAGS,
    Tag.DESCRIPTION,
    Tag.DATE_TIME,
    Tag.X_RESOLUTION,
    Tag.Y_RESOLUTION,
    Tag.RESOLUTION_UNIT,
)
_LAYOUT_TAGS = frozenset(int(tag) for tag in Tag if tag not in _NOT_OF_LAYOUT)
_INTEGER_CODES = {3: "H", 4: "I", 16: "Q"}
_MAX_ENTRIES = 4096
# One read of this size takes in most directories.
_USUAL_BYTES = 512


class Directories:
    def __init__(self, file: InputFile, variant: Variant) -> None:
        self.file = file
        self._variant = variant
        # The latest bytes that were read, after their offset. A directory's values mostly lie right after it.
        self._window = 0, b""
        self._keys: dict[int, bytes] = {}
        # The latest layout entries and their key. The next page mostly has the same.
        self._latest: tuple[list[_Entry], bytes] = [], b""

    def chain(self) -> list[int]:
        """The offsets of the file's pages. Raises unless each is whole, and the last says that it is the last."""
        offset = self._first()
        offsets: dict[int, None] = {}
        while offset:
            if offset in offsets:
                raise damaged(self.file.label, f"its pages form a loop after page {len(offsets):,}")
            offsets[offset] = None
            entries, following = self._directory(offset)
            self._keys[offset] = self._key_of(entries)
            offset = following
        if not offsets:
            raise damaged(self.file.label, "it has no pages")
        return list(offsets)

    def layout_key(self, offset: int) -> bytes:
        """Pages with equal keys have the same shape and type, and are stored in the same way."""
        if offset not in self._keys:
            self._keys[offset] = self._key_of(self._directory(offset)[0])
        return self._keys[offset]

    def descriptions(self, offset: int) -> list[bytes]:
        entries, _ = self._directory(offset)
        return [self._value(entry).rstrip(b"\0") for entry in entries if entry[0] == Tag.DESCRIPTION]

    def only(self) -> int | None:
        """The offset of the first directory, unless there is a second."""
        offset = self._first()
        return offset if offset and not self._directory(offset)[1] else None

    def values_but(self, offset: int, left_out: Container[int]) -> list[_Entry]:
        """A directory's entries, each with its values in place of its field."""
        entries, _ = self._directory(offset)
        return [(*entry[:3], self._value(entry)) for entry in entries if entry[0] not in left_out]

    def integers(self, offset: int, tags: Container[int]) -> Sequence[int]:
        """The values of the last of these tags that a directory has."""
        for entry in reversed(self._directory(offset)[0]):
            if entry[0] in tags and entry[1] in _INTEGER_CODES:
                data = self._value(entry)
                return struct.unpack(f"{self._variant.byte_order}{entry[2]}{_INTEGER_CODES[entry[1]]}", data)
        return ()

    def end_of(self, offset: int) -> int:
        """Where a directory and its values end."""
        entries, _ = self._directory(offset)
        ends = [offset + self._variant.directory_size(len(entries))]
        for _, value_type, count, field in entries:
            if (size := count * _TYPE_SIZES.get(value_type, 0)) > len(field):
                ends.append(self._variant.offset.unpack(field)[0] + size)
        return max(ends)

    def _first(self) -> int:
        field = self._variant.offset
        return field.unpack(self._read(field.size, field.size))[0]

    def _directory(self, offset: int) -> tuple[list[_Entry], int]:
        """The entries, and the offset of the next directory."""
        variant = self._variant
        (count,) = variant.count.unpack(self._read(offset, variant.count.size))
        if not 0 < count <= _MAX_ENTRIES:
            raise damaged(self.file.label, f"there is no page at byte {offset:,}, where one should be")
        size = variant.directory_size(count)
        data = self._read(offset, size)
        end = size - variant.offset.size
        entries = list(variant.entry.iter_unpack(data[variant.count.size : end]))
        return entries, variant.offset.unpack_from(data, end)[0]

    def _key_of(self, entries: list[_Entry]) -> bytes:
        relevant = [entry for entry in entries if entry[0] in _LAYOUT_TAGS]
        if relevant != self._latest[0]:
            # Entries may differ only in where their values lie. As bytes, a key is hashed only once.
            self._latest = relevant, repr([(*entry[:3], self._value(entry)) for entry in relevant]).encode()
        return self._latest[1]

    def _value(self, entry: _Entry) -> bytes:
        tag, value_type, count, field = entry
        if value_type not in _TYPE_SIZES:
            raise damaged(self.file.label, f"tag {tag} has the unknown type {value_type}")
        size = count * _TYPE_SIZES[value_type]
        return field[:size] if size <= len(field) else self._read(self._variant.offset.unpack(field)[0], size)

    def _read(self, offset: int, size: int) -> bytes:
        start, data = self._window
        if not start <= offset <= start + len(data) - size:
            if offset + size > self.file.size:
                raise truncated(self.file.label, offset + size, self.file.size)
            start, data = self._window = offset, self.file.read(offset, max(size, _USUAL_BYTES))
        return data[offset - start : offset - start + size]
