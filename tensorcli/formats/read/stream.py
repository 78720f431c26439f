"""Values that arrive once, in storage order: pipes and deflated .npz members."""

import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from tensorcli.arrays import Box, DType, NumpyType, Shape, element_type, inverse, stored_type
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.memory import new_bytes
from tensorcli.engine.strided import Strided
from tensorcli.errors import ShortageError, TensorError, present_shortage, shortage
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.layout import ByteLayout
from tensorcli.formats.read.views import transposed
from tensorcli.formats.source import Source

# How much of a stream is read at a time to make another stream or a temporary file.
_COPY_BYTES = 4 << 20
# A box whose span is at most this many bytes is served from memory, however few of them it needs.
_MAX_SLACK = 16 << 20


class Feed(Protocol):
    """Supplies the bytes of a stream."""

    def buffers(self) -> Iterator[memoryview]:
        """Yields the bytes of the values, starting from the first. Each buffer is valid until the next is asked for."""

    def close(self) -> None: ...


class StreamSource(Source):
    """An array whose bytes come from a `Feed`, in C order.

    It keeps the bytes from the start of the latest box onwards, so the next box may overlap that one. If a box is too
    sparse to hold its whole span in memory, the rest of the stream is copied to a temporary file (the spool) and read
    from there. With `forward_only` switched off, the first read spools the whole stream.
    """

    def __init__(self, label: str, feed: Feed, shape: Shape, dtype: DType | NumpyType, storage: str) -> None:
        super().__init__(label, shape, element_type(dtype, label))
        self.forward_only = True
        self.storage = storage
        self._feed = feed
        self._stored_type = stored_type(dtype, label)
        self._layout = ByteLayout.dense(shape, dtype.itemsize)
        self._cursor: _Cursor | None = None
        self._spool: ContiguousSource | None = None
        # The offset in the stream at which spooling began. The temporary file has a hole before it.
        self._spool_start = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cursor": None, "_spool": None}

    def read(self, box: Box, threads: int) -> Strided:
        layout = self._layout.part(box)
        if 0 in layout.shape:
            return Strided.empty(layout.shape, self.dtype)
        if self._spool is None or layout.offset < self._spool_start:
            self._spool = None
            start = layout.offset if self.forward_only else 0
            if self._cursor is None or start < self._cursor.start:
                self._cursor = _Cursor(self.label, self._feed.buffers(), self._layout.nbytes)
            if self.forward_only and layout.span <= max(2 * layout.nbytes, _MAX_SLACK):
                return layout.view(self._cursor.window(start, layout.span), 0, self._stored_type)
            self._spool = self._spool_rest(self._cursor, start)
            self._spool_start = start
        return self._spool.read(box, threads)

    def _spool_rest(self, cursor: _Cursor, start: int) -> ContiguousSource:
        """Copies the stream from `start` on to a temporary file, with each byte at its own offset."""
        self._cursor = None

        def write(descriptor: int) -> None:
            with open(descriptor, "wb", closefd=False) as file:
                file.seek(start)
                for offset in range(start, self._layout.nbytes, _COPY_BYTES):
                    file.write(cursor.window(offset, min(_COPY_BYTES, self._layout.nbytes - offset)))

        copy = temporary_copy(self.label, self._layout.nbytes, write)
        return ContiguousSource(self.label, copy, 0, self.shape, self._stored_type)

    def verify(self) -> None:
        if self._spool is not None:
            self._spool.verify()

    def close(self) -> None:
        self._cursor = None
        if self._spool is not None:
            self._spool.close()
        # A file can be read again. A pipe, which has no origins, cannot, so its spool lasts as long as the source.
        if self.origins:
            self._spool = None
        self._feed.close()


def temporary_copy(label: str, size: int, write: Callable[[int], None]) -> InputFile:
    """A file with no name, which `write` fills with `size` bytes through its descriptor."""
    import tempfile

    try:
        with tempfile.TemporaryFile() as file:
            write(file.fileno())
            return _UnlinkedFile(label, os.dup(file.fileno()))
    except OSError as error:
        # When descriptors have run out, tempfile reports only that it found no usable folder.
        if lack := shortage(error) or present_shortage():
            raise ShortageError(f"{label}: {lack}") from None
        raise TensorError(
            f"{label}: cannot keep a temporary copy: {error.strerror}. Set TMPDIR to a folder with {size:,} bytes free"
        ) from None


