"""TIFF: an ImageJ hyperstack where that can hold the result, and otherwise pages with a description of their shape."""

from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorcli.arrays import BOOL, Array, ceil_div
from tensorcli.engine.elementwise import copy
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.tiff_structure import Tag, Variant
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import DraftSink, Settings
from tensorcli.formats.write.files import write_at
from tensorcli.formats.write.ordering import BATCH_BYTES, InCOrder
from tensorcli.formats.write.tiff_directory import BIG, CLASSIC, HEADER_BYTES, Tags, directory, header
from tensorcli.formats.write.tiff_pages import Paging

# The offsets of classic TIFF reach this far.
CLASSIC_BYTES = (1 << 32) - 1
_STRIP_BYTES = 256 << 10
# A strip that is encoded has at least one row, and is in memory whole.
_MAX_ROW_BYTES = 64 << 20
_MAX_BATCH_STRIPS = 4096
_DIRECTORIES_PER_WRITE = 1024
_UNCOMPRESSED = 1
# TIFF's number for each codec.
_CODECS = {"gzip": 8, "zstd": 50000}
_HORIZONTAL_DIFFERENCES = 2


class TiffSink(DraftSink):
    """The file is the header, the first directory, all the values, and then the other directories.

    That is ImageJ's order, which lets it read uncompressed planes without looking at any directory but the first.
    """

    def open(self) -> None:
        result = self.deliveries[0].result
        self._paging = paging = Paging(result, self.label)
        self._tags = paging.tags()
        super().open()
        descriptor = self.draft.descriptor
        self._strips: _StripWriter | None = None
        if self.settings.compression or paging.dtype == BOOL:
            self._strips = _StripWriter(paging, self.settings, descriptor, self.label)
            self._tags |= self._strips.tags
            self._strips_per_page = self._strips.per_page
            self._strips.end = self._room_before_values()
            self.route(result, InCOrder(result, self._strips.take, self.draft.folder))
            return
        self._tags |= {Tag.COMPRESSION: ("H", [_UNCOMPRESSED]), Tag.ROWS_PER_STRIP: ("I", [paging.length])}
        self._strips_per_page = 1
        start = self._room_before_values()
        self._end = start + paging.count * paging.page_bytes
        self._offsets: Sequence[int] = range(start, self._end, paging.page_bytes)
        self._sizes: Sequence[int] = array("Q", [paging.page_bytes]) * paging.count
        self.draft.reserve(self._end)
        self.route(result, contiguous_writer(result, descriptor, start, self.draft.folder, self.settings.memory))

    def finish(self) -> None:
        if self._strips:
            self._strips.flush()
            self._offsets = self._strips.offsets
            self._sizes = self._strips.sizes
            self._end = self._strips.end
        count = self._paging.count
        second = self._end + self._end % 2
        is_imagej = self._paging.imagej_axes is not None
        variant = CLASSIC
        if second + (count - 1) * self._directory_size(CLASSIC, {}) > CLASSIC_BYTES:
            if is_imagej and not self._strips:
                # ImageJ has no BigTIFF. It gives such a stack only the first directory.
                count = 1
            else:
                variant = BIG
                is_imagej = False
        first_tags = self._paging.first_tags(is_imagej) | self._page_tags(variant, 0)
        first = directory(variant, first_tags, HEADER_BYTES, second if count > 1 else 0)
        write_at(self.draft.descriptor, header(variant, HEADER_BYTES).ljust(HEADER_BYTES, b"\0") + first, 0)
        self._write_later_directories(variant, second, count)

    def _write_later_directories(self, variant: Variant, offset: int, count: int) -> None:
        for first in range(1, count, _DIRECTORIES_PER_WRITE):
            data = bytearray()
            for page in range(first, min(first + _DIRECTORIES_PER_WRITE, count)):
                following = 0 if page == count - 1 else None
                data += directory(variant, self._page_tags(variant, page), offset + len(data), following)
            write_at(self.draft.descriptor, data, offset)
            offset += len(data)

    def _page_tags(self, variant: Variant, page: int) -> Tags:
        strips = slice(page * self._strips_per_page, (page + 1) * self._strips_per_page)
        return self._tags | _places(variant, self._offsets[strips], self._sizes[strips])

    def _directory_size(self, variant: Variant, further: Tags) -> int:
        zeros = [0] * self._strips_per_page
        return len(directory(variant, self._tags | further | _places(variant, zeros, zeros), 0))

    def _room_before_values(self) -> int:
        """Enough for any form of the first directory, since the compressed size decides among those."""
        forms = [False] if self._paging.imagej_axes is None else [False, True]
        size = max(self._directory_size(BIG, self._paging.first_tags(is_imagej)) for is_imagej in forms)
        return ceil_div(HEADER_BYTES + size, 64) * 64


