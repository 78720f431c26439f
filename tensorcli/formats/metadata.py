"""What is known about an array besides its values. Sources, views and results share this one description."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.arrays import Dims, inverse

if TYPE_CHECKING:
    from tensorcli.formats.coordinates import Coordinate

# A value is a `str`, a list of them, or a NumPy number or array. It is None if no other file could hold it.
Attributes = Mapping[str, Any]
# The attributes that say how stored values are decoded. They are untrue of the values that decoding gives.
FILL_ATTRIBUTES = ("_FillValue", "missing_value")
PACKING_ATTRIBUTES = (
    *FILL_ATTRIBUTES,
    "valid_range",
    "valid_min",
    "valid_max",
    "scale_factor",
    "add_offset",
    "_Unsigned",
)
# From the Attribute Convention for Data Discovery.
_EXTENT_PREFIXES = ("time_coverage_", "geospatial_")


def text_of(attributes: Attributes, name: str) -> str:
    """A text attribute without padding; empty if there is none."""
    value = attributes.get(name)
    return value.strip("\0 ") if isinstance(value, str) else ""


def has_scaling(attributes: Attributes) -> bool:
    """Whether the stored values must be scaled or shifted before they mean what the units say."""
    return "scale_factor" in attributes or "add_offset" in attributes


def as_identifier(op: str) -> str:
    """An op's name where only letters, digits and underscores may stand, as in CF and Python: p99.9 becomes p99_9."""
    return "".join(letter if letter.isalnum() else "_" for letter in op)


def without(attributes: Attributes, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in names}


class Metadata(NamedTuple):
    """It always describes the values as they are given: decoding them takes the packing out of `attributes`.

    Unless an array is opened with `Decoding.labelled`, it has only its names and the attributes that decoding needs.
    """

    dims: Dims
    # The array's path in its file, with no leading slash. None if the file is one array.
    name: str | None = None
    attributes: Attributes = {}  # noqa: RUF012
    coordinates: tuple[Coordinate, ...] = ()
    # The names of the dimensions that NetCDF tools may append to.
    unlimited: frozenset[str] = frozenset()
    # Reads the attributes of the groups around the array, by their paths. The file's own are under "".
    group_attributes: Callable[[], Mapping[str, Attributes]] = dict
    # Whether it comes from a NetCDF file.
    is_netcdf: bool = False
    # Whether cells that hold NetCDF's default fill for their type are missing, unless `_FillValue` gives another.
    has_default_fill: bool = False
    # Whether it is all of one stored array, so that what the file says of its extent still holds.
    is_whole: bool = True
    # Whether it was read with `Decoding.follows_along`, and so lacks most attributes.
    is_abridged: bool = False
    # The `xarray.DataArray` that it comes from, if any. The values of one are never decoded.
    data_array: Any = None

    @property
    def units(self) -> str:
        return text_of(self.attributes, "units")

    @property
    def leaf(self) -> str | None:
        """The name without the groups before it."""
        return self.name and self.name.rpartition("/")[2]

    def file_attributes(self) -> Mapping[str, Attributes]:
        """`group_attributes`, without those that state an extent which the array no longer has."""
        groups = self.group_attributes()
        if self.is_whole:
            return groups
        return {
            path: {name: value for name, value in attributes.items() if not name.startswith(_EXTENT_PREFIXES)}
            for path, attributes in groups.items()
        }

    def has_axis_or_coordinate(self, name: str) -> bool:
        return name in self.dims or any(each.leaf == name and each.gives_places for each in self.coordinates)

    def dimension_coordinate(self, axis: int) -> Coordinate | None:
        return next((each for each in self.coordinates if each.is_dimension and each.axes == (axis,)), None)

    def main_coordinate(self, axis: int) -> Coordinate | None:
        """The one that best says where each position is.

        That is the axis's own, unless it is a bare counter with dates beside it, as ocean models write. An axis with
        neither may have names, as stations do.
        """
        own = self.dimension_coordinate(axis)
        if own is not None and own.units:
            return own
        along = [each for each in self.coordinates if each.gives_places and each.array_axes == [axis]]
        # A forecast's reference time is a date too, but need not rise.
        dates = [each for each in along if each.time_base and each.attributes.get("standard_name", "time") == "time"]
        names = [each for each in along if not each.is_numeric]
        return next(iter(dates), own or next(iter(names), None))

    def indexed(self, spans: Sequence[range], axes: Sequence[int | None]) -> Metadata:
        """For a slice. `spans` are the positions that it takes of each axis, and `axes` those that it shows.

        None among `axes` is a new axis. The coordinate of an axis that is not shown becomes a scalar.
        """
        places = {axis: place for place, axis in enumerate(axes) if axis is not None}
        return self._replace(
            dims=tuple(None if axis is None else self.dims[axis] for axis in axes),
            attributes=without(self.attributes, ["actual_range"]),
            coordinates=tuple(each.taken(dict(enumerate(spans))).renumbered(places) for each in self.coordinates),
            is_whole=False,
        )

    def transposed(self, axes: Sequence[int]) -> Metadata:
        places = dict(enumerate(inverse(axes)))
        return self._replace(
            dims=tuple(self.dims[axis] for axis in axes),
            coordinates=tuple(coordinate.renumbered(places) for coordinate in self.coordinates),
        )
