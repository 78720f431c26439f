"""NetCDF-4 output. h5netcdf lays out the file, and the values go into its data sets as they do into any HDF5 file."""

import posixpath
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import h5netcdf
import numpy as np

from tensorcli.arrays import BOOL, NumpyType, element_type, index
from tensorcli.errors import TensorError
from tensorcli.formats.conventions.packing import DEFAULT_FILLS, fill_of
from tensorcli.formats.conventions.spelling import TEXT_ATTRIBUTES, characters
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Attributes, without
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.default_fill import DefaultFillWatch
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.file_sink import Delivery, Settings
from tensorcli.formats.write.hdf5 import existing
from tensorcli.formats.write.hdf5.attributes import is_netcdf_name, netcdf_type, storable
from tensorcli.formats.write.hdf5.datasets import Storage, coordinate_options, write_coordinate
from tensorcli.formats.write.hdf5.editing import Editor
from tensorcli.formats.write.placing import GroupDescriptions, Namespace, Placement, Variable
from tensorcli.formats.write.storage import default_chunk_shape
from tensorcli.formats.write.whole_file import WholeFile

# How many values, from a type's default fill inwards, are candidates for a fill that the data does not use.
_FILL_CANDIDATES = 1 << 16


class NetcdfFile(WholeFile):
    def __init__(self, destinations: Sequence[Destination], settings: Settings) -> None:
        super().__init__(destinations, settings)
        for destination in destinations:
            for name in (*destination.path.split("/"), *filter(None, destination.dims)):
                self._check_name(name)

    def start(self) -> None:
        self._namespace = Namespace(self.destinations)
        self._groups = GroupDescriptions(self.settings.command)
        # The paths of the unlimited dimensions. h5netcdf loses sight of one whose variable holds characters.
        self._unlimited: set[str] = set()
        # The paths of the current job's variables, each with its watch for the default fill, if it needs one.
        self._current: dict[str, DefaultFillWatch | None] = {}
        self._editor = self.resources.enter_context(closing(Editor(self.draft)))
        # NetCDF's library lists variables and attributes in the order in which they were made.
        self._editor.create(track_order=True)
        with self._editor.step() as root:
            # Closing h5netcdf's view of a new file marks that as NetCDF. A view of an old one writes nothing on
            # closing, so it can be dropped at any time, as after a failure.
            h5netcdf.File(root, "w").close()
            self._file = h5netcdf.File(root, "r+")

    def begin(self, deliveries: Sequence[Delivery], resources: ExitStack) -> Sequence[Sink]:
        self._current = {}
        return [resources.enter_context(closing(self._add_result(*delivery, resources))) for delivery in deliveries]

    def end(self) -> None:
        for path, watch in self._current.items():
            if watch is not None and watch.has_seen_it:
                self._declare_unused_fill(path)

    def roll_back(self) -> None:
        with suppress(OSError), self._editor.step() as root:
            for path in self._current:
                existing.remove(root, path)
            # h5netcdf cannot delete a variable, so it must look at the file afresh.
            self._file = h5netcdf.File(root, "r+")

    def complete(self) -> None:
        self._editor.finish()

    def _add_result(self, result: Result, destination: Destination, resources: ExitStack) -> Sink:
        path = destination.path
        metadata = result.metadata
        for group, described in self._groups.new_ones(destination, result).items():
            with self._editor.step():
                self._set_attributes(self._group(group), group, described)
        placement = self._namespace.place(destination, result, may_be_dimension=True)
        self._add_coordinates(placement)

        attributes = placement.attributes
        for axis, dim in enumerate(placement.dims):
            if (own := metadata.dimension_coordinate(axis)) and own.is_spelled:
                attributes["coordinates"] = f"{attributes.get('coordinates', '')} {posixpath.basename(dim)}".lstrip()
        if result.dtype == BOOL:
            # As xarray marks the bytes that stand for bools.
            attributes["dtype"] = "bool"
        fill = fill_of(attributes, np.dtype(result.dtype))
        dtype = netcdf_type(np.dtype(result.dtype))
        assert dtype is not None
        result = result._replace(dtype=element_type(dtype, self.label))
        storage = Storage(result, self.settings, must_be_chunked=self._has_unlimited(placement.dims))
        self._create(path, placement.dims, dtype, fill, attributes, storage.options())
        self._current[path] = None
        with self._editor.step() as root:
            dataset = root[path]
        resources.callback(self._editor.release, dataset)
        writer = storage.writer(self._editor, dataset)
        if dtype.kind == "f" or dtype.itemsize == 1 or fill is not None or metadata.has_default_fill:
            return writer
        watch = self._current[path] = DefaultFillWatch(writer, DEFAULT_FILLS[dtype.name])
        return watch

    def _add_coordinates(self, placement: Placement) -> None:
        for path, length, is_unlimited in placement.new_dimensions:
            with self._editor.step():
                group, name = self._parent(path)
                # In NetCDF a length of 0 makes a dimension unlimited.
                group.dimensions[name] = None if is_unlimited else length
                if is_unlimited:
                    group.resize_dimension(name, length)
                    self._unlimited.add(path)
        for variable in placement.new_variables:
            is_spelled = variable.is_dimension and variable.coordinate.is_spelled
            self._add_coordinate(self._as_characters(variable) if is_spelled else variable)

    def _as_characters(self, variable: Variable) -> Variable:
        stored = characters(variable.coordinate)
        length = stored.shape[-1]
        letters = self._namespace.claim(f"{variable.path}_strlen", length)
        with self._editor.step():
            group, name = self._parent(letters)
            group.dimensions[name] = length
        return variable._replace(
            dims=(*variable.dims, letters),
            coordinate=variable.coordinate._replace(stored=stored),
            attributes=variable.attributes | TEXT_ATTRIBUTES,
        )

    def _add_coordinate(self, variable: Variable) -> None:
        stored = variable.coordinate.stored
        dtype = netcdf_type(stored.dtype)
        if dtype is None:
            raise TensorError(
                f"{self.label}: NetCDF has no type for {variable.coordinate.name}, which is {stored.dtype.name}. "
                "Write a .h5 file, or name the other arrays with --dataset"
            )
        if stored.dtype.kind == "S" and dtype.hasobject:
            stored = variable.coordinate.values
        options = coordinate_options(stored, self.settings)
        if self._has_unlimited(variable.dims):
            options["chunks"] = default_chunk_shape(stored.shape, dtype.itemsize)
        self._create(
            variable.path, variable.dims, dtype, fill_of(variable.attributes, dtype), variable.attributes, options
        )
        write_coordinate(self._editor, variable.path, stored if dtype.hasobject else stored.mapped(np.asarray, dtype))

    def _create(
        self,
        path: str,
        dims: Sequence[str],
        dtype: NumpyType,
        fill: Any,
        attributes: Attributes,
        options: dict[str, Any],
    ) -> None:
        with self._editor.step():
            group, name = self._parent(path)
            names = tuple(map(posixpath.basename, dims))
            if self._has_unlimited(dims):
                lengths = {dim: self._namespace.occupants[dim].length for dim in dims if dim not in self._unlimited}
                options = {**options, "maxshape": tuple(map(lengths.get, dims))}
            variable = group.create_variable(name, names, dtype, fillvalue=fill, **options)
            self._set_attributes(variable, path, without(attributes, ["_FillValue"]))

    def _has_unlimited(self, dims: Sequence[str]) -> bool:
        return not self._unlimited.isdisjoint(dims)

    def _parent(self, path: str) -> tuple[Any, str]:
        """The group that is to hold a path, which is made if need be, and the name in it."""
        folder, name = posixpath.split(path)
        self._check_name(name)
        return self._group(folder), name

    def _group(self, path: str) -> Any:
        group = self._file
        for name in filter(None, path.split("/")):
            self._check_name(name)
            group = group.groups[name] if name in group.groups else group.create_group(name)
        return group

    def _check_name(self, name: str) -> None:
        if not is_netcdf_name(name):
            raise TensorError(
                f"{self.label}: NetCDF cannot hold the name {name!r}: one starts with a letter, a digit or _, and has "
                "no slash, control character or final space. Write a .h5 file, or rename an array as in -o x.nc:NAME"
            )

    def _set_attributes(self, item: Any, path: str, attributes: Attributes) -> None:
        leave_out = partial(self.settings.note_attribute, path)
        for name, value in storable(attributes, is_netcdf=True, leave_out=leave_out).items():
            item.attrs[name] = value

    def _declare_unused_fill(self, path: str) -> None:
        """Readers would take the values that equal the default fill for missing, unless another fill is declared."""
        with self._editor.step() as root:
            dtype = root[path].dtype
            stored = LazyArray(root[path].shape, dtype, lambda box: root[path][index(box)])
        limits = np.iinfo(dtype)
        lowest = limits.max - _FILL_CANDIDATES + 1 if dtype.kind == "u" else limits.min
        is_used = np.zeros(_FILL_CANDIDATES, bool)
        for box in stored.portions():
            with self._editor.step():
                values = stored.read(box)
            candidates = values[(values >= lowest) & (values <= lowest + _FILL_CANDIDATES - 1)]
            is_used[(candidates - dtype.type(lowest)).view(f"u{dtype.itemsize}")] = True
        unused = np.flatnonzero(~is_used)
        if not unused.size:
            raise TensorError(
                f"{self.label}: {path} uses every {dtype.name} value, and NetCDF takes one of them for a missing "
                "cell. Give --dtype int32, or write a .h5 file"
            )
        with self._editor.step():
            self._file[path].attrs["_FillValue"] = dtype.type(lowest + int(unused[-1 if dtype.kind == "u" else 0]))
