"""The attributes of a data set or a group, as `Metadata` holds them."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.read.hdf5.links import text
from tensorcli.formats.read.hdf5.watchdog import time_limit

# These say how one file is put together, so they would be untrue in any other.
_STRUCTURAL = {"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_NCProperties", "_nc3_strict"}
_STRUCTURAL_PREFIXES = ("_Netcdf4", "MATLAB_", "tensorcli_")


def attributes_of(item: Any, wanted: Iterable[str] | None = None) -> dict[str, Any]:
    """Those of the `wanted` attributes that the item has, or else all of them."""
    # libhdf5 loops forever over a damaged heap of variable-length values.
    with time_limit():
        stored = item.attrs
        if wanted is not None:
            present = _names(item)
            return {name: _plain(stored[name]) for name in wanted if name in present}
        found = {name: _value(stored, name) for name in map(text, stored) if not _is_structural(name)}
    if found.get("CLASS") is not None and text(found["CLASS"]) == "DIMENSION_SCALE":
        del found["CLASS"]
        found.pop("NAME", None)
    return found


def _names(item: Any) -> set[str]:
    """Listing them all is quicker than asking for a dozen."""
    names: list[bytes] = []
    h5py.h5a.iterate(item.id, names.append)
    return set(map(text, names))


def _is_structural(name: str) -> bool:
    return name in _STRUCTURAL or name.startswith(_STRUCTURAL_PREFIXES)


def _value(stored: h5py.AttributeManager, name: str) -> Any:
    try:
        return _plain(stored[encoded(name)])
    except (TypeError, OSError):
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
