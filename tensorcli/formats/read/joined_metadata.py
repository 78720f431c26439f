"""The metadata of arrays laid end to end. It keeps only what is true of the whole."""

from collections.abc import Sequence

from tensorcli.formats.conventions.packing import packed_alike
from tensorcli.formats.conventions.units import MEANING, unlike_meanings
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import concatenated
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Metadata, without
from tensorcli.formats.read.agreement import agree, counterpart, on_base_of, unlike_units
from tensorcli.formats.source import Source


def joined_metadata(parts: Sequence[Source], axis: int) -> Metadata:
    """Attributes come from the first part that has them all."""
    every = [part.metadata for part in parts]
    complete = [each for each in every if not each.is_abridged]
    model = next((each for each in complete if each.attributes or each.coordinates), every[0])
    attributes = without(model.attributes, ["actual_range"])
    if not packed_alike([each.attributes for each in every]):
        attributes = without(attributes, PACKING_ATTRIBUTES)
    if any(unlike_meanings(attributes, each.attributes) for each in every):
        attributes = without(attributes, MEANING)

    lengths = [part.shape[axis] for part in parts]
    coordinates = []
    for coordinate in model.coordinates:
        found = [counterpart(coordinate, each.coordinates) for each in every]
        coordinates.append(_joined_coordinate(coordinate, [each for each in found if each is not None], lengths, axis))
    return every[0]._replace(
        attributes=attributes,
        coordinates=tuple(filter(None, coordinates)),
        is_whole=False,
        is_abridged=False,
    )


def _joined_coordinate(
    model: Coordinate, found: list[Coordinate], lengths: Sequence[int], axis: int
) -> Coordinate | None:
    """`found` holds `model`'s counterpart for each part that has one. None if none can describe all the parts."""
    is_in_all = len(found) == len(lengths)
    if axis not in model.axes:
        # Comparing a grid's areas in a thousand files would take as long as the job, and they follow from the grid.
        if model.is_cell_measure or all(other is model or agree(model, other) for other in found):
            return model
        if not is_in_all or model.role is Role.GRID_MAPPING or any(each.array_axes for each in found):
            return None
        found = [_spread_along(each, axis, length) for each, length in zip(found, lengths, strict=True)]

    first = found[0]
    if not is_in_all or not all(_can_follow(first, other, axis) for other in found):
        return None
    found = [on_base_of(first, each) for each in found]
    joined = _described_as(model, _end_to_end(found, axis))
    bounds = [
        each.bounds for each in found if each.bounds and first.bounds and _can_follow(first.bounds, each.bounds, axis)
    ]
    if model.bounds is None or len(bounds) < len(found):
        return joined._replace(bounds=None)
    return joined._replace(bounds=_described_as(model.bounds, _end_to_end(bounds, axis)))


def _described_as(model: Coordinate, joined: Coordinate) -> Coordinate:
    """With the attributes of `model`, but for those that say what the joined values mean."""
    of_values = (*PACKING_ATTRIBUTES, *MEANING, "actual_range")
    own = {name: value for name, value in joined.attributes.items() if name in of_values}
    kept = {name: value for name, value in model.attributes.items() if name in own or name not in of_values}
    return joined._replace(attributes=kept | own)


def _spread_along(scalar: Coordinate, axis: int, length: int) -> Coordinate:
    """A scalar that differs between the parts, such as an ensemble member's number, comes to run along the axis."""
    return scalar.changed(lambda each: each._replace(axes=(axis, *each.axes), stored=each.stored.repeated(length)))


def _can_follow(first: Coordinate, other: Coordinate, axis: int) -> bool:
    def cross_section(variable: Coordinate) -> list[int]:
        return [length for each, length in zip(variable.axes, variable.stored.shape, strict=True) if each != axis]

    is_same_kind = first.stored.dtype.kind == other.stored.dtype.kind or (first.is_numeric and other.is_numeric)
    lines_up = first.array_axes == other.array_axes and cross_section(first) == cross_section(other)
    return is_same_kind and lines_up and not unlike_units(first, other)


def _end_to_end(variables: Sequence[Coordinate], axis: int) -> Coordinate:
    first = variables[0]
    own_axis = first.axes.index(axis)
    is_one_type = len({each.stored.dtype for each in variables}) == 1
    if first.is_numeric and not (is_one_type and packed_alike([each.attributes for each in variables])):
        return first.with_values(concatenated([each.values for each in variables], own_axis))
    stored = concatenated([each.stored for each in variables], own_axis)
    return first._replace(stored=stored, attributes=without(first.attributes, ["actual_range"]))
