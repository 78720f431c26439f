"""Stacks that cannot be mapped. Only the strips or tiles that a box touches are read, and decoded on all threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, PREDICTOR

from tensorcli.arrays import Array, Box, Shape, box_shape, ceil_div, number_of
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.chunks import FilledSource
from tensorcli.formats.read.decompression import DAMAGE
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.tiff.library import captured_log, cause_of, damaged, first_complaint, guarded, page_at
from tensorcli.formats.read.tiff.pages import Layout, Page
from tensorcli.formats.read.tiff.stacks import Stack, ends_in
from tensorcli.formats.source import Source

# Uncompressed rows can be read apart, so their chunks are of about this size however large the strips are.
_RAW_CHUNK_BYTES = 256 << 10
_TASK_BYTES = 2 << 20
_ONLY = range(1)


class _Extent(NamedTuple):
    """Segments whose values follow each other once decoded: one tile, or strips of one plane."""

    numbers: range
    # What they hold of the page, padding included.
    covered: Box
    # Where what they share with a box lies in that box, and where among their own values.
    in_box: tuple[slice, ...]
    wanted: tuple[slice, ...]


def page_axes(stack: Stack) -> list[int | None]:
    """For each of a page's five axes, the stack's. None where the page has length 1."""
    long_axes = [axis for axis, length in enumerate(stack.shape) if length != 1]
    return [None if length == 1 else long_axes.pop() for length in reversed(stack.pages[0].layout.shape)][::-1]


def chunk_shape_of(stack: Stack) -> Shape:
    layout = stack.pages[0].layout
    extents = list(layout.segment_shape)
    if layout.is_raw:
        extents[2] = max(_RAW_CHUNK_BYTES // layout.row_bytes, 1)
    by_axis = dict(zip(page_axes(stack), map(min, extents, layout.shape, strict=True), strict=True))
    return tuple(by_axis.get(axis, 1) for axis in range(len(stack.shape)))


class SegmentSource(FilledSource):
    def __init__(self, label: str, stack: Stack) -> None:
        layout = stack.pages[0].layout
        super().__init__(label, stack.shape, layout.dtype, chunk_shape_of(stack))
        kind = "tiles" if layout.is_tiled else "strips"
        self.storage = f"{layout.codec or 'uncompressed'} {kind}, decoded in parallel"
        self._pages = stack.pages
        self._page_axes = page_axes(stack)
        # The axes that choose a page.
        self._outer_axes = [axis for axis in range(len(stack.shape)) if axis not in self._page_axes]
        self._outer_shape = [stack.shape[axis] for axis in self._outer_axes]
        self._blank = 0 if layout.nodata is None else layout.nodata
        self._form = layout.shape, layout.dtype, str(self._blank), self.chunk_shape
        # This file stays open between reads. Any others are opened for each page, as there may be thousands.
        self._first_file = stack.pages[0].file
        self._file = self._first_file.copy()
        self._library_decoders: dict[bytes, Callable[..., Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_library_decoders": {}}

    def merged(self, parts: Sequence[Source], shape: Shape) -> Source | None:
        """Its tasks then take the pages of several files, as they do those of one."""
        layout = self._pages[0].layout
        pages: list[Page] = []
        for part in parts:
            if not isinstance(part, SegmentSource) or part._form != self._form:
                return None
            pages += part._pages
        return SegmentSource(self.label, Stack(shape, "", pages)) if ends_in(shape, layout.shape) else None

    def prepare(self, threads: int) -> int:
        self._file.open()
        return threads

    def verify(self) -> None:
        self._file.verify()

    def close(self) -> None:
        self._library_decoders = {}
        self._file.close()
        super().close()

    def read(self, box: Box, threads: int) -> Strided:
        # Tasks are large, as far as that leaves no thread without one.
        wanted = _TASK_BYTES // (prod(self.chunk_shape) * self.dtype.itemsize)
        touched = prod(map(ceil_div, box_shape(box), self.chunk_shape, strict=True))
        self.chunks_per_task = min(wanted, ceil_div(touched, threads))
        return super().read(box, threads)

    def fill(self, box: Box, target: Array) -> None:
        outer = [box[axis] for axis in self._outer_axes]
        inner = tuple([_ONLY if axis is None else box[axis] for axis in self._page_axes])
        # Only axes of length 1 come, go or move, so this is a view.
        by_page = target.reshape(*map(len, outer), *map(len, inner))
        places = product(*(range(len(span)) for span in outer))
        latest = None
        for position, place in zip(product(*outer), places, strict=True):
            page = self._pages[number_of(position, self._outer_shape)]
            if page.layout.key != latest:
                latest = page.layout.key
                plan = list(_plan(page.layout, inner))
            if page.file is self._first_file:
                self._fill_page(page, self._file, plan, by_page[place])
                continue
            with closing(page.file.copy()) as file:
                self._fill_page(page, file, plan, by_page[place])
                file.verify()

    def _fill_page(self, page: Page, file: InputFile, plan: list[_Extent], target: Array) -> None:
        for numbers, covered, in_target, wanted in plan:
            part = target[in_target]
            is_direct = part.shape == box_shape(covered) and part.flags.c_contiguous
            values = part if is_direct else np.empty(box_shape(covered), part.dtype)
            if page.layout.is_raw:
                self._read_rows(page, file, numbers, covered[2], values)
            else:
                segments = _stored_segments(page, file, numbers)
                if not _decode_in_place(page.layout, segments, values):
                    self._decode_by_library(page, numbers, segments, values)
            if not is_direct:
                part[...] = values[wanted]

    def _read_rows(self, page: Page, file: InputFile, numbers: range, rows: range, values: Array) -> None:
        layout = page.layout
        strip_rows = layout.segment_shape[2]
        lines = values[0, 0]
        done = 0
        for number in numbers:
            skipped = (rows.start + done) % strip_rows
            part = lines[done : done + strip_rows - skipped]
            done += len(part)
            if not page.sizes[number]:
                part[...] = self._blank
                continue
            file.read_into(part.data.cast("B"), page.offsets[number] + skipped * layout.row_bytes)
            if not layout.stored_type.isnative:
                part.byteswap(inplace=True)

    def _decode_by_library(self, page: Page, numbers: range, segments: list[memoryview], values: Array) -> None:
        """A segment that was never written is empty."""
        rows = page.layout.segment_shape[2]
        for place, (number, segment) in enumerate(zip(numbers, segments, strict=True)):
            part = values[0, :, place * rows : (place + 1) * rows]
            if not segment:
                part[...] = self._blank
                continue
            decode = self._library_decoder(page)
            try:
                with captured_log() as records:
                    decoded = decode(bytes(segment), number, page.jpeg_tables)
                if complaint := first_complaint(records):
                    raise ValueError(complaint)
            except MemoryError:
                raise
            except Exception as error:
                page.file.verify()
                place_in_file = f"the strip or tile at byte {page.offsets[number]:,}"
                raise damaged(page.file.label, f"{place_in_file} cannot be decoded ({cause_of(error)})") from None
            # A tile at an edge may come without its padding.
            part[tuple(map(slice, decoded.shape))] = decoded

    def _library_decoder(self, page: Page) -> Callable[..., Any]:
        """tifffile's, which knows every codec and many writers' oddities, but gives a new array for each segment."""
        layout = page.layout
        if layout.key not in self._library_decoders:
            with guarded(page.file), tifffile.TiffFile(page.file.path) as tiff:
                model = page_at(tiff, page.directory)
                decode = model.decode
                header = model.jpegheader
            page.file.verify()
            if model.compression != COMPRESSION.NONE and model.compression not in tifffile.TIFF.DECOMPRESSORS:
                raise TensorError(f"{page.file.label}: its compression, {layout.codec}, is not supported")
            self._library_decoders[layout.key] = lambda data, number, tables: decode(
                data, number, jpegtables=tables, jpegheader=header
            )[0]
        return self._library_decoders[layout.key]


def _decode_in_place(layout: Layout, segments: list[memoryview], values: Array) -> bool:
    """A short cut into contiguous `values`. False if a segment is padded, cropped, damaged or not plain."""
    if not layout.is_plain:
        return False
    size = prod(layout.segment_shape) * layout.dtype.itemsize
    room = values.data.cast("B")
    try:
        for place, data in enumerate(segments):
            out = room[place * size : (place + 1) * size]
            if layout.compression == COMPRESSION.NONE:
                out[:] = data
            elif len(tifffile.TIFF.DECOMPRESSORS[layout.compression](data, out=out)) != len(out):
                return False
    except (*DAMAGE, KeyError):
        return False
    if not layout.stored_type.isnative:
        values.byteswap(inplace=True)
    if layout.predictor == PREDICTOR.HORIZONTAL:
        tifffile.TIFF.UNPREDICTORS[layout.predictor](values, axis=-2, out=values)
    return True


def _within(part: list[range], frame: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start - at.start, span.stop - at.start) for span, at in zip(part, frame, strict=True))


def _plan(layout: Layout, box: Box) -> Iterator[_Extent]:
    """`box` has the page's five axes."""
    for numbers, covered in _runs(layout, box):
        shared = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, covered, strict=True)]
        yield _Extent(numbers, covered, _within(shared, box), _within(shared, covered))


