"""NetCDF-4 inside HDF5: telling its variables from other data sets, and decoding their values."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import h5py
import numpy as np

from tensorcli.arrays import NumpyType
from tensorcli.formats.conventions.packing import DEFAULT_FILLS, numbers, packing_of
from tensorcli.formats.read.hdf5.dimensions import attribute, is_placeholder, scales, scales_in
from tensorcli.formats.read.hdf5.links import Node, OpenFile, text
from tensorcli.formats.read.unpacking import unpacked
from tensorcli.formats.source import Decoding, Source

# The attributes that say what the values mean.
_MEANING = ("units", "calendar")
# Whether a file's root group has NetCDF dimensions. Finding out means looking at every member, so it is cached.
_has_netcdf_dimensions: WeakKeyDictionary[OpenFile, bool] = WeakKeyDictionary()


def decoded(stored: Source, node: Node, decoding: Decoding) -> Source:
    """Applies the fill, range and packing attributes in any HDF5 file, and the default fill only in NetCDF files."""
    if decoding.raw or stored.dtype.kind == "b":
        return stored
    packing = packing_of(partial(attribute, node.item), np.dtype(stored.dtype), is_netcdf(node), stored.label)
    return unpacked(stored, packing, decoding)


def meaning_of(dataset: h5py.Dataset) -> dict[str, str]:
    found = {name: text(attribute(dataset, name)).strip("\0 ") for name in _MEANING}
    return {name: value for name, value in found.items() if value}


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
    top = node.owner.top.item
    if not top.id.get_create_plist().get_link_creation_order():
        return False
    if node.owner not in _has_netcdf_dimensions:
        _has_netcdf_dimensions[node.owner] = any(map(_is_netcdf_dimension, scales_in(top)))
    return _has_netcdf_dimensions[node.owner] or _has_netcdf_fill(node.item)


def _is_netcdf_dimension(scale: Any) -> bool:
    return attribute(scale, "_Netcdf4Dimid") is not None or is_placeholder(scale)


def _has_netcdf_fill(dataset: h5py.Dataset) -> bool:
    """Whether the HDF5 fill value is netCDF's default. An unsigned type's default is too common to prove anything."""
    dtype = dataset.dtype
    if dtype.kind == "u" or dtype.name not in DEFAULT_FILLS:
        return False
    return bool(dataset.fillvalue == dtype.type(DEFAULT_FILLS[dtype.name]))
