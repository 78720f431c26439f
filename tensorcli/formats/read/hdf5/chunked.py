"""Chunked data sets, read from the file directly and decoded on several threads."""

import struct
from math import prod
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, box_shape, box_size, index
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.hdf5 import codecs, filters
from tensorcli.formats.read.hdf5.access import unreadable_part
from tensorcli.formats.read.hdf5.chunk_index import ChunkIndex, can_be_listed, grid_shape
from tensorcli.formats.read.hdf5.library import LibrarySource, Run, chunk_groups
from tensorcli.formats.read.hdf5.links import Node
from tensorcli.formats.read.layout import Scratch
from tensorcli.formats.read.parallel import run_tasks

# Small chunks are taken this many bytes at a time, to share one read and one copy while they are in the cache.
_TASK_BYTES = 512 << 10
_TASK_CHUNKS = 1024
# The codecs count bytes in 32-bit integers.
_MAX_CHUNK_BYTES = (1 << 31) - 64
# Listing a chunk takes as long as direct reading saves on about this many bytes.
_BYTES_PER_LISTED_CHUNK = 1024
_CHUNKS_LISTED_AT_ONCE = 16384


def can_read_directly(dataset: h5py.Dataset, pipeline: list[filters.Filter]) -> bool:
    small_enough = prod(dataset.chunks) * dataset.dtype.itemsize <= _MAX_CHUNK_BYTES
    return small_enough and codecs.can_decode(pipeline) and can_be_listed(dataset)


class _Worker:
    def __init__(self, pipeline: list[filters.Filter]) -> None:
        self.decoder = codecs.Decoder(pipeline)
        self.stored, self.decoded = Scratch(), Scratch()


class ChunkedSource(LibrarySource):
    def __init__(self, label: str, node: Node, pipeline: list[filters.Filter]) -> None:
        super().__init__(label, node, filters.need_plugins(pipeline))
        self.storage = f"{self._description}, decoded in parallel"
        self._pipeline = pipeline
        self._fill = fill_value(node.item)
        self._index: ChunkIndex | None = None
        self._workers: list[_Worker] = []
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
        groups = chunk_groups(box, self._chunk_shape, min(_TASK_BYTES // self._chunk_bytes, _TASK_CHUNKS))
        run_tasks(lambda group, worker: self._read_group(group, box, block, self._workers[worker]), groups, threads)
        return Strided.of(block)

    def suspend(self) -> None:
        self._workers = []
        super().suspend()

    def close(self) -> None:
        self._index = None
        super().close()

    def _read_group(self, group: tuple[Run, ...], box: Box, block: Array, worker: _Worker) -> None:
        assert self._index is not None
        target = block[index(tuple(run.members for run in group))]
        places = self._index.look_up([run.chunks for run in group])
        if not places:
            target[...] = self._fill
            return
        counts = tuple(len(run.chunks) for run in group)
        rank = len(counts)
        covered = tuple(count * length for count, length in zip(counts, self._chunk_shape, strict=True))
        if target.shape == covered:
            # Splitting axes never copies, so this is the target itself, chunk by chunk.
            split = target.reshape([n for pair in zip(counts, self._chunk_shape, strict=True) for n in pair])
            by_chunk = split.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
            if by_chunk.flags.c_contiguous:
                self._decode(places, by_chunk, worker)
            else:
                by_chunk[...] = self._decode(places, worker.decoded.array(by_chunk.shape, block.dtype), worker)
            return
        chunks = self._decode(places, worker.decoded.array(counts + self._chunk_shape, block.dtype), worker)
        tile = chunks.transpose([axis + half for axis in range(rank) for half in (0, rank)]).reshape(covered)
        starts = [
            span[run.members.start] % length for span, run, length in zip(box, group, self._chunk_shape, strict=True)
        ]
        wanted = zip(starts, target.shape, box, strict=True)
        target[...] = tile[tuple(slice(start, start + count * span.step, span.step) for start, count, span in wanted)]

    def _decode(self, places: list[list[int]], chunks: Array, worker: _Worker) -> Array:
        """Fills and returns `chunks`, which holds whole chunks one after another."""
        size, out = self._chunk_bytes, chunks.reshape(-1).view(np.uint8).data
        if len(places) * size < len(out):
            chunks[...] = self._fill
        first = min(place[1] for place in places)
        span = max(place[1] + place[2] for place in places) - first
        together = len(places) > 1 and span <= min(2 * sum(place[2] for place in places), 2 * len(out))
        if together:
            stretch = worker.stored.bytes(span)
            self._file.read_into(stretch, first)
        for slot, offset, stored_size, skipped in places:
            chunk = out[slot * size : (slot + 1) * size]
            if together:
                stored = stretch[offset - first : offset - first + stored_size]
            else:
                stored = chunk if not self._pipeline and stored_size == size else worker.stored.bytes(stored_size)
                self._file.read_into(stored, offset)
            try:
                worker.decoder.decode(stored, skipped, chunk)
            except (ValueError, RuntimeError, struct.error) as error:
                finding = f"the chunk at byte {offset:,} is damaged"
                raise unreadable_part(self.label, self._file, error, finding) from None
        return chunks


def fill_value(dataset: h5py.Dataset) -> Any:
    """What h5py gives for a cell that was never written."""
    properties = dataset.id.get_create_plist()
    defined = properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return dataset.fillvalue if defined and properties.get_fill_time() != h5py.h5d.FILL_TIME_NEVER else np.False_
