"""Whatever NumPy takes as an array, as a source."""

import sys
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, DType, box_shape, element_type, index
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.memory import MemorySource
from tensorcli.formats.read.missing import copy_marking_missing, type_with_missing
from tensorcli.formats.read.views import View
from tensorcli.formats.source import DEFAULT_DECODING, Decoding, Source


class _Masked(View):
    """A NumPy masked array, with its masked cells as missing cells.

    `mask` is None if no cell is masked. The type is the same either way, so a result's type never depends on values.
    """

    def __init__(self, inner: Source, dtype: DType, mask: Array | None) -> None:
        super().__init__(inner, inner.shape, dtype)
        self.marks_missing = True
        self._mask = mask
        self._is_as_stored = mask is None and inner.dtype.kind == "f"
        # Unless the values can be used as they are, each read makes a copy, which the memory budget must allow for.
        self.in_memory = self._is_as_stored

    def read(self, box: Box, threads: int) -> Strided:
        values = self.inner.read(box, threads)
        if self._is_as_stored:
            return values
        missing = None if self._mask is None else self._mask[index(box)]
        block = Strided.empty(box_shape(box), self.dtype, self.order)
        copy_marking_missing(block.numpy(), values.numpy(), missing, self.label, "Fill the masked cells first")
        return block


def as_array(item: Any, label: str) -> Array:
    """Like `numpy.asanyarray`, but masks survive inside lists and tuples."""
    try:
        # There can be no masked array unless `numpy.ma` is loaded, and merely naming `np.ma` would load it.
        if "numpy.ma" in sys.modules and _holds_masks(item):
            return np.ma.stack([as_array(member, label) for member in item])
        return np.asanyarray(item)
    except ValueError as error:
        raise TensorError(f"{label} is not an array: {error}") from error


def _holds_masks(item: Any) -> bool:
    """Whether this is a list or tuple with a masked array in it, at any depth."""
    if not isinstance(item, list | tuple):
        return False
    kinds = set(map(type, item))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(map(_holds_masks, item))


def array_source(item: Any, label: str, decoding: Decoding = DEFAULT_DECODING) -> Source:
    """Wraps an array, or anything that NumPy can make one of. An existing array is not copied."""
    array = as_array(item, label)
    dtype = element_type(array.dtype, label)
    source = MemorySource(Strided.of(np.asarray(array)), label)
    if type(array) is np.ndarray or not isinstance(array, np.ma.MaskedArray):
        return source
    mask = np.ma.getmaskarray(array) if np.ma.is_masked(array) else None
    return _Masked(source, type_with_missing(dtype, decoding), mask)
