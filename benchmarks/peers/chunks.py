"""Reads chunks past their library and decodes them with imagecodecs (libdeflate, for gzip), both without the GIL."""

import io
import itertools
import math
import mmap
from collections.abc import Buffer, Callable
from typing import Any

import numpy as np

from benchmarks.jobs import Shape
from benchmarks.peers.tiling import Index
from benchmarks.tensors import Tensor


class Chunks:
    """A reader. `load` gives the chunk that starts at a corner."""

    def __init__(self, chunk_shape: Shape, dtype: np.dtype, load: Callable[[Shape], np.ndarray]) -> None:
        self._chunk_shape = chunk_shape
        self._dtype = dtype
        self._load = load

    def __getitem__(self, index: Index) -> np.ndarray:
        overlaps = [_overlaps(span, step) for span, step in zip(index, self._chunk_shape, strict=True)]
        pieces = [zip(*each, strict=True) for each in itertools.product(*overlaps)]
        if len(pieces) == 1:
            corner, source, _ = pieces[0]
            return self._load(corner)[source]
        block = np.empty([span.stop - span.start for span in index], self._dtype)
        for corner, source, target in pieces:
            block[target] = self._load(corner)[source]
        return block


def _overlaps(span: slice, step: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, for each chunk that the span meets: its origin, and the shared cells in it and in the span."""
    found = []
    for origin in range(span.start - span.start % step, span.stop, step):
        start = max(origin, span.start)
        stop = min(origin + step, span.stop)
        found.append((origin, slice(start - origin, stop - origin), slice(start - span.start, stop - span.start)))
    return found


def of_hdf5(tensor: Tensor, path: str, dataset: Any) -> Chunks:
    """An uncompressed chunk is a view of the mapped file."""
    file = _mapped(path)
    shape = dataset.chunks
    dtype = dataset.dtype
    stored: dict[Shape, Any] = {}
    dataset.id.chunk_iter(lambda chunk: stored.update({chunk.chunk_offset: chunk}))
    decode = _decoder(tensor.codec, math.prod(shape), dtype.itemsize)

    def load(corner: Shape) -> np.ndarray:
        chunk = stored[corner]
        data = decode(file[chunk.byte_offset : chunk.byte_offset + chunk.size])
        return np.frombuffer(data, dtype).reshape(shape)

    return Chunks(shape, dtype, load)


def of_zarr(tensor: Tensor, path: str) -> Chunks:
    """It knows the store's layout beforehand."""
    shape = tensor.chunks()
    dtype = np.dtype(tensor.dtype)
    decode = _decoder(tensor.codec, math.prod(shape), dtype.itemsize)
    folder, separator = (f"{path}/c/", "/") if tensor.zarr_version == 3 else (f"{path}/", ".")

    def load(corner: Shape) -> np.ndarray:
        key = separator.join([str(origin // step) for origin, step in zip(corner, shape, strict=True)])
        with io.FileIO(folder + key) as file:
            return np.frombuffer(decode(file.readall()), dtype).reshape(shape)

    return Chunks(shape, dtype, load)


def of_tiff(tensor: Tensor, path: str) -> Chunks:
    """tifffile finds the strips."""
    import tifffile

    file = _mapped(path)
    with tifffile.TiffFile(path) as tiff:
        tiff.pages.useframes = True
        pages = [(page.dataoffsets, page.databytecounts) for page in tiff.pages]
    shape = tensor.chunks()
    dtype = np.dtype(tensor.dtype)
    decode = _decoder(tensor.codec, math.prod(shape), dtype.itemsize)
    page_at = dict(zip(np.ndindex(tensor.shape[:-2]), pages, strict=True))

    def load(corner: Shape) -> np.ndarray:
        offsets, sizes = page_at[corner[:-2]]
        strip = corner[-2] // shape[-2]
        data = decode(file[offsets[strip] : offsets[strip] + sizes[strip]])
        # A page's last strip may be short.
        return np.frombuffer(data, dtype).reshape(*shape[:-2], -1, shape[-1])

    return Chunks(shape, dtype, load)


def _mapped(path: str) -> memoryview:
    with io.FileIO(path) as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _decoder(codec: str, count: int, itemsize: int) -> Callable[[Buffer], Any]:
    if not codec:
        return memoryview
    import imagecodecs

    if codec == "bitshuffle":
        # Bitshuffle frames its blocks as HDF5's LZ4 filter does.
        return lambda data: imagecodecs.bitshuffle_decode(imagecodecs.lz4h5_decode(data), itemsize=itemsize)
    if codec == "shuffled gzip":
        inflate = _decoder("gzip", count, itemsize)
        return lambda data: _unshuffled(inflate(data), itemsize)
    decode = getattr(imagecodecs, "deflate_decode" if codec in ("gzip", "zlib") else f"{codec}_decode")
    return lambda data: decode(data, out=count * itemsize)


def _unshuffled(data: bytes, itemsize: int) -> np.ndarray:
    """Joins the planes of bytes in pairs, which NumPy vectorizes as it does not a transpose."""
    planes = np.frombuffer(data, "u1").reshape(itemsize, -1)
    while len(planes) > 1:
        joined = planes[1::2].astype(f"u{2 * planes.itemsize}")
        joined <<= 8 * planes.itemsize
        joined |= planes[::2]
        planes = joined
    return planes
