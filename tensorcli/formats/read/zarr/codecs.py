"""An array's document as zarr understands it, and the decoding of its chunks.

The usual compressors are undone straight into place. Any other chunk is handed to zarr.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.buffer.cpu import Buffer
from zarr.storage import MemoryStore, StorePath

from tensorcli.arrays import BY_NAME, Array, DType, Shape
from tensorcli.errors import TensorError
from tensorcli.formats.read.decompression import decompress, expect_size

# Zarr's names for the compressors, and those of imagecodecs.
_COMPRESSORS = {"zstd": "zstd", "blosc": "blosc", "gzip": "gzip", "zlib": "deflate"}
_SHARDING = "sharding_indexed"
Document = dict[str, Any]


def parsed(document: Document, label: str) -> zarr.Array[Any]:
    """zarr's view of an array. It has no chunks to read."""
    if any(name.endswith("pickle") for name in codec_names(document)):
        raise TensorError(f"{label}: its chunks are Python pickles, which are never loaded")
    grid = document.get("chunk_grid")
    if isinstance(grid, dict) and grid.get("name") == "rectilinear":
        raise TensorError(f"{label}: chunks of differing sizes (a rectilinear grid) are not supported; rechunk it")
    try:
        with warnings.catch_warnings(action="ignore"):
            return zarr.Array.from_dict(StorePath(MemoryStore(read_only=True)), deepcopy(document))
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise TensorError(f"{label}: its metadata is damaged or not supported: {cause}") from None


def codec_names(document: Any) -> list[str]:
    """In the order in which they were applied, those within shards included. The document may be damaged."""
    if isinstance(document, list):
        return [name for each in document for name in codec_names(each)]
    if not isinstance(document, dict):
        return [document] if isinstance(document, str) else []
    name = document.get("id") or document.get("name")
    inner = codec_names([document.get(key) for key in ("filters", "compressor", "codecs", "configuration")])
    outer = [name.removeprefix("numcodecs.")] if isinstance(name, str) else []
    return [*inner, *outer, *codec_names(document.get("index_codecs"))]


def extension_type(document: Document) -> DType | None:
    """The array's type if it is one that zarr does not know, as TensorStore writes them."""
    dtype = BY_NAME.get(str(document.get("data_type", document.get("dtype"))))
    return dtype if dtype and dtype.is_extension else None


def as_unsigned(document: Document, dtype: DType) -> Document:
    """For an array of an extension type: the document of the integers that have the same bits."""
    fill: Any = document.get("fill_value") or 0
    with suppress(TypeError, ValueError):
        is_bits = isinstance(fill, str) and fill.startswith("0x")
        fill = int(fill, 16) if is_bits else np.array(float(fill), dtype.numpy()).view(f"u{dtype.itemsize}").item()
    if "dtype" in document:
        return {**document, "dtype": np.dtype(f"<u{dtype.itemsize}").str, "fill_value": fill}
    return {**document, "data_type": f"uint{8 * dtype.itemsize}", "fill_value": fill}


def as_counts(document: Document, fill: Any) -> Document:
    """For an array of dates or durations: the document of the int64 that has their numbers."""
    count = None if fill is None else int(fill.view(np.int64))
    if "dtype" in document:
        return {**document, "dtype": f"{document['dtype'][0]}i8", "fill_value": count}
    return {**document, "data_type": "int64", "fill_value": count}


def sharding_of(document: Document) -> Document | None:
    """The settings of shards whose chunks can be read singly, which any codec around them would prevent."""
    codecs = document.get("codecs", ())
    return codecs[0]["configuration"] if len(codecs) == 1 and _name(codecs[0]) == _SHARDING else None


def _name(codec: Any) -> str:
    return codec_names(codec if isinstance(codec, str) else {"name": codec.get("name") or codec.get("id")})[0]


def of_one_chunk(document: Document, shape: Shape, **changes: Any) -> Document:
    """The document of an array like this one, which is a single chunk of this shape."""
    document = {**document, **changes, "shape": list(shape), "attributes": {}}
    if document["zarr_format"] == 2:
        return {**document, "chunks": list(shape)}
    document.pop("dimension_names", None)
    return {**document, "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(shape)}}}


class ChunkCodec:
    """Decodes the chunk of a document that `of_one_chunk` gave. Threads can share it."""

    def __init__(self, document: Document, label: str) -> None:
        self._document = document
        self._array = parsed(document, label)
        self.shape: Shape = self._array.shape
        self.dtype = np.dtype(self._array.dtype)
        # What is left to undo once the bytes are values in C order, or None if only zarr can tell.
        self._steps: Sequence[str] | None = None
        if self.dtype.kind in "biuf":
            self._find_steps()

    def _find_steps(self) -> None:
        document = self._document
        if document["zarr_format"] == 2:
            if document.get("filters") or (document["order"] == "F" and len(self.shape) > 1):
                return
            names = codec_names(document.get("compressor"))
        else:
            first, *others = document["codecs"]
            if _name(first) != "bytes":
                return
            names = list(map(_name, others))
        # Only Zarr 3's own checksum is sure to stand at the end.
        has_checksum = document.get("codecs", [None])[-1] in ("crc32c", {"name": "crc32c"})
        compressors = names[:-1] if has_checksum else names
        if len(compressors) <= 1 and set(compressors) <= set(_COMPRESSORS):
            self._steps = names
            if document["zarr_format"] == 3 and isinstance(first, dict):
                is_big = first.get("configuration", {}).get("endian") == "big"
                self.dtype = self.dtype.newbyteorder(">" if is_big else "<")

    @property
    def is_raw(self) -> bool:
        """Whether the stored bytes are the values."""
        return self._steps == []

    def decode(self, stored: Any, out: Array) -> None:
        """`out` is C-contiguous, and has `shape` and `dtype`. Any error means that the chunk is damaged."""
        if self._steps is None:
            key = self._array.metadata.encode_chunk_key((0,) * len(self.shape))
            store = MemoryStore({key: Buffer.from_bytes(stored)}, read_only=True)
            metadata: Any = self._array.metadata
            out[...] = zarr.Array(zarr.AsyncArray(metadata, StorePath(store)))[...]
            return
        target = out.reshape(-1).view(np.uint8).data
        if "crc32c" in self._steps:
            stored = numcodecs.get_codec({"id": "crc32c"}).decode(stored).data
        if self._steps and self._steps[0] in _COMPRESSORS:
            decompress(_COMPRESSORS[self._steps[0]], stored, target)
        else:
            expect_size(len(stored), len(target))
            target[:] = stored
