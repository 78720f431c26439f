"""The engine's help with stored bytes. Every call releases the GIL."""

from collections.abc import Sequence
from typing import Any

from tensorcli.engine._native import ffi, lib
from tensorcli.errors import TensorError

# Compressed bytes, and room for exactly what they should give.
Stream = tuple[memoryview, memoryview]

INFLATE_LANES: int = lib.TC_INFLATE_LANES


def _reorder(function: Any, to: Any, data: Any, item_size: int) -> None:
    target, source = ffi.from_buffer(to, require_writable=True), ffi.from_buffer(data)
    if len(target) != len(source) or item_size < 1:
        raise ValueError(f"cannot shuffle {len(source)} bytes into {len(target)} as items of {item_size}")
    function(target, source, len(source), item_size)


def shuffle(to: Any, data: Any, item_size: int) -> None:
    """HDF5's byte shuffle, between two separate contiguous buffers of one size."""
    _reorder(lib.tc_shuffle, to, data, item_size)


def unshuffle(to: Any, data: Any, item_size: int) -> None:
    _reorder(lib.tc_unshuffle, to, data, item_size)


def fletcher32(data: Any) -> int:
    buffer = ffi.from_buffer(data)
    return lib.tc_fletcher32(buffer, len(buffer))


def _decode(function: Any, streams: Sequence[Stream]) -> list[bool]:
    buffers = [
        (ffi.from_buffer("uint8_t[]", data), ffi.from_buffer("uint8_t[]", out, require_writable=True))
        for data, out in streams
    ]
    structs = ffi.new("struct tc_stream[]", [(data, len(data), out, len(out)) for data, out in buffers])
    function(structs, len(structs))
    return [each.is_decoded for each in structs]


def inflate(streams: Sequence[Stream]) -> list[bool]:
    """DEFLATE with no wrapper, `INFLATE_LANES` streams at a time. Says of each whether it filled its room exactly."""
    return _decode(lib.tc_inflate, streams)


def decode_lzw(streams: Sequence[Stream]) -> list[bool]:
    """TIFF's LZW. Says of each whether it filled its room."""
    return _decode(lib.tc_decode_lzw, streams)


class MappingGuard:
    """Turns the loss of a mapped file's pages, which would kill the process, into zeros and a flag.

    It keeps the mapping alive for as long as it lives itself.
    """

    _slot = -1

    def __init__(self, mapping: Any) -> None:
        self._buffer = ffi.from_buffer(mapping)
        self._release = lib.tc_guard_release
        self._slot = lib.tc_guard_mapping(self._buffer, len(self._buffer))
        if self._slot < 0:
            raise TensorError("too many files are being read at once")

    @property
    def tripped(self) -> bool:
        return lib.tc_guard_tripped(self._slot)

    def __del__(self) -> None:
        if self._slot >= 0:
            self._release(self._slot)
