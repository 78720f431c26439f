"""A result's attributes and coordinates in an HDF5 file, where its axes' coordinates are dimension scales."""

import posixpath
from collections.abc import Collection
from functools import partial
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import NumpyType, index
from tensorcli.formats.conventions import references
from tensorcli.formats.conventions.packing import fill_of, with_default_fill
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.hdf5_bytes import COORDINATE_ATTRIBUTE, COPIED_ATTRIBUTE, PLACEHOLDER, encoded
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Attributes, text_of
from tensorcli.formats.read.hdf5 import dimensions
from tensorcli.formats.read.hdf5.attributes import attributes_of
from tensorcli.formats.read.hdf5.links import text
from tensorcli.formats.sink import Result
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.file_sink import Settings
from tensorcli.formats.write.hdf5.attributes import storable
from tensorcli.formats.write.hdf5.datasets import VERSION_ATTRIBUTE, coordinate_options, write_coordinate
from tensorcli.formats.write.hdf5.editing import Editor
from tensorcli.formats.write.hdf5.existing import hard_linked
from tensorcli.formats.write.placing import Namespace, Occupant, Variable, groups_of
from tensorcli.version import __version__


class Labeller:
    """Describes the results in one file.

    `old_groups` were in the file before, so their attributes are not ours to change. It is None if the file is new.
    """

    def __init__(
        self,
        editor: Editor,
        destinations: Collection[Destination],
        settings: Settings,
        old_groups: Collection[str] | None,
    ) -> None:
        self._editor = editor
        self._settings = settings
        self._is_new = old_groups is None
        self._described_groups = set(old_groups or ())
        self._namespace = Namespace(destinations, self._existing)

    def label(self, destination: Destination, result: Result) -> None:
        """For a result that has just been given its name."""
        metadata = result.metadata
        attributes = dict(metadata.attributes)
        # Scales are further members of the file, which a result that has only names for its axes does without.
        is_on_grid = any(each.array_axes and each.role is not Role.COMPANION for each in metadata.coordinates)
        has_scales = is_on_grid or metadata.is_netcdf
        dims: tuple[str, ...] = ()
        if has_scales or metadata.coordinates:
            placement = self._namespace.place(destination, result)
            for variable in placement.new_variables:
                self._add(variable, has_scales)
            dims = placement.dims if has_scales else ()
            attributes = placement.attributes
        else:
            attributes = references.renamed(attributes, {})
        if metadata.has_default_fill:
            attributes = with_default_fill(attributes, np.dtype(result.dtype))
        with self._editor.step() as root:
            self._describe(root, destination.path, attributes, np.dtype(result.dtype), dims)
        for path, group_attributes in groups_of(destination, result).items():
            self._describe_group(path, group_attributes)

    def _add(self, variable: Variable, has_scales: bool) -> None:
        stored = variable.coordinate.stored
        dtype = h5py.string_dtype() if stored.dtype.hasobject else stored.dtype
        options = coordinate_options(stored, self._settings)
        # What was only carried along is data like any result, and outlasts the result that it came with.
        mark = VERSION_ATTRIBUTE if variable.coordinate.role is Role.COMPANION else COORDINATE_ATTRIBUTE
        with self._editor.step() as root:
            dataset = root.create_dataset(encoded(variable.path), stored.shape, dtype, **options)
            dataset.attrs[mark] = __version__
            if variable.is_dimension:
                dataset.make_scale(encoded(posixpath.basename(variable.path)))
            dims = variable.dims if has_scales and not variable.is_dimension else ()
            self._describe(root, variable.path, variable.attributes, dtype, dims)
            dataset.id.close()
        write_coordinate(self._editor, variable.path, stored)

    def _describe(
        self, root: h5py.File, path: str, attributes: Attributes, dtype: NumpyType, dims: tuple[str, ...]
    ) -> None:
        dataset = root[encoded(path)]
        if (fill := fill_of(attributes, dtype)) is not None:
            attributes = {**attributes, "_FillValue": fill}
        self._set_attributes(dataset, path, attributes)
        for axis, scale in enumerate(dims):
            if encoded(scale) not in root:
                # NetCDF's library refuses a data set that has scales on only some of its axes.
                placeholder = root.create_dataset(encoded(scale), (dataset.shape[axis],), "f4")
                placeholder.make_scale(f"{PLACEHOLDER}.{dataset.shape[axis]:10}")
                placeholder.attrs[COORDINATE_ATTRIBUTE] = __version__
            dataset.dims[axis].attach_scale(root[encoded(scale)])

    def _set_attributes(self, item: Any, path: str, attributes: Attributes) -> list[str]:
        stored = storable(attributes, is_netcdf=False, leave_out=partial(self._settings.note_attribute, path))
        for name, value in stored.items():
            item.attrs[encoded(name)] = value
        return list(stored)

    def _describe_group(self, path: str, attributes: Attributes) -> None:
        if path in self._described_groups or path in self._namespace.results:
            return
        self._described_groups.add(path)
        with self._editor.step() as root:
            group = root.require_group(encoded(f"/{path}"))
            if names := self._set_attributes(group, path, attributes):
                group.attrs[COPIED_ATTRIBUTE] = np.array(list(map(encoded, names)), h5py.string_dtype())

    def _existing(self, path: str) -> Occupant | None:
        if self._is_new:
            return None
        with self._editor.step() as root:
            return _occupant(root, path)


def _occupant(root: h5py.File, path: str) -> Occupant | None:
    """A scale of any program's can be shared, but any other coordinate only if we wrote it."""
    item = hard_linked(root, path)
    if item is None:
        return None
    if not isinstance(item, h5py.Dataset) or item.shape is None or item.is_virtual or item.external:
        return Occupant()
    if dimensions.is_scale(item) and item.ndim == 1:
        return Occupant(item.shape[0], None if dimensions.is_placeholder(item) else _coordinate(root, path))
    if COORDINATE_ATTRIBUTE not in item.attrs:
        return Occupant()
    dims = tuple(text(scale.name).lstrip("/") for axis in item.dims for scale in axis.values())
    return Occupant(None, _coordinate(root, path), dims)


def _coordinate(root: h5py.File, path: str, has_bounds: bool = True) -> Coordinate:
    dataset = root[encoded(path)]
    attributes = attributes_of(dataset)
    values = (
        dataset.asstr(errors="replace")
        if dataset.dtype.hasobject and h5py.check_string_dtype(dataset.dtype)
        else dataset
    )
    stored = LazyArray(dataset.shape, dataset.dtype, lambda box: np.asarray(values[index(box)]))
    bounds = None
    for attribute in references.BOUNDS if has_bounds else ():
        bounds_path = posixpath.join(posixpath.dirname(path), text_of(attributes, attribute))
        if attribute in attributes and isinstance(hard_linked(root, bounds_path), h5py.Dataset):
            bounds = _coordinate(root, bounds_path, has_bounds=False)
    return Coordinate(path, Role.ACCESSORY, (), stored, attributes, bounds)
