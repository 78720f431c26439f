"""Names the dimensions and coordinates of results that share a file.

Results share a coordinate if it is the same for both. Otherwise the later one is named `lat_2`, and so on.
"""

import posixpath
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

from tensorcli.formats.conventions import references
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.metadata import Attributes, text_of
from tensorcli.formats.read.agreement import agree
from tensorcli.formats.sink import COPY, Result
from tensorcli.formats.write.destinations import Destination

# An axis's coordinate is written with its dimension, and a neighbour by the array that names it.
_UNWRITTEN = (Role.DIMENSION, Role.NEIGHBOUR)
# The first version of CF that allows unsigned and 64-bit integers.
_CONVENTIONS = "CF-1.9"


class Occupant(NamedTuple):
    """What a path in the file is used for. With none of these fields it is something else, such as a result."""

    # If it is a dimension.
    length: int | None = None
    coordinate: Coordinate | None = None
    # The paths of the coordinate's dimensions, unless it is one itself.
    dims: tuple[str, ...] = ()


class Dimension(NamedTuple):
    path: str
    length: int
    is_unlimited: bool


class Variable(NamedTuple):
    """A coordinate as it is to be written."""

    path: str
    dims: tuple[str, ...]
    coordinate: Coordinate
    attributes: dict[str, Any]

    @property
    def is_dimension(self) -> bool:
        return self.dims == (self.path,)


class Placement(NamedTuple):
    """One result's part of the file. Paths have no leading slash."""

    dims: tuple[str, ...]
    attributes: dict[str, Any]
    # What the file does not have yet. A dimension's coordinate comes before any variable that uses the dimension.
    new_dimensions: list[Dimension]
    new_variables: list[Variable]


class Namespace:
    def __init__(
        self, destinations: Collection[Destination], existing: Callable[[str], Occupant | None] = lambda path: None
    ) -> None:
        """`destinations` are those of all the results to come, and `existing` tells what the file held beforehand."""
        results = {destination.path for destination in destinations}
        self.results = results
        self.axis_names = {name for destination in destinations for name in destination.dims}
        self.occupants: dict[str, Occupant] = {}
        self._existing = existing
        groups = {path[:end] for path in results for end, letter in enumerate(path) if letter == "/"}
        self._taken = self.results | groups
        # The results that can stand in for their arrays where another variable names those, as a formula's term.
        self.stand_ins = {each.path for each in destinations if each.op in (COPY, "mean", "avg")}

    def occupant(self, path: str) -> Occupant | None:
        if path in self.occupants:
            return self.occupants[path]
        return Occupant() if path in self._taken else self._existing(path)

    def claim(self, path: str, length: int) -> str:
        """A free path like this one, for a new dimension."""
        free = next(each for each in _numbered(path) if self.occupant(each) is None)
        self.occupants[free] = Occupant(length)
        return free

    def place(self, destination: Destination, result: Result, may_be_dimension: bool = False) -> Placement:
        """`may_be_dimension` lets a result with one axis, and that axis's name, be the axis's coordinate."""
        return _Placer(self, destination, result).placement(may_be_dimension)


