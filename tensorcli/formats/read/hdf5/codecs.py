"""Decodes chunks: it undoes HDF5's common filters, with libraries that release the GIL.

Every size in a chunk is checked against its buffers before a library sees it. A damaged chunk raises ValueError, or the
library's RuntimeError. "Block" in this module is the compressors' own word for a part of a chunk.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from tensorcli.engine import storage
from tensorcli.formats.read.decompression import decompress, expect_size
from tensorcli.formats.read.hdf5.filters import BITSHUFFLE_COMPRESSOR, BITSHUFFLE_COMPRESSORS, Filter
from tensorcli.formats.read.layout import Scratch

# Undoes one filter. It takes the filter, the input and the output, and either fills the output exactly or raises.
Step = Callable[[Filter, memoryview, memoryview], None]

_CHECKSUM_SIZE = 4
# LZ4 and bitshuffle chunks: the decoded size and the block size, then each block after its stored size.
_FRAME_HEADER = struct.Struct(">QI")
_BLOCK_HEADER = struct.Struct(">I")
# Default block sizes in bytes. Bitshuffle's is the same for all item sizes up to 64.
_LZ4_DEFAULT_BLOCK = 1 << 30
_BITSHUFFLE_DEFAULT_BLOCK = 8192
# Positions among the bitshuffle filter's options.
_BITSHUFFLE_ITEM_SIZE = 2
_BITSHUFFLE_BLOCK_ITEMS = 3


def _without_checksum(data: memoryview) -> memoryview:
    """Verifies the Fletcher-32 checksum at the end of `data`, and returns the rest."""
    body = data[:-_CHECKSUM_SIZE]
    stored = bytes(data[-_CHECKSUM_SIZE:])
    computed = storage.fletcher32(body).to_bytes(_CHECKSUM_SIZE, "little")
    # HDF5 before 1.6.3 swapped the bytes of each half.
    if stored not in (computed, computed[1::-1] + computed[:1:-1]):
        raise ValueError("its Fletcher-32 checksum does not match")
    return body


def _whole_buffer_step(codec: str) -> Step:
    def step(_: Filter, data: memoryview, out: memoryview) -> None:
        decompress(codec, data, out)

    return step


def _unshuffle(shuffle: Filter, data: memoryview, out: memoryview) -> None:
    storage.unshuffle(out, data, shuffle.option(0))


def _declared_block_size(data: memoryview, size: int) -> int:
    """Checks that a chunk's header declares `size` decoded bytes. Returns its block size, or 0 for the default."""
    declared, block_size = _FRAME_HEADER.unpack_from(data)
    expect_size(declared, size)
    return block_size


def _block_sizes(data: memoryview, count: int) -> tuple[list[int], int]:
    """The stored size of each block, and where the last one ends."""
    sizes = []
    end = _FRAME_HEADER.size
    # A chunk can have thousands of blocks, so the loop looks nothing up.
    unpack = _BLOCK_HEADER.unpack_from
    header_size = _BLOCK_HEADER.size
    for _ in range(count):
        (size,) = unpack(data, end)
        end += header_size + size
        sizes.append(size)
    if end > len(data) or 0 in sizes:
        raise ValueError("its blocks do not fit in it")
    return sizes, end


def _blocks(data: memoryview, sizes: list[int]) -> list[memoryview]:
    blocks = []
    end = _FRAME_HEADER.size
    for size in sizes:
        end += _BLOCK_HEADER.size + size
        blocks.append(data[end - size : end])
    return blocks


def _lz4(_: Filter, data: memoryview, out: memoryview) -> None:
    block_size = _declared_block_size(data, len(out)) or _LZ4_DEFAULT_BLOCK
    starts = range(0, len(out), block_size)
    sizes, _end = _block_sizes(data, len(starts))
    for start, block in zip(starts, _blocks(data, sizes), strict=True):
        target = out[start : start + block_size]
        # This filter stores a block as it is when LZ4 does not shrink it.
        if len(block) == len(target):
            target[:] = block
        else:
            decompress("lz4", block, target)


