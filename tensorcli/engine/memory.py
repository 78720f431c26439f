"""Memory that is not cleared first, and where a buffer lies."""

import mmap
from contextlib import suppress
from typing import Any

from tensorcli.engine._native import ffi

# From here on, huge pages save more faults than they waste.
LARGE_BYTES = 2**22
HUGE_PAGE = 2**21
_CACHE_LINE = 64
_allocate = ffi.new_allocator(should_clear_after_alloc=False)
_BYTES = ffi.typeof("char[]")
_ADDRESS = ffi.typeof("uintptr_t")


def advise(pages: mmap.mmap, advice: str) -> None:
    """Advice is only a hint, and not every system knows each kind."""
    with suppress(AttributeError, OSError):
        pages.madvise(getattr(mmap, advice))


def new_pages(size: int) -> mmap.mmap:
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    advise(pages, "MADV_HUGEPAGE")
    return pages


def new_bytes(size: int) -> memoryview:
    """It starts on a cache line, so that no vector store straddles two."""
    if size >= LARGE_BYTES:
        return memoryview(new_pages(size + -size % HUGE_PAGE))[:size]
    padded = memoryview(ffi.buffer(_allocate(_BYTES, size + _CACHE_LINE)))
    return padded[-address_of(padded) % _CACHE_LINE :][:size]


def address_of(buffer: Any) -> int:
    return int(ffi.cast(_ADDRESS, ffi.from_buffer(buffer)))
