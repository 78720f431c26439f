"""Ends the program with an error where libhdf5 crashes or loops for ever, as a damaged file can make it do.

Python never gets control back then, so the engine's crash guard is given the messages beforehand. It ends the
process, so only the command line turns the watchdog on.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorcli.engine import crash_guard

# Processor time, so that a slow disk does not count. Reading an attribute takes microseconds.
PATIENCE_SECONDS = 5.0
# What libhdf5 is working on, innermost last.
_labels: list[str] = []
# What `enable` was given; None while the watchdog is off.
_ending: tuple[Callable[[str], bytes], int] | None = None


def enable(render: Callable[[str], bytes], status: int) -> None:
    """`render` turns a message into the bytes for stderr, and `status` is the exit status."""
    global _ending
    _ending = render, status


@contextmanager
def watching(label: str) -> Iterator[None]:
    """Names `label` in the message if the code inside crashes."""
    if _ending is None:
        yield
        return
    is_new = _labels[-1:] != [label]
    _labels.append(label)
    try:
        if is_new:
            _guard_innermost()
        yield
    finally:
        _labels.pop()
        if is_new:
            _guard_innermost()


def _guard_innermost() -> None:
    if _ending is None or not _labels:
        crash_guard.disarm()
        return
    render, status = _ending
    label = _labels[-1]
    # A crash does not show its cause, so the message blames nothing.
    crash = f"{label}: the HDF5 library crashed on it. Check that the file is whole and that memory is not short"
    hang = f"{label}: the HDF5 library does not finish reading it, so it is damaged or half written"
    crash_guard.arm(on_crash=render(crash), on_alarm=render(hang), status=status)


@contextmanager
def time_limit() -> Iterator[None]:
    """Limits the processor time of a call that is quick on any sound file. It works only inside `watching`."""
    if not _labels:
        yield
        return
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
