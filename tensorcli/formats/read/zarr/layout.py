"""Where an array's chunks lie in its store: each under a key of its own, or many in a shard."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from operator import floordiv, mod

import numpy as np

from tensorcli.arrays import Array, Shape
from tensorcli.errors import TensorError
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.read.zarr.codecs import ChunkCodec, Document, codec_names, of_one_chunk, parsed, sharding_of
from tensorcli.formats.read.zarr.stores import Store

# A chunk's number along each axis.
type Position = tuple[int, ...]
# A chunk's bytes are None if it was never written.
type StoredChunk = tuple[Position, bytes | memoryview | None]

# The codecs count bytes in 32-bit integers.
MAX_CHUNK_BYTES = (1 << 31) - 64
# A shard's index has an offset and a size for each chunk. Both are this for one that was never written.
_UNWRITTEN = 2**64 - 1
_CHECKSUM_BYTES = 4
# Chunks of a shard share one request if there is no more than this between them.
_SMALL_GAP_BYTES = 16 << 10


class Chunks:
    """Each under its own key. `path` is the array's in the store."""

    def __init__(self, store: Store, path: str, document: Document, label: str) -> None:
        self.store = store
        self._prefix = f"{path}/" if path else ""
        self._label = label
        array = parsed(document, label)
        self._metadata = array.metadata
        # Zarr 2 may give none, and its readers then take zeros or empty strings.
        blank = "" if array.dtype.kind == "O" else np.zeros((), array.dtype)
        self.fill_value = blank if array.fill_value is None else array.fill_value
        # Of what lies under one key.
        self.stored_shape: Shape = array.shards or array.chunks
        if 0 in self.stored_shape and 0 not in array.shape:
            raise TensorError(f"{label}: its metadata is damaged: a chunk has a length of 0")
        self.stored_shape = tuple(max(length, 1) for length in self.stored_shape)
        self.codec = ChunkCodec(self._chunk_document(document), label)

    def _chunk_document(self, document: Document) -> Document:
        return of_one_chunk(document, self.stored_shape)

    def key(self, position: Position) -> str:
        return self._prefix + self._metadata.encode_chunk_key(position)

    def prepare(self, positions: Iterable[Position]) -> None:
        """Called from one thread, with all the chunks that the next calls of `stored` will ask for."""

    def stored(self, positions: Iterable[Position]) -> Iterator[StoredChunk]:
        """In any order."""
        return ((position, self.store.get(self.key(position))) for position in positions)

    def decode(self, position: Position, stored: bytes | memoryview, out: Array) -> None:
        try:
            self.codec.decode(stored, out)
        except Exception as error:
            raise self._failure(self._holder(position), error) from None

    def _holder(self, position: Position) -> Position:
        """The position of what is stored with this chunk in it."""
        return position

    def _failure(self, holder: Position, error: Exception) -> Exception:
        """On damaged bytes, the codecs fail with whatever they run into."""
        return error if isinstance(error, MemoryError) else self.damaged(holder, " ".join(str(error).split())[:200])

    def damaged(self, holder: Position, cause: str) -> TensorError:
        return TensorError(f"{self._label}: its chunk {self.key(holder)} is truncated or damaged ({cause})")


class ShardedChunks(Chunks):
    def __init__(self, store: Store, path: str, document: Document, label: str, sharding: Document) -> None:
        self._sharding = sharding
        super().__init__(store, path, document, label)
        self._counts = tuple(map(floordiv, self.stored_shape, self.codec.shape, strict=True))
        index_codecs = sharding["index_codecs"]
        index = of_one_chunk(document, (*self._counts, 2), codecs=index_codecs, data_type="uint64", fill_value=0)
        self._index_codec = ChunkCodec(index, label)
        size = 16 * prod(self._counts) + _CHECKSUM_BYTES * codec_names(index_codecs).count("crc32c")
        if size > MAX_CHUNK_BYTES:
            raise TensorError(f"{label}: a shard of {prod(self._counts):,} chunks is above the limit")
        self._index_part = slice(0, size) if sharding.get("index_location") == "start" else slice(-size, None)
        # Those of the shards that the latest read touched. None stands for a shard that was never written.
        self._indices: dict[Position, Array | None] = {}

    def _chunk_document(self, document: Document) -> Document:
        return of_one_chunk(document, self._sharding["chunk_shape"], codecs=self._sharding["codecs"])

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_indices": {}}

    def _holder(self, position: Position) -> Position:
        return tuple(map(floordiv, position, self._counts, strict=True))

    def prepare(self, positions: Iterable[Position]) -> None:
        shards = set(map(self._holder, positions))
        self._indices = {shard: index for shard, index in self._indices.items() if shard in shards}
        run_tasks(self._load_index, shards - set(self._indices), self.store.requests)

    def _load_index(self, shard: Position, _slot: int) -> None:
        stored = self.store.get(self.key(shard), self._index_part)
        index = None
        if stored is not None:
            index = np.empty(self._index_codec.shape, self._index_codec.dtype)
            try:
                self._index_codec.decode(stored, index)
            except Exception as error:
                raise self._failure(shard, error) from None
        self._indices[shard] = index

    def stored(self, positions: Iterable[Position]) -> Iterator[StoredChunk]:
        by_shard: dict[Position, list[Position]] = {}
        for position in positions:
            by_shard.setdefault(self._holder(position), []).append(position)
        for shard, own in by_shard.items():
            index = self._indices[shard]
            places = []
            for position in own:
                within = tuple(map(mod, position, self._counts, strict=True))
                offset, size = (_UNWRITTEN, _UNWRITTEN) if index is None else index[within].tolist()
                if offset == size == _UNWRITTEN:
                    yield position, None
                else:
                    places.append((offset, offset + size, position))
            for run in _neighbouring(sorted(places)):
                yield from self._read_run(shard, run)

    def _read_run(self, shard: Position, run: Sequence[tuple[int, int, Position]]) -> Iterator[StoredChunk]:
        first = run[0][0]
        end = max(stop for _, stop, _ in run)
        data = self.store.get(self.key(shard), slice(first, end)) if end > first else None
        if data is None or len(data) != end - first:
            raise self.damaged(shard, "its index names bytes that it does not have")
        return ((position, memoryview(data)[start - first : stop - first]) for start, stop, position in run)


def _neighbouring(places: list[tuple[int, int, Position]]) -> Iterator[list[tuple[int, int, Position]]]:
    """Splits chunks, which are sorted by their offsets, wherever there is a wide gap."""
    start = 0
    for stop in range(1, len(places) + 1):
        if stop == len(places) or places[stop][0] - places[stop - 1][1] > _SMALL_GAP_BYTES:
            yield places[start:stop]
            start = stop


def chunks_of(store: Store, path: str, document: Document, label: str) -> Chunks:
    """For a document that zarr has accepted."""
    sharding = sharding_of(document)
    if sharding is None:
        return Chunks(store, path, document, label)
    for setting in "codecs", "index_codecs":
        if setting not in sharding:
            raise TensorError(f"{label}: its metadata is damaged: its shards lack {setting!r}")
    return ShardedChunks(store, path, document, label, sharding)
