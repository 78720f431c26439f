"""Ends the program with an error where a damaged file makes libhdf5 crash or loop forever.

Python's own signal handlers wait for the interpreter, which never gets control back then, so this one is installed
through libc. It ends the process, so only the command line turns it on.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tensorcli.errors import present_shortage

# Processor time, so that a slow disk does not count. Reading an attribute takes microseconds.
PATIENCE_SECONDS = 5.0
_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGVTALRM)
# What libhdf5 is working on, innermost last.
_labels: list[str] = []
_give_up: Callable[[str], None] | None = None


def enable(give_up: Callable[[str], None]) -> None:
    """`give_up` is given the message, and must end the process."""
    global _give_up
    _give_up = give_up


@cache
def _install() -> Any:
    """Returns the handler, which the cache keeps alive."""
    import ctypes

    set_handler = ctypes.CDLL(None).signal

    @ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
    def handler(number: int) -> None:
        if _give_up and _labels:
            effect = "hang" if number == signal.SIGVTALRM else "crash"
            cause = present_shortage() or f"it is damaged or half written, in a way that makes HDF5 {effect}"
            _give_up(f"{_labels[-1]}: {cause}")
        set_handler(number, None)
        os.kill(os.getpid(), number)

    for number in _SIGNALS:
        set_handler(number, handler)
    return handler


@contextmanager
def watching(label: str) -> Iterator[None]:
    """Blames `label` for a crash inside."""
    if _give_up:
        _install()
    _labels.append(label)
    try:
        yield
    finally:
        _labels.pop()


@contextmanager
def brief() -> Iterator[None]:
    """Within `watching`, marks a call that cannot take long on a sound file."""
    if not (_give_up and _labels):
        yield
        return
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
