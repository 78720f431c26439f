"""What reading and writing TIFF share: the tags' numbers, and how a directory lies in the file.

A directory (IFD) describes one page. It is a count, that many entries, and the offset of the next directory or 0.
"""

from enum import IntEnum
from struct import Struct

# The keys of our own in a description: a name or null for each axis, and a [step, unit] or null for each.
DIMS_KEY = "tensorcli_dims"
STEPS_KEY = "tensorcli_steps"
_UNIT_SYMBOLS = {
    **{f"{prefix}meter": f"{short}m" for prefix, short in [("", ""), ("milli", "m"), ("micro", "u"), ("nano", "n")]},
    **{"µm": "um", "μm": "um", "micron": "um"},
    **{"second": "s", "sec": "s", "millisecond": "ms", "msec": "ms", "minute": "min", "hour": "h"},
}


class Tag(IntEnum):
    NEW_SUBFILE_TYPE = 254
    SUBFILE_TYPE = 255
    WIDTH = 256
    LENGTH = 257
    BITS_PER_SAMPLE = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    DESCRIPTION = 270
    STRIP_OFFSETS = 273
    SAMPLES_PER_PIXEL = 277
    ROWS_PER_STRIP = 278
    STRIP_BYTE_COUNTS = 279
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    PLANAR_CONFIGURATION = 284
    T4_OPTIONS = 292
    RESOLUTION_UNIT = 296
    DATE_TIME = 306
    PREDICTOR = 317
    TILE_WIDTH = 322
    TILE_LENGTH = 323
    TILE_OFFSETS = 324
    TILE_BYTE_COUNTS = 325
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    YCBCR_SUBSAMPLING = 530
    DEPTH = 32997
    TILE_DEPTH = 32998
    GDAL_NODATA = 42113


# Where a page's strips or tiles are, and their sizes.
OFFSET_TAGS = Tag.STRIP_OFFSETS, Tag.TILE_OFFSETS
SIZE_TAGS = Tag.STRIP_BYTE_COUNTS, Tag.TILE_BYTE_COUNTS


class Variant:
    """The fields of classic TIFF or of BigTIFF, in one byte order."""

    def __init__(self, byte_order: str, is_big: bool) -> None:
        self.byte_order = byte_order
        self.is_big = is_big
        self.count = Struct(byte_order + ("Q" if is_big else "H"))
        # The tag, the type, the number of values, and the values if they fit or else their offset.
        self.entry = Struct(byte_order + ("HHQ8s" if is_big else "HHI4s"))
        self.offset = Struct(byte_order + ("Q" if is_big else "I"))

    @classmethod
    def of(cls, head: bytes) -> Variant:
        """Given a file's first bytes."""
        return cls("<" if head.startswith(b"II") else ">", is_big=b"+" in head[2:4])

    def directory_size(self, entry_count: int) -> int:
        return self.count.size + entry_count * self.entry.size + self.offset.size


def usual_unit(unit: str) -> str:
    """The symbol for a unit of length or time, however ImageJ, OME or CF spell it."""
    return _UNIT_SYMBOLS.get(unit) or _UNIT_SYMBOLS.get(unit.removesuffix("s"), unit)
