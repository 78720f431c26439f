"""The arrays in an HDF5 file: listing them, and choosing one."""

import posixpath
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from math import prod
from typing import TYPE_CHECKING

import h5py

from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.read.catalog import Entry, no_such_array, only_name, type_name
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import dimensions, filters, matlab, netcdf, unlimited
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.datasets import check_numeric, shown_type, stored_source
from tensorcli.formats.read.hdf5.links import Navigator, Node, holds_arrays
from tensorcli.formats.source import Decoding, Origin, Source, member_path

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells


class Hdf5File:
    """An HDF5 file, which may be NetCDF-4 or MATLAB v7.3, as a container of arrays."""

    def __init__(self, file: InputFile, decoding: Decoding) -> None:
        self._file = file
        self._decoding = decoding
        self._navigator = Navigator()

    def source(self, name: str | None) -> Source:
        name = member_path(name)
        with closing(self._navigator), library_errors(self._label(name), self._file):
            node = self._find(name)
            if holds_arrays(node.item):
                name = self._only_array(node, name)
                node = self._find(name)
            return self._source(name, node)

    def entries(self, name: str | None) -> list[Entry]:
        name = member_path(name)
        with closing(self._navigator), library_errors(self._label(name), self._file):
            return [self._entry(*member) for member in self._members(self._find(name), name)]

    def _label(self, name: str) -> str:
        return f"{self._file.label}:{name}" if name else self._file.label

    def _find(self, name: str) -> Node:
        top = self._navigator.open(self._file).top
        label = self._label(name)
        node = self._navigator.find(top, name, label)
        if node is not None and dimensions.is_placeholder(node.item):
            # The name is that of a NetCDF dimension. A variable of the same name would be stored under a prefix.
            folder, leaf = posixpath.split(name)
            node = self._navigator.find(top, posixpath.join(folder, dimensions.NAME_CLASH_PREFIX + leaf), label)
        if node is None or isinstance(node.item, h5py.Datatype):
            raise no_such_array(self._file.label, name, [each for each, _ in self._members(top, "")])
        return node

    def _members(self, top: Node, prefix: str) -> Iterator[tuple[str, Node | TensorError]]:
        """Each array under `top` by the name that users know it by, or the error that kept it from being opened."""
        for name, node in self._navigator.walk(top, prefix, self._file.label):
            try:
                with library_errors(self._label(name), self._file):
                    if isinstance(node, Node) and dimensions.is_placeholder(node.item):
                        continue
            except TensorError as error:
                node = error
            yield name.replace(dimensions.NAME_CLASH_PREFIX, ""), node

    def _only_array(self, group: Node, group_name: str) -> str:
        """The name of a group's only numeric array. Coordinate variables count only if there is nothing else."""
        names: list[str] = []
        numeric: dict[object, str] = {}
        coordinates: set[str] = set()
        for name, node in self._members(group, group_name):
            if isinstance(node, ShortageError):
                raise node
            if isinstance(node, TensorError):
                # The unreadable member may be an array too, as in a half-copied scan, so do not choose another.
                raise TensorError(f"{node}. To read another array in {self._label(group_name)}, name it")
            names.append(name)
            with library_errors(self._label(name), self._file):
                if _holds_real_numbers(node, self._label(name)):
                    # One array under several names counts once.
                    numeric.setdefault(node.identity, name)
                    coordinates.update(dimensions.coordinate_names(node.item, name))
        data = [name for name in numeric.values() if name not in coordinates]
        return only_name(self._label(group_name), self._file.label, data or list(numeric.values()), names)

    def _source(self, name: str, node: Node) -> Source:
        label = self._label(name)
        with library_errors(label, node.owner.file):
            matlab_class = matlab.check_class(node.item, label)
            source = stored_source(node, label, self._navigator)
            source.origins = tuple(dict.fromkeys((Origin(self._file.path, f"/{name}"), *source.origins)))
            if matlab_class:
                return matlab.as_shown(source, node.item, matlab_class)
            source = unlimited.padded(source, node)
            source.dims = dimensions.names(node, len(source.shape))
            source.meaning = netcdf.meaning_of(node.item)
            return netcdf.decoded(source, node, self._decoding)

    def _cells(self, name: str) -> "Cells":
        from tensorcli.formats.read.hdf5.cells import Hdf5Cells

        with closing(self._navigator), library_errors(self._label(name), self._file):
            return Hdf5Cells(self._label(name), self._find(name))

    def _entry(self, name: str, node: Node | TensorError) -> Entry:
        entry = Entry(name)
        label = self._label(name)
        if isinstance(node, TensorError):
            return entry.refused(label, node)
        try:
            if isinstance(node.item, h5py.Dataset):
                with library_errors(label, node.owner.file):
                    entry = _described(name, label, node.item)
            source = self._source(name, node)
        except TensorError as error:
            if not _holds_real_numbers(node, label):
                entry = entry._replace(open_cells=partial(self._cells, name))
            return entry.refused(label, error)
        nbytes = prod(source.shape) * node.item.dtype.base.itemsize
        entry = entry._replace(shape=source.shape, dims=source.dims, nbytes=nbytes, source=source)
        if node.item.is_virtual:
            from tensorcli.formats.read.hdf5.virtual import absent_values

            if problem := absent_values(source):
                return entry.refused(label, TensorError(problem))
        return entry


def _holds_real_numbers(node: Node, label: str) -> bool:
    try:
        with library_errors(label, node.owner.file):
            matlab.check_class(node.item, label)
            check_numeric(node.item, label)
    except ShortageError:
        raise
    except TensorError:
        return False
    return True


def _described(name: str, label: str, dataset: h5py.Dataset) -> Entry:
    """What can be said about a data set even if it turns out to be unusable."""
    shape = dataset.shape
    chunks = dataset.chunks
    dtype = type_name(shown_type(dataset, label))
    if matlab_class := matlab.class_of(dataset):
        # MATLAB stores its axes in reverse.
        shape = None if shape is None else shape[::-1]
        chunks = None if chunks is None else chunks[::-1]
        dtype = matlab.type_name(matlab_class)
    return Entry(
        name,
        shape=shape,
        dtype=dtype,
        dims=(None,) * len(shape or ()),
        chunks=chunks,
        codec="virtual" if dataset.is_virtual else filters.describe(filters.pipeline(dataset)),
        nbytes=0 if shape is None else prod(shape) * dataset.dtype.itemsize,
        stored_nbytes=dataset.id.get_storage_size(),
    )
