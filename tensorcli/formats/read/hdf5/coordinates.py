"""Finds the variables that describe a data set, through its dimension scales and its CF attributes."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from math import prod
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, NumpyType, Shape
from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.conventions import references
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Attributes, Metadata
from tensorcli.formats.read.cells import Cells, SourceCells
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import dimensions, filters, unlimited
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.attributes import attributes_of
from tensorcli.formats.read.hdf5.datasets import is_copyable, stored_source
from tensorcli.formats.read.hdf5.links import Navigator, Node, text

# Up to this many bytes are read while the file is open anyway. More are read when they are needed, and never kept.
_EAGER_BYTES = 64 << 10
_ROLES = {
    "coordinates": Role.AUXILIARY,
    "grid_mapping": Role.GRID_MAPPING,
    "cell_measures": Role.CELL_MEASURE,
    "ancillary_variables": Role.ACCESSORY,
}
# What selecting, checking and joining look at.
ESSENTIAL_ATTRIBUTES = (
    *MEANING,
    *PACKING_ATTRIBUTES,
    *references.DESCRIBING,
    *references.ACCOMPANYING,
    "standard_name",
)


class CoordinateFinder:
    """For the data set at `node`, which has this shape and metadata. `follows_along` is as in `Decoding`."""

    def __init__(
        self, navigator: Navigator, node: Node, shape: Shape, metadata: Metadata, follows_along: tuple[int, ...] | None
    ) -> None:
        self._navigator = navigator
        self._node = node
        self._label = f"{node.owner.file.label}:{metadata.name}"
        self._shape = shape
        self._metadata = metadata
        self._follows_along = follows_along
        self._found: dict[str, Coordinate] = {}

    def described(self, companions: Iterable[Node], neighbours: Iterable[Node]) -> Metadata:
        """The metadata with its coordinates. A name that leads nowhere is passed over, as other readers do."""
        found = [self._dimension_coordinate(axis, scale) for axis, scale in dimensions.scales(self._node).items()]
        self._found = {coordinate.name: coordinate for coordinate in found if coordinate}
        attributes = dict(self._metadata.attributes)
        for attribute, role in _ROLES.items():
            self._add(self._named_by(self._node, attributes, attribute), role)
        for coordinate in list(self._found.values()):
            for variable in filter(None, (coordinate, coordinate.bounds)):
                self._add_formula_terms(variable)
        self._add(companions, Role.COMPANION)
        self._add([node for node in neighbours if self._labels_one_axis(node)], Role.NEIGHBOUR)
        # One scale can serve two axes, as in a covariance matrix.
        coordinates = (*filter(None, found), *(each for each in self._found.values() if not each.is_dimension))
        return self._metadata._replace(attributes=attributes, coordinates=coordinates, unlimited=self._unlimited())

    def _unlimited(self) -> frozenset[str]:
        limits = self._node.item.maxshape if self._metadata.is_netcdf else ()
        return frozenset(
            name for name, limit in zip(self._metadata.dims, limits, strict=False) if name and limit is None
        )

    def _add_formula_terms(self, coordinate: Coordinate) -> None:
        """A term with axes of its own, as the surface pressure has for a profile of coefficients, is not ours."""
        assert isinstance(coordinate.attributes, dict)
        referrer = self._node._replace(path=f"/{coordinate.name}")
        for term in self._named_by(referrer, coordinate.attributes, "formula_terms"):
            own_axes = {axis for axis in self._axes_of(term, Role.ACCESSORY) if isinstance(axis, str)}
            if own_axes.issubset(coordinate.axes):
                self._add([term], Role.ACCESSORY)

    def _labels_one_axis(self, node: Node) -> bool:
        axes = self._axes_of(node, Role.COMPANION)
        is_characters = node.item.dtype == "S1"
        return len(axes) == 1 + is_characters and isinstance(axes[0], int)

    def _dimension_coordinate(self, axis: int, scale: h5py.Dataset) -> Coordinate | None:
        if dimensions.is_placeholder(scale) or len(scale.shape or ()) != 1:
            return None
        node = Node(self._node.owner, dimensions.scale_path(self._node.owner, scale), scale)
        coordinate = self._with_bounds(node, Role.DIMENSION, (axis,))
        return coordinate if coordinate.stored.shape == (self._shape[axis],) else None

    def _add(self, nodes: Iterable[Node], role: Role) -> None:
        for node in nodes:
            name = _name(node)
            if name not in self._found and node.path != self._node.path:
                coordinate = self._with_bounds(node, role, self._axes_of(node, role))
                # CF allows a coordinate no dimension of its own, but for the one that runs along a string.
                if (
                    role is Role.AUXILIARY
                    and coordinate.is_numeric
                    and len(coordinate.array_axes) < len(coordinate.axes)
                ):
                    coordinate = coordinate._replace(role=Role.ACCESSORY)
                self._found[name] = coordinate

    def _named_by(self, referrer: Node, attributes: dict[str, Any], attribute: str) -> Iterator[Node]:
        """Marks the attribute as a `Reference` if it leads to any variable."""
        if attribute not in attributes:
            return
        for name in references.names_in(attributes, attribute):
            for path in references.paths_for(name, referrer.path.lstrip("/")):
                node = dimensions.find_variable(self._navigator, referrer.owner.top, path, name)
                if node is not None and isinstance(node.item, h5py.Dataset) and node.item.shape is not None:
                    attributes[attribute] = references.Reference(attributes[attribute])
                    yield node
                    break

    def _axes_of(self, node: Node, role: Role) -> tuple[int | str, ...]:
        """Its axes are matched with the array's by name.

        Without names they are matched by length, from the end, unless nothing says that the two belong together.
        """
        shape = unlimited.padded_shape(node.item.shape, node)
        names = dimensions.names(node, len(shape))
        free = dict(enumerate(zip(self._metadata.dims, self._shape, strict=True)))
        axes: list[int | str] = []
        for own, (name, length) in reversed(list(enumerate(zip(names, shape, strict=True)))):
            matches = [axis for axis, dimension in free.items() if dimension == (name, length)]
            if name is None and role is Role.COMPANION:
                matches = []
            if matches:
                del free[matches[-1]]
            axes.insert(0, matches[-1] if matches else name or f"{posixpath.basename(_name(node))}_dim_{own}")
        return tuple(axes)

    def _with_bounds(self, node: Node, role: Role, axes: tuple[int | str, ...]) -> Coordinate:
        coordinate = self._variable(node, role, axes)
        assert isinstance(coordinate.attributes, dict)
        is_as_in_first_part = self._follows_along is not None and not set(self._follows_along) & set(axes)
        if is_as_in_first_part and coordinate.array_axes:
            return coordinate
        for attribute in references.BOUNDS:
            for edges in self._named_by(node, coordinate.attributes, attribute):
                rank = len(edges.item.shape)
                if rank == len(axes) + 1:
                    vertices = dimensions.names(edges, rank)[-1] or "bnds"
                    bounds = self._variable(edges, Role.ACCESSORY, (*axes, vertices))
                    if bounds.stored.shape[:-1] == coordinate.stored.shape:
                        return coordinate._replace(bounds=bounds)
        return coordinate

    def _variable(self, node: Node, role: Role, axes: tuple[int | str, ...]) -> Coordinate:
        label = f"{node.owner.file.label}:{_name(node)}"
        shape = unlimited.padded_shape(node.item.shape, node)
        attributes: Attributes = {}
        try:
            with library_errors(self._label, node.owner.file):
                attributes = attributes_of(node.item, self._wanted_attributes(role, axes))
                stored = self._stored(node, shape, label)
        except ShortageError:
            raise
        except TensorError as error:
            stored = LazyArray.unreadable(shape, error)
        return Coordinate(_name(node), role, axes, stored, attributes)

    def _wanted_attributes(self, role: Role, axes: tuple[int | str, ...]) -> Sequence[str] | None:
        """None for all."""
        if self._follows_along is None or role is Role.GRID_MAPPING:
            return None
        if role is Role.DIMENSION and axes[0] not in self._follows_along:
            return (*MEANING, *PACKING_ATTRIBUTES, "formula_terms")
        return ESSENTIAL_ATTRIBUTES

    def _stored(self, node: Node, shape: Shape, label: str) -> LazyArray:
        dataset = node.item
        is_small = prod(shape) * dataset.dtype.itemsize <= _EAGER_BYTES
        if dataset.dtype.kind not in "biuf":
            from tensorcli.formats.read.hdf5.cells import Hdf5Cells

            if not is_copyable(dataset):
                raise TensorError(f"{label}: its type cannot be copied to another file")
            stored = _lazy(Hdf5Cells(label, node), dataset.dtype)
        elif is_small and shape == dataset.shape and _is_plainly_stored(dataset):
            # A join opens thousands of these, and libhdf5 reads one sooner than a source can be set up.
            values = np.empty(shape, dataset.dtype.newbyteorder("="))
            if values.size:
                dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
            return LazyArray.of(values)
        else:
            source = unlimited.padded(stored_source(node, label, self._navigator), node)
            stored = _lazy(SourceCells(source), np.dtype(source.dtype))
        return LazyArray.of(stored.load()) if is_small else stored


def _name(node: Node) -> str:
    return node.path.lstrip("/").replace(dimensions.NAME_CLASH_PREFIX, "")


def _is_plainly_stored(dataset: h5py.Dataset) -> bool:
    """Whether libhdf5 can read it with no plugin, and from no other file."""
    properties = dataset.id.get_create_plist()
    if properties.get_layout() == h5py.h5d.VIRTUAL or properties.get_external_count():
        return False
    return not properties.get_nfilters() or not filters.need_plugins(filters.pipeline(dataset))


def _lazy(cells: Cells, dtype: NumpyType) -> LazyArray:
    def read(box: Box) -> Array:
        with closing(cells):
            values = cells.read(box)
        if dtype.hasobject:
            return np.array([text(word) for word in values.flat], object).reshape(values.shape)
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    return LazyArray(cells.shape, np.dtype(object) if dtype.hasobject else dtype.newbyteorder("="), read)


def group_attributes(file: InputFile, paths: Sequence[str]) -> Mapping[str, Attributes]:
    """Opens the file again for the attributes of these groups."""
    with closing(Navigator()) as navigator, library_errors(file.label, file):
        top = navigator.open(file.copy()).top
        groups = {path: navigator.find(top, path, file.label) for path in paths}
        return {path: attributes_of(node.item) for path, node in groups.items() if node is not None}
