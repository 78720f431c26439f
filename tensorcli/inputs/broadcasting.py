"""Lines up the axes of several arrays: by name where both have names, and otherwise as NumPy does."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorcli.arrays import Dims, Shape, dims_text
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.views import described, transposed
from tensorcli.formats.source import Source


class MismatchError(TensorError):
    """Two arrays do not belong on one grid. `position` is that of the second among those that were given."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


@dataclass(eq=False)
class _Axis:
    name: str | None
    length: int


def lined_up(sources: Sequence[Source], checks_coordinates: Sequence[bool]) -> list[Source]:
    """Views of one rank that broadcast. The first keeps the order of its axes, and takes the others' names and places.

    An array whose coordinates are checked is turned round where it runs against the first.
    """
    first = sources[0]
    axes = list(map(_Axis, first.dims, first.shape, strict=True))
    places: list[Sequence[_Axis | None]] = [list(axes)]
    for position, source in enumerate(sources[1:], 1):
        try:
            places.append(_by_name(source, axes) if _goes_by_name(source, axes) else _by_position(source, axes))
        except MismatchError as error:
            raise MismatchError(f"{_text(source)} does not fit {_text(first)}: {error}", position) from None

    shape = tuple(axis.length for axis in axes)
    views = [_placed(source, own, axes) for source, own in zip(sources, places, strict=True)]
    metadata = _spanning(views[0], shape)._replace(dims=tuple(axis.name for axis in axes))
    for position, view in enumerate(views[1:], 1):
        if checks_coordinates[position] and view.metadata.coordinates:
            views[position] = _on_grid(described(views[0], metadata), described(view, _spanning(view, shape)), position)
        metadata = _with_new_places(metadata, views[position], views[0].shape, shape)
    return [described(views[0], metadata), *views[1:]]


def side_by_side(data: Source, source: Source, checks_coordinates: bool) -> tuple[Source, Source]:
    """Like `lined_up`, for two arrays that stay two: each has only the coordinates along its own axes."""
    lined_data, view = lined_up([data, source], [True, checks_coordinates])
    own = {each.name for each in data.metadata.coordinates}
    coordinates = [
        each
        for each in lined_data.metadata.coordinates
        if each.name in own and all(lined_data.shape[axis] >= view.shape[axis] for axis in each.array_axes)
    ]
    return described(lined_data, lined_data.metadata._replace(coordinates=tuple(coordinates))), view


def within(data: Source, source: Source, checks_coordinates: bool) -> Source:
    """A view of `source` that broadcasts to the data, and makes it no larger."""
    lined_data, view = lined_up([data, source], [True, checks_coordinates])
    if lined_data.shape != data.shape or any(
        own not in (1, full) for own, full in zip(view.shape, data.shape, strict=True)
    ):
        raise MismatchError(f"{_text(source)} has cells that {_text(data)} lacks", 1)
    return view


def _text(source: Source) -> str:
    names = f" ({dims_text(source.dims)})" if any(source.dims) else ""
    return f"{source.label} of shape {source.shape}{names}"


def _long_names(dims: Dims, shape: Shape) -> list[str | None]:
    return [name for name, length in zip(dims, shape, strict=True) if length != 1]


def _goes_by_name(source: Source, axes: Sequence[_Axis]) -> bool:
    own = _long_names(source.dims, source.shape)
    known = [axis.name for axis in axes if axis.name]
    if None in own or not known or len(set(own)) < len(own) or any(known.count(name) > 1 for name in own if name):
        return False
    # An axis with no name may be the one that the source has a name for.
    return set(own).issubset(known) or all(axis.name or axis.length == 1 for axis in axes)


def _stretch(axis: _Axis, length: int) -> None:
    if 1 not in (axis.length, length) and axis.length != length:
        raise MismatchError(f"lengths {length} and {axis.length} do not broadcast")
    axis.length = length if axis.length == 1 else axis.length


def _by_name(source: Source, axes: list[_Axis]) -> list[_Axis | None]:
    """The axis of the result for each of the source's own. New names go last, as in xarray."""
    places: list[_Axis | None] = []
    for name, length in zip(source.dims, source.shape, strict=True):
        axis = next((each for each in axes if each.name == name and name), None)
        if axis is None and length != 1:
            twins = [each.name for each in axes if each.length == length and each.name not in source.dims]
            # Two files may name one axis differently. To xarray, two names are always two axes.
            if twins and source.metadata.data_array is None:
                raise MismatchError(
                    f"{name} and {twins[0]} have one length but two names. Rename one, or use a .npy copy"
                )
            axis = _Axis(name, length)
            axes.append(axis)
        if axis is not None:
            _stretch(axis, length)
        places.append(None if axis in places else axis)
    return places


def _by_position(source: Source, axes: list[_Axis]) -> list[_Axis]:
    axes[:0] = [_Axis(None, 1) for _ in range(len(source.shape) - len(axes))]
    places = axes[len(axes) - len(source.shape) :]
    for axis, name, length in zip(places, source.dims, source.shape, strict=True):
        if name and axis.name and name != axis.name and 1 not in (length, axis.length):
            raise MismatchError(f"its axis {name} would lie along {axis.name}")
        _stretch(axis, length)
        if length != 1 and name and all(each.name != name for each in axes):
            axis.name = axis.name or name
    return places


def _placed(source: Source, places: Sequence[_Axis | None], axes: Sequence[_Axis]) -> Source:
    """With its axes in the result's order, and one of length 1 for each that it lacks."""
    everything = slice(None)
    if None in places:
        source = read.sliced(source, tuple(0 if place is None else everything for place in places))
    own = [place for place in places if place is not None]
    source = transposed(source, tuple(own.index(axis) for axis in axes if axis in own))
    if len(own) < len(axes):
        source = read.sliced(source, tuple(everything if axis in own else None for axis in axes))
    return source


def _spanning(source: Source, shape: Shape) -> Metadata:
    """Without the coordinates along an axis that is stretched, which say nothing of the result's cells."""
    coordinates = source.metadata.coordinates
    kept = [each for each in coordinates if all(source.shape[axis] == shape[axis] for axis in each.array_axes)]
    return source.metadata._replace(coordinates=tuple(kept))


def _on_grid(first: Source, source: Source, position: int) -> Source:
    from tensorcli.inputs.aligning import on_grid_of

    def refusal(first: Source, other: Source, cause: str) -> TensorError:
        message = f"{other.label} does not fit {first.label}: {cause}. --as-given pairs their cells regardless"
        return MismatchError(message, position)

    # One time step may be taken from all the others, so a place counts only where both have several.
    coordinates = source.metadata.coordinates
    kept = [each for each in coordinates if not each.gives_places or any(source.shape[a] > 1 for a in each.array_axes)]
    return on_grid_of(first, described(source, source.metadata._replace(coordinates=tuple(kept))), None, refusal)


def _with_new_places(metadata: Metadata, source: Source, first_shape: Shape, shape: Shape) -> Metadata:
    """With the source's coordinates along the axes that the first array lacks."""
    known = {each.leaf for each in metadata.coordinates if each.axes}
    new = [
        each
        for each in _spanning(source, shape).coordinates
        if each.leaf not in known and any(first_shape[axis] != shape[axis] for axis in each.array_axes)
    ]
    # The date of one time step gives way to an axis of dates.
    kept = [each for each in metadata.coordinates if all(each.leaf != other.leaf for other in new)]
    return metadata._replace(coordinates=(*kept, *new))