class _Placer:
    def __init__(self, namespace: Namespace, destination: Destination, result: Result) -> None:
        self._namespace = namespace
        self._path = destination.path
        self._result = result
        self._root = destination.root if destination.keeps_path else None
        self._folder = posixpath.dirname(self._path)
        self._dims: list[str] = []
        self._new_dimensions: list[Dimension] = []
        self._new: list[tuple[str, tuple[str, ...], Coordinate]] = []
        self._bounds_names: dict[str, str] = {}
        # By the names that they had in the input.
        self._names = {leaf: leaf for leaf in map(posixpath.basename, namespace.stand_ins)}

    def placement(self, may_be_dimension: bool) -> Placement:
        metadata = self._result.metadata
        for axis, (name, length) in enumerate(zip(metadata.dims, self._result.shape, strict=True)):
            if may_be_dimension and metadata.dims == (posixpath.basename(self._path),):
                self._dims.append(self._claim_dimension(self._path, length, None))
            else:
                self._dims.append(self._dimension(name or f"dim_{axis}", length, metadata.dimension_coordinate(axis)))
        others = [coordinate for coordinate in metadata.coordinates if coordinate.role not in _UNWRITTEN]
        # A companion that is a dimension's coordinate must have its name before others ask for that dimension.
        others.sort(key=lambda coordinate: coordinate.axes != (coordinate.leaf,))
        auxiliary = []
        for coordinate in others:
            if coordinate.role is Role.ACCESSORY and self._home(coordinate, coordinate.leaf) in self._namespace.results:
                continue
            name = posixpath.basename(self._variable(coordinate))
            if coordinate.role is Role.AUXILIARY:
                auxiliary.append(name)

        attributes = references.renamed(metadata.attributes, self._names)
        if auxiliary:
            attributes["coordinates"] = " ".join(auxiliary)
        variables = [Variable(path, dims, each, self._attributes_of(path, each)) for path, dims, each in self._new]
        return Placement(tuple(self._dims), attributes, self._new_dimensions, variables)

    def _attributes_of(self, path: str, coordinate: Coordinate) -> dict[str, Any]:
        attributes = references.renamed(coordinate.attributes, self._names)
        if path in self._bounds_names:
            attributes["climatology" if "climatology" in coordinate.attributes else "bounds"] = self._bounds_names[path]
        return attributes

    def _home(self, coordinate: Coordinate | None, name: str) -> str:
        """Its old group if the result has kept its own and can see that one, and else the result's."""
        if coordinate is not None and self._root is not None:
            folder = posixpath.join(self._root, posixpath.dirname(coordinate.name)).strip("/")
            # A companion that uses none of the result's dimensions need not be in sight of it.
            is_free = coordinate.role is Role.COMPANION and not coordinate.array_axes
            if is_free or not folder or f"{self._folder}/".startswith(f"{folder}/"):
                return posixpath.join(folder, name)
        return posixpath.join(self._folder, name)

    def _dimension(self, name: str, length: int, coordinate: Coordinate | None, owner: str | None = None) -> str:
        """`owner` is the path of the variable whose own dimension this is. It shares any of its name and length."""
        takes_any = owner is not None

        def serves(occupant: Occupant) -> bool:
            return occupant.length == length and (takes_any or _is_same(occupant.coordinate, coordinate))

        # A slash would make a group of it.
        name = name.replace("/", "_")
        if coordinate is None:
            nearest = next(
                (path for path in references.paths_for(name, owner or self._path) if self._namespace.occupant(path)),
                None,
            )
            if nearest is not None and serves(self._namespace.occupant(nearest) or Occupant()):
                return nearest
        home = self._home(coordinate, name) if owner is None else posixpath.join(posixpath.dirname(owner), name)
        for path in _numbered(home):
            occupant = self._namespace.occupant(path)
            if occupant is None:
                self._claim_dimension(path, length, coordinate, name)
            elif not serves(occupant):
                continue
            self._names[name] = posixpath.basename(path)
            return path
        raise AssertionError("there is always another number")

    def _claim_dimension(self, path: str, length: int, coordinate: Coordinate | None, name: str = "") -> str:
        if path not in self._namespace.occupants:
            self._namespace.occupants[path] = Occupant(length, coordinate)
            self._new_dimensions.append(Dimension(path, length, name in self._result.metadata.unlimited))
            if coordinate is not None:
                self._add(path, (path,), coordinate)
        return path

    def _variable(self, coordinate: Coordinate, leading_dims: tuple[str, ...] = (), home: str | None = None) -> str:
        """Bounds are given the dimensions of their coordinate as `leading_dims`, and a `home` beside it."""
        shape = coordinate.stored.shape
        if coordinate.axes == (coordinate.leaf,):
            return self._dimension(coordinate.leaf, shape[0], coordinate)
        home = home or self._home(coordinate, coordinate.leaf)
        dims = leading_dims + tuple(
            self._dims[axis] if isinstance(axis, int) else self._dimension(axis, length, None, owner=home)
            for axis, length in list(zip(coordinate.axes, shape, strict=True))[len(leading_dims) :]
        )
        for path in _numbered(home):
            occupant = self._namespace.occupant(path)
            # Another result's axis has the better right to a name than a scalar that is left of this one's.
            if occupant is None and posixpath.basename(path) not in self._namespace.axis_names:
                self._namespace.occupants[path] = Occupant(None, coordinate, dims)
                self._add(path, dims, coordinate)
            elif not (occupant and occupant.dims == dims and _is_same(occupant.coordinate, coordinate)):
                continue
            self._names[coordinate.leaf] = posixpath.basename(path)
            return path
        raise AssertionError("there is always another number")

    def _add(self, path: str, dims: tuple[str, ...], coordinate: Coordinate) -> None:
        self._new.append((path, dims, coordinate))
        if coordinate.bounds is not None:
            beside = posixpath.join(posixpath.dirname(path), coordinate.bounds.leaf)
            self._bounds_names[path] = posixpath.basename(self._variable(coordinate.bounds, dims, beside))


