"""The bytes of a little-endian TIFF's header and directories.

tifffile's writer asks for a file's strips one after another, whereas a sink is handed its values.
"""

import struct
from collections.abc import Sequence

from tensorcli.formats.tiff_structure import Tag, Variant

CLASSIC = Variant("<", is_big=False)
BIG = Variant("<", is_big=True)
# The room for either kind of header.
HEADER_BYTES = 16
# TIFF's number for each type, by its code in `struct`. Two integers are a fraction.
_TYPES = {"s": 2, "H": 3, "I": 4, "2I": 5, "Q": 16}

# Each tag's type and values.
Tags = dict[Tag, tuple[str, Sequence[int]]]


def header(variant: Variant, first_directory: int) -> bytes:
    return (b"II+\0\x08\0\0\0" if variant.is_big else b"II*\0") + variant.offset.pack(first_directory)


def directory(variant: Variant, tags: Tags, offset: int, following: int | None = None) -> bytes:
    """For the place `offset`, with the values that do not fit in their entries after it.

    The next directory is at `following`: by default right after these bytes, and at 0 if there is none.
    """
    end = offset + variant.directory_size(len(tags))
    entries = []
    outside = []
    for tag, (code, values) in sorted(tags.items()):
        data = bytes(values) if code == "s" else struct.pack(f"<{len(values)}{code[-1]}", *values)
        count = len(data) // struct.calcsize(f"<{code}")
        if len(data) > variant.offset.size:
            # Everything starts at an even offset.
            outside.append(data + bytes(len(data) % 2))
            data = variant.offset.pack(end)
            end += len(outside[-1])
        entries.append(variant.entry.pack(tag, _TYPES[code], count, data))
    link = variant.offset.pack(end if following is None else following)
    return b"".join([variant.count.pack(len(tags)), *entries, link, *outside])
