"""Ends the process with a prepared message where a library crashes or never returns.

Python cannot run at such a moment, so the messages are handed to C beforehand. A process has one guard.
"""

from tensorcli.engine._native import lib
from tensorcli.engine.core import check

_STDERR = 2


def arm(*, on_crash: bytes, on_alarm: bytes, status: int, descriptor: int = _STDERR) -> None:
    """From now on, a crash or the alarm writes its message and exits with `status`, flushing and cleaning up nothing.

    A crash is SIGSEGV, SIGABRT or SIGFPE on any thread, or an overflow of the calling thread's stack. The alarm is
    SIGVTALRM, which the caller sets with `signal.setitimer(signal.ITIMER_VIRTUAL, ...)`. The messages replace any
    earlier ones, and are written as they are, up to a zero byte or 16 KiB.
    """
    check(lib.tc_arm_crash_guard(on_crash, on_alarm, descriptor, status))


def disarm() -> None:
    """The signals go to the handlers that they had before."""
    lib.tc_disarm_crash_guard()
