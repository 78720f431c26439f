"""Shares out the opening of many files among processes. Threads would not help: libhdf5 runs under one lock."""

import os
import pickle
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from tensorcli.arrays import ceil_div

# Fewer files than this take less time to open than a process takes to start.
_FEWEST_PER_PROCESS = 24


def map_in_processes[Item, Opened](
    function: Callable[[Item], Opened], items: Sequence[Item], processes: int
) -> list[Opened]:
    """The same as a plain `map`, errors included: this process does again whatever another fails to deliver."""
    count = max(min(processes, len(items) // _FEWEST_PER_PROCESS), 1)
    size = max(ceil_div(len(items), count), 1)
    own, *others = [items[start : start + size] for start in range(0, len(items), size)] or [items]
    with ExitStack() as children:
        pipes = [_start(function, share, children) for share in others]
        results = list(map(function, own))
        for share, pipe in zip(others, pipes, strict=True):
            results += _received(pipe) or map(function, share)
    return results


def _start[Item, Opened](
    function: Callable[[Item], Opened], share: Sequence[Item], children: ExitStack
) -> IO[bytes] | None:
    """The pipe from a new process, which lasts until `children` is closed. None if none can be started."""
    try:
        reading, writing = os.pipe()
        pipe = children.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as to_parent:
            child = os.fork()
            if child == 0:
                try:
                    # The parent will meet any failure itself, and report it.
                    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                    to_parent.write(pickle.dumps(list(map(function, share))))
                    to_parent.flush()
                finally:
                    os._exit(0)
    except OSError:
        return None
    children.callback(_stop, child)
    return pipe


def _received[Opened](pipe: IO[bytes] | None) -> list[Opened] | None:
    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(pipe) if pipe else None
    return None


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