def _runs(layout: Layout, box: Box) -> Iterator[tuple[range, Box]]:
    """The segments that `box` touches, in runs as for `_Extent`, and what each run covers."""
    extents = layout.segment_shape
    touched = [range(span.start // step, span[-1] // step + 1) for span, step in zip(box, extents, strict=True)]
    if layout.is_tiled:
        for place in product(*touched):
            number = number_of(place, layout.grid)
            covered = tuple([range(at * step, (at + 1) * step) for at, step in zip(place, extents, strict=True)])
            yield range(number, number + 1), covered
        return
    strips = touched[2]
    rows = box[2] if layout.is_raw else range(strips.start * extents[2], min(strips.stop * extents[2], layout.shape[2]))
    for sample, depth in product(box[0], box[1]):
        first = (sample * layout.shape[1] + depth) * layout.grid[2]
        covered = range(sample, sample + 1), range(depth, depth + 1), rows, range(extents[3]), range(extents[4])
        yield range(first + strips.start, first + strips.stop), covered


def _stored_segments(page: Page, file: InputFile, numbers: range) -> list[memoryview]:
    """Segments that lie close together share one read."""
    offsets = page.offsets[numbers.start : numbers.stop]
    sizes = page.sizes[numbers.start : numbers.stop]
    first = min(offsets)
    span = max(offsets) - first + sizes[offsets.index(max(offsets))]
    if span <= 2 * sum(sizes):
        stretch = memoryview(file.read(first, span))
        return [stretch[offset - first : offset - first + size] for offset, size in zip(offsets, sizes, strict=True)]
    return [memoryview(file.read(offset, size)) for offset, size in zip(offsets, sizes, strict=True)]
