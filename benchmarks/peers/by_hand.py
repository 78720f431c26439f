"""The start of an expert's script on HDF5 or NetCDF-4: it reads and writes chunks past libhdf5, on all cores.

`whole_jobs.by_hand` puts this text before each such script, so it imports nothing of the benchmarks.
"""

import mmap
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import h5py
import numpy as np

THREADS = int(sys.argv[1])
PATHS = sys.argv[2:]


def on_threads[Item](work: Callable[[Iterable[Item]], Any], items: Iterable[Item]) -> list[Any]:
    """Calls `work` on each thread with one iterator, from which they all take their items."""
    shared = iter(list(items))
    results = []
    threads = [threading.Thread(target=lambda: results.append(work(shared))) for _ in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def in_processes[Item](work: Callable[[Item], Any], items: Sequence[Item]) -> list[Any]:
    """`work` of each item. A bare fork spares a short script the import of multiprocessing."""
    length = -(-len(items) // THREADS)
    pipes = []
    for start in range(length, len(items), length):
        reading, writing = os.pipe()
        if not os.fork():
            with open(writing, "wb") as pipe:
                pickle.dump([work(item) for item in items[start : start + length]], pipe)
            os._exit(0)
        os.close(writing)
        pipes.append(reading)
    results = [work(item) for item in items[:length]]
    for reading in pipes:
        with open(reading, "rb") as pipe:
            results += pickle.load(pipe)
    return results


class Chunks:
    """A data set's chunks by their numbers. An uncompressed one is a view of the mapped file."""

    def __init__(self, path: str, name: str) -> None:
        self.file = h5py.File(path)
        self.dataset = self.file[name]
        self.shape = self.dataset.chunks
        self.dtype = self.dataset.dtype
        self.stored: list[Any] = []
        self.dataset.id.chunk_iter(self.stored.append)
        self._filters = set(self.dataset._filters)
        self._bytes = memoryview(mmap.mmap(self.file.id.get_vfd_handle(), 0, access=mmap.ACCESS_READ))
        self._own = threading.local()

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, number: int) -> np.ndarray:
        """It is valid until this thread asks for another."""
        place = self.stored[number]
        data = self._bytes[place.byte_offset : place.byte_offset + place.size]
        if self._filters:
            data = self._decode(data)
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    def _decode(self, data: memoryview) -> np.ndarray:
        import imagecodecs

        itemsize = self.dtype.itemsize
        if not hasattr(self._own, "buffers"):
            self._own.buffers = np.empty((2, np.prod(self.shape) * itemsize), "u1")
        planes, values = self._own.buffers
        if "gzip" not in self._filters:
            imagecodecs.lz4h5_decode(data, out=planes)
            imagecodecs.bitshuffle_decode(planes.data, itemsize=itemsize, out=values.data)
            return values
        imagecodecs.deflate_decode(data, out=planes)
        if "shuffle" not in self._filters:
            return planes
        for byte, plane in enumerate(planes.reshape(itemsize, -1)):
            values[byte::itemsize] = plane
        return values


def total(terms: Callable[[int], np.ndarray], numbers: Iterable[int], dtype: str) -> np.ndarray:
    result = None
    for number in numbers:
        if result is None:
            result = terms(number).astype(dtype)
        else:
            result += terms(number)
    return result if result is not None else np.zeros((), dtype)


def save_netcdf(path: str, source: Chunks, values: np.ndarray, **axes: np.ndarray | None) -> None:
    """An axis that is None keeps the source's coordinate."""
    with h5py.File(path, "w") as file:
        variable = file.create_dataset(os.path.basename(source.dataset.name), data=values)
        variable.attrs["units"] = source.dataset.attrs["units"]
        for dimension, (name, places) in zip(variable.dims, axes.items(), strict=True):
            scale = file.create_dataset(name, data=source.file[name][()] if places is None else places)
            scale.attrs["units"] = source.file[name].attrs["units"]
            scale.make_scale(name)
            dimension.attach_scale(scale)
