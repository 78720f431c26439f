"""Writes a tensor's values in its layout's format, with that format's usual library."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import tensorstore
import tifffile
from safetensors.numpy import save_file

from benchmarks.tensors import DATASET, PACKING_OFFSET, PACKING_SCALE, Tensor, part_name

Arrays = dict[str, np.ndarray]

SUFFIXES = {"npy": ".npy", "hdf5": ".h5", "netcdf": ".nc", "zarr": ".zarr", "tiff": ".tif"}
SUFFIXES |= {"safetensors": ".safetensors"}


def write(tensor: Tensor, values: np.ndarray, stem: Path) -> Path:
    """Returns the input as a command names it, which for a tensor in parts is a pattern."""
    suffix = SUFFIXES[tensor.format]
    path = stem.with_suffix(suffix)
    write_file = WRITERS[tensor.format]
    if not tensor.parts:
        write_file(path, tensor, {DATASET: values}, 0)
        return path
    part = replace(tensor, shape=(1, *tensor.shape[1:]), parts="", chunking="giant")
    parts = {part_name("part_*", index): values[index : index + 1] for index in range(len(values))}
    if tensor.parts == "data sets":
        write_file(path, part, parts, 0)
        return Path(f"{path}:part_*")
    stem.mkdir()
    for index, (name, each) in enumerate(parts.items()):
        write_file(stem / f"{name}{suffix}", part, {DATASET: each}, index)
    return stem / f"part_*{suffix}"


def dimension_name(axis: int) -> str:
    return f"axis{axis}" if axis else "time"


def _npy(path: Path, tensor: Tensor, arrays: Arrays, first_day: int) -> None:
    np.save(path, arrays[DATASET])


def _hdf5(path: Path, tensor: Tensor, arrays: Arrays, first_day: int) -> None:
    codec = {"": {}, "gzip": {"compression": "gzip"}, "bitshuffle": hdf5plugin.Bitshuffle()}[tensor.codec]
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, chunks=tensor.chunks(), **codec)


def _netcdf(path: Path, tensor: Tensor, arrays: Arrays, first_day: int) -> None:
    values = arrays[DATASET]
    is_packed = tensor.layout == "netcdf-packed"
    dimensions = [dimension_name(axis) for axis in range(values.ndim)]
    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip(dimensions, values.shape, strict=True):
            file.createDimension(name, None if name == "time" else length)
        time = file.createVariable("time", "f8", "time")
        time.units = "days since 2000-01-01"
        time[:] = first_day + np.arange(len(values))
        storage = {"compression": "zlib", "complevel": 1, "shuffle": True} if tensor.codec else {}
        dtype = "i2" if is_packed else tensor.dtype
        variable = file.createVariable(DATASET, dtype, dimensions, chunksizes=tensor.chunks(), **storage)
        if is_packed:
            variable.setncatts({"scale_factor": np.float32(PACKING_SCALE), "add_offset": np.float32(PACKING_OFFSET)})
        variable[:] = values


def _zarr(path: Path, tensor: Tensor, arrays: Arrays, first_day: int) -> None:
    """Each version with its default codec. TensorStore writes many chunks far sooner than zarr does."""
    if tensor.zarr_version == 3:
        spec = {"driver": "zarr3", "metadata": {"codecs": [{"name": "zstd"}]}}
    else:
        spec = {"driver": "zarr", "metadata": {"compressor": {"id": "blosc", "cname": "lz4", "shuffle": 1}}}
    spec |= {"kvstore": f"file://{path}", "context": {"file_io_sync": False}, "store_data_equal_to_fill_value": True}
    layout = tensorstore.ChunkLayout(chunk_shape=tensor.chunks())
    array = tensorstore.open(spec, create=True, dtype=tensor.dtype, shape=tensor.shape, chunk_layout=layout).result()
    array.write(arrays[DATASET]).result()


def _tiff(path: Path, tensor: Tensor, arrays: Arrays, first_day: int) -> None:
    strips = {"compression": tensor.codec, "rowsperstrip": tensor.chunks()[-2]} if tensor.codec else {}
    tifffile.imwrite(path, arrays[DATASET], photometric="minisblack", **strips)


def _safetensors(path: Path, tensor: Tensor, arrays: Arrays, first_day: int) -> None:
    save_file(arrays, path)


WRITERS: dict[str, Callable[[Path, Tensor, Arrays, int], None]] = {
    "npy": _npy,
    "hdf5": _hdf5,
    "netcdf": _netcdf,
    "zarr": _zarr,
    "tiff": _tiff,
    "safetensors": _safetensors,
}
