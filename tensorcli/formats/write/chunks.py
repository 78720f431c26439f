"""Cuts a result into chunks, and encodes them on all threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, Shape, box_shape, ceil_div, index, slabs, whole
from tensorcli.engine.elementwise import copy
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.file_sink import Settings
from tensorcli.formats.write.ordering import shared
from tensorcli.formats.write.storage import Compression

# Chunks that are smaller than this are encoded several to a task.
TASK_BYTES = 1 << 20
# Queued or being encoded, at most: enough to keep the threads busy while the next tile is computed.
_MAX_PENDING_BYTES = 32 << 20

# The first position of a chunk, and its bytes as they are stored.
StoredChunk = tuple[Shape, Any]


class ChunkWriter(Sink):
    """Takes boxes of whole chunks, in any order, and encodes the chunks on a pool of threads.

    `encode` gets a chunk's values along one axis, unless there is no compression.
    `store` is called in the order of the boxes, on the caller's thread.
    """

    def __init__(
        self,
        result: Result,
        chunk_shape: Shape,
        settings: Settings,
        encode: Callable[[Compression, Array], Any],
        store: Callable[[Sequence[StoredChunk]], None],
    ) -> None:
        self._dtype = result.dtype.numpy()
        self._chunk_shape = chunk_shape
        self._compression = settings.compression
        self._encode = encode
        self._store = store
        # While chunks are being compressed, the pool has the cores.
        self._threads = 1 if settings.compression else settings.threads
        self._values_left = prod(result.shape)
        self._pool = ThreadPoolExecutor(settings.threads)
        self._pending: deque[Future[list[StoredChunk]]] = deque()
        chunk_bytes = prod(chunk_shape) * result.dtype.itemsize
        self._chunks_per_task = max(TASK_BYTES // chunk_bytes, 1)
        task_bytes = self._chunks_per_task * chunk_bytes
        # A task holds its values, and for a while a shuffled and an encoded copy.
        affordable = max(settings.memory // (4 * task_bytes), 1)
        self._max_pending = min(max(_MAX_PENDING_BYTES // task_bytes, 2 * settings.threads), affordable)

    @property
    def can_write_behind(self) -> bool:
        """Compression runs beside the next tile as it is."""
        return self._compression is None

    def write(self, name: str, box: Box, values: Strided) -> None:
        counts = tuple(map(ceil_div, values.shape, self._chunk_shape, strict=True))
        for chunks in slabs(whole(counts), self._chunks_per_task):
            padded = tuple(
                range(span.start * length, span.stop * length)
                for span, length in zip(chunks, self._chunk_shape, strict=True)
            )
            part = shared(padded, whole(values.shape))
            block = self._block_of(values.part(part), box_shape(padded))
            self._encode_later(tuple(span.start + at.start for span, at in zip(box, part, strict=True)), block)
        self._values_left -= values.size
        if not self._values_left:
            self._store_all_but(0)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _block_of(self, values: Strided, shape: Shape) -> Array:
        """A chunk at an edge is stored whole, with zeros after its values. Those to compress must outlast the tile."""
        is_whole = values.shape == shape
        if is_whole and self._compression is None and values.dtype.numpy() == self._dtype and values.is_dense():
            return values.numpy()
        block = (np.empty if is_whole else np.zeros)(shape, self._dtype)
        copy(Strided.of(block).part(whole(values.shape)), values, self._threads)
        return block

    def _encode_later(self, start: Shape, block: Array) -> None:
        if self._compression is None:
            self._store(self._encoded(start, block))
            return
        try:
            self._pending.append(self._pool.submit(self._encoded, start, block))
        except RuntimeError as error:
            raise TensorError(
                "cannot start a thread to compress the output; "
                "lower --threads, or raise the limits on processes and memory (ulimit -u, ulimit -v)"
            ) from error
        self._store_all_but(self._max_pending)

    def _store_all_but(self, count: int) -> None:
        while len(self._pending) > count:
            self._store(self._pending.popleft().result())

    def _encoded(self, start: Shape, block: Array) -> list[StoredChunk]:
        """The chunks of a block whose first position is `start`."""
        stored = []
        for chunk in chunk_boxes(block.shape, self._chunk_shape):
            position = tuple(first + span.start for first, span in zip(start, chunk, strict=True))
            values = np.ascontiguousarray(block[index(chunk)]).ravel()
            encoded = self._encode(self._compression, values) if self._compression else values.view(np.uint8).data
            stored.append((position, encoded))
        return stored


def chunk_boxes(shape: Shape, chunk_shape: Shape) -> Iterator[Box]:
    """In C order. Those at an edge reach past it."""
    starts = (range(0, length, step) for length, step in zip(shape, chunk_shape, strict=True))
    for position in product(*starts):
        yield tuple(range(start, start + step) for start, step in zip(position, chunk_shape, strict=True))
