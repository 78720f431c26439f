"""Whatever NumPy takes as an array, as a source."""

from typing import Any

import numpy as np

from tensorcli.arrays import FLOAT64, Array, Box, box_shape, element_type, index
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.memory import MemorySource
from tensorcli.formats.read.views import View, copy_exactly
from tensorcli.formats.source import Source


class _Masked(View):
    """Masked cells read as NaN, which makes masked integers float64."""

    def __init__(self, inner: Source, mask: Array) -> None:
        super().__init__(inner, inner.shape, inner.dtype if inner.dtype.kind == "f" else FLOAT64)
        self.marks_missing, self.in_memory = True, False
        self._mask = mask

    def read(self, box: Box, threads: int) -> Strided:
        missing, block = self._mask[index(box)], Strided.empty(box_shape(box), self.dtype, self.order)
        present = np.where(missing, False, self.inner.read(box, threads).numpy())
        copy_exactly(block, Strided.of(present), self.label, "Fill the masked cells first")
        block.numpy()[missing] = np.nan
        return block


def array_source(item: Any, label: str) -> Source:
    try:
        array = np.asanyarray(item)
    except ValueError as error:
        raise TensorError(f"{label} is not an array: {error}") from error
    element_type(array.dtype, label)
    source = MemorySource(Strided.of(np.asarray(array)), label)
    # Naming `np.ma` imports it, so plain arrays stay clear of it.
    is_masked = type(array) is not np.ndarray and np.ma.is_masked(array)
    return _Masked(source, np.ma.getmaskarray(array)) if is_masked else source
