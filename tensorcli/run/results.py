"""NumPy arrays for the API's results. Having the system clear fresh pages can take longer than computing what goes in
them, so the memory of a large result that has been dropped serves the next one of its size."""

import mmap
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import prod

import numpy as np

from tensorcli.arrays import Array, dense_strides
from tensorcli.engine.memory import HUGE_PAGE, LARGE_BYTES, advise, new_pages
from tensorcli.formats.sink import Result

_LARGEST_KEPT = 2**30
# Appending and popping are atomic, which matters as a lease can end on any thread at any time.
_spares: deque[mmap.mmap] = deque(maxlen=2)


class _Lease:
    """The base of an array and all its views, so it ends when the last of them does."""

    def __init__(self, pages: mmap.mmap) -> None:
        self._pages = pages
        self.__array_interface__ = np.frombuffer(pages, np.uint8).__array_interface__

    def __del__(self, advise=advise, spares=_spares) -> None:  # type: ignore[no-untyped-def]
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
    return new_pages(size)


def result_maker(result: Result) -> Callable[[], Array]:
    """A function that gives an uninitialised array, dense in the result's order."""
    shape, dtype = result.shape, np.dtype(result.dtype)
    size, strides = prod(shape) * dtype.itemsize, dense_strides(shape, dtype.itemsize, result.order)
    if LARGE_BYTES <= size <= _LARGEST_KEPT:
        return lambda: np.ndarray(shape, dtype, np.asarray(_Lease(_pages_for(size + -size % HUGE_PAGE))), 0, strides)
    if strides == dense_strides(shape, dtype.itemsize) or not size:
        return partial(np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, None, 0, strides)
