"""Attributes in the forms that HDF5 and NetCDF can hold."""

import re
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import NumpyType
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.metadata import Attributes

# An attribute must fit in one message of an object's header, unless its values have variable lengths.
_MAX_BYTES = 63 << 10
# From the NetCDF User's Guide.
_NETCDF_NAME = re.compile(r"(?=\w|[^\x00-\x7f])[^/\x00-\x1f\x7f\ud800-\udfff]+(?<!\s)")
_MAX_NETCDF_NAME_BYTES = 256
_RESERVED_IN_NETCDF = ("CLASS", "NAME")


def is_netcdf_name(name: str) -> bool:
    return _NETCDF_NAME.fullmatch(name) is not None and len(name.encode()) <= _MAX_NETCDF_NAME_BYTES


def netcdf_type(dtype: NumpyType) -> NumpyType | None:
    """The nearest type that NetCDF has, which holds all the values. None if there is none."""
    if dtype.kind in "OU" or (dtype.kind == "S" and dtype.itemsize > 1):
        return h5py.string_dtype()
    if dtype.kind not in "biufS" or dtype.itemsize > 8:
        return None
    return np.dtype({"b1": "i1", "f2": "f4"}.get(dtype.str[1:], dtype.str[1:]))


def storable(attributes: Attributes, is_netcdf: bool, leave_out: Callable[[str], None]) -> dict[str, Any]:
    """As h5py takes them. `leave_out` is told the name of each that the format cannot hold."""
    stored = {}
    for name, value in attributes.items():
        has_usable_name = not is_netcdf or (is_netcdf_name(name) and name not in _RESERVED_IN_NETCDF)
        form = _stored_form(value, is_netcdf) if has_usable_name and value is not None else None
        if form is None or (not is_netcdf and getattr(form, "nbytes", 0) > _MAX_BYTES):
            leave_out(name)
        else:
            stored[name] = form
    return stored


def _stored_form(value: Any, is_netcdf: bool) -> Any:
    if isinstance(value, list):
        return np.array([encoded(word).replace(b"\0", b"") for word in value], h5py.string_dtype())
    if isinstance(value, str):
        is_valid_utf8 = encoded(value).decode(errors="replace") == value
        # NetCDF's oldest text type, which every program reads, is for ASCII and has a fixed length.
        if not is_valid_utf8 or "\0" in value or (is_netcdf and value.isascii()):
            return np.bytes_(encoded(value))
        # h5py takes no subclass.
        return str(value)
    array = np.asarray(value)
    if not is_netcdf:
        return array
    dtype = netcdf_type(array.dtype)
    if dtype is None:
        return None
    return array.astype(dtype).ravel() if array.size else h5py.Empty(dtype)
