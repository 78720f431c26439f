"""Data sets as the variables that the CF conventions speak of."""

from collections.abc import Iterable
from contextlib import closing
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, Dims, NumpyType, Shape
from tensorcli.errors import TensorError
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.read.cells import Cells, lazy_values
from tensorcli.formats.read.coordinates import is_small
from tensorcli.formats.read.hdf5 import dimensions, filters, unlimited
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.attributes import attributes_of
from tensorcli.formats.read.hdf5.datasets import is_copyable, stored_source
from tensorcli.formats.read.hdf5.links import Navigator, Node, text
from tensorcli.formats.read.hdf5.objects import Dataset


class Hdf5Variable:
    """A `Variable`, which lasts as long as the navigator is open. A failure of libhdf5 is an error about `label`."""

    def __init__(self, navigator: Navigator, node: Node, label: str) -> None:
        self._navigator = navigator
        self._node = node
        self._label = label
        self.name = node.path.lstrip("/").replace(dimensions.NAME_CLASH_PREFIX, "")

    @cached_property
    def shape(self) -> Shape:
        return unlimited.padded_shape(self._node.item.shape, self._node)

    @cached_property
    def dims(self) -> Dims:
        return dimensions.names(self._node, len(self.shape))

    @property
    def is_characters(self) -> bool:
        return bool(self._node.item.dtype == "S1")

    def attributes(self, wanted: Iterable[str] | None = None) -> dict[str, Any]:
        with library_errors(self._label, self._node.owner.file):
            return attributes_of(self._node.item, wanted)

    def scales(self) -> dict[int, Hdf5Variable]:
        owner = self._node.owner
        return {
            axis: self._other(Node(owner, dimensions.scale_path(owner, scale), scale))
            for axis, scale in dimensions.scales(self._node).items()
            if not dimensions.is_placeholder(scale) and len(scale.shape or ()) == 1
        }

    def find(self, path: str) -> Hdf5Variable | None:
        node = dimensions.find_variable(self._navigator, self._node.owner.top, path, path)
        if node is None or not isinstance(node.item, h5py.Dataset) or node.item.shape is None:
            return None
        return self._other(node)

    def values(self) -> LazyArray:
        node = self._node
        dataset = node.item
        label = f"{node.owner.file.label}:{self.name}"
        with library_errors(self._label, node.owner.file):
            if dataset.dtype.kind not in "biuf":
                from tensorcli.formats.read.hdf5.cells import Hdf5Cells

                if not is_copyable(dataset):
                    raise TensorError(f"{label}: its type cannot be copied to another file")
                return _lazy_cells(Hdf5Cells(label, node), dataset.dtype)
            if is_small(self.shape, dataset.dtype) and self.shape == dataset.shape and _is_plainly_stored(dataset):
                # A join opens thousands of these, and libhdf5 reads one sooner than a source can be set up.
                values = np.empty(self.shape, dataset.dtype.newbyteorder("="))
                if values.size:
                    dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
                return LazyArray.of(values)
            return lazy_values(unlimited.padded(stored_source(node, label, self._navigator), node))

    def _other(self, node: Node) -> Hdf5Variable:
        return Hdf5Variable(self._navigator, node, self._label)


def _is_plainly_stored(dataset: Dataset) -> bool:
    """Whether libhdf5 can read it with no plugin, and from no other file."""
    properties = dataset.properties
    if properties.get_layout() == h5py.h5d.VIRTUAL or properties.get_external_count():
        return False
    return not properties.get_nfilters() or not filters.need_plugins(filters.pipeline(dataset))


def _lazy_cells(cells: Cells, dtype: NumpyType) -> LazyArray:
    def read(box: Box) -> Array:
        with closing(cells):
            values = cells.read(box)
        if dtype.hasobject:
            return np.array([text(word) for word in values.flat], object).reshape(values.shape)
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    return LazyArray(cells.shape, np.dtype(object) if dtype.hasobject else dtype.newbyteorder("="), read)
