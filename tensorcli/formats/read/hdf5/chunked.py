"""Chunked data sets, read from the file directly and decoded on several threads."""

from contextlib import closing
from math import prod
from operator import add
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, Shape, box_shape, box_size, free_cuts, index
from tensorcli.engine import elementwise
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.chunks import Run, chunk_batches
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.decompression import DAMAGE
from tensorcli.formats.read.hdf5 import codecs, filters
from tensorcli.formats.read.hdf5.access import unreadable_part
from tensorcli.formats.read.hdf5.chunk_index import ChunkIndex, can_be_listed, grid_shape
from tensorcli.formats.read.hdf5.library import LibrarySource
from tensorcli.formats.read.hdf5.links import Node
from tensorcli.formats.read.layout import Scratch
from tensorcli.formats.read.parallel import run_tasks

# A task takes small chunks up to these limits, so that they share one read and one copy while in the cache.
_TASK_BYTES = 512 << 10
_TASK_CHUNKS = 1024
# Narrow chunks, as of time series, go side by side until they fill several cache lines of the block's rows.
_WANTED_ROW_BYTES = 256
_MAX_TASK_BYTES = 4 << 20
# Any part of an uncompressed chunk of this size is read by itself.
_MAPPED_BYTES = 16 << 20
# The codecs count bytes in 32-bit integers.
_MAX_CHUNK_BYTES = (1 << 31) - 64
# Listing one chunk costs about as much time as direct reading saves on this many bytes.
_BYTES_PER_LISTED_CHUNK = 1024
# Up to this many chunks are quick enough to list on the first read.
_CHUNKS_LISTED_AT_ONCE = 16384


def can_read_directly(dataset: h5py.Dataset, pipeline: list[filters.Filter]) -> bool:
    small_enough = prod(dataset.chunks) * dataset.dtype.itemsize <= _MAX_CHUNK_BYTES
    return small_enough and codecs.can_decode(pipeline) and can_be_listed(dataset)


class _Worker:
    """One thread's decoder and buffers."""

    def __init__(self, pipeline: list[filters.Filter]) -> None:
        self.decoder = codecs.Decoder(pipeline)
        self.stored = Scratch()
        self.decoded = Scratch()
        self.joined = Scratch()


