"""Finds the variables that describe an array in any format, through its axes and its CF attributes."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any, Protocol

from tensorcli.arrays import Dims, NumpyType, Shape
from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.conventions import references
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Attributes, Metadata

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


class Variable(Protocol):
    """A named array of any type."""

    @property
    def name(self) -> str:
        """Its path in its file, with no leading slash."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dims(self) -> Dims: ...

    @property
    def is_characters(self) -> bool:
        """Whether each value is one byte of text."""

    def attributes(self, wanted: Iterable[str] | None = None) -> dict[str, Any]:
        """A new dictionary of those that are wanted, or else of all."""

    def scales(self) -> Mapping[int, Variable]:
        """The variable of one axis that labels each of its axes, if there is one."""

    def find(self, path: str) -> Variable | None:
        """Another variable of its file."""

    def values(self) -> LazyArray:
        """As they are stored, but in this machine's byte order. They can still be read once the file is closed."""


def is_small(shape: Shape, dtype: NumpyType) -> bool:
    return prod(shape) * dtype.itemsize <= _EAGER_BYTES


class CoordinateFinder:
    """For `array`, which is read in this shape and has this metadata. `follows_along` is as in `Decoding`."""

    def __init__(
        self, array: Variable, shape: Shape, metadata: Metadata, follows_along: tuple[int, ...] | None
    ) -> None:
        self._array = array
        self._shape = shape
        self._metadata = metadata
        self._follows_along = follows_along
        self._found: dict[str, Coordinate] = {}

    def described(self, companions: Iterable[Variable], neighbours: Iterable[Variable]) -> Metadata:
        """The metadata with its coordinates. A name that leads nowhere is passed over, as other readers do."""
        found = [self._dimension_coordinate(axis, scale) for axis, scale in self._array.scales().items()]
        self._found = {coordinate.name: coordinate for coordinate in found if coordinate}
        attributes = dict(self._metadata.attributes)
        for attribute, role in _ROLES.items():
            self._add(self._named_by(self._array, self._array.name, attributes, attribute), role)
        for coordinate in list(self._found.values()):
            for variable in filter(None, (coordinate, coordinate.bounds)):
                self._add_formula_terms(variable)
        self._add(companions, Role.COMPANION)
        self._add(filter(self._labels_one_axis, neighbours), Role.NEIGHBOUR)
        # One scale can serve two axes, as in a covariance matrix.
        coordinates = (*filter(None, found), *(each for each in self._found.values() if not each.is_dimension))
        return self._metadata._replace(attributes=attributes, coordinates=coordinates)

    def _add_formula_terms(self, coordinate: Coordinate) -> None:
        """A term with axes of its own, as the surface pressure has for a profile of coefficients, is not ours."""
        assert isinstance(coordinate.attributes, dict)
        for term in self._named_by(self._array, coordinate.name, coordinate.attributes, "formula_terms"):
            own_axes = {axis for axis in self._axes_of(term, Role.ACCESSORY) if isinstance(axis, str)}
            if own_axes.issubset(coordinate.axes):
                self._add([term], Role.ACCESSORY)

    def _labels_one_axis(self, variable: Variable) -> bool:
        axes = self._axes_of(variable, Role.COMPANION)
        return len(axes) == 1 + variable.is_characters and isinstance(axes[0], int)

    def _dimension_coordinate(self, axis: int, scale: Variable) -> Coordinate | None:
        coordinate = self._with_bounds(scale, Role.DIMENSION, (axis,))
        return coordinate if coordinate.stored.shape == (self._shape[axis],) else None

    def _add(self, variables: Iterable[Variable], role: Role) -> None:
        for variable in variables:
            if variable.name not in self._found and variable.name != self._array.name:
                coordinate = self._with_bounds(variable, role, self._axes_of(variable, role))
                # CF allows a coordinate no dimension of its own, but for the one that runs along a string.
                if (
                    role is Role.AUXILIARY
                    and coordinate.is_numeric
                    and len(coordinate.array_axes) < len(coordinate.axes)
                ):
                    coordinate = coordinate._replace(role=Role.ACCESSORY)
                self._found[variable.name] = coordinate

    @staticmethod
    def _named_by(near: Variable, referrer: str, attributes: dict[str, Any], attribute: str) -> Iterator[Variable]:
        """`attributes` are those of the variable at `referrer`, in the file of `near`.

        It marks the attribute as a `Reference` if that leads to any variable.
        """
        if attribute not in attributes:
            return
        for name in references.names_in(attributes, attribute):
            for path in references.paths_for(name, referrer):
                if (variable := near.find(path)) is not None:
                    attributes[attribute] = references.Reference(attributes[attribute])
                    yield variable
                    break

    def _axes_of(self, variable: Variable, role: Role) -> tuple[int | str, ...]:
        """Its axes are matched with the array's by name.

        Without names they are matched by length, from the end, unless nothing says that the two belong together.
        """
        free = dict(enumerate(zip(self._metadata.dims, self._shape, strict=True)))
        axes: list[int | str] = []
        for own, (name, length) in reversed(list(enumerate(zip(variable.dims, variable.shape, strict=True)))):
            matches = [axis for axis, dimension in free.items() if dimension == (name, length)]
            if name is None and role is Role.COMPANION:
                matches = []
            if matches:
                del free[matches[-1]]
            axes.insert(0, matches[-1] if matches else name or f"{posixpath.basename(variable.name)}_dim_{own}")
        return tuple(axes)

    def _with_bounds(self, variable: Variable, role: Role, axes: tuple[int | str, ...]) -> Coordinate:
        coordinate = self._coordinate(variable, role, axes)
        assert isinstance(coordinate.attributes, dict)
        is_as_in_first_part = self._follows_along is not None and not set(self._follows_along) & set(axes)
        if is_as_in_first_part and coordinate.array_axes:
            return coordinate
        for attribute in references.BOUNDS:
            for edges in self._named_by(variable, variable.name, coordinate.attributes, attribute):
                if len(edges.shape) == len(axes) + 1:
                    bounds = self._coordinate(edges, Role.ACCESSORY, (*axes, edges.dims[-1] or "bnds"))
                    if bounds.stored.shape[:-1] == coordinate.stored.shape:
                        return coordinate._replace(bounds=bounds)
        return coordinate

    def _coordinate(self, variable: Variable, role: Role, axes: tuple[int | str, ...]) -> Coordinate:
        attributes: Attributes = {}
        try:
            attributes = variable.attributes(self._wanted_attributes(role, axes))
            stored = variable.values()
            if is_small(stored.shape, stored.dtype):
                stored = LazyArray.of(stored.load())
        except ShortageError:
            raise
        except TensorError as error:
            stored = LazyArray.unreadable(variable.shape, error)
        return Coordinate(variable.name, role, axes, stored, attributes)

    def _wanted_attributes(self, role: Role, axes: tuple[int | str, ...]) -> Sequence[str] | None:
        """None for all."""
        if self._follows_along is None or role is Role.GRID_MAPPING:
            return None
        if role is Role.DIMENSION and axes[0] not in self._follows_along:
            return (*MEANING, *PACKING_ATTRIBUTES, "formula_terms")
        return ESSENTIAL_ATTRIBUTES
