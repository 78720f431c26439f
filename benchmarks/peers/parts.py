"""Reads a tensor that is stored as many small files or data sets. Nothing is checked, as all are known to be alike."""

import io
import os
from collections.abc import Callable

import numpy as np

from benchmarks.peers import checkpoint_files
from benchmarks.peers.tiling import Index
from benchmarks.tensors import DATASET, Tensor, part_name

# Fills an array with the part of a number.
ReadPart = Callable[[int, np.ndarray], object]


class Parts:
    """A reader."""

    def __init__(self, tensor: Tensor, pattern: str) -> None:
        self._tensor = tensor
        self._read = (_from_files if tensor.parts == "files" else _from_data_sets)(tensor, pattern)

    def __getitem__(self, index: Index) -> np.ndarray:
        numbers = range(index[0].start, index[0].stop)
        block = np.empty((len(numbers), 1, *self._tensor.shape[1:]), self._tensor.dtype)
        for number, out in zip(numbers, block, strict=True):
            self._read(number, out)
        return block[:, 0, *index[1:]]


def _from_files(tensor: Tensor, pattern: str) -> ReadPart:
    if tensor.format in ("hdf5", "netcdf"):
        import h5py

        def read_hdf5(number: int, out: np.ndarray) -> None:
            file = h5py.h5f.open(part_name(pattern, number).encode(), h5py.h5f.ACC_RDONLY)
            h5py.h5d.open(file, DATASET.encode()).read(h5py.h5s.ALL, h5py.h5s.ALL, out)

        return read_hdf5
    if tensor.format == "tiff":
        import tifffile

        def read_tiff(number: int, out: np.ndarray) -> None:
            with tifffile.TiffFile(part_name(pattern, number)) as tiff:
                tiff.pages.first.asarray(out=out[0], maxworkers=1)

        return read_tiff
    # The values end the file.
    header_bytes = os.path.getsize(part_name(pattern, 0)) - tensor.nbytes // tensor.shape[0]

    def read_past_header(number: int, out: np.ndarray) -> None:
        with io.FileIO(part_name(pattern, number)) as file:
            os.preadv(file.fileno(), [out], header_bytes)

    return read_past_header


def _from_data_sets(tensor: Tensor, pattern: str) -> ReadPart:
    path, _, names = pattern.rpartition(":")
    if tensor.format == "safetensors":
        values_of = checkpoint_files.mapped(path, tensor.dtype)
        return lambda number, out: np.copyto(out, values_of(part_name(names, number)))
    import h5py

    file = h5py.File(path, rdcc_nbytes=0).id

    def read(number: int, out: np.ndarray) -> None:
        h5py.h5d.open(file, part_name(names, number).encode()).read(h5py.h5s.ALL, h5py.h5s.ALL, out)

    return read
