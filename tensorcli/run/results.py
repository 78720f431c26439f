"""Memory for results. Having the system clear fresh pages can take longer than computing what goes in them, so the
memory of a large result that has been dropped serves the next one of its size."""

import mmap
from collections import deque
from contextlib import suppress
from math import prod

import numpy as np

from tensorcli.arrays import Array, empty_in_order, in_order
from tensorcli.formats.sink import Result

_HUGE_PAGE = 2**21
_SMALLEST_KEPT, _LARGEST_KEPT = 2**22, 2**30
# Appending and popping are atomic, which matters as a lease can end on any thread at any time.
_spares: deque[mmap.mmap] = deque(maxlen=2)


def _advise(pages: mmap.mmap, advice: str) -> None:
    with suppress(AttributeError, OSError):
        pages.madvise(getattr(mmap, advice))


class _Lease:
    """The base of an array and all its views, so it ends when the last of them does."""

    def __init__(self, pages: mmap.mmap) -> None:
        self._pages = pages
        self.__array_interface__ = np.frombuffer(pages, np.uint8).__array_interface__

    def __del__(self, advise=_advise, spares=_spares) -> None:  # type: ignore[no-untyped-def]
        # The system may take spare pages back whenever it is short of memory.
        advise(self._pages, "MADV_FREE")
        spares.append(self._pages)


def _pages_for(size: int) -> mmap.mmap:
    """Spares of other sizes are let go first, so that they never add to a job's peak."""
    with suppress(IndexError):
        while True:
            if len(spare := _spares.popleft()) == size:
                return spare
            del spare
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes for a result") from error
    _advise(pages, "MADV_HUGEPAGE")
    return pages


def new_result(result: Result) -> Array:
    """An uninitialised array, dense in the result's order."""
    size = prod(result.shape) * result.dtype.itemsize
    if not _SMALLEST_KEPT <= size <= _LARGEST_KEPT:
        return empty_in_order(result.shape, result.dtype, result.order)
    flat = np.asarray(_Lease(_pages_for(size + -size % _HUGE_PAGE)))
    return in_order(flat[:size].view(result.dtype), result.shape, result.order)