class _UnlinkedFile(InputFile):
    """A temporary file. It has no name to reopen it by, so it stays open until it is garbage-collected."""

    def __init__(self, label: str, descriptor: int) -> None:
        status = os.fstat(descriptor)
        super().__init__(label, label, (status.st_size, status.st_mtime_ns))
        self._descriptor = descriptor

    def close(self) -> None:
        pass

    __del__ = InputFile.close


class _Cursor:
    """A window that moves forwards over `total` bytes."""

    def __init__(self, label: str, buffers: Iterator[memoryview], total: int) -> None:
        self._label = label
        self._incoming = buffers
        self._total = total
        # Where the latest window starts. No later window may start before it.
        self.start = 0
        # `_buffer` holds the stream's bytes from offset `_base` up to `_end`.
        self._buffer = memoryview(b"")
        self._base = 0
        self._end = 0
        # The bytes from `_end` on that the feed has delivered already.
        self._unused = memoryview(b"")

    def window(self, start: int, size: int) -> memoryview:
        """Returns `size` bytes of the stream from offset `start`, which are valid until the next call."""
        self.start = start
        if start + size > self._end:
            self._refill(start, size)
        return self._buffer[start - self._base : start - self._base + size]

    def _refill(self, start: int, size: int) -> None:
        """Makes the buffer begin at `start` and hold `size` bytes, keeping those of them that it has."""
        while self._end < start:
            self._take(start - self._end)
        kept = self._buffer[start - self._base : self._end - self._base]
        if size > len(self._buffer):
            self._buffer = new_bytes(size)
        self._buffer[: len(kept)] = kept
        self._base = start
        while (filled := self._end - start) < size:
            data = self._take(size - filled)
            self._buffer[filled : filled + len(data)] = data
        if self._end == self._total:
            # A feed makes its final checks, such as a CRC, only when it is run to its end.
            for _ in self._incoming:
                pass

    def _take(self, most: int) -> memoryview:
        """Consumes up to `most` bytes of the stream."""
        if not self._unused:
            data = next(self._incoming, None)
            if data is None:
                raise truncated(self._label, self._total, self._end)
            self._unused = data
        taken = self._unused[:most]
        self._unused = self._unused[most:]
        self._end += len(taken)
        return taken


class _SourceFeed:
    """A `Feed` of a source's values in C order.

    `spread` is the layout of those values in the stream that the source reads. It bounds the span of each read.
    """

    def __init__(self, source: Source, spread: ByteLayout) -> None:
        self._source = source
        self._spread = spread

    def buffers(self) -> Iterator[memoryview]:
        for box in self._spread.portions(_COPY_BYTES):
            values = in_c_order(self._source.read(box, 1), self._source.dtype)
            yield values.bytes()
            self._source.verify()
        self.close()

    def close(self) -> None:
        self._source.close()


def restreamed(source: Source, spread: ByteLayout) -> Source:
    """A stream of just the values of `source`, which is a slice of a stream. `spread` is their layout in that one."""
    return transposed(_stream_in_storage_order(source, spread), inverse(source.order))


def spooled(source: Source) -> Source:
    """A copy of a stream that can be read in any order. The first read writes it to a temporary file."""
    stored_shape = tuple(source.shape[axis] for axis in source.order)
    stream = _stream_in_storage_order(source, ByteLayout.dense(stored_shape, source.dtype.itemsize))
    stream.forward_only = False
    stream.storage += ", through a temporary file"
    return transposed(stream, inverse(source.order))


def _stream_in_storage_order(source: Source, spread: ByteLayout) -> StreamSource:
    stored = transposed(source, source.order)
    stream = StreamSource(source.label, _SourceFeed(stored, spread), stored.shape, source.dtype, source.storage)
    stream.metadata = stored.metadata
    stream.origins = source.origins
    stream.value_type = source.value_type
    stream.marks_missing = source.marks_missing
    return stream
