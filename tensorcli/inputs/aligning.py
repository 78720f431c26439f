"""Puts the parts of a join in the order of their coordinates, and checks that they belong together."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from tensorcli.engine.elementwise import for_numpy
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.conventions.units import unlike_meanings
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.agreement import agree, counterpart, on_base_of, tolerance, unlike_parameters, unlike_units
from tensorcli.formats.read.views import described
from tensorcli.formats.source import Source

_AS_GIVEN = "--as-given joins them regardless"


def ordering_coordinate(metadata: Metadata, axis: int) -> Coordinate | None:
    """It must have units: a bare counter may restart in each file."""
    coordinate = metadata.main_coordinate(axis)
    return coordinate if coordinate is not None and coordinate.is_numeric and coordinate.units else None


def aligned(sources: Sequence[Source], axis: int | None) -> Sequence[Source]:
    """For a join along `axis`, or along a new axis if that is None. Their shapes must fit such a join."""
    with_meaning = next((source for source in sources if source.metadata.units), sources[0])
    for source in sources:
        if unlike := unlike_meanings(with_meaning.metadata.attributes, source.metadata.attributes):
            raise _refusal(with_meaning, source, f"they have the {unlike[0]}")
    # The grid is that of the first file as typed, so that it is the same for arrays that lack the joined axis.
    first = next((source for source in sources if source.metadata.coordinates), sources[0])
    sources = [source if source is first else on_grid_of(first, source, axis, _refusal) for source in sources]
    return sources if axis is None else _in_order(sources, axis)


def with_scalar_as_axis(source: Source, name: str) -> Source:
    """If `name` is a scalar coordinate, such as the time of a mean, it becomes a first axis to join along."""
    scalar = next((each for each in source.metadata.coordinates if each.leaf == name and not each.axes), None)
    if scalar is None or name in source.dims:
        return source
    source = read.sliced(source, (None,))
    along = scalar.changed(lambda each: each._replace(axes=(0, *each.axes), stored=each.stored.repeated(1)))
    others = [each for each in source.metadata.coordinates if each.name != scalar.name]
    coordinates = (along._replace(role=Role.DIMENSION), *others)
    return described(source, source.metadata._replace(dims=(name, *source.dims[1:]), coordinates=coordinates))


def only_one_of(sources: Sequence[Source], axis: int | str | None) -> Source:
    """For an array that lacks the joined axis, such as the height of the ground, which each file repeats."""
    first = sources[0]
    ours = _values(first)
    for source in aligned(sources, None)[1:]:
        theirs = _values(source)
        if not all(np.array_equal(ours.read(box), theirs.read(box), equal_nan=True) for box in ours.portions()):
            raise TensorError(
                f"{first.label} and {source.label} differ, and have no axis {axis!r} to be joined along. "
                "Name the other arrays with --dataset, or give --as-given to take the first"
            )
        source.close()
    first.close()
    return first


def _values(source: Source) -> LazyArray:
    return LazyArray(source.shape, np.dtype(source.dtype.in_numpy), lambda box: for_numpy(source.read(box, 1)))


def on_grid_of(
    first: Source,
    source: Source,
    joined_axis: int | None,
    refusal: Callable[[Source, Source, str], TensorError],
) -> Source:
    """`source`, with any axis turned round that runs against that of `first`. Raises if the coordinates differ."""
    # The axes' own coordinates come first, so any turning is done before the others are compared.
    for coordinate in first.metadata.coordinates:
        other = counterpart(coordinate, source.metadata.coordinates)
        if other is not None and coordinate.role is Role.GRID_MAPPING and not agree(coordinate, other):
            raise refusal(
                first, source, f"their grid mappings differ in {', '.join(unlike_parameters(coordinate, other))}"
            )
        if other is None or not coordinate.gives_places:
            continue
        if unlike := unlike_units(coordinate, other):
            raise refusal(first, source, f"their {coordinate.leaf} has the {unlike}")
        # Scalars are what tells the layers of a stack apart, and a file's date may be one in any join.
        may_differ = not coordinate.array_axes and (joined_axis is None or coordinate.time_base is not None)
        if joined_axis in coordinate.axes or may_differ or agree(coordinate, other):
            continue
        if coordinate.is_dimension:
            [axis] = coordinate.array_axes
            turned = _turned(source, axis)
            turned_coordinate = turned.metadata.dimension_coordinate(axis)
            if turned_coordinate is not None and agree(coordinate, turned_coordinate):
                source = turned
                continue
        raise refusal(first, source, f"their {coordinate.leaf} differs: {coordinate.extent()}, and {other.extent()}")
    return source


def facing(first: Source, source: Source) -> Source:
    """`source`, with each axis turned round whose coordinate is that of `first` in reverse. Nothing is refused."""
    if len(source.shape) > len(first.shape):
        return source
    for axis in range(len(source.shape)):
        own = source.metadata.dimension_coordinate(axis)
        other = first.metadata.dimension_coordinate(axis + len(first.shape) - len(source.shape))
        if own is None or other is None or source.shape[axis] < 2:
            continue
        wanted = other._replace(axes=own.axes)
        if not agree(wanted, own) and agree(wanted, own.taken({axis: range(source.shape[axis])[::-1]})):
            source = _turned(source, axis)
    return source


def _turned(source: Source, axis: int) -> Source:
    return read.sliced(source, (*[slice(None)] * axis, slice(None, None, -1)))


def _in_order(sources: Sequence[Source], axis: int) -> Sequence[Source]:
    """They run the way that the first one with two positions does."""
    found = [ordering_coordinate(source.metadata, axis) for source in sources]
    coordinates = [coordinate for coordinate in found if coordinate is not None]
    if len(coordinates) < len(sources):
        return sources
    first = coordinates[0]
    places = []
    for source, coordinate in zip(sources, coordinates, strict=True):
        if unlike := unlike_units(first, coordinate):
            raise _refusal(sources[0], source, f"their {first.leaf} has the {unlike}")
        places.append(on_base_of(first, coordinate).values.load())
        if not np.isfinite(places[-1]).all():
            raise TensorError(f"{source.label}: its {first.leaf} has missing values, so it has no order. {_AS_GIVEN}")

    filled = [number for number, values in enumerate(places) if values.size]
    filled.sort(key=lambda number: places[number].min())
    for earlier, later in pairwise(filled):
        ends = np.array([places[earlier].max(), places[later].min()])
        slack = min(tolerance(places[number]) if places[number].size > 1 else 0 for number in (earlier, later))
        if ends[1] <= ends[0] or ends[1] - ends[0] <= slack:
            extents = f"{coordinates[earlier].extent()}, and {coordinates[later].extent()}"
            raise _refusal(sources[earlier], sources[later], f"they overlap in {first.leaf}: {extents}")

    falls = {number: places[number][0] > places[number][-1] for number in sorted(filled) if places[number].size > 1}
    is_falling = next(iter(falls.values()), False)
    order = filled[::-1] if is_falling else filled
    ordered = [
        _turned(sources[each], axis) if falls.get(each, is_falling) != is_falling else sources[each] for each in order
    ]
    return ordered + [source for source in sources if not source.shape[axis]]


def _refusal(first: Source, other: Source, cause: str) -> TensorError:
    return TensorError(f"cannot join {first.label} and {other.label}: {cause}. {_AS_GIVEN}")
