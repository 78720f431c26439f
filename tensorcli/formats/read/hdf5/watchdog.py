"""Ends the program with an error where libhdf5 crashes or loops for ever, as a damaged file can make it do.

Python never gets control back then, so the engine's crash guard is given the messages beforehand. It ends the
process, so only the command line turns the watchdog on.
"""

import signal
from collections.abc import Callable
from functools import lru_cache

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


def watch(label: str) -> None:
    """Names `label` in the message if the program crashes before the matching `unwatch`."""
    if _ending is not None:
        _labels.append(label)
        if len(_labels) == 1 or _labels[-2] != label:
            _guard_innermost()


def unwatch() -> None:
    if _ending is not None:
        label = _labels.pop()
        if not _labels or _labels[-1] != label:
            _guard_innermost()


def _guard_innermost() -> None:
    if _ending is None or not _labels:
        crash_guard.disarm()
        return
    render, status = _ending
    crash, hang = _messages(_labels[-1], render)
    crash_guard.arm(on_crash=crash, on_alarm=hang, status=status)


# Opening an array returns to the same few labels many times.
@lru_cache(maxsize=8)
def _messages(label: str, render: Callable[[str], bytes]) -> tuple[bytes, bytes]:
    # A crash does not show its cause, so the message blames nothing.
    crash = f"{label}: the HDF5 library crashed on it. Check that the file is whole and that memory is not short"
    hang = f"{label}: the HDF5 library does not finish reading it, so it is damaged or half written"
    return render(crash), render(hang)


class time_limit:
    """Limits the processor time of a call that is quick on any sound file. It works only while a label is watched."""

    def __enter__(self) -> None:
        if _labels:
            signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE_SECONDS)

    def __exit__(self, *_: object) -> None:
        if _labels:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
