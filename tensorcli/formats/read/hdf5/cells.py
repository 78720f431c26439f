"""Any data set that is not an array of real numbers, through h5py."""

from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, box_shape, index, whole
from tensorcli.errors import TensorError
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read import cuts
from tensorcli.formats.read.cells import OBJECT_BYTES, Cells
from tensorcli.formats.read.hdf5 import dimensions, filters, matlab, unlimited
from tensorcli.formats.read.hdf5.access import library_errors, open_root
from tensorcli.formats.read.hdf5.attributes import attribute, attributes_of
from tensorcli.formats.read.hdf5.library import read_box
from tensorcli.formats.read.hdf5.links import Node, text
from tensorcli.formats.read.layout import overlap, within

# A MATLAB cell can hold an array of any size. Claiming this size for each makes callers read one at a time.
_MATLAB_CELL_BYTES = 1 << 40
_MAX_MATLAB_DEPTH = 64


class Hdf5Cells(Cells):
    """A data set as `Cells`. An item with no shape (a null dataspace, a MATLAB sparse matrix) is one scalar object."""

    def __init__(self, label: str, node: Node) -> None:
        item = node.item
        self._file = node.owner.file.copy()
        self._path = node.path
        self._root: h5py.File | None = None
        self._matlab_class = matlab.class_of(item)
        _check_readable(item, label)
        self._is_one_object = not isinstance(item, h5py.Dataset) or item.shape is None or matlab.is_empty(item)
        if self._is_one_object:
            super().__init__(label, (), OBJECT_BYTES)
            return
        super().__init__(label, unlimited.padded_shape(item.shape, node), _cell_bytes(item))
        if item.chunks:
            self.cuts = tuple(map(cuts.every, item.chunks, self.shape, strict=True))
        if self._matlab_class:
            # MATLAB stores its axes in reverse.
            self.shape = self.shape[::-1]
            self.cuts = self.cuts[::-1]
            self.order = self.order[::-1]
        else:
            self.metadata = Metadata(dimensions.names(node, len(self.shape)), attributes=attributes_of(item, MEANING))

    def read(self, box: Box) -> Array:
        with library_errors(self.label, self._file):
            if self._root is None:
                self._root = open_root(self._file)
            item = self._root[encoded(self._path)]
            if self._is_one_object:
                values = np.empty((), object)
                values[()] = self._content(item, depth=0)
            elif self._matlab_class:
                values = self._values(item, box[::-1], depth=0).T
            else:
                values = self._padded_values(item, box)
        self._file.verify()
        return values

    def close(self) -> None:
        if self._root is not None:
            self._root.close()
            self._root = None

    def _padded_values(self, dataset: h5py.Dataset, box: Box) -> Array:
        """A NetCDF variable can end before its unlimited dimension does. The cells past its end are empty."""
        written = tuple(overlap(span, 0, length) for span, length in zip(box, dataset.shape, strict=True))
        if box_shape(written) == box_shape(box):
            return self._values(dataset, box, depth=0)
        stored = self._values(dataset, within(box, written), depth=0)
        values = np.zeros(box_shape(box) + stored.shape[len(box) :], stored.dtype)
        fill = attribute(dataset, "_FillValue")
        if fill is not None:
            values.fill(np.ravel(fill)[0])
        elif values.dtype == object:
            values.fill("" if h5py.check_string_dtype(dataset.dtype) else np.empty(0))
        values[index(written)] = stored
        return values

    def _content(self, item: Any, depth: int) -> Any:
        """Reads a whole data set as an array, or a whole group as a dict of its members."""
        if depth > _MAX_MATLAB_DEPTH:
            raise TensorError(f"{self.label}: its cells form a cycle, or nest more than {_MAX_MATLAB_DEPTH} deep")
        _check_readable(item, self.label)
        if isinstance(item, h5py.Group):
            members = {name: self._content(member, depth + 1) for name, member in item.items()}
            # For a sparse matrix, this attribute is the number of rows.
            return {"": attribute(item, "MATLAB_sparse"), **members}
        if item.shape is None:
            return None
        return self._values(item, whole(item.shape), depth)

    def _values(self, dataset: h5py.Dataset, box: Box, depth: int) -> Array:
        if _numpy_type(dataset) is None:
            return _stored_bytes(dataset, box)
        values = np.asarray(dataset[index(box)])
        if matlab.class_of(dataset) == "char" and not matlab.is_empty(dataset):
            return values.astype(np.uint32).view("U1")
        return self._resolved(values, depth)

    def _resolved(self, values: Array, depth: int) -> Array:
        """Makes values comparable: real/imag records become complex, and references become their targets."""
        if values.dtype.names == ("real", "imag") and values.dtype["real"].kind == "f":
            numbers = values["real"].astype(np.result_type(values["real"], np.complex64))
            numbers.imag = values["imag"]
            return numbers
        if values.dtype.names and values.dtype.hasobject:
            for name in values.dtype.names:
                if values.dtype[name].hasobject:
                    values[name] = self._resolved(values[name], depth)
        elif values.dtype.hasobject:
            for position, value in np.ndenumerate(values):
                if isinstance(value, h5py.Reference):
                    values[position] = self._target(value, depth)
                elif isinstance(value, np.ndarray):
                    values[position] = self._resolved(value, depth)
        return values

    def _target(self, reference: h5py.Reference, depth: int) -> Any:
        """The name of what a reference leads to. In a MATLAB file, whose names for cells are arbitrary, its content."""
        assert self._root is not None
        if not reference:
            return None
        item = self._root[reference]
        if "#refs#" in self._root:
            return self._content(item, depth + 1)
        if isinstance(reference, h5py.RegionReference):
            return {"name": text(item.name), "region": h5py.h5r.get_region(reference, item.id).encode()}
        return text(item.name)


def _check_readable(item: Any, label: str) -> None:
    if attribute(item, "MATLAB_object_decode") is not None:
        raise TensorError(f"{label}: a MATLAB {matlab.class_of(item)} object can be read only by MATLAB")
    if not isinstance(item, h5py.Dataset):
        return
    # libhdf5 would fill in for a virtual source that is missing, and would read any file as external storage.
    if item.is_virtual or item.id.get_create_plist().get_external_count():
        raise TensorError(f"{label}: its values are in other files, which is supported for real numbers only")
    filters.check_available(filters.pipeline(item), label)


def _numpy_type(dataset: h5py.Dataset) -> Any:
    """None for a type that NumPy has no match for, such as a 128-bit float."""
    try:
        return dataset.dtype
    except TypeError, ValueError:
        return None


def _cell_bytes(dataset: h5py.Dataset) -> int:
    dtype = _numpy_type(dataset)
    if dtype is None or not dtype.hasobject:
        return dataset.id.get_type().get_size()
    is_matlab_cell = h5py.check_ref_dtype(dtype) and "#refs#" in dataset.file
    return _MATLAB_CELL_BYTES if is_matlab_cell else dtype.itemsize + OBJECT_BYTES


def _stored_bytes(dataset: h5py.Dataset, box: Box) -> Array:
    """Each cell as the bytes that the file holds."""
    stored_type = dataset.id.get_type()
    if stored_type.detect_class(h5py.h5t.VLEN) or stored_type.detect_class(h5py.h5t.REFERENCE):
        raise TypeError("its type has no match in NumPy")
    values = np.empty(box_shape(box), f"V{stored_type.get_size()}")
    read_box(dataset, box, values, stored_type)
    return values
