"""The metadata of results: what each kind of op makes of its input's coordinates and attributes."""

from collections.abc import Collection, Sequence
from math import nan
from typing import TYPE_CHECKING

from tensorcli.formats.conventions.derived import after_op, times_weights
from tensorcli.formats.conventions.references import with_methods_renamed
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Metadata, has_scaling, text_of, without
from tensorcli.formats.sink import Result

if TYPE_CHECKING:
    from tensorcli.formats.coordinates import Coordinate
    from tensorcli.ops.geometry import Window
    from tensorcli.ops.groups import Labels


def computed(
    metadata: Metadata,
    op: str,
    result: Result,
    *,
    has_missing: bool,
    axis_names: Sequence[str] = (),
    coeff: float = 1,
) -> Metadata:
    """For the `result` of `op`. `metadata` has the result's axes and coordinates, and still the input's attributes."""
    attributes = after_op(metadata.attributes, op, axis_names, is_scaled=coeff != 1)
    if has_missing and op in ("argmax", "argmin"):
        attributes["_FillValue"] = -coeff
    elif has_missing and result.dtype.kind == "f":
        attributes["_FillValue"] = nan
    return metadata._replace(dims=result.dims, attributes=attributes, has_default_fill=False, is_whole=False)


def weighted_sum(metadata: Metadata, weights: Metadata) -> Metadata:
    """`metadata` is that of the plain sum."""
    return metadata._replace(attributes=times_weights(metadata.attributes, weights.units))


def copied(metadata: Metadata, result: Result, *, has_missing: bool, changes_type: bool) -> Metadata:
    """For `convert`. Values that are still packed stay so, unless they change their type."""
    attributes = dict(metadata.attributes)
    if changes_type:
        is_scaled = has_scaling(attributes)
        attributes = without(
            attributes, (*PACKING_ATTRIBUTES, "actual_range", "dtype", *(MEANING if is_scaled else ()))
        )
    # A DataArray that xarray has not decoded still holds its fills.
    holds_fills = metadata.data_array is not None and "_FillValue" in attributes
    if has_missing and result.dtype.kind == "f" and not holds_fills:
        attributes["_FillValue"] = nan
    return metadata._replace(attributes=attributes, has_default_fill=metadata.has_default_fill and not changes_type)


def method_names(metadata: Metadata, axes: Collection[int]) -> list[str]:
    """What `cell_methods` can call these axes: only a coordinate's name, "time" or "area" means anything there."""
    names = []
    for axis in sorted(axes):
        along = [each for each in metadata.coordinates if each.gives_places and axis in each.axes and each.units]
        single = next((each for each in along if each.axes == (axis,)), None)
        if single is not None and single.is_dimension:
            names.append(metadata.dims[axis] or single.leaf)
        elif single is not None:
            names.append("time" if single.time_base else single.leaf)
        elif any(each.is_longitude and set(each.array_axes) <= set(axes) for each in along):
            names.append("area")
        elif metadata.dims[axis] == "time":
            names.append("time")
    return list(dict.fromkeys(names))


def reduced(metadata: Metadata, axes: Collection[int], keepdims: bool) -> Metadata:
    """With the coordinates that a reduction over `axes` leaves."""
    if not metadata.coordinates:
        return metadata
    from tensorcli.ops.coordinates import reduced_coordinate

    kept = [axis for axis in range(len(metadata.dims)) if keepdims or axis not in axes]
    places = {axis: place for place, axis in enumerate(kept)}
    coordinates = filter(None, (reduced_coordinate(each, axes) for each in metadata.coordinates))
    metadata = _without_measures(metadata, axes)
    return metadata._replace(coordinates=tuple(coordinate.renumbered(places) for coordinate in coordinates))


def grouped(
    metadata: Metadata, axes: Collection[int], keepdims: bool, labels: Labels, coordinate: Coordinate | None
) -> tuple[Metadata, list[str]]:
    """What `reduced` and `method_names` give, for a reduction by groups. `coordinate` is as in `Groups`."""
    from tensorcli.ops.coordinates import numbering, reduced_coordinate

    first = labels.axes[0]
    result_axes = [axis for axis in range(len(metadata.dims)) if keepdims or axis not in axes or axis == first]
    coordinate = (coordinate or numbering(labels.name, len(labels.sizes))).renumbered({0: result_axes.index(first)})
    # A group's cells lie anywhere along the axes that the labels span, so those leave no middle and no bounds.
    kept = [each for each in metadata.coordinates if len(each.axes) > 1 or set(each.axes).isdisjoint(labels.axes)]
    left = filter(None, (reduced_coordinate(each, axes) for each in kept if each.leaf != labels.name))
    places = {axis: place for place, axis in enumerate(result_axes) if axis not in labels.axes}
    coordinates = (coordinate, *(each.renumbered(places) for each in left))

    # Once an axis has gone with its coordinate, `cell_methods` can name it only by a standard name.
    is_resampled = coordinate.time_base is not None
    new_names = {}
    for axis in labels.axes:
        new_name = labels.name if is_resampled else _standard_name(metadata.main_coordinate(axis))
        for name in filter(None, [metadata.dims[axis], *method_names(metadata, [axis])]):
            new_names[name] = new_name
    names = [new_names.get(name, name) for name in method_names(metadata, axes)]
    attributes = with_methods_renamed(metadata.attributes, {old: new for old, new in new_names.items() if new})

    # CDO takes an unlimited first axis for time. It takes any other for vertical, and refuses that beside a height.
    dates = metadata.main_coordinate(first)
    stands_for_time = not is_resampled and first == 0 and dates is not None and dates.time_base is not None
    unlimited = metadata.unlimited
    if stands_for_time or metadata.dims[first] in unlimited:
        unlimited |= {labels.name}
    metadata = _without_measures(metadata._replace(attributes=attributes), axes)
    return metadata._replace(coordinates=coordinates, unlimited=unlimited), list(filter(None, names))


def _standard_name(coordinate: Coordinate | None) -> str:
    if coordinate is None:
        return ""
    if name := text_of(coordinate.attributes, "standard_name"):
        return name
    if coordinate.time_base:
        return "time"
    if coordinate.is_latitude:
        return "latitude"
    return "longitude" if coordinate.is_longitude else ""


def windowed(metadata: Metadata, windows: Sequence[Window]) -> Metadata:
    """With a coordinate for each window. `windows` has one item for each axis."""
    if not metadata.coordinates:
        return metadata
    from tensorcli.ops.coordinates import windowed_coordinate

    coordinates = tuple(filter(None, (windowed_coordinate(each, windows) for each in metadata.coordinates)))
    if not any(coordinate.is_cell_measure for coordinate in coordinates):
        metadata = _without_measures(metadata, [axis for axis, each in enumerate(windows) if not each.keeps_places])
    return metadata._replace(coordinates=coordinates)


def without_axis(metadata: Metadata, axis: int) -> Metadata:
    """Without the coordinates along an axis whose positions no longer mean what they did."""
    return metadata._replace(coordinates=tuple(each for each in metadata.coordinates if axis not in each.axes))


def _without_measures(metadata: Metadata, changed_axes: Collection[int]) -> Metadata:
    """The areas that `cell_measures` names, which may be in another file, hold only while no axis but time changes."""
    times = {axis for each in metadata.coordinates if each.time_base for axis in each.array_axes}
    if times.issuperset(changed_axes):
        return metadata
    return metadata._replace(attributes=without(metadata.attributes, ["cell_measures"]))
