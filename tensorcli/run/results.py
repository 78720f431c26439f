"""NumPy arrays for the API's results.

Having the system clear fresh pages can take longer than computing what goes in them. So when a large result is dropped,
its pages are kept for the next result of that size.
"""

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
# A deque, whose appending and popping are atomic: a result can be dropped on any thread at any time.
_spares: deque[mmap.mmap] = deque(maxlen=2)


class _Lease:
    """Lends pages to an array. It is the base of that array and of all its views, and is deleted with the last."""

    def __init__(self, pages: mmap.mmap) -> None:
        self._pages = pages
        self.__array_interface__ = np.frombuffer(pages, np.uint8).__array_interface__

    # The defaults keep these reachable while the interpreter shuts down.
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
    shape = result.shape
    dtype = result.dtype.numpy()
    size = prod(shape) * dtype.itemsize
    strides = dense_strides(shape, dtype.itemsize, result.order)
    if LARGE_BYTES <= size <= _LARGEST_KEPT:
        whole_pages = size + -size % HUGE_PAGE
        return lambda: np.ndarray(shape, dtype, buffer=np.asarray(_Lease(_pages_for(whole_pages))), strides=strides)
    if strides == dense_strides(shape, dtype.itemsize) or not size:
        return partial(np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, strides=strides)
