"""Encodes HDF5 chunks, with libraries that release the GIL."""

import struct
from typing import Any

from tensorcli.arrays import Array
from tensorcli.engine.storage import shuffle
from tensorcli.formats.write.storage import Compression

_BITSHUFFLE_BLOCK_BYTES = 32 << 10


def filter_options(compression: Compression, itemsize: int) -> dict[str, Any]:
    """The arguments of `create_dataset` that declare what `encode` gives."""
    if compression.codec == "gzip":
        return {"shuffle": True, "compression": "gzip", "compression_opts": compression.level_or_default}
    import hdf5plugin

    if compression.codec == "zstd":
        return {"shuffle": True, **hdf5plugin.Zstd(compression.level_or_default)}
    return dict(hdf5plugin.Bitshuffle(_BITSHUFFLE_BLOCK_BYTES // itemsize, "lz4"))


def encode(compression: Compression, chunk: Array) -> Any:
    if compression.codec == "bitshuffle":
        return _bitshuffle_lz4(chunk)
    shuffled = bytearray(chunk.nbytes)
    shuffle(shuffled, chunk, chunk.itemsize)
    return compression.encode(shuffled)


def _bitshuffle_lz4(chunk: Array) -> bytes:
    """Encodes a chunk as the bitshuffle filter does.

    The layout is: the decoded size, the block size, each LZ4 block preceded by its size, and then the items past the
    last multiple of 8, uncompressed.
    """
    import imagecodecs

    block_items = _BITSHUFFLE_BLOCK_BYTES // chunk.itemsize
    planes = imagecodecs.bitshuffle_encode(chunk.tobytes(), itemsize=chunk.itemsize, blocksize=block_items)
    packed = (chunk.size - chunk.size % 8) * chunk.itemsize
    parts: list[Any] = [struct.pack(">QI", chunk.nbytes, _BITSHUFFLE_BLOCK_BYTES)]
    for start in range(0, packed, _BITSHUFFLE_BLOCK_BYTES):
        block = imagecodecs.lz4_encode(planes[start : min(start + _BITSHUFFLE_BLOCK_BYTES, packed)])
        parts += [struct.pack(">I", len(block)), block]
    return b"".join([*parts, planes[packed:]])
