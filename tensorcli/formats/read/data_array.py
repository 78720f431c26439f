"""An `xarray.DataArray` as a source. xarray has decoded its values already, and a NaN among them is a missing cell."""

from functools import partial
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, index
from tensorcli.formats.conventions import references
from tensorcli.formats.coordinates import Coordinate, Given, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Attributes, Metadata, has_scaling, without
from tensorcli.formats.read.arrays import array_source
from tensorcli.formats.read.indexed import indexed_source
from tensorcli.formats.read.views import nan_as_missing
from tensorcli.formats.source import Decoding, Origin, Source
from tensorcli.formats.xarray_values import encoded, is_plain

# With `decode_coords="all"`, xarray moves these attributes to the encoding.
_ROLES = {"grid_mapping": Role.GRID_MAPPING, "cell_measures": Role.CELL_MEASURE}


def data_array_source(array: Any, label: str, decoding: Decoding) -> Source:
    source = nan_as_missing(_values(array.variable, label, decoding))
    attributes = _attributes(array)
    dims = tuple(map(str, array.dims))
    name = None if array.name is None else str(array.name)
    source.metadata = Metadata(dims, name, attributes, data_array=array)
    if decoding.labelled:
        source.metadata = source.metadata._replace(coordinates=_coordinates(array, attributes))
    if isinstance(path := array.encoding.get("source"), str):
        source.origins = (Origin(path, None),)
    return source


def _values(variable: Any, label: str, decoding: Decoding) -> Source:
    # Nothing public says whether `data` would load a whole file.
    if variable.chunks is not None or variable._in_memory:
        return array_source(variable.data, label, decoding)
    preferred = variable.encoding.get("preferred_chunks", {})
    chunks = tuple(int(np.max(preferred.get(dim, 1))) for dim in variable.dims) if preferred else None
    return indexed_source(variable, label, decoding, chunks) or array_source(variable.values, label, decoding)


def _attributes(variable: Any) -> dict[str, Any]:
    named = {name: variable.encoding[name] for name in _ROLES if name in variable.encoding}
    attributes = {str(name): _plain(value) for name, value in (named | variable.attrs).items()}
    if has_scaling(variable.encoding):
        # xarray leaves these in the units of the packed values.
        return without(attributes, ["valid_range", "valid_min", "valid_max"])
    return attributes


def _plain(value: Any) -> Any:
    """As `Attributes` have it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and value and all(isinstance(each, str) for each in value):
        return list(value)
    numbers = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, int | float | np.generic | np.ndarray) for each in numbers):
        return None
    array = np.asarray(value) if len(set(map(np.shape, numbers))) <= 1 else np.empty(0, object)
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        return None
    return (array.astype(np.int8) if array.dtype.kind == "b" else array)[()]


def _coordinates(array: Any, attributes: Attributes) -> tuple[Coordinate, ...]:
    """A MultiIndex is known by its levels."""
    roles = {name: role for attribute, role in _ROLES.items() for name in references.names_in(attributes, attribute)}
    found = []
    for name, variable in array.coords.variables.items():
        is_own = variable.dims == (name,)
        if not (is_own and getattr(variable, "level_names", None)):
            role = Role.DIMENSION if is_own else roles.get(name, Role.AUXILIARY)
            found.append(_coordinate(name, variable, role, tuple(map(array.dims.index, variable.dims))))
    return tuple(sorted(found, key=lambda coordinate: not coordinate.is_dimension))


def _coordinate(name: Any, variable: Any, role: Role, axes: tuple[int, ...]) -> Coordinate:
    # A DataArray cannot hold bounds, so that attribute names nothing.
    attributes = without(_attributes(variable), ["bounds"])
    if is_plain(variable):
        stored = LazyArray(variable.shape, variable.dtype, partial(_read, variable))
    else:
        values, meaning = encoded(variable)
        stored = LazyArray.of(values)
        attributes |= meaning
    return Coordinate(str(name), role, axes, stored, attributes, given=Given(name, variable, stored))


def _read(variable: Any, box: Box) -> Array:
    return np.asarray(variable[index(box)[:-1]].values)
