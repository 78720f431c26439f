"""Values that arrive once, in storage order: pipes and deflated .npz members."""

import os
from collections.abc import Iterator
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

# The span of each read when one stream is made from another.
_PIECE = 4 << 20
# A span up to this is held in memory however little of it the box takes.
_MAX_SLACK = 16 << 20


class Feed(Protocol):
    def pieces(self) -> Iterator[memoryview]:
        """The bytes of the values, from the first. Each piece is valid until the next is asked for."""

    def close(self) -> None: ...


class StreamSource(Source):
    """Holds the bytes from the start of the latest box on, so that the next box may overlap it.

    A box that is too thin for that, or any box once `forward_only` is switched off, sends the rest of the stream to a
    temporary file.
    """

    def __init__(self, label: str, feed: Feed, shape: Shape, dtype: "DType | NumpyType", storage: str) -> None:
        super().__init__(label, shape, element_type(dtype, label))
        self.forward_only = True
        self.storage = storage
        self._feed = feed
        self._stored_type = stored_type(dtype, label)
        self._layout = ByteLayout.dense(shape, dtype.itemsize)
        self._cursor: _Cursor | None = None
        self._spool: ContiguousSource | None = None
        # Where in the stream the temporary file's bytes begin; a hole stands for those before.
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
                self._cursor = _Cursor(self.label, self._feed.pieces(), self._layout.nbytes)
            if self.forward_only and layout.span <= max(2 * layout.nbytes, _MAX_SLACK):
                return layout.view(self._cursor.window(start, layout.span), 0, self._stored_type)
            self._spool, self._spool_start = self._spill(self._cursor, start), start
        return self._spool.read(box, threads)

    def _spill(self, cursor: "_Cursor", start: int) -> ContiguousSource:
        import tempfile

        self._cursor = None
        try:
            with tempfile.TemporaryFile() as file:
                file.seek(start)
                for offset in range(start, self._layout.nbytes, _PIECE):
                    file.write(cursor.window(offset, min(_PIECE, self._layout.nbytes - offset)))
                file.flush()
                copy = _UnlinkedFile(self.label, os.dup(file.fileno()))
        except OSError as error:
            # When it can open no file at all, tempfile says only that no folder will do.
            if lack := shortage(error) or present_shortage():
                raise ShortageError(f"{self.label}: {lack}") from None
            raise TensorError(
                f"{self.label}: cannot keep a temporary copy of the stream: {error.strerror}. "
                f"Set TMPDIR to a folder with {self._layout.nbytes:,} bytes free"
            ) from None
        return ContiguousSource(self.label, copy, 0, self.shape, self._stored_type)

    def verify(self) -> None:
        if self._spool is not None:
            self._spool.verify()

    def close(self) -> None:
        self._cursor = None
        if self._spool is not None:
            self._spool.close()
        # The copy of a pipe is all there is, so it lasts as long as the source.
        if self.origins:
            self._spool = None
        self._feed.close()


class _UnlinkedFile(InputFile):
    """It has no name to be opened by again, so it stays open until it is dropped."""

    def __init__(self, label: str, descriptor: int) -> None:
        status = os.fstat(descriptor)
        super().__init__(label, label, (status.st_size, status.st_mtime_ns))
        self._descriptor = descriptor

    def close(self) -> None:
        pass

    __del__ = InputFile.close


class _Cursor:
    """A window that moves forwards over `total` bytes."""

    def __init__(self, label: str, pieces: Iterator[memoryview], total: int) -> None:
        self._label, self._pieces, self._total = label, pieces, total
        self._buffer = self._unused = memoryview(b"")
        # The buffer holds the stream from `_base` up to `_end`; `_unused` comes next.
        self.start = self._base = self._end = 0

    def window(self, start: int, size: int) -> memoryview:
        self.start = start
        if start + size > self._end:
            while self._end < start:
                self._take(start - self._end)
            kept = self._buffer[start - self._base : self._end - self._base]
            if size > len(self._buffer):
                self._buffer = new_bytes(size)
            self._buffer[: len(kept)] = kept
            self._base = start
            while (filled := self._end - start) < size:
                piece = self._take(size - filled)
                self._buffer[filled : filled + len(piece)] = piece
            if self._end == self._total:
                # A feed makes its last checks once it is asked for more than it has.
                for _ in self._pieces:
                    pass
        return self._buffer[start - self._base : start - self._base + size]

    def _take(self, most: int) -> memoryview:
        if not self._unused:
            piece = next(self._pieces, None)
            if piece is None:
                raise truncated(self._label, self._total, self._end)
            self._unused = piece
        taken, self._unused = self._unused[:most], self._unused[most:]
        self._end += len(taken)
        return taken


class _SourceFeed:
    """Reads a source in C order from end to end. `spread` is where its values lie in the stream beneath it."""

    def __init__(self, source: Source, spread: ByteLayout) -> None:
        self._source, self._spread = source, spread

    def pieces(self) -> Iterator[memoryview]:
        for box in self._spread.pieces(_PIECE):
            values = in_c_order(self._source.read(box, 1), self._source.dtype)
            yield values.bytes()
            self._source.verify()
        self.close()

    def close(self) -> None:
        self._source.close()


def restreamed(source: Source, spread: ByteLayout | None = None) -> Source:
    """A stream of `source`'s values if `spread` says how far apart they are stored, or else a random-access copy."""
    stored = transposed(source, source.order)
    feed = _SourceFeed(stored, spread or ByteLayout.dense(stored.shape, stored.dtype.itemsize))
    stream = StreamSource(source.label, feed, stored.shape, source.dtype, source.storage)
    stream.dims, stream.origins, stream.marks_missing = stored.dims, source.origins, source.marks_missing
    if spread is None:
        stream.forward_only = False
        stream.storage += ", through a temporary file"
    return transposed(stream, inverse(source.order))


def spooled(source: Source) -> Source:
    """A random-access copy of a stream in an unlinked temporary file, made at the first read."""
    return restreamed(source)
