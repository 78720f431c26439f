"""Encodes pixels as a PNG file, a band at a time and on several threads.

Pillow would hold the whole picture, deflate it on one thread, and not take 16-bit colour.
"""

import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from tensorcli.arrays import BY_DESCR, INT32, UINT8, Box, DType, slabs, whole
from tensorcli.engine.elementwise import copy
from tensorcli.engine.formula import Builder, Formula
from tensorcli.engine.program import applied
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.parallel import run_tasks

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# By the number of channels.
_COLOUR_TYPES = {1: 0, 3: 2}
# The filter that stores each byte less the same byte of the pixel to its left.
_SUB_FILTER = 1
# Deflate with a window of 32 KiB.
_ZLIB_HEADER = b"\x78\x01"
# An empty deflate block that is marked as the last.
_LAST_BLOCK = b"\x03\x00"
_DEFLATE_LEVEL = 1
_BAND_VALUES = 1 << 18
# So many bands are in memory at once, which also limits the threads.
_BANDS_AT_ONCE = 16

# From a box of rows and columns to its pixels, dense and of shape (rows, columns, channels).
PixelReader = Callable[[Box], Strided]


def encode(read: PixelReader, shape: tuple[int, int, int], dtype: DType, threads: int) -> Iterator[bytes]:
    """The file's bytes, which do not depend on `threads`. `dtype` is uint8 or uint16, and there are 1 or 3 channels."""
    height, width, channels = shape
    yield _SIGNATURE
    yield _chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8 * dtype.itemsize, _COLOUR_TYPES[channels]))
    yield _chunk(b"IDAT", _ZLIB_HEADER)
    checksum = zlib.adler32(b"")
    bands = slabs(whole((height, width)), _BAND_VALUES // channels)
    while boxes := list(islice(bands, _BANDS_AT_ONCE)):
        for filtered, chunk in _encode_bands(read, boxes, threads):
            checksum = zlib.adler32(filtered, checksum)
            yield chunk
    yield _chunk(b"IDAT", _LAST_BLOCK + struct.pack(">I", checksum))
    yield _chunk(b"IEND", b"")


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(data, zlib.crc32(kind)))


def _encode_bands(read: PixelReader, boxes: Sequence[Box], threads: int) -> list[tuple[bytes, bytes]]:
    """For each band, its filtered bytes and the chunk that holds them."""
    encoded: dict[Box, tuple[bytes, bytes]] = {}

    def encode_band(box: Box, _slot: int) -> None:
        filtered = _filtered(read, box)
        # Raw deflate blocks that end on a whole byte can follow one another in one stream.
        deflater = zlib.compressobj(_DEFLATE_LEVEL, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
        encoded[box] = filtered, _chunk(b"IDAT", deflater.compress(filtered) + deflater.flush(zlib.Z_SYNC_FLUSH))

    run_tasks(encode_band, boxes, threads)
    return [encoded[box] for box in boxes]


def _filtered(read: PixelReader, box: Box) -> bytes:
    """A band is whole rows, each of which starts with its filter's number, or else part of one long row."""
    rows, columns = box
    pixels = read((rows, range(max(columns.start - 1, 0), columns.stop)))
    pixel_bytes = pixels.shape[-1] * pixels.dtype.itemsize
    row_bytes = pixels.shape[1] * pixel_bytes
    stored = Strided.over(_big_endian(pixels).owner, (len(rows), row_bytes), UINT8)

    def within(values: Strided, start: int, stop: int) -> Strided:
        return values.part((range(len(rows)), range(start, stop)))

    buffer = bytearray([_SUB_FILTER]) * (len(rows) * (1 + row_bytes))
    lines = within(Strided.over(buffer, (len(rows), 1 + row_bytes), UINT8), 1, 1 + row_bytes)
    copy(within(lines, 0, pixel_bytes), within(stored, 0, pixel_bytes))
    if row_bytes > pixel_bytes:
        neighbours = within(stored, pixel_bytes, row_bytes), within(stored, 0, row_bytes - pixel_bytes)
        applied(_difference(), neighbours).writing(within(lines, pixel_bytes, row_bytes)).run(threads=1)
    # The rest of a row has no filter's number, and the pixel before it was read only to be subtracted.
    return bytes(buffer[1 + pixel_bytes :] if columns.start else buffer)


def _big_endian(pixels: Strided) -> Strided:
    """The engine swaps the bytes of what it reads, so reading them as swapped gives them in the other order."""
    if pixels.dtype.itemsize == 1:
        return pixels
    swapped = Strided.over(pixels.owner, pixels.shape, BY_DESCR[">u2"])
    return copy(Strided.empty(pixels.shape, pixels.dtype), swapped)


@cache
def _difference() -> Formula:
    """Of two bytes, modulo 256."""
    builder = Builder()
    terms = (builder.cast(builder.operand(number, UINT8), INT32) for number in range(2))
    return builder.finish(builder.against("and", builder.apply("subtract", *terms), 0xFF))
