"""A result in memory as an `xarray.DataArray`. It is only for callers who have given one."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tensorcli.arrays import Array
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.coordinates import Coordinate
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Attributes, Metadata, as_identifier, without
from tensorcli.formats.sink import Result
from tensorcli.formats.xarray_values import decoded


def data_array(values: Array, result: Result, *, is_one_of_several: bool, is_resampled: bool) -> Any:
    """One of a job's several results has its op in its name. `is_resampled` labels each period by its start."""
    import xarray

    metadata = result.metadata
    model = metadata.data_array
    given_dims = {} if model is None else {str(dim): dim for dim in model.dims}
    dims = [given_dims.get(dim, dim) if dim else f"dim_{axis}" for axis, dim in enumerate(metadata.dims)]
    coordinates = {}
    for coordinate in filter(_can_be_held, metadata.coordinates):
        own_dims = tuple(dims[axis] for axis in coordinate.array_axes)
        key = own_dims[0] if coordinate.is_dimension else coordinate.given.key if coordinate.given else coordinate.leaf
        coordinates[key] = _variable(_at_starts(coordinate) if is_resampled else coordinate, own_dims)
    name = metadata.leaf if model is None else model.name
    if is_one_of_several:
        name = as_identifier(result.name) if name is None else f"{name}_{as_identifier(result.name)}"
    array = xarray.DataArray(values, coordinates, dims, name, _attributes(metadata, values))
    if model is None:
        return array
    # These go back to the encoding, if that is where they came from.
    for attribute in ("grid_mapping", "cell_measures"):
        if attribute in array.attrs and attribute not in model.attrs:
            array.encoding[attribute] = array.attrs.pop(attribute)
    return _with_multi_indexes(array, model)


def _can_be_held(coordinate: Coordinate) -> bool:
    """xarray has no place for a variable with an axis of its own, and leaves no coordinate of a reduced axis."""
    return not coordinate.is_reduced and len(coordinate.array_axes) == len(coordinate.axes)


def _at_starts(coordinate: Coordinate) -> Coordinate:
    if coordinate.bounds is None or not (coordinate.is_dimension and coordinate.time_base):
        return coordinate
    return coordinate.with_values(LazyArray.of(coordinate.bounds.values.load()[:, 0]))


def _variable(coordinate: Coordinate, dims: tuple[Hashable, ...]) -> Any:
    import xarray

    given = coordinate.given
    if given is None:
        attributes = without(coordinate.attributes, MEANING if coordinate.time_base else ())
        return xarray.Variable(dims, decoded(coordinate), attributes)
    variable = given.variable
    is_level = hasattr(variable, "level_names") and variable.to_index().nlevels != 1
    if coordinate.stored is given.stored and dims == variable.dims and not is_level:
        return variable
    attributes = {name: value for name, value in variable.attrs.items() if str(name) in coordinate.attributes}
    return xarray.Variable(dims, decoded(coordinate), attributes)


def _attributes(metadata: Metadata, values: Array) -> Attributes:
    """An op may rewrite text, but it only keeps or drops any other attribute, so that is the object that was given."""
    given = {} if metadata.data_array is None else metadata.data_array.attrs
    attributes = {
        name: value if isinstance(value, str) else given.get(name, value) for name, value in metadata.attributes.items()
    }
    fill = metadata.attributes.get("_FillValue")
    if isinstance(fill, float | np.floating) and np.isnan(fill):
        # To xarray, NaN is missing without being named.
        del attributes["_FillValue"]
    elif type(fill) in (int, float):
        # The index of a group with no values.
        attributes["_FillValue"] = np.asarray(fill).astype(values.dtype)[()]
    return attributes


def _with_multi_indexes(array: Any, model: Any) -> Any:
    for dim in array.dims:
        levels = getattr(model.coords.variables.get(dim), "level_names", None)
        if levels and all(level in array.coords and array[level].dims == (dim,) for level in levels):
            array = array.set_index({dim: list(levels)})
    return array
