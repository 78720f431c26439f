"""Shares out work on thousands of small arrays among processes. Threads would not help: the time goes into Python.

A helper only saves time. This process does whatever a helper does not deliver, so it meets every error, crash and hang
itself, and in the usual order. The work must have no effect but its result, which must pickle.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from itertools import batched, cycle
from typing import IO, NoReturn

# Fewer files than this take less time to open than a process takes to start.
FEWEST_FILES = 24
# The same for items that each take a fraction of that time.
FEWEST_ARRAYS = 128
# The processes take turns at this many items. A full pipe stops a helper, so few results wait in memory.
_ITEMS_PER_TURN = 16

_allowed = ContextVar("processes", default=1)


@contextmanager
def allowing(processes: int) -> Iterator[None]:
    """Only the command line allows more than one, since a host program may not be safe to fork."""
    token = _allowed.set(processes)
    try:
        yield
    finally:
        _allowed.reset(token)


def process_count(item_count: int, fewest: int) -> int:
    """How many would share so many items, this one included, if each is to have at least `fewest`."""
    return max(min(_allowed.get(), item_count // fewest), 1)


def map_in_processes[Item, Made](
    function: Callable[[Item], Made], items: Sequence[Item], fewest: int, before_fork: Callable[[], None] | None = None
) -> list[Made]:
    """The same as a plain `map`, errors included."""
    with closing(made_by_helpers(function, items, fewest, before_fork)) as delivered:
        return [function(item) if made is None else made for made, item in zip(delivered, items, strict=True)]


def made_by_helpers[Item, Made](
    function: Callable[[Item], Made], items: Sequence[Item], fewest: int, before_fork: Callable[[], None] | None = None
) -> Generator[Made | None]:
    """For each item, what a helper made of it, or None if it is left to the caller. Closing this ends the helpers.

    They start once the caller has done the first item, so that they find the modules that it needs loaded.
    """
    count = process_count(len(items), fewest)
    if count == 1:
        yield from [None] * len(items)
        return
    yield None
    if before_fork:
        before_fork()
    turns = list(batched(items[1:], _ITEMS_PER_TURN, strict=False))
    with allowing(1), ExitStack() as helpers:
        pipes: list[IO[bytes] | None] = [None] * count
        if not _has_hdf5_open():
            for number in range(1, count):
                pipes[number] = _start(function, turns[number::count], helpers, pipes)
        for turn, pipe in zip(turns, cycle(pipes)):
            yield from _received(pipe) or [None] * len(turn)


def _has_hdf5_open() -> bool:
    """libhdf5 would give a helper the same handle, and so a position in the file that other processes move."""
    if (h5f := sys.modules.get("h5py.h5f")) is None:
        return False
    return h5f.get_obj_count(types=h5f.OBJ_FILE | h5f.OBJ_GROUP | h5f.OBJ_DATASET) > 0


def _start[Item](
    function: Callable[[Item], object],
    turns: Sequence[Sequence[Item]],
    helpers: ExitStack,
    other_pipes: Sequence[IO[bytes] | None],
) -> IO[bytes] | None:
    """The pipe from a new process, which lasts until `helpers` is closed. None if none can be started."""
    # Ctrl-C must neither unwind the helper's copy of the stack, nor come before the helper is noted for ending.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        reading, writing = os.pipe()
        pipe = helpers.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as to_parent:
            helper = os.fork()
            if helper == 0:
                _help(function, turns, to_parent, [pipe, *filter(None, other_pipes)])
        helpers.callback(_stop, helper)
    except OSError:
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pipe


def _help[Item](
    function: Callable[[Item], object],
    turns: Sequence[Sequence[Item]],
    to_parent: IO[bytes],
    reading_ends: Sequence[IO[bytes]],
) -> NoReturn:
    try:
        import pickle

        # The finalizers of the parent's garbage are the parent's to run.
        gc.freeze()
        # Then a write fails if the parent is killed, which ends the helper.
        for pipe in reading_ends:
            pipe.close()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        for turn in turns:
            to_parent.write(pickle.dumps([_attempt(function, item) for item in turn]))
            to_parent.flush()
    finally:
        os._exit(0)


def _attempt[Item, Made](function: Callable[[Item], Made], item: Item) -> Made | None:
    with suppress(Exception):
        return function(item)
    return None


def _received[Made](pipe: IO[bytes] | None) -> list[Made | None] | None:
    if pipe is None:
        return None
    import pickle

    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(pipe)
    return None


def _stop(helper: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(helper, signal.SIGKILL)
        os.waitpid(helper, 0)
