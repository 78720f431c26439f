"""The ways in which a peer's script can read its input. A reader gives an array for a tuple of slices."""

import io
import math
import os
import threading
from typing import Any

import numpy as np

from benchmarks.peers import checkpoint_files
from benchmarks.peers.tiling import Index
from benchmarks.peers.workers import Workers
from benchmarks.tensors import DATASET, PACKING_OFFSET, PACKING_SCALE, SLICES, Tensor

MAPPED = "mmap"
BUFFERED = "read"
H5PY = "h5py"
H5PY_PROCESSES = "h5py in processes"
DIRECT_CHUNKS = "direct chunks"
TENSORSTORE = "TensorStore"
PARTS = "parts"
PARTS_PROCESSES = "parts in processes"
IN_PROCESSES = (H5PY_PROCESSES, PARTS_PROCESSES)
# An input that is wanted whole is read in slabs of about this size, which stay in the cache until they are copied.
SLAB_BYTES = 1 << 20


def readings(tensor: Tensor, in_blocks: bool) -> list[str]:
    """The ways worth a trial, the likeliest first."""
    if tensor.parts:
        return [PARTS_PROCESSES, PARTS]
    if not tensor.is_chunked:
        return [MAPPED, BUFFERED] if in_blocks and tensor.layout in ("c", "big-endian") else [MAPPED]
    if tensor.format == "tiff":
        return [DIRECT_CHUNKS]
    if tensor.format == "zarr":
        return [DIRECT_CHUNKS, TENSORSTORE]
    by_h5py = H5PY_PROCESSES if in_blocks or tensor.codec else H5PY
    # Bitshuffle stores the last cells of an uneven chunk outside its LZ4 blocks, where only the plug-in finds them.
    if tensor.layout == "bitshuffle" and math.prod(tensor.chunks()) % 8:
        return [by_h5py]
    return [DIRECT_CHUNKS, by_h5py]


def open_input(tensor: Tensor, path: str, reading: str, in_blocks: bool, workers: Workers) -> Any:
    """A reader, or an array if the input is wanted whole."""
    if not tensor.is_chunked:
        mapped = _mapped(tensor, path)
        if in_blocks and reading == BUFFERED:
            return BufferedNpy(path, mapped)
        return np.asarray(mapped)[SLICES[tensor.layout][1] if tensor.layout in SLICES else ...]
    reader = _chunk_reader(tensor, path, reading)
    if tensor.layout == "netcdf-packed":
        reader = Unpacked(reader)
    if in_blocks:
        return reader
    everything = tuple(slice(0, length) for length in tensor.shape)
    # These two read a whole array best by themselves.
    if reading in (H5PY, TENSORSTORE) or tensor.chunks() == tensor.shape or tensor.nbytes < SLAB_BYTES / 4:
        return reader[everything]
    return _gathered(tensor, reader, everything, workers)


def _mapped(tensor: Tensor, path: str) -> np.ndarray:
    if tensor.format == "safetensors":
        return checkpoint_files.mapped(path, tensor.dtype)(DATASET)
    if tensor.format == "tiff":
        import tifffile

        return tifffile.memmap(path, mode="r")
    return np.load(path, mmap_mode="r")


def _chunk_reader(tensor: Tensor, path: str, reading: str) -> Any:
    """A script loads only the modules that its input needs."""
    if tensor.parts:
        from benchmarks.peers.parts import Parts

        return Parts(tensor, path)
    if reading == TENSORSTORE:
        return TensorStoreArray(tensor, path)
    from benchmarks.peers import chunks

    if tensor.format == "zarr":
        return chunks.of_zarr(tensor, path)
    if tensor.format == "tiff":
        return chunks.of_tiff(tensor, path)
    import h5py

    if tensor.layout == "bitshuffle" and reading != DIRECT_CHUNKS:
        import hdf5plugin  # noqa: F401 (registers the filter)
    # With no chunk cache, HDF5 reads a plain chunk straight into the array.
    dataset = h5py.File(path, rdcc_nbytes=None if tensor.codec else 0)[DATASET]
    return chunks.of_hdf5(tensor, path, dataset) if reading == DIRECT_CHUNKS else dataset


def _gathered(tensor: Tensor, reader: Any, everything: Index, workers: Workers) -> np.ndarray:
    """The workers share out slabs of whole chunks, along the first axis that has several."""
    chunks = tensor.chunks()
    axis = next(axis for axis, length in enumerate(tensor.shape) if chunks[axis] < length)
    length = tensor.shape[axis]
    slabs = max(workers.count, tensor.nbytes / SLAB_BYTES)
    step = math.ceil(length / slabs / chunks[axis]) * chunks[axis]
    array = workers.empty(tensor.shape, tensor.dtype)

    def work(worker: int) -> None:
        for start in range(worker * step, length, workers.count * step):
            index = (*everything[:axis], slice(start, min(start + step, length)), *everything[axis + 1 :])
            array[index] = reader[index]

    workers.run(work)
    return array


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


class TensorStoreArray:
    def __init__(self, tensor: Tensor, path: str) -> None:
        import tensorstore

        driver = "zarr3" if tensor.zarr_version == 3 else "zarr"
        self._array = tensorstore.open({"driver": driver, "kvstore": f"file://{path}"}).result()

    def __getitem__(self, index: Index) -> np.ndarray:
        return self._array[index].read().result()


class Unpacked:
    """It knows that no cell is missing."""

    def __init__(self, packed: Any) -> None:
        self._packed = packed

    def __getitem__(self, index: Index) -> np.ndarray:
        values = np.multiply(self._packed[index], PACKING_SCALE, dtype="float32")
        values += PACKING_OFFSET
        return values
