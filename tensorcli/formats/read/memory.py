"""A NumPy array as a source."""

import numpy as np

from tensorcli.arrays import MAX_RANK, Array, Box, element_type, index
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.read.views import copy_exactly
from tensorcli.formats.source import Source


class ArraySource(Source):
    """Masked cells read as NaN, which makes masked integers float64."""

    def __init__(self, array: Array, label: str) -> None:
        super().__init__(label, array.shape, element_type(array.dtype, label))
        if array.ndim > MAX_RANK:
            check_shape(array.shape, label)
        self.storage = "in memory"
        self.in_memory = True
        self._array = np.asarray(array)
        self._mask: Array | None = None
        # Naming `np.ma` imports it, so plain arrays stay clear of it.
        if type(array) is not np.ndarray and np.ma.is_masked(array):
            self._mask = np.ma.getmaskarray(array)
            self.marks_missing = True
            self.in_memory = False
            if self.dtype.kind != "f":
                self.dtype = np.dtype(np.float64)
        if not array.flags.c_contiguous:
            strides = array.strides
            self.order = tuple(sorted(self.order, key=lambda axis: -abs(strides[axis])))

    def read(self, box: Box, threads: int) -> Array:
        values = self._array[index(box)]
        if self._mask is None:
            return values
        missing = self._mask[index(box)]
        block = np.empty_like(values, self.dtype)
        copy_exactly(block, np.where(missing, False, values), self.label, "Fill the masked cells first")
        block[missing] = np.nan
        return block
