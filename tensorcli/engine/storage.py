"""The engine's help with stored bytes. Every call releases the GIL."""

from typing import Any

from tensorcli.engine._native import ffi, lib
from tensorcli.errors import TensorError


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
