"""Whatever NumPy takes as an array, as a source."""

import sys
from typing import Any

import numpy as np

from tensorcli.arrays import Array, element_type
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.conventions import composites
from tensorcli.formats.read.catalog import is_group
from tensorcli.formats.read.indexed import indexed_source, is_indexed
from tensorcli.formats.read.memory import MemorySource
from tensorcli.formats.read.missing import masked
from tensorcli.formats.read.torch_tensors import is_tensor, tensor_values
from tensorcli.formats.source import DEFAULT_DECODING, Decoding, Source


def as_array(item: Any, label: str) -> Array:
    """Like `numpy.asanyarray`, but it takes any of PyTorch's tensors, and masks survive inside lists and tuples."""
    if is_tensor(item):
        return tensor_values(item, label)
    # Every library's sparse arrays have this count of their stored cells.
    if hasattr(type(item), "nnz"):
        raise TensorError(f"{label}: {composites.SPARSE}")
    if is_group(item):
        problem = composites.problem_of(list(item.keys()), getattr(item, "attrs", {}))
        raise TensorError(f"{label}: {problem or 'it is a group of arrays; give one of them'}")
    try:
        # There can be no masked array unless `numpy.ma` is loaded, and merely naming `np.ma` would load it.
        if sys.modules.keys().isdisjoint(("numpy.ma", "torch")) or not _holds_array_likes(item):
            return np.asanyarray(item)
        members = [as_array(member, label) for member in item]
        has_masks = any(isinstance(member, np.ma.MaskedArray) for member in members)
        return np.ma.stack(members) if has_masks else np.stack(members)
    except (ValueError, TypeError) as error:
        raise TensorError(f"{label} is not an array: {error}") from error


def _holds_array_likes(item: Any) -> bool:
    """Whether a list or tuple has, at any depth, a masked array, a tensor, or an object that may give such an array."""
    if not isinstance(item, list | tuple):
        return False
    kinds = set(map(type, item)) - {np.ndarray}
    if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(map(_holds_array_likes, item))


def is_data_array(item: Any) -> bool:
    """There can be none unless the caller has imported xarray."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(item, xarray.DataArray)


def array_source(item: Any, label: str, decoding: Decoding = DEFAULT_DECODING) -> Source:
    """Wraps an array, or anything that NumPy can make one of. An existing array is not copied."""
    if is_data_array(item):
        from tensorcli.formats.read.data_array import data_array_source

        return data_array_source(item, label, decoding)
    if is_indexed(item) and (indexed := indexed_source(item, label, decoding)):
        return indexed
    array = as_array(item, label)
    dtype = element_type(array.dtype, label)
    source = MemorySource(Strided.of(np.asarray(array)), label)
    if type(array) is np.ndarray or not isinstance(array, np.ma.MaskedArray):
        return source
    mask = np.ma.getmaskarray(array) if np.ma.is_masked(array) else None
    if mask is None and dtype.kind == "f":
        return source
    # The type is the same whether or not any cell is masked, so that a result's type never depends on values.
    return masked(source, None if mask is None else MemorySource(Strided.of(mask), f"the mask of {label}"), decoding)
