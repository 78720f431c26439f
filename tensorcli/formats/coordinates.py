"""The variables that describe an array: its coordinates, with their bounds, its grid mapping and its cells' areas."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array
from tensorcli.formats.conventions.packing import packing_of
from tensorcli.formats.conventions.times import TimeBase, time_base
from tensorcli.formats.conventions.units import is_latitude_unit, is_longitude_unit
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Attributes, text_of, without


class Role(Enum):
    """The first four are CF's terms."""

    # It has one axis and that axis's name.
    DIMENSION = auto()
    # Any other that gives the cells' places: a scalar, a second one along an axis, or one over several axes.
    AUXILIARY = auto()
    GRID_MAPPING = auto()
    CELL_MEASURE = auto()
    # An auxiliary coordinate that another array of its file names for an axis that this one has too.
    NEIGHBOUR = auto()
    # Anything else that an attribute names: bounds, quality flags, or a formula's terms.
    ACCESSORY = auto()
    # A variable that nothing names, and that travels with the array because their whole file does.
    COMPANION = auto()


class Given(NamedTuple):
    """A coordinate of a DataArray, and the values that were made of it. While those stay, a result can share it."""

    key: Any
    variable: Any
    stored: LazyArray


class Coordinate(NamedTuple):
    # Its path in its file, with no leading slash.
    name: str
    role: Role
    # For each of its axes, the number of the array's axis that it runs along, or else the name of its own dimension.
    axes: tuple[int | str, ...]
    # With any packing, which `attributes` then describe.
    stored: LazyArray
    attributes: Attributes
    # The edges of its cells: they have its axes, and then one of their own.
    bounds: Coordinate | None = None
    # Whether NetCDF is to hold its text as characters, while it is an axis's own. See conventions/spelling.py.
    is_spelled: bool = False
    # Whether it is what a reduction has left of a coordinate along a reduced axis.
    is_reduced: bool = False
    given: Given | None = None

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def units(self) -> str:
        return text_of(self.attributes, "units")

    @property
    def is_dimension(self) -> bool:
        return self.role is Role.DIMENSION

    @property
    def is_cell_measure(self) -> bool:
        return self.role is Role.CELL_MEASURE

    @property
    def gives_places(self) -> bool:
        return self.role in (Role.DIMENSION, Role.AUXILIARY, Role.NEIGHBOUR)

    @property
    def is_numeric(self) -> bool:
        return self.stored.dtype.kind in "iuf"

    @property
    def is_longitude(self) -> bool:
        return self.is_numeric and (is_longitude_unit(self.units) or self._is_angle_named("longitude"))

    @property
    def is_latitude(self) -> bool:
        return self.is_numeric and (is_latitude_unit(self.units) or self._is_angle_named("latitude"))

    def _is_angle_named(self, name: str) -> bool:
        is_named_so = text_of(self.attributes, "standard_name") in (name, f"grid_{name}")
        has_usual_name = self.leaf.lower() in (name[:3], name)
        in_degrees = not self.units or self.units.lower().startswith("deg")
        return (is_named_so or has_usual_name) and in_degrees

    @property
    def time_base(self) -> TimeBase | None:
        """None unless the values are dates."""
        return time_base(self.units, text_of(self.attributes, "calendar")) if self.is_numeric else None

    @property
    def array_axes(self) -> list[int]:
        """Those of the array's axes that it runs along."""
        return [axis for axis in self.axes if isinstance(axis, int)]

    @property
    def values(self) -> LazyArray:
        """What the stored values mean: unpacked, and with characters put together as strings.

        Missing floats are NaN. Integers stay exact unless they are scaled, and so keep their fills.
        """
        stored = self.stored
        if stored.dtype.kind == "S":
            has_own_last_axis = bool(self.axes) and isinstance(self.axes[-1], str)
            return _as_text(stored, spells_words=stored.dtype.itemsize == 1 and has_own_last_axis)
        if not self.is_numeric or self.attributes.keys().isdisjoint(PACKING_ATTRIBUTES):
            return stored
        packing = packing_of(self.attributes, stored.dtype, has_default_fill=False, label=self.name)
        return stored.mapped(packing.unpacked, packing.unpacked_type)

    def with_values(self, values: LazyArray) -> Coordinate:
        """With other values, which are not packed."""
        return self._replace(stored=values, attributes=without(self.attributes, (*PACKING_ATTRIBUTES, "actual_range")))

    def with_array(self, values: Array) -> Coordinate:
        return self.with_values(LazyArray.of(values))

    def changed(self, change: Callable[[Coordinate], Coordinate]) -> Coordinate:
        """With `change` applied both to it and to its bounds."""
        return change(self)._replace(bounds=self.bounds and change(self.bounds))

    def renumbered(self, places: Mapping[int, int]) -> Coordinate:
        """`places` has the new number of each of the array's axes. Those that it lacks must have length 1, and go."""

        def renumber(variable: Coordinate) -> Coordinate:
            kept = [own for own, axis in enumerate(variable.axes) if isinstance(axis, str) or axis in places]
            axes = [variable.axes[own] for own in kept]
            return variable._replace(
                role=Role.AUXILIARY if variable.is_dimension and not kept else variable.role,
                axes=tuple(axis if isinstance(axis, str) else places[axis] for axis in axes),
                stored=variable.stored.with_unit_axes(tuple(variable.stored.shape[own] for own in kept)),
            )

        return self.changed(renumber)

    def taken(self, spans: Mapping[int, range]) -> Coordinate:
        """At these positions of some of the array's axes."""

        def take(variable: Coordinate) -> Coordinate:
            everything = tuple(map(range, variable.stored.shape))
            own = tuple(
                spans.get(axis, span) if isinstance(axis, int) else span
                for axis, span in zip(variable.axes, everything, strict=True)
            )
            if own == everything:
                return variable
            return variable._replace(
                stored=variable.stored.taken(own), attributes=without(variable.attributes, ["actual_range"])
            )

        return self.changed(take)

    def texts(self, values: Array, is_brief: bool = False) -> list[str]:
        """Some of its `values` as people read them, in C order: dates in ISO form, and numbers that read back exactly.

        `is_brief` is for a glance: it rounds numbers to six digits, and leaves out times of day that are zero.
        """
        if base := self.time_base:
            return base.texts(values.ravel(), is_brief)
        if is_brief and values.dtype.kind == "f":
            return [f"{value:.6g}" for value in values.ravel()]
        return [str(value) for value in values.ravel()]

    def ends(self) -> Array:
        """Its first and last value if it is sorted or text, and else its least and greatest. Empty if it is empty."""
        values = self.values
        if values.size and len(values.shape) <= 1:
            line = values.load().ravel()
            if not self.is_numeric or (line[1:] <= line[:-1]).all():
                return line[[0, -1]]
        extremes = [end.reduce(values.read(box), None) for box in values.portions() for end in (np.fmin, np.fmax)]
        return np.array([end.reduce(extremes) for end in (np.fmin, np.fmax)] if extremes else [], values.dtype)

    def extent(self, of_bounds: bool = False) -> str:
        """As in "85 to -85 degrees_north". `of_bounds` measures to the cells' edges, if it has those."""
        measured = self.bounds if of_bounds and self.bounds else self
        ends = " to ".join(dict.fromkeys(self.texts(measured.ends(), is_brief=True))) or "empty"
        return ends if self.time_base or self.units in ("", "1") else f"{ends} {self.units}"


def _as_text(stored: LazyArray, spells_words: bool) -> LazyArray:
    """`spells_words` is for NetCDF's arrays of characters, whose last axis runs along each string."""
    if spells_words:
        characters = stored
        length = stored.shape[-1]
        word_type = np.dtype(f"S{max(length, 1)}")
        stored = LazyArray(
            stored.shape[:-1],
            word_type,
            lambda box: np.ascontiguousarray(characters.read((*box, range(length)))).view(word_type)[..., 0],
        )
    return stored.mapped(lambda words: np.char.rstrip(np.char.decode(words, "utf-8", "replace")), np.dtype(object))
