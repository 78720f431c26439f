"""NetCDF-4 inside HDF5: telling its variables from other data sets."""

from typing import Any
from weakref import WeakKeyDictionary

import h5py

from tensorcli.arrays import NumpyType
from tensorcli.formats.conventions.packing import DEFAULT_FILLS, numbers
from tensorcli.formats.hdf5_bytes import COORDINATE_ATTRIBUTE
from tensorcli.formats.read.hdf5.attributes import attribute
from tensorcli.formats.read.hdf5.dimensions import is_placeholder, scales, scales_in
from tensorcli.formats.read.hdf5.links import Node, OpenFile

# Whether a file's root group has NetCDF dimensions. Finding out means looking at every member, so it is cached.
_has_netcdf_dimensions: WeakKeyDictionary[OpenFile, bool] = WeakKeyDictionary()


def fill_value(dataset: h5py.Dataset, stored_type: NumpyType) -> Any:
    """What a cell that was never written holds."""
    if given := numbers(attribute(dataset, "_FillValue")):
        return given[0].astype(stored_type)
    return DEFAULT_FILLS.get(stored_type.name, dataset.fillvalue)


def is_netcdf(node: Node) -> bool:
    """Whether netCDF wrote this data set. Before 4.4.1 it left no mark on a file, so other traces count too."""
    if node.owner.marked_netcdf or any(map(_is_netcdf_dimension, scales(node).values())):
        return True
    # The library always records the order in which a group's members were made, and few other writers do.
    if not node.owner.tracks_order:
        return False
    if node.owner not in _has_netcdf_dimensions:
        _has_netcdf_dimensions[node.owner] = any(map(_is_netcdf_dimension, scales_in(node.owner.top.item)))
    return _has_netcdf_dimensions[node.owner] or _has_netcdf_fill(node.item)


def _is_netcdf_dimension(scale: Any) -> bool:
    if attribute(scale, "_Netcdf4Dimid") is not None:
        return True
    # Our own HDF5 results have placeholders too, and no default fill.
    return is_placeholder(scale) and attribute(scale, COORDINATE_ATTRIBUTE) is None


def _has_netcdf_fill(dataset: h5py.Dataset) -> bool:
    """Whether the HDF5 fill value is netCDF's default. An unsigned type's default is too common to prove anything."""
    dtype = dataset.dtype
    if dtype.kind == "u" or dtype.name not in DEFAULT_FILLS:
        return False
    return bool(dataset.fillvalue == dtype.type(DEFAULT_FILLS[dtype.name]))
