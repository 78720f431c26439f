"""A Zarr array's values, fetched and decoded on several threads."""

from collections.abc import Iterable
from itertools import product
from math import prod
from queue import SimpleQueue
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, DType, Shape, box_shape, free_cuts, index
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.chunks import FilledSource
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.layout import Scratch
from tensorcli.formats.read.zarr.layout import MAX_CHUNK_BYTES, Chunks, Position, ShardedChunks, StoredChunk

# Uncompressed chunks from this size on are each a block of their own, which is mapped and not copied.
_MAPPED_BYTES = 2 << 20
# A task takes a shard's chunks up to this size. They are stored in any order, so only a large box has many neighbours.
_SHARD_TASK_BYTES = 8 << 20
# From afar, tasks of this size balance the number of requests against those under way at once.
_REQUEST_BYTES = 4 << 20

# What a box shares with a chunk, as an index into the one and into the other.
type _Overlap = tuple[tuple[Any, ...], tuple[Any, ...]]


class ZarrSource(FilledSource):
    """`document` is the file with the array's metadata, if it is local."""

    def __init__(self, label: str, shape: Shape, dtype: DType, chunks: Chunks, document: InputFile | None) -> None:
        super().__init__(label, shape, dtype, chunks.codec.shape)
        self._chunks = chunks
        self._document = document
        # One for each thread that may decode. Many more than that may wait for a server.
        self._buffers: SimpleQueue[Scratch] | None = None
        self._buffer_count = 0
        # The uncompressed chunk that the latest read lay in, if it is mapped.
        self._mapped: ContiguousSource | None = None
        self._chunk_bytes = prod(self.chunk_shape) * dtype.itemsize
        is_sharded = isinstance(chunks, ShardedChunks)
        is_large = self._chunk_bytes >= _MAPPED_BYTES
        self.is_mapped = document is not None and chunks.codec.is_raw and is_large and not is_sharded
        if self.is_mapped:
            self.seams = dict(enumerate(self.cuts))
            self.cuts = free_cuts(shape)
        elif self._chunk_bytes > MAX_CHUNK_BYTES:
            raise TensorError(f"{label}: a chunk of shape {self.chunk_shape} is above the limit of 2 GiB")
        if document is None:
            self.chunks_per_task = 1

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_buffers": None, "_buffer_count": 0, "_mapped": None}

    def read(self, box: Box, threads: int) -> Strided:
        self._unmap()
        if 0 not in box_shape(box):
            positions = _positions(box, self.chunk_shape)
            if self.is_mapped and len(positions) == 1:
                self._mapped = self._chunk_file(positions[0])
                if self._mapped:
                    return self._mapped.read(_within_chunk(box, positions[0], self.chunk_shape), threads)
            self._chunks.prepare(positions)
            if isinstance(self._chunks, ShardedChunks):
                share = len(positions) * self._chunk_bytes // (2 * threads)
                task_bytes = min(share, _SHARD_TASK_BYTES) if self._document else _REQUEST_BYTES
                self.chunks_per_task = task_bytes // self._chunk_bytes
        return super().read(box, threads)

    def prepare(self, threads: int) -> int:
        if self._buffer_count != threads:
            self._buffers = SimpleQueue()
            self._buffer_count = threads
            for _ in range(threads):
                self._buffers.put(Scratch())
        return max(threads, self._chunks.store.requests)

    def fill(self, box: Box, target: Array) -> None:
        overlaps = _overlaps(box, self.chunk_shape)
        if self.is_mapped:
            for position, overlap in overlaps.items():
                self._copy_mapped(position, overlap, target)
            return
        codec = self._chunks.codec
        stored = list(self._chunks.stored(overlaps))
        assert self._buffers is not None
        scratch = self._buffers.get()
        try:
            # The codec knows an extension type only as an unsigned integer.
            _place(self._chunks, stored, overlaps, target.view(codec.dtype), scratch.array(codec.shape, codec.dtype))
        finally:
            self._buffers.put(scratch)

    def _chunk_file(self, position: Position) -> ContiguousSource | None:
        file = self._chunks.store.file(self._chunks.key(position))
        if file is None:
            return None
        if file.size != self._chunk_bytes:
            raise self._chunks.damaged(position, f"it holds {file.size:,} bytes instead of {self._chunk_bytes:,}")
        return ContiguousSource(self.label, file, 0, self.chunk_shape, self.stored_type)

    def _copy_mapped(self, position: Position, overlap: _Overlap, target: Array) -> None:
        in_box, in_chunk = overlap
        chunk = self._chunk_file(position)
        if chunk is None:
            target.view(self._chunks.codec.dtype)[in_box] = self._chunks.fill_value
            return
        try:
            target[in_box] = chunk.read(tuple(range(span.start, span.stop) for span in in_chunk[:-1]), 1).numpy()
            chunk.verify()
        finally:
            chunk.close()

    def verify(self) -> None:
        """If the store was replaced or removed, its chunks would otherwise seem never to have been written."""
        if self._mapped:
            self._mapped.verify()
        if self._document:
            self._document.verify()

    def close(self) -> None:
        self._mapped = None
        self._buffers = None
        self._buffer_count = 0
        self._chunks.prepare(())
        super().close()

    def _unmap(self) -> None:
        mapped = self._mapped
        self._mapped = None
        if mapped:
            try:
                mapped.verify()
            finally:
                mapped.close()