class ChunkedSource(LibrarySource):
    """Asks libhdf5 only where the chunks are. Where that is too slow or not enough, it reads as its base class does."""

    def __init__(self, label: str, node: Node, pipeline: list[filters.Filter]) -> None:
        super().__init__(label, node, filters.need_plugins(pipeline))
        self.storage = f"{self._description}, decoded in parallel"
        self._pipeline = pipeline
        self._fill = fill_value(node.item)
        self._index: ChunkIndex | None = None
        self._workers: list[_Worker] = []
        self._is_mapped = not pipeline and self._chunk_bytes >= _MAPPED_BYTES
        if self._is_mapped:
            self.cuts = free_cuts(self.shape)
        chunks = prod(grid_shape(self.shape, self._chunk_shape))
        # A small slice of millions of chunks should not wait for a list of them all, so libhdf5 reads until the
        # list would have paid for itself.
        self._bytes_until_listing = (chunks - _CHUNKS_LISTED_AT_ONCE) * _BYTES_PER_LISTED_CHUNK

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_index": None, "_workers": []}

    def read(self, box: Box, threads: int) -> Strided:
        if box_size(box) == 0:
            return super().read(box, threads)
        if self._index is None:
            touched = prod(
                min(len(span), span[-1] // step - span[0] // step + 1)
                for span, step in zip(box, self._chunk_shape, strict=True)
            )
            self._bytes_until_listing -= touched * self._chunk_bytes
            if self._bytes_until_listing > 0:
                return super().read(box, threads)
            with self._dataset() as dataset:
                self._index = ChunkIndex(dataset, self._file)
        # A data set can be set to leave its edge chunks unfiltered, which only libhdf5 can tell.
        if self._pipeline and self._index.has_raw_sized_edge:
            return super().read(box, threads)
        self._file.open()
        block = self._block.array(box_shape(box), self._stored_type)
        self._workers += [_Worker(self._pipeline) for _ in range(len(self._workers), threads)]
        batches = chunk_batches(box, self._chunk_shape, self._chunks_per_task())
        run_tasks(lambda batch, slot: self._read_batch(batch, box, block, self._workers[slot]), batches, threads)
        return Strided.of(block)

    def _chunks_per_task(self) -> int:
        row_bytes = self._chunk_shape[-1] * self.dtype.itemsize
        side_by_side = min(_WANTED_ROW_BYTES // row_bytes, _MAX_TASK_BYTES // self._chunk_bytes)
        return min(max(_TASK_BYTES // self._chunk_bytes, side_by_side), _TASK_CHUNKS)

    def suspend(self) -> None:
        self._workers = []
        super().suspend()

    def close(self) -> None:
        self._index = None
        super().close()

    def _read_batch(self, batch: tuple[Run, ...], box: Box, block: Array, worker: _Worker) -> None:
        """Fills the part of `block`, the values of `box`, that lies in a batch of chunks."""
        assert self._index is not None
        target = block[index(tuple(run.members for run in batch))]
        places = self._index.look_up([run.chunks for run in batch])
        if not places:
            target[...] = self._fill
            return
        counts = tuple(len(run.chunks) for run in batch)
        covered = tuple(count * length for count, length in zip(counts, self._chunk_shape, strict=True))
        if target.shape == covered:
            self._decode_whole_chunks(places, counts, target, worker)
            return
        wanted = []
        for span, run, chunk_length in zip(box, batch, self._chunk_shape, strict=True):
            start = span[run.members.start] % chunk_length
            wanted.append(range(start, start + len(run.members) * span.step, span.step))
        _, offset, stored_size, _ = places[0]
        if self._is_mapped and covered == self._chunk_shape and stored_size == self._chunk_bytes:
            self._copy_mapped(offset, tuple(wanted), target)
            return
        # Only some cells are wanted. Decode the chunks, join them into one array, and pick from that.
        chunks = self._decode(places, worker.decoded.array(counts + self._chunk_shape, block.dtype), worker)
        if covered != self._chunk_shape:
            joined = worker.joined.array(covered, block.dtype)
            _copy(self._by_chunk(joined, counts), chunks)
        else:
            joined = chunks.reshape(covered)
        _copy(target, joined[index(tuple(wanted))])

    def _copy_mapped(self, offset: int, wanted: Box, target: Array) -> None:
        chunk = ContiguousSource(self.label, self._file.copy(), offset, self._chunk_shape, self._stored_type)
        with closing(chunk):
            target[...] = chunk.read(wanted, 1).numpy()
            chunk.verify()

    def _decode_whole_chunks(self, places: list[list[int]], counts: Shape, target: Array, worker: _Worker) -> None:
        """Fills `target`, which is exactly `counts` chunks long on each axis, with no copy if its layout allows."""
        by_chunk = self._by_chunk(target, counts)
        if by_chunk.flags.c_contiguous:
            self._decode(places, by_chunk, worker)
        else:
            _copy(by_chunk, self._decode(places, worker.decoded.array(by_chunk.shape, target.dtype), worker))

    def _by_chunk(self, values: Array, counts: Shape) -> Array:
        """A view of whole chunks' values that is indexed by chunk and then by cell. Splitting axes never copies."""
        rank = len(counts)
        split = values.reshape([length for pair in zip(counts, self._chunk_shape, strict=True) for length in pair])
        return split.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))

    def _decode(self, places: list[list[int]], chunks: Array, worker: _Worker) -> Array:
        """Fills and returns `chunks`, which holds whole chunks one after another. `places` is from `look_up`."""
        size = self._chunk_bytes
        out = chunks.reshape(-1).view(np.uint8).data
        if len(places) * size < len(out):
            # Some of the chunks were never written.
            chunks[...] = self._fill
        slots, offsets, stored_sizes, _ = zip(*places, strict=True)
        first = min(offsets)
        span = max(map(add, offsets, stored_sizes, strict=True)) - first
        # Chunks that lie close together in the file share one read.
        together = len(places) > 1 and span <= 2 * min(sum(stored_sizes), len(out))
        if together:
            stretch = worker.stored.bytes(span)
            self._file.read_into(stretch, first)
            if not self._pipeline and set(stored_sizes) == {size}:
                # One item starts at each byte, so one call picks out all the chunks.
                items = np.ndarray(span - size + 1, f"V{size}", stretch, strides=1)
                np.frombuffer(out, items.dtype)[list(slots)] = items[np.subtract(offsets, first)]
                return chunks
        for slot, offset, stored_size, skipped in places:
            chunk = out[slot * size : (slot + 1) * size]
            if together:
                stored = stretch[offset - first : offset - first + stored_size]
            else:
                stored = chunk if not self._pipeline and stored_size == size else worker.stored.bytes(stored_size)
                self._file.read_into(stored, offset)
            try:
                worker.decoder.decode(stored, skipped, chunk)
            except DAMAGE as error:
                finding = f"the chunk at byte {offset:,} is damaged"
                raise unreadable_part(self.label, self._file, error, finding) from None
        return chunks


def _copy(target: Array, values: Array) -> None:
    """Between arrays of one shape and type. The engine is several times as quick as NumPy where rows are short."""
    bits = f"u{values.itemsize}"
    elementwise.copy(Strided.of(target.squeeze().view(bits)), Strided.of(values.squeeze().view(bits)))


def fill_value(dataset: h5py.Dataset) -> Any:
    """What h5py gives for a cell that was never written."""
    properties = dataset.id.get_create_plist()
    defined = properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return dataset.fillvalue if defined and properties.get_fill_time() != h5py.h5d.FILL_TIME_NEVER else np.False_