def _places(variant: Variant, offsets: Sequence[int], sizes: Sequence[int]) -> Tags:
    code = "Q" if variant.is_big else "I"
    return {Tag.STRIP_OFFSETS: (code, offsets), Tag.STRIP_BYTE_COUNTS: (code, sizes)}


class _StripWriter:
    """Takes a result's values in C order, encodes them as strips on all threads, and appends those at `end`."""

    def __init__(self, paging: Paging, settings: Settings, descriptor: int, label: str) -> None:
        self._paging = paging
        self._settings = settings
        self._descriptor = descriptor
        self._row_size = paging.width * paging.samples
        row_bytes = self._row_size * paging.dtype.itemsize
        if row_bytes > _MAX_ROW_BYTES:
            raise TensorError(
                f"{label}: a row of a compressed or bool TIFF holds at most {_MAX_ROW_BYTES >> 20} MiB, and these "
                f"have {self._row_size:,} values; write a .npy or .h5 file"
            )
        self._strip_rows = min(max(_STRIP_BYTES // row_bytes, 1), paging.length)
        self.per_page = ceil_div(paging.length, self._strip_rows)
        codec = _CODECS[settings.compression.codec] if settings.compression else _UNCOMPRESSED
        self.tags: Tags = {Tag.COMPRESSION: ("H", [codec]), Tag.ROWS_PER_STRIP: ("I", [self._strip_rows])}
        # With gzip, ImageJ would show the differences as if they were the values. It does not open zstd at all.
        self._takes_differences = codec == _CODECS["zstd"] and paging.dtype.kind in "iu" and paging.dtype.itemsize <= 4
        if self._takes_differences:
            self.tags[Tag.PREDICTOR] = "H", [_HORIZONTAL_DIFFERENCES]
        self.end = 0
        self._unwritten: list[tuple[bytes, int]] = []
        self.offsets = array("Q")
        self.sizes = array("Q")
        affordable = min(BATCH_BYTES, settings.memory // 8) // (self._strip_rows * row_bytes)
        self._strips_per_batch = min(max(affordable, 1), _MAX_BATCH_STRIPS)
        self._buffer = Strided.empty((self._strips_per_batch * self._strip_rows * self._row_size,), paging.dtype)
        self._start_batch()

    def take(self, values: Strided) -> None:
        done = 0
        while done < values.size:
            count = min(values.size - done, self._edges[-1] - self._filled)
            target = self._buffer.part((range(self._filled, self._filled + count),))
            copy(target, values.part((range(done, done + count),)), self._settings.threads)
            done += count
            self._filled += count
            if self._filled == self._edges[-1]:
                self._store_batch()
                self._start_batch()

    def _start_batch(self) -> None:
        first = len(self.offsets)
        last = min(first + self._strips_per_batch, self._paging.count * self.per_page)
        rows = [self._rows_before(strip) for strip in range(first, last + 1)]
        # Where each of the batch's strips starts in the buffer, and where the last one ends.
        self._edges = [(row - rows[0]) * self._row_size for row in rows]
        self._filled = 0

    def _rows_before(self, strip: int) -> int:
        page, in_page = divmod(strip, self.per_page)
        return page * self._paging.length + in_page * self._strip_rows

    def _store_batch(self) -> None:
        """Each batch is written while the next one is encoded."""
        values = self._buffer.numpy()
        encoded = [b""] * (len(self._edges) - 1)

        def encode(strip: int) -> None:
            rows = values[self._edges[strip] : self._edges[strip + 1]]
            encoded[strip] = self._encoded(rows.reshape(-1, self._paging.width, self._paging.samples))

        tasks: list[Callable[[], None]] = [self.flush, *(partial(encode, strip) for strip in range(len(encoded)))]
        run_tasks(lambda task, _slot: task(), tasks, self._settings.threads)
        for strip in encoded:
            self._unwritten.append((strip, self.end))
            self.offsets.append(self.end)
            self.sizes.append(len(strip))
            self.end += len(strip)

    def flush(self) -> None:
        for strip, offset in self._unwritten:
            write_at(self._descriptor, strip, offset)
        self._unwritten = []

    def _encoded(self, rows: Array) -> Any:
        import numpy as np

        if self._paging.dtype == BOOL:
            rows = np.packbits(rows, axis=1)
        elif self._takes_differences:
            differences = rows.copy()
            np.subtract(rows[:, 1:], rows[:, :-1], out=differences[:, 1:])
            rows = differences
        compression = self._settings.compression
        if compression is None:
            return rows.tobytes()
        return compression.encode(rows)