def _decompress_bit_planes(compressor: str, data: memoryview, out: memoryview, item_size: int) -> int:
    """Fills `out` with a bitshuffle chunk's blocks, still shuffled, and returns the block size in items."""
    declared = _declared_block_size(data, len(out))
    block_size = declared or _BITSHUFFLE_DEFAULT_BLOCK
    if block_size % (8 * item_size):
        raise ValueError("its block size is not a multiple of 8 values")
    # Items past the last multiple of 8 follow the blocks as they are.
    packed = len(out) - len(out) % (8 * item_size)
    starts = range(0, packed, block_size)
    sizes, end = _block_sizes(data, len(starts))
    out[packed:] = data[end : end + len(out) - packed]
    block_items = block_size // item_size
    if not sizes:
        return block_items
    if compressor == "zstd":
        decompress("zstd", b"".join(_blocks(data, sizes)), out[:packed])
    elif block_size in sizes or sizes[-1] == packed - starts[-1]:
        # A block is as large compressed as decoded. The one-call decoder below would take it for uncompressed.
        for start, block in zip(starts, _blocks(data, sizes), strict=True):
            decompress("lz4", block, out[start : min(start + block_size, packed)])
    else:
        # The blocks are framed as the LZ4 filter frames them, so one call decodes them all, given a header that
        # describes just the blocks.
        frame = data[:end]
        if not declared or packed < len(out) or block_size > packed:
            frame = memoryview(_FRAME_HEADER.pack(packed, min(block_size, packed)) + frame[_FRAME_HEADER.size :])
        decompress("lz4h5", frame, out[:packed])
    return block_items


class _Stage(NamedTuple):
    """One filter to undo."""

    applied: Filter
    # None for the checksum, which is only verified and cut off.
    step: Step | None
    decoded_size: int
    # Where the decoded bytes go, or None for the chunk's final place.
    scratch: Scratch | None


class Decoder:
    """Decodes the chunks of one data set, for one thread."""

    def __init__(self, filters: list[Filter]) -> None:
        self._filters = filters
        self._planes = Scratch()
        self._between = [Scratch() for _ in filters]
        self._stages_by_skipped: dict[int, list[_Stage]] = {}

    def decode(self, data: memoryview, skipped: int, out: memoryview) -> None:
        """`skipped` has a bit set for each filter that was not applied to this chunk."""
        if skipped not in self._stages_by_skipped:
            self._stages_by_skipped[skipped] = self._stages(skipped, len(out))
        for applied, step, size, scratch in self._stages_by_skipped[skipped]:
            if step is None:
                data = _without_checksum(data)
            else:
                target = out if scratch is None else scratch.bytes(size)
                step(applied, data, target)
                data = target
        if data is not out:
            expect_size(len(data), len(out))
            out[:] = data

    def _stages(self, skipped: int, size: int) -> list[_Stage]:
        """The stages that give a chunk of `size` bytes, in the reverse of the order in which the filters ran."""
        stages: list[_Stage] = []
        for position, applied in enumerate(self._filters):
            if (skipped >> position) & 1:
                continue
            step = self._bitshuffle if applied.name == "bitshuffle" else _STEPS.get(applied.name)
            stages.append(_Stage(applied, step, size, scratch=self._between[position] if stages else None))
            if step is None:
                size += _CHECKSUM_SIZE
        return stages[::-1]

    def _bitshuffle(self, bitshuffle: Filter, data: memoryview, out: memoryview) -> None:
        item_size = bitshuffle.option(_BITSHUFFLE_ITEM_SIZE)
        block_items = bitshuffle.option(_BITSHUFFLE_BLOCK_ITEMS)
        if compressor := BITSHUFFLE_COMPRESSORS.get(bitshuffle.option(BITSHUFFLE_COMPRESSOR)):
            planes = self._planes.bytes(len(out))
            block_items = _decompress_bit_planes(compressor, data, planes, item_size)
            data = planes
        expect_size(len(data), len(out))
        decompress("bitshuffle", data, out, itemsize=item_size, blocksize=block_items)


_STEPS: dict[str, Step] = {
    "shuffle": _unshuffle,
    "gzip": _whole_buffer_step("deflate"),
    "zstd": _whole_buffer_step("zstd"),
    "lzf": _whole_buffer_step("lzf"),
    "lz4": _lz4,
    "blosc": _whole_buffer_step("blosc"),
}


def can_decode(filters: list[Filter]) -> bool:
    """Whether `Decoder` can undo these filters.

    Every stage must know its decoded size in advance, so only a checksum may follow a compressor.
    """
    steps = [each for each in filters if each.registered_name != "fletcher32"]
    for each in steps:
        if each.registered_name == "bitshuffle":
            if each.option(_BITSHUFFLE_ITEM_SIZE) not in (1, 2, 4, 8):
                return False
            if each.option(BITSHUFFLE_COMPRESSOR) not in (0, *BITSHUFFLE_COMPRESSORS):
                return False
        elif each.registered_name not in _STEPS:
            return False
    return all(each.name == "shuffle" for each in steps[:-1])
