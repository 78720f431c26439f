"""Lets the peers in this process reuse the pages of dropped results, as our API does.

By default glibc hands every large block back to the system, so each call would pay to have its result and its
temporaries cleared. Keeping them gives every library the effect of a preallocated output, with or without an `out`.
"""

import ctypes
import platform

# The parameters of mallopt(3), from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
M_ARENA_MAX = -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_pages() -> None:
    """Call this before any thread starts, because only the main arena can keep blocks of any size."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)
        _glibc.mallopt(M_MMAP_MAX, 0)
        _glibc.mallopt(M_TRIM_THRESHOLD, -1)


def release_freed_pages() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
