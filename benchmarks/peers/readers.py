"""The ways in which a peer's script can read its input. A reader gives an array for a tuple of slices."""

import io
import itertools
import math
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers.tiling import Index
from benchmarks.tensors import DATASET, HDF5_LAYOUTS, SLICES, Tensor

MAPPED = "mmap"
BUFFERED = "read"
H5PY = "h5py"
H5PY_PROCESSES = "h5py in processes"
DIRECT_CHUNKS = "direct chunks"


def readings(tensor: Tensor, in_blocks: bool) -> list[str]:
    """The ways worth a trial, the likeliest first."""
    if tensor.layout not in HDF5_LAYOUTS:
        return [MAPPED, BUFFERED] if in_blocks and tensor.layout in ("c", "big-endian") else [MAPPED]
    if not in_blocks:
        return [H5PY]
    # Bitshuffle stores the last cells of an uneven chunk outside its LZ4 blocks, where only the plug-in finds them.
    if tensor.layout == "bitshuffle" and math.prod(tensor.chunks()) % 8:
        return [H5PY_PROCESSES]
    return [DIRECT_CHUNKS, H5PY_PROCESSES]


def open_input(tensor: Tensor, path: str, reading: str, in_blocks: bool) -> Any:
    """A reader, or an array if the input is wanted whole."""
    if tensor.layout not in HDF5_LAYOUTS:
        mapped = np.load(path, mmap_mode="r")
        if in_blocks and reading == BUFFERED:
            return BufferedNpy(path, mapped)
        return np.asarray(mapped)[SLICES[tensor.layout][1] if tensor.layout in SLICES else ...]
    import h5py

    if tensor.layout == "bitshuffle" and not (in_blocks and reading == DIRECT_CHUNKS):
        import hdf5plugin  # noqa: F401 (registers the filter)
    # With no chunk cache, HDF5 reads a plain chunk straight into the array.
    dataset = h5py.File(path, rdcc_nbytes=0 if tensor.layout == "chunked" else None)[DATASET]
    if not in_blocks:
        return dataset[()]
    return DirectChunks(path, dataset, tensor.layout) if reading == DIRECT_CHUNKS else dataset


class BufferedNpy:
    """Reads each block into its thread's buffer, which stays in cache and costs no page faults."""

    def __init__(self, path: str, mapped: np.memmap) -> None:
        self._file = io.FileIO(path)
        self._offset = mapped.offset
        self._mapped = np.asarray(mapped)
        self._local = threading.local()

    def __getitem__(self, index: Index) -> np.ndarray:
        view = self._mapped[index]
        if not view.flags.c_contiguous:
            return view
        buffer = getattr(self._local, "buffer", None)
        if buffer is None or buffer.size < view.size:
            buffer = self._local.buffer = np.empty(view.size, view.dtype)
        start = sum(span.start * stride for span, stride in zip(index, self._mapped.strides, strict=True))
        block = buffer[: view.size]
        if os.preadv(self._file.fileno(), [block], self._offset + start) != block.nbytes:
            raise OSError("short read")
        return block.reshape(view.shape)


class DirectChunks:
    """Reads chunks past HDF5 and decodes them with imagecodecs (libdeflate, for gzip), both without the GIL."""

    def __init__(self, path: str, dataset: Any, layout: str) -> None:
        self._file = io.FileIO(path)
        self._chunk_shape = dataset.chunks
        self._dtype = dataset.dtype
        self._stored: dict[tuple[int, ...], Any] = {}
        dataset.id.chunk_iter(lambda chunk: self._stored.update({chunk.chunk_offset: chunk}))
        self._decode = _decoder(layout, math.prod(dataset.chunks), dataset.dtype.itemsize)

    def __getitem__(self, index: Index) -> np.ndarray:
        shape = tuple(span.stop - span.start for span in index)
        spans = list(zip(index, self._chunk_shape, strict=True))
        corners = list(itertools.product(*(range(s.start - s.start % step, s.stop, step) for s, step in spans)))
        if len(corners) == 1 and shape == self._chunk_shape:
            return self._chunk(corners[0])
        block = np.empty(shape, self._dtype)
        for corner in corners:
            source, target = [], []
            for origin, (span, step) in zip(corner, spans, strict=True):
                start, stop = max(origin, span.start), min(origin + step, span.stop)
                source.append(slice(start - origin, stop - origin))
                target.append(slice(start - span.start, stop - span.start))
            block[*target] = self._chunk(corner)[*source]
        return block

    def _chunk(self, corner: tuple[int, ...]) -> np.ndarray:
        stored = self._stored[corner]
        data = os.pread(self._file.fileno(), stored.size, stored.byte_offset)
        return np.frombuffer(self._decode(data), self._dtype).reshape(self._chunk_shape)


def _decoder(layout: str, count: int, itemsize: int) -> Callable[[bytes], bytes]:
    if layout == "chunked":
        return bytes
    import imagecodecs

    if layout == "gzip":
        inflate = imagecodecs.deflate_decode
        return lambda data: inflate(data, out=count * itemsize)
    # Bitshuffle frames its blocks as HDF5's LZ4 filter does.
    decompress, unshuffle = imagecodecs.lz4h5_decode, imagecodecs.bitshuffle_decode
    return lambda data: unshuffle(decompress(data), itemsize=itemsize)
