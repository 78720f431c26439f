"""Decompresses segments straight into their places.

These are short cuts for well-formed segments. Any that they do not finish goes to tifffile, which has the last word.
"""

from collections.abc import Sequence
from typing import Any

import imagecodecs
import tifffile
from tifffile import COMPRESSION

from tensorcli.engine import storage
from tensorcli.engine.storage import Stream

# The engine's inflater is up to twice as quick as libdeflate on noisy values. It is slower on those that hardly shrink,
# on long runs, on short streams, for which its tables do not pay, and with too few streams to overlap.
_INFLATED_RATIOS = 1.25, 5
_LEAST_INFLATED_BYTES = 16 << 10
_LEAST_INFLATED_STREAMS = 3
_ZLIB_HEADER_BYTES = 2
_CHECKSUM_BYTES = 4


def decompressed(compression: int, streams: Sequence[Stream]) -> list[bool]:
    """For each, whether it gave just the bytes that are expected. It may be padded, cropped or damaged."""
    if compression == COMPRESSION.LZW:
        return storage.decode_lzw(streams)
    if compression in (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE):
        inflated = _inflated(streams)
        return [place in inflated or _by_library(compression, *stream) for place, stream in enumerate(streams)]
    return [_by_library(compression, *stream) for stream in streams]


def _inflated(streams: Sequence[Stream]) -> set[int]:
    """The places of those that the engine has decoded, and whose checksums match."""
    lowest, highest = _INFLATED_RATIOS
    places = [
        place
        for place, (data, out) in enumerate(streams)
        if len(out) >= _LEAST_INFLATED_BYTES and lowest * len(data) <= len(out) <= highest * len(data)
    ]
    # The last ones would be left to run by themselves.
    if (left := len(places) % storage.INFLATE_LANES) < _LEAST_INFLATED_STREAMS:
        places = places[: len(places) - left]
    if not places:
        return set()
    chosen = [streams[place] for place in places]
    outcomes = storage.inflate([(data[_ZLIB_HEADER_BYTES:-_CHECKSUM_BYTES], out) for data, out in chosen])
    return {
        place
        for place, (data, out), is_decoded in zip(places, chosen, outcomes, strict=True)
        if is_decoded and _has_checksum_of(data, out)
    }


def _has_checksum_of(data: memoryview, out: Any) -> bool:
    return imagecodecs.deflate_adler32(out) == int.from_bytes(data[-_CHECKSUM_BYTES:], "big")


def _by_library(compression: int, data: memoryview, out: memoryview) -> bool:
    try:
        if compression == COMPRESSION.NONE:
            out[:] = data
            return True
        return len(tifffile.TIFF.DECOMPRESSORS[compression](data, out=out)) == len(out)
    except (RuntimeError, ValueError, KeyError):
        return False