def groups_of(destination: Destination, result: Result) -> dict[str, Attributes]:
    """The attributes that the groups of the result's input bring, by the paths that those groups have here."""
    if destination.root is None:
        return {}
    by_group = result.metadata.file_attributes()
    if not destination.keeps_path:
        by_group = {"": by_group.get("", {})}
    return {posixpath.join(destination.root, path).strip("/"): each for path, each in by_group.items()}


class GroupDescriptions:
    """The attributes of a new CF file and of its groups. Those of the file come from the first result's file."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._described: set[str] = set()

    def new_ones(self, destination: Destination, result: Result) -> dict[str, Attributes]:
        """Those that no earlier result has brought, by their paths."""
        groups = groups_of(destination, result)
        if not self._described:
            groups = {"": result.metadata.file_attributes().get("", {})} | groups
            groups[""] = self._with_history(groups[""])
        new = {path: attributes for path, attributes in groups.items() if path not in self._described}
        self._described.update(new)
        return new

    def _with_history(self, attributes: Attributes) -> Attributes:
        """The newest line comes first, as NCO and CDO have it."""
        line = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}: {self._command}"
        earlier = attributes.get("history")
        lines = earlier if isinstance(earlier, list) else [text_of(attributes, "history")]
        return {"Conventions": _CONVENTIONS, **attributes, "history": "\n".join(filter(None, [line, *lines]))}


def _numbered(path: str) -> Iterator[str]:
    yield path
    yield from (f"{path}_{number}" for number in count(2))


def _is_same(one: Coordinate | None, other: Coordinate | None) -> bool:
    if one is None or other is None:
        return one is other
    means_the_same = all(text_of(one.attributes, name) == text_of(other.attributes, name) for name in MEANING)
    if not means_the_same or one.stored.shape != other.stored.shape or not agree(one._replace(axes=other.axes), other):
        return False
    # The corners of a 2-D grid follow from its centres, and take four times as long to read.
    return (one.bounds is None) == (other.bounds is None) and (len(other.axes) > 1 or _has_same_edges(one, other))


def _has_same_edges(one: Coordinate, other: Coordinate) -> bool:
    """Bounds take their meaning from their coordinate, which decides how far apart two dates may be."""
    if one.bounds is None or other.bounds is None:
        return True
    meaning = {name: value for name, value in other.attributes.items() if name in MEANING}
    ours, theirs = (
        each._replace(axes=other.bounds.axes, attributes={**each.attributes, **meaning})
        for each in (one.bounds, other.bounds)
    )
    return ours.stored.shape == theirs.stored.shape and agree(ours, theirs)