def read_cells(chunks: Chunks, box: Box) -> Array:
    """Values of any type, on one thread. The box is not empty."""
    codec = chunks.codec
    hull = tuple(range(span[0], span[-1] + 1) for span in box)
    overlaps = _overlaps(hull, codec.shape)
    values = np.empty(box_shape(hull), codec.dtype)
    chunks.prepare(overlaps)
    _place(chunks, chunks.stored(overlaps), overlaps, values, np.empty(codec.shape, codec.dtype))
    return values[index(tuple(range(0, len(full), span.step) for full, span in zip(hull, box, strict=True)))]


def _place(
    chunks: Chunks, stored: Iterable[StoredChunk], overlaps: dict[Position, _Overlap], target: Array, spare: Array
) -> None:
    """Decodes chunks into `target`. Those that cannot go straight there go through `spare`, which has their shape."""
    for position, data in stored:
        in_box, in_chunk = overlaps[position]
        part = target[in_box]
        if data is None:
            part[...] = chunks.fill_value
        elif part.shape == spare.shape and part.flags.c_contiguous:
            chunks.decode(position, data, part)
        else:
            chunks.decode(position, data, spare)
            part[...] = spare[in_chunk]


def _positions(box: Box, chunk_shape: Shape) -> list[Position]:
    """Of the chunks that hold any of the box's values."""
    numbers = (
        range(span[0] // length, span[-1] // length + 1) if span.step <= length else [at // length for at in span]
        for span, length in zip(box, chunk_shape, strict=True)
    )
    return list(product(*numbers))


def _within_chunk(box: Box, position: Position, chunk_shape: Shape) -> Box:
    starts = (number * length for number, length in zip(position, chunk_shape, strict=True))
    return tuple(
        range(span.start - start, span.stop - start, span.step) for span, start in zip(box, starts, strict=True)
    )


def _overlaps(box: Box, chunk_shape: Shape) -> dict[Position, _Overlap]:
    """For each chunk that a box with steps of 1 touches. There may be many, so each axis is worked out only once."""
    numbers = []
    in_box = []
    in_chunk = []
    for span, length in zip(box, chunk_shape, strict=True):
        origins = range(span.start - span.start % length, span.stop, length)
        shared = [(max(span.start, origin), min(span.stop, origin + length), origin) for origin in origins]
        numbers.append([origin // length for origin in origins])
        in_box.append([slice(start - span.start, stop - span.start) for start, stop, _ in shared])
        in_chunk.append([slice(start - origin, stop - origin) for start, stop, origin in shared])
    # The ellipsis keeps a scalar's part a view.
    indices = zip(product(*in_box, [...]), product(*in_chunk, [...]), strict=True)
    return dict(zip(product(*numbers), indices, strict=True))
