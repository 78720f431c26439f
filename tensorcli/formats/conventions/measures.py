"""How large each cell of an array is, in area and in time, from its coordinates."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array
from tensorcli.errors import TensorError
from tensorcli.formats.conventions.times import TimeBase
from tensorcli.formats.coordinates import Coordinate
from tensorcli.formats.metadata import Metadata, text_of

# In metres, as in CDO.
EARTH_RADIUS = 6_371_000
_DAY = 86_400
# Steps of this many days are from one month to the next, wherever in its month each date lies.
_MONTHLY_DAYS = (27, 32)
_UNEVENNESS = 1e-3


class Factor(NamedTuple):
    """A measure is the product of these."""

    # Those of the array that the values run along.
    axes: list[int]
    values: Array


class Measure(NamedTuple):
    factors: list[Factor]
    units: str


def _floats(coordinate: Coordinate) -> Array:
    return coordinate.values.load().astype(np.float64)


def area(metadata: Metadata, label: str) -> Measure:
    """From `cell_measures`, or else on a sphere from the latitudes and longitudes."""
    words = text_of(metadata.attributes, "cell_measures").replace(":", ": ").split()
    names = [name.rpartition("/")[2] for word, name in pairwise(words) if word == "area:"]
    for each in metadata.coordinates:
        if each.is_cell_measure and each.leaf in names and len(each.array_axes) == len(each.axes):
            return Measure([Factor(each.array_axes, each.values.load())], each.units)

    # Those of a rotated grid run along one axis each, and measure it as well as the true ones.
    places = sorted((each for each in metadata.coordinates if each.gives_places), key=lambda each: len(each.axes))
    latitude = next((each for each in places if each.is_latitude and each.axes), None)
    longitude = next((each for each in places if each.is_longitude and each.axes), None)
    if latitude is None:
        raise TensorError(f"{label}: --weights area needs latitudes or cell_measures; give the areas as a file instead")
    if len(latitude.axes) > 1 or (longitude is not None and longitude.axes == latitude.axes):
        if longitude is None or latitude.bounds is None or longitude.bounds is None:
            raise TensorError(
                f"{label}: its grid is not regular, and has no cell_measures or corners to take areas from; "
                "give the areas as a file, as in --weights areas.nc"
            )
        corners = np.radians(_floats(latitude.bounds)), np.radians(_floats(longitude.bounds))
        return Measure([Factor(latitude.array_axes, _solid_angles(*corners) * EARTH_RADIUS**2)], "m2")

    sines = np.sin(np.radians(np.clip(_edges(latitude, _floats(latitude), label), -90, 90)))
    bands = Factor(latitude.array_axes, np.abs(sines[:, 1] - sines[:, 0]) * EARTH_RADIUS**2)
    if longitude is None or len(longitude.axes) > 1 or (longitude.stored.size == 1 and longitude.bounds is None):
        return Measure([bands._replace(values=bands.values * 2 * np.pi)], "m2")
    edges = _edges(longitude, np.unwrap(_floats(longitude), period=360), label)
    widths = np.abs(edges[:, 1] - edges[:, 0])
    # A cell over the date line may have bounds such as 359 and 1.
    widths = np.where((widths > 180) & (len(widths) > 1), 360 - widths, widths)
    return Measure([bands, Factor(longitude.array_axes, np.radians(widths))], "m2")


def _edges(coordinate: Coordinate, centres: Array, label: str) -> Array:
    """Two for each cell: its bounds, or else the places halfway to its neighbours."""
    if coordinate.bounds is not None and coordinate.bounds.stored.shape[-1] == 2:
        return _floats(coordinate.bounds)
    if len(centres) < 2:
        return centres[:, None] + [-0.5, 0.5]
    steps = np.diff(centres)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise TensorError(f"{label}: its {coordinate.leaf} is not sorted and has no bounds, so its cells have no size")
    edges = np.concatenate([centres[:1] - steps[0] / 2, centres[:-1] + steps / 2, centres[-1:] + steps[-1] / 2])
    return np.stack([edges[:-1], edges[1:]], axis=1)


def _solid_angles(latitudes: Array, longitudes: Array) -> Array:
    """Of polygons whose corners run along the last axis: a fan of triangles, by Van Oosterom and Strackee."""
    parts = np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)
    a, *others = np.moveaxis(np.stack(parts, axis=-1), -2, 0)
    total = np.zeros(latitudes.shape[:-1])
    for b, c in pairwise(others):
        volume = (a * np.cross(b - a, c - a)).sum(axis=-1)
        total += 2 * np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(axis=-1))
    return np.abs(total)


def duration(metadata: Metadata, label: str) -> Measure:
    """From the bounds, or else the lengths of months, or else an even step."""
    along_axes = (metadata.main_coordinate(axis) for axis in range(len(metadata.dims)))
    time = next((each for each in along_axes if each is not None and each.time_base), None)
    if time is None or time.time_base is None:
        raise TensorError(f"{label}: --weights time needs an axis of dates, and it has none")
    base = time.time_base
    seconds_per_unit = float(1 / base.second)
    if time.bounds is not None and "climatology" not in time.attributes:
        edges = time.bounds.values.load()
        lengths = np.abs((edges[:, -1] - edges[:, 0]).astype(np.float64)) * seconds_per_unit
        # Some programs give both bounds the date itself.
        if lengths.any():
            return Measure([Factor(time.array_axes, lengths)], "s")

    numbers = time.values.load()
    steps = np.abs(np.diff(numbers).astype(np.float64)) * seconds_per_unit
    is_coarse = not steps.size or steps.min() >= _MONTHLY_DAYS[0] * _DAY
    dates = base.dates(numbers) if is_coarse else []
    has_dates = is_coarse and None not in dates
    is_monthly = has_dates and (not steps.size or steps.min() <= _MONTHLY_DAYS[1] * _DAY)
    if is_monthly:
        firsts = [(base.date(date.year, date.month, 1), _next_month(base, date)) for date in dates]
        lengths = np.array([(end - start).total_seconds() for start, end in firsts])
    elif steps.size and np.allclose(steps, steps[0], rtol=_UNEVENNESS, atol=0):
        lengths = np.full(len(numbers), steps.mean())
    elif steps.size and np.allclose(steps, 365.25 * _DAY, atol=_DAY) and has_dates:
        years = [(base.date(date.year, 1, 1), base.date(date.year + 1, 1, 1)) for date in dates]
        lengths = np.array([(end - start).total_seconds() for start, end in years])
    else:
        raise TensorError(
            f"{label}: its {time.leaf} has no bounds, and is neither monthly nor evenly spaced, "
            "so its steps have no lengths; give the weights as a file"
        )
    return Measure([Factor(time.array_axes, lengths)], "s")


def _next_month(base: TimeBase, date: Any) -> Any:
    return base.date(date.year + date.month // 12, date.month % 12 + 1, 1)
