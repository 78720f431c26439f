"""The attributes of a data set or a group, as `Metadata` holds them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

import h5py
import numpy as np

from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.links import Navigator, text
from tensorcli.formats.read.hdf5.objects import Dataset, listed_attributes
from tensorcli.formats.read.hdf5.watchdog import time_limit

# These say how one file is put together, so they would be untrue in any other.
_STRUCTURAL = {"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_NCProperties", "_nc3_strict"}
_STRUCTURAL_PREFIXES = ("_Netcdf4", "MATLAB_", "tensorcli_")


def attribute(item: Any, name: str) -> Any:
    """An attribute's value as h5py gives it, or None if there is no such attribute."""
    key = encoded(name)
    # Asking first is several times faster than h5py's `get`, which raises inside.
    exists = key in item.attribute_names if isinstance(item, Dataset) else h5py.h5a.exists(item.id, key)
    return _read(item, key) if exists else None


def attributes_of(item: Any, wanted: Iterable[str] | None = None) -> dict[str, Any]:
    """Those of the `wanted` attributes that the item has, or else all of them, in the order of their creation."""
    if wanted is not None:
        # Listing them all is quicker than asking for a dozen.
        present = item.attribute_names if isinstance(item, Dataset) else listed_attributes(item)
        if not present:
            return {}
        return {name: _plain(_read(item, name.encode())) for name in wanted if name.encode() in present}
    found = {name: _value(item, name) for name in map(text, item.attrs) if not _is_structural(name)}
    if text(found.get("CLASS")) == "DIMENSION_SCALE":
        del found["CLASS"]
        found.pop("NAME", None)
    return found


def group_attributes(file: InputFile, paths: Sequence[str]) -> Mapping[str, Attributes]:
    """Opens the file again for the attributes of these groups."""
    with closing(Navigator()) as navigator, library_errors(file.label, file):
        top = navigator.open(file.copy()).top
        groups = {path: navigator.find(top, path, file.label) for path in paths}
        return {path: attributes_of(node.item) for path, node in groups.items() if node is not None}


def _read(item: Any, name: bytes) -> Any:
    if not isinstance(item, Dataset):
        return _read_stored(item, name)
    if name not in item.attribute_values:
        item.attribute_values[name] = _read_stored(item, name)
    return item.attribute_values[name]


def _read_stored(item: Any, name: bytes) -> Any:
    """Most attributes are one string of a fixed length, which h5py's general route takes three times as long over."""
    stored = h5py.h5a.open(item.id, name)
    stored_type = stored.get_type()
    is_fixed_string = isinstance(stored_type, h5py.h5t.TypeStringID) and not stored_type.is_variable_str()
    if is_fixed_string and stored_type.get_strpad() != h5py.h5t.STR_SPACEPAD:
        size = stored_type.get_size()
        if stored.get_space().get_simple_extent_npoints() == 1:
            word = np.empty((), f"S{size}")
            stored.read(word, stored_type)
            return word.item().partition(b"\0")[0] if stored_type.get_strpad() == h5py.h5t.STR_NULLTERM else word.item()
    # libhdf5 loops forever over a damaged heap of variable-length values.
    with time_limit():
        return item.attrs[name]


def _is_structural(name: str) -> bool:
    return name in _STRUCTURAL or name.startswith(_STRUCTURAL_PREFIXES)


def _value(item: Any, name: str) -> Any:
    try:
        return _plain(_read(item, encoded(name)))
    except TypeError, OSError:
        # NumPy has no match for its type.
        return None


def _plain(value: Any) -> Any:
    """Text as `str`. None for references and ragged arrays, which point into their own file."""
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind in "SO" else np.empty(0, value.dtype)
    if isinstance(value, str | bytes):
        return text(value)
    array = np.asarray(value)
    if array.dtype.kind in "SO" and all(isinstance(word, str | bytes) for word in array.flat):
        words = [text(word) for word in array.flat]
        return words[0] if len(words) == 1 else words
    return None if array.dtype.hasobject else value
