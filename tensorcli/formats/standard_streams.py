"""Writing to stdout and stderr when they are non-blocking.

That flag is shared by every process that has the same pipe or terminal. Any of them may set it at any time, and
clearing it would break them, so a write that would block waits for room instead.
"""

import io
import os
from typing import Any


def write_waiting(descriptor: int, data: Any) -> None:
    """Writes all of a buffer of bytes."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            import select

            poller = select.poll()
            poller.register(descriptor, select.POLLOUT)
            poller.poll()


class _WaitingFile(io.FileIO):
    def write(self, data: Any) -> int:
        write_waiting(self.fileno(), data)
        return len(data)


def waiting_stream(stream: io.TextIOWrapper) -> io.TextIOWrapper:
    """A stand-in for `stream` that waits for room, and spells out the characters that its encoding lacks."""
    file = _WaitingFile(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        # Python sets `write_through` when it is asked for unbuffered streams.
        file if stream.write_through else io.BufferedWriter(file),
        encoding=stream.encoding,
        errors="backslashreplace",
        line_buffering=stream.line_buffering,
        write_through=stream.write_through,
    )
