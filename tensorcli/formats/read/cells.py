"""Reading arrays that the engine cannot compute with, such as text, records and complex numbers, for `compare`."""

from abc import ABC, abstractmethod
from contextlib import closing

import numpy as np

from tensorcli.arrays import Array, Box, Cuts, Dims, NumpyType, Shape, box_shape, free_cuts, index
from tensorcli.engine.elementwise import for_numpy
from tensorcli.errors import TensorError
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.missing import markers_as_nan
from tensorcli.formats.read.slicing import Selection, bind, rising, spans_under
from tensorcli.formats.read.stream import spooled
from tensorcli.formats.source import Source

# The memory to budget for a cell that has no fixed size, such as a string.
OBJECT_BYTES = 1024


class Cells(ABC):
    """Like a `Source`, but a read gives a NumPy array of any type. The fields mean the same as those of `Source`."""

    def __init__(self, label: str, shape: Shape, cell_bytes: int) -> None:
        self.label = label
        self.shape = shape
        self.cell_bytes = max(cell_bytes, 1)
        self.metadata = Metadata(dims=(None,) * len(shape))
        self.order: tuple[int, ...] = tuple(range(len(shape)))
        self.cuts: Cuts = free_cuts(shape)

    @property
    def dims(self) -> Dims:
        return self.metadata.dims

    @abstractmethod
    def read(self, box: Box) -> Array:
        """The cells in `box`, valid until the next read. Cells that are arrays themselves add axes at the end."""

    def sliced(self, selection: Selection) -> Cells:
        """NumPy basic indexing, which reads only what it covers."""
        return _SlicedCells(self, selection)

    def close(self) -> None:  # noqa: B027
        """Gives back descriptors and buffers."""


class MemoryCells(Cells):
    def __init__(self, label: str, array: Array) -> None:
        super().__init__(label, array.shape, OBJECT_BYTES if array.dtype.hasobject else array.itemsize)
        self._array = _without_mask(array, label)

    def read(self, box: Box) -> Array:
        return self._array[index(box)]


def _without_mask(array: Array, label: str) -> Array:
    """A masked number becomes NaN, and any other masked cell None, so that it matches only another such cell."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    mask = np.ma.getmaskarray(array)
    if not np.count_nonzero(mask):
        return array.data
    if array.dtype.names:
        raise TensorError(f"{label}: masked records cannot be compared. Fill the masked cells first")
    return array.filled(np.nan) if array.dtype.kind in "fc" else np.where(mask, np.array(None), array.data)


class SourceCells(Cells):
    """A numeric source as `Cells`, so that it can be compared with an array that is not numeric."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.label, source.shape, source.dtype.itemsize)
        self.metadata = source.metadata
        self.order = source.order
        self.cuts = source.cuts
        source = markers_as_nan(source)
        self._source = spooled(source) if source.forward_only else source

    def read(self, box: Box) -> Array:
        values = for_numpy(self._source.read(box, 1)).copy()
        self._source.verify()
        return values

    def close(self) -> None:
        self._source.close()


def lazy_values(source: Source) -> LazyArray:
    """For the values of a coordinate. The source's file is open only during a read."""
    cells = SourceCells(source)

    def read(box: Box) -> Array:
        with closing(cells):
            return cells.read(box).astype(source.dtype.in_numpy, copy=False)

    return LazyArray(source.shape, np.dtype(source.dtype.in_numpy), read)


class LazyCells(Cells):
    def __init__(self, label: str, values: LazyArray) -> None:
        super().__init__(label, values.shape, OBJECT_BYTES if values.dtype.hasobject else values.dtype.itemsize)
        self._values = values

    def read(self, box: Box) -> Array:
        return self._values.read(box)


class ByteCells(Cells):
    """Cells of a fixed size, made from a uint8 source whose last axis holds the bytes of each cell."""

    def __init__(self, stored: Source, dtype: NumpyType) -> None:
        super().__init__(stored.label, stored.shape[:-1], dtype.itemsize)
        self.order = stored.order[:-1]
        self._bytes = SourceCells(stored)
        self._dtype = dtype

    def read(self, box: Box) -> Array:
        stored = self._bytes.read((*box, range(self._dtype.itemsize)))
        return np.ndarray(box_shape(box), self._dtype, stored)

    def close(self) -> None:
        self._bytes.close()


class _SlicedCells(Cells):
    def __init__(self, inner: Cells, selection: Selection) -> None:
        self._inner = inner
        self._spans, self._axes = bind(inner, selection)
        shape = tuple(1 if axis is None else len(self._spans[axis]) for axis in self._axes)
        super().__init__(inner.label, shape, inner.cell_bytes)
        self.metadata = inner.metadata.indexed(self._spans, self._axes)

    def read(self, box: Box) -> Array:
        spans = spans_under(box, self._spans, self._axes)
        values = self._inner.read(tuple(map(rising, spans)))
        for axis, span in enumerate(spans):
            if span.step < 0:
                values = np.flip(values, axis)
        return values.reshape(box_shape(box) + values.shape[len(spans) :])

    def close(self) -> None:
        self._inner.close()
