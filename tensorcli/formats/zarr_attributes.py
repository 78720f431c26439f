"""Attributes between `Metadata` and Zarr's JSON, as xarray has them there."""

import base64
import binascii
import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorcli.formats.metadata import Attributes

# The names of an array's axes, in Zarr 2.
DIMENSIONS = "_ARRAY_DIMENSIONS"
# These say how one store is put together. NetCDF's library writes all but the first.
_STRUCTURAL_PREFIXES = (DIMENSIONS, "_nczarr", "_NCZARR", "_NCProperties")
# JSON has one kind of number, so NetCDF's library notes each attribute's type under this.
_TYPES = "_nczarr_attr"
_FLOAT_FILL = struct.Struct("<d")


class JsonText(str):
    """A value that only JSON can hold, such as a nested one. Other formats get this text."""


def from_json(attributes: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: _value(value) for name, value in attributes.items() if not name.startswith(_STRUCTURAL_PREFIXES)}
    for name, dtype in _declared_types(attributes).items():
        if isinstance(found.get(name), np.ndarray | np.generic):
            found[name] = found[name].astype(dtype)
    if isinstance(fill := attributes.get("_FillValue"), str):
        found["_FillValue"] = _decoded_fill(fill)
    return found


def _declared_types(attributes: Mapping[str, Any]) -> dict[str, str]:
    """Those of the floats. The type of a scale or a range decides how values are unpacked."""
    note = attributes.get(_TYPES) or attributes.get(_TYPES.upper())
    types = note.get("types") if isinstance(note, dict) else None
    declared = types.items() if isinstance(types, dict) else ()
    return {name: code[1:] for name, code in declared if code in ("<f4", ">f4", "<f8", ">f8")}


def _value(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    kinds = set(map(type, items))
    if kinds == {str}:
        return value
    if kinds and kinds <= {int, float} and (numbers := np.array(value)).dtype.kind in "iuf":
        return numbers[()]
    return JsonText(json.dumps(value, ensure_ascii=False))


def _decoded_fill(text: str) -> Any:
    """xarray writes a float's bytes in base64, since JSON has no NaN. Other programs write it as text."""
    try:
        return np.float64(_FLOAT_FILL.unpack(base64.b64decode(text, validate=True))[0])
    except binascii.Error, struct.error, ValueError:
        return text


def to_json(attributes: Attributes, fill: Any) -> dict[str, Any]:
    """Without those that JSON cannot hold. `fill` takes the place of `_FillValue`, and is None or a NumPy number."""
    stored = {name: _json_form(value) for name, value in attributes.items() if name != "_FillValue" and _fits(value)}
    if fill is not None:
        stored["_FillValue"] = (
            base64.b64encode(_FLOAT_FILL.pack(fill)).decode() if fill.dtype.kind == "f" else int(fill)
        )
    return stored


def _fits(value: Any) -> bool:
    return isinstance(value, str | list) or (value is not None and np.asarray(value).dtype.kind in "biuf")


def _json_form(value: Any) -> Any:
    if isinstance(value, JsonText):
        return json.loads(value)
    if isinstance(value, str | list):
        return value
    # NetCDF makes no difference between a number and a list of one.
    array = np.asarray(value)
    if not np.isfinite(array).all():
        # Strict readers refuse a document with a bare NaN or infinity in it.
        array = np.array([json.dumps(number) for number in array.ravel().tolist()])
    return array.item() if array.size == 1 else array.tolist()
