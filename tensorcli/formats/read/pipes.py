"""A .npy stream on standard input, a FIFO or `<(...)`."""

import contextlib
import fcntl
import selectors
import sys
from collections.abc import Iterator
from io import BufferedReader
from typing import NoReturn

from tensorcli.errors import TensorError
from tensorcli.formats.read import npy
from tensorcli.formats.read.catalog import Entry
from tensorcli.formats.read.files import truncated, unreadable
from tensorcli.formats.read.signatures import unsupported_stream
from tensorcli.formats.read.stream import StreamSource

_BUFFER_BYTES = 1 << 20


def _read_some(pipe: BufferedReader, buffer: memoryview) -> int:
    """Reads at least one byte and returns the count, or 0 at the end of the stream.

    It waits for data even if the pipe is non-blocking. Other processes share that flag, so it must not be cleared.
    """
    while (count := pipe.readinto(buffer)) is None:
        with selectors.PollSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            selector.select()
    return count


def _read(pipe: BufferedReader, size: int) -> bytes:
    """Reads `size` bytes, or fewer if the stream ends first."""
    buffer = memoryview(bytearray(size))
    filled = 0
    while filled < size:
        count = _read_some(pipe, buffer[filled:])
        if not count:
            break
        filled += count
    return bytes(buffer[:filled])


class _PipeFeed:
    """A `Feed` of the next `size` bytes of a pipe, whose .npy header has been read already."""

    def __init__(self, label: str, pipe: BufferedReader, size: int, owned: bool) -> None:
        self._label = label
        self._pipe = pipe
        self._size = size
        self._owned = owned
        self._left = size
        self._started = False
        self._ended = False

    def __reduce__(self) -> NoReturn:
        raise TensorError(f"{self._label}: another process cannot read this stream. Save it to a file first")

    def buffers(self) -> Iterator[memoryview]:
        if self._started:
            raise TensorError(f"{self._label}: a stream can be read only once. Save it to a file first")
        return self._rest()

    def _rest(self) -> Iterator[memoryview]:
        self._started = True
        buffer = memoryview(bytearray(min(_BUFFER_BYTES, self._left)))
        while self._left:
            try:
                count = _read_some(self._pipe, buffer[: self._left])
            except OSError as error:
                raise unreadable(self._label, error) from None
            if not count:
                present = self._size - self._left
                self._left = 0
                raise truncated(self._label, self._size, present)
            self._left -= count
            yield buffer[:count]
        self._refuse_another_array()

    def _refuse_another_array(self) -> None:
        """Raises if a second array follows, as after `cat *.npy`. The first one's result would pass for that of all."""
        if self._ended:
            return
        self._ended = True
        with contextlib.suppress(OSError):
            if _read(self._pipe, len(npy.MAGIC)) == npy.MAGIC:
                raise TensorError(
                    f"{self._label} holds more than one array. Name the files, and join them with --concat or --stack"
                )

    def close(self) -> None:
        """Reads to the array's end so that its writer finishes cleanly, unless this job is failing anyway."""
        try:
            if sys.exception() is None:
                for _ in self._rest():
                    pass
        finally:
            self._started = True
            self._ended = True
            self._left = 0
            if self._owned:
                self._pipe.close()


def pipe_entry(label: str, pipe: BufferedReader, owned: bool) -> Entry:
    """Reads the .npy header from a pipe, and leaves the values for the entry's source to read."""
    if pipe.isatty():
        raise TensorError(f"{label} is a terminal. Pipe a .npy stream in, or name a file")
    if sys.platform == "linux":
        # With the default buffer of 64 KiB, both ends spend their time waking each other. The call fails harmlessly on
        # anything but a pipe.
        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _BUFFER_BYTES)
    try:
        head = _read(pipe, npy.PREFIX_SIZE)
        if not head.startswith(npy.MAGIC):
            raise unsupported_stream(label, head)
        head += _read(pipe, npy.header_size(head, label) - len(head))
        header = npy.parse_header(head, label)
    except OSError as error:
        raise unreadable(label, error) from None
    feed = _PipeFeed(label, pipe, header.nbytes, owned)
    return header.entry(
        None, label, lambda shape, dtype: StreamSource(label, feed, shape, dtype, "a stream, read once")
    )
