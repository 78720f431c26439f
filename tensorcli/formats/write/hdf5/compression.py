"""Encodes HDF5 chunks on all threads, with libraries that release the GIL."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from math import prod
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, Shape, box_size, whole
from tensorcli.engine.storage import shuffle
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.ordering import InCOrder, slab_shape, slabs

_CHUNK_BYTES = 1 << 20
# Chunks queued or being encoded, at most: enough to keep the threads busy while the next tile is computed.
_MAX_PENDING = 32
_GZIP_LEVEL = 4
_ZSTD_LEVEL = 3
_BITSHUFFLE_BLOCK_BYTES = 32 << 10


def _chunk_limit(result: Result) -> int:
    return _CHUNK_BYTES // result.dtype.itemsize


def chunk_boxes(result: Result) -> Iterator[Box]:
    """The result's chunks, in order. Each is a slab, so values in C order fill one chunk after another."""
    return slabs(whole(result.shape), _chunk_limit(result))


def dataset_options(result: Result, codec: str) -> dict[str, Any]:
    """The arguments of `create_dataset` that declare what `ChunkWriter` stores."""
    chunks = slab_shape(result.shape, _chunk_limit(result))
    if codec == "gzip":
        return {"chunks": chunks, "shuffle": True, "compression": "gzip", "compression_opts": _GZIP_LEVEL}
    import hdf5plugin

    if codec == "zstd":
        return {"chunks": chunks, "shuffle": True, **hdf5plugin.Zstd(_ZSTD_LEVEL)}
    return {"chunks": chunks, **hdf5plugin.Bitshuffle(_BITSHUFFLE_BLOCK_BYTES // result.dtype.itemsize, "lz4")}


def _encode(codec: str, chunk: Array) -> bytes:
    import imagecodecs

    if codec == "bitshuffle":
        return _bitshuffle_lz4(chunk)
    shuffled = bytearray(chunk.nbytes)
    shuffle(shuffled, chunk, chunk.itemsize)
    if codec == "gzip":
        return bytes(imagecodecs.deflate_encode(shuffled, level=_GZIP_LEVEL))
    return bytes(imagecodecs.zstd_encode(shuffled, level=_ZSTD_LEVEL))


def _bitshuffle_lz4(chunk: Array) -> bytes:
    """Encodes a chunk as the bitshuffle filter does.

    The layout is: the decoded size, the block size, each LZ4 block preceded by its size, and then the items past the
    last multiple of 8, uncompressed.
    """
    import imagecodecs

    block_items = _BITSHUFFLE_BLOCK_BYTES // chunk.itemsize
    planes = imagecodecs.bitshuffle_encode(chunk.tobytes(), itemsize=chunk.itemsize, blocksize=block_items)
    packed = (chunk.size - chunk.size % 8) * chunk.itemsize
    parts: list[Any] = [struct.pack(">QI", chunk.nbytes, _BITSHUFFLE_BLOCK_BYTES)]
    for start in range(0, packed, _BITSHUFFLE_BLOCK_BYTES):
        block = imagecodecs.lz4_encode(planes[start : min(start + _BITSHUFFLE_BLOCK_BYTES, packed)])
        parts += [struct.pack(">I", len(block)), block]
    return b"".join([*parts, planes[packed:]])


class ChunkWriter(Sink):
    """Collects tiles into chunks, and compresses those on a pool of threads.

    `store` gets the first position and the bytes of each chunk. It is called in order, on the caller's thread.
    """

    def __init__(
        self, result: Result, codec: str, threads: int, folder: str, store: Callable[[Shape, bytes], None]
    ) -> None:
        self._codec = codec
        self._store = store
        self._tiles = InCOrder(result, self._take, folder)
        self._pool = ThreadPoolExecutor(threads)
        self._pending: deque[tuple[Shape, Future[bytes]]] = deque()
        self._boxes = chunk_boxes(result)
        # The chunk that is being filled, or None after the last.
        self._box: Box | None = next(self._boxes)
        # A chunk at an edge is stored whole, with zeros after its values.
        self._chunk = np.zeros(prod(slab_shape(result.shape, _chunk_limit(result))), result.dtype)
        self._filled = 0

    def write(self, name: str, box: Box, values: Strided) -> None:
        self._tiles.write(name, box, values)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._tiles.close()

    def _start_encoding(self) -> Future[bytes]:
        try:
            return self._pool.submit(_encode, self._codec, self._chunk)
        except RuntimeError as error:
            raise TensorError(
                "cannot start a thread to compress the output; "
                "lower --threads, or raise the limits on processes and memory (ulimit -u, ulimit -v)"
            ) from error

    def _take(self, flat: Strided) -> None:
        values = flat.numpy()
        while values.size and self._box is not None:
            count = min(values.size, box_size(self._box) - self._filled)
            self._chunk[self._filled : self._filled + count] = values[:count]
            self._filled += count
            values = values[count:]
            if self._filled == box_size(self._box):
                self._finish_chunk(self._box)

    def _finish_chunk(self, box: Box) -> None:
        """Queues the full chunk for encoding, and starts the next. After the last, it waits until all are stored."""
        self._pending.append((tuple(span.start for span in box), self._start_encoding()))
        self._box = next(self._boxes, None)
        self._chunk = np.zeros(self._chunk.size, self._chunk.dtype)
        self._filled = 0
        may_stay_pending = 0 if self._box is None else _MAX_PENDING
        while len(self._pending) > may_stay_pending:
            start, encoded = self._pending.popleft()
            self._store(start, encoded.result())
