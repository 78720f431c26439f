"""Steps that must not be interrupted halfway."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Holds back Ctrl-C and the other signals to stop until the `with` statement ends."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    in_main_thread = threading.current_thread() is threading.main_thread()
    # Only a handler written in Python can raise an exception, and only in the main thread.
    raising = [number for number, handler in handlers.items() if callable(handler) and in_main_thread]
    received: list[int] = []
    try:
        for number in raising:
            signal.signal(number, lambda arrived, _frame: received.append(arrived))
        yield
    finally:
        for number in raising:
            signal.signal(number, handlers[number])
        if received:
            signal.raise_signal(received[0])
