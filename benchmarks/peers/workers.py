"""Runs `work(0)`, `work(1)`... side by side, the first of them in the caller."""

import functools
import math
import mmap
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.jobs import Shape


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count

    def empty(self, shape: Shape, dtype: str) -> np.ndarray:
        """An array that every worker can write to."""
        return np.empty(shape, dtype)

    def run(self, work: Callable[[int], None]) -> None:
        errors = []

        def guarded(worker: int) -> None:
            try:
                work(worker)
            except Exception as error:
                errors.append(error)

        others = [threading.Thread(target=guarded, args=[worker]) for worker in range(1, self.count)]
        for other in others:
            other.start()
        guarded(0)
        for other in others:
            other.join()
        if errors:
            raise errors[0]


class PooledThreads(Threads):
    """Quicker to wake for repeated calls, but slower to import for a script."""

    def run(self, work: Callable[[int], None]) -> None:
        others = [_thread_pool(self.count - 1).submit(work, worker) for worker in range(1, self.count)]
        try:
            work(0)
        finally:
            for other in others:
                other.result()


class Processes:
    """For work that holds the GIL, such as h5py's decoding."""

    def __init__(self, count: int) -> None:
        self.count = count

    def empty(self, shape: Shape, dtype: str) -> np.ndarray:
        return np.ndarray(shape, dtype, mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize))

    def run(self, work: Callable[[int], None]) -> None:
        # A bare fork spares a short script the import of multiprocessing.
        children = [_fork(work, worker) for worker in range(1, self.count)]
        work(0)
        statuses = [os.waitpid(child, 0)[1] for child in children]
        if any(statuses):
            raise ChildProcessError("a worker process failed")


Workers = Threads | Processes


@functools.cache
def _thread_pool(count: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count)


def _fork(work: Callable[[int], None], worker: int) -> int:
    if child := os.fork():
        return child
    status = 1
    try:
        work(worker)
        status = 0
    finally:
        os._exit(status)
