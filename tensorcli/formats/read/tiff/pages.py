"""Where a page's values are and how they are stored, in a form that can be pickled and needs no open file.

A segment is a strip or a tile.
"""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from math import prod
from operator import add
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, PREDICTOR, SAMPLEFORMAT

from tensorcli.arrays import NumpyType, Shape, ceil_div
from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.tiff.library import damaged
from tensorcli.formats.tiff_structure import Tag

# The codecs that give a segment's bytes as they would lie in an uncompressed file, with the names that listings use.
BYTE_CODECS = {
    COMPRESSION.NONE: "",
    COMPRESSION.LZW: "lzw",
    COMPRESSION.ADOBE_DEFLATE: "gzip",
    COMPRESSION.DEFLATE: "gzip",
    COMPRESSION.PACKBITS: "packbits",
    COMPRESSION.LZMA: "lzma",
    COMPRESSION.ZSTD: "zstd",
}


class Layout:
    """What pages have in common if their tags differ only in where the values are. Equal ones have the same `key`."""

    def __init__(self, label: str, page: tifffile.TiffPage, key: bytes) -> None:
        if page.dtype is None:
            raise TensorError(
                f"{label}: samples of {page.bitspersample} bits in format {page.sampleformat:d} are not supported"
            )
        self.key = page.parent.byteorder.encode() + key
        # Always five axes: the samples if each has a plane to itself, depth, length, width, and the samples if not.
        self.shape: Shape = tuple(map(int, page.shaped))
        # The same without the axes that the page has no use for, and tifffile's letter for each.
        self.short_shape: Shape = page.shape
        self.axes = page.axes
        self.dtype: NumpyType = page.dtype
        self.stored_type = page.dtype.newbyteorder(page.parent.byteorder)
        self.compression = int(page.compression)
        self.predictor = int(page.predictor)
        self.is_tiled = page.is_tiled
        # Whether it is a smaller copy of another page, or a mask for one.
        self.is_accessory = page.is_reduced or page.is_mask
        extents = (
            (page.tiledepth, page.tilelength, page.tilewidth)
            if page.is_tiled
            else (1, page.rowsperstrip, page.imagewidth)
        )
        self.segment_shape: Shape = (1, *(max(int(extent), 1) for extent in extents), self.shape[4])
        self.grid = tuple(map(ceil_div, self.shape, self.segment_shape, strict=True))
        self.segment_count = prod(self.grid)
        self.row_bytes = prod(self.segment_shape[3:]) * self.dtype.itemsize
        self.nbytes = prod(self.shape) * self.dtype.itemsize
        # Whether undoing the codec and the predictor gives the values, with no bits to unpack or colours to convert.
        self.is_plain = (
            self.compression in BYTE_CODECS
            and self.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
            and page.bitspersample == 8 * self.dtype.itemsize
            and page.sampleformat != SAMPLEFORMAT.COMPLEXINT
            and page.fillorder == 1
            and not page.is_subsampled
        )
        # Whether the file holds rows of values as they are.
        self.is_raw = (
            self.is_plain
            and not self.is_tiled
            and self.compression == COMPRESSION.NONE
            and self.predictor == PREDICTOR.NONE
        )
        self.nodata = _nodata(page.tags.valueof(Tag.GDAL_NODATA), self.dtype)

    @property
    def codec(self) -> str:
        if self.compression in BYTE_CODECS:
            name = BYTE_CODECS[COMPRESSION(self.compression)]
        elif self.compression in list(COMPRESSION):
            name = COMPRESSION(self.compression).name.lower()
        else:
            name = f"codec {self.compression}"
        return "+".join(filter(None, ["predictor" * (self.predictor != PREDICTOR.NONE), name]))

    @cached_property
    def strip_sizes(self) -> list[int]:
        """In bytes, uncompressed. The last strip of each plane may be short."""
        length = self.shape[2]
        rows = self.segment_shape[2]
        plane = [min(rows, length - first) * self.row_bytes for first in range(0, length, rows)]
        return plane * prod(self.shape[:2])


class Page(NamedTuple):
    file: InputFile
    # The offset of its own directory, or else of one in its file that has its layout.
    directory: int
    layout: Layout
    # For each segment. Both are 0 for one that was never written.
    offsets: Sequence[int]
    sizes: Sequence[int]
    jpeg_tables: bytes | None = None

    @classmethod
    def checked(
        cls,
        file: InputFile,
        directory: int,
        layout: Layout,
        offsets: Sequence[int],
        sizes: Sequence[int],
        jpeg_tables: bytes | None,
    ) -> Page:
        """Raises unless the file holds all of its segments."""
        if not layout.nbytes:
            return cls(file, directory, layout, (), ())
        if not len(offsets) == len(sizes) == layout.segment_count:
            listed = min(len(offsets), len(sizes))
            raise damaged(file.label, f"a page lists {listed:,} of its {layout.segment_count:,} strips or tiles")
        if (end := max(map(add, offsets, sizes, strict=True))) > file.size:
            raise truncated(file.label, end, file.size)
        if (0 in offsets or 0 in sizes) and list(map(bool, offsets)) != list(map(bool, sizes)):
            raise damaged(file.label, "a strip or tile lacks its place or its size")
        if layout.is_raw and any(0 < size < needed for size, needed in zip(sizes, layout.strip_sizes, strict=True)):
            raise damaged(file.label, "a strip is too short for its rows")
        return cls(file, directory, layout, array("Q", offsets), array("Q", sizes), jpeg_tables)

    @property
    def is_contiguous(self) -> bool:
        """Whether its values lie in one stretch of the file, as they are."""
        if not self.layout.is_raw or 0 in self.offsets:
            return False
        if len(self.offsets) == 1:
            return True
        ends = list(map(add, self.offsets, self.layout.strip_sizes, strict=True))
        return ends[:-1] == list(self.offsets[1:])


def _nodata(text: Any, dtype: NumpyType) -> Any:
    """The value of `dtype` that GDAL's tag stands for. None if there is no tag, or no such value."""
    if not isinstance(text, str) or dtype.kind not in "iuf":
        return None
    with suppress(ArithmeticError, ValueError), np.errstate(over="raise"):
        number = Decimal(text.replace(",", "."))
        if dtype.kind == "f":
            return dtype.type(float(number))
        if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number):
            return dtype.type(int(number))
    return None
