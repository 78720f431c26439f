"""The values of xarray's coordinates as CF stores them, which is how the commands know them, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcli.arrays import Array, NumpyType
from tensorcli.formats.conventions.times import TimeBase
from tensorcli.formats.coordinates import Coordinate

# From the coarsest, by NumPy's codes.
_UNITS = {
    "D": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}
_CODES = {name: code for code, name in _UNITS.items()}
_SINCE = " since 1970-01-01"
_NUMPY_CALENDAR = "proleptic_gregorian"


def is_plain(variable: Any) -> bool:
    """Whether its values are real numbers, which need no encoding."""
    return isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biuf"


def meaning_of(dtype: NumpyType) -> dict[str, str]:
    """For NumPy's dates and durations in a unit that CF has: the attributes that say what their numbers mean."""
    code, count = np.datetime_data(dtype) if dtype.kind in "Mm" else ("", 0)
    if code not in _UNITS or count != 1:
        return {}
    unit = _UNITS[code]
    return {"units": unit} if dtype.kind == "m" else {"units": unit + _SINCE, "calendar": _NUMPY_CALENDAR}


def encoded(variable: Any) -> tuple[Array, dict[str, str]]:
    """For dates, durations and labels: numbers or text, and the attributes that say what those mean."""
    values = _values_of(variable)
    if values.dtype.kind == "m":
        numbers, unit = _in_coarsest_unit(values)
        return numbers, {"units": unit}
    if values.dtype.kind == "M":
        numbers, unit = _in_coarsest_unit(values - np.datetime64("1970-01-01"))
        return numbers, {"units": unit + _SINCE, "calendar": _NUMPY_CALENDAR}
    if _are_cftime(values):
        import cftime

        calendar = values.flat[0].calendar
        microseconds = np.asarray(cftime.date2num(values, "microseconds" + _SINCE, calendar), np.int64)
        numbers, unit = _in_coarsest_unit(microseconds.astype("m8[us]"))
        return numbers, {"units": unit + _SINCE, "calendar": calendar}
    return _objects(list(map(_text, values.flat)), values.shape), {}


def decoded(coordinate: Coordinate) -> Any:
    """Its values, in the form of those that it was derived from if xarray gave it."""
    given = coordinate.given
    if given and is_plain(given.variable):
        return coordinate.stored.load()
    values = coordinate.values.load()
    base = coordinate.time_base
    if given is None:
        if base is None:
            return values
        return _datetimes(values, base, np.dtype("M8[us]")) if _is_like_numpy(base) else _cftimes(values, base)
    model = _values_of(given.variable)
    if model.dtype.kind == "M" and base:
        return _datetimes(values, base, model.dtype)
    if model.dtype.kind == "m":
        return _timedeltas(values, _CODES[coordinate.units], model.dtype)
    if _are_cftime(model) and base:
        return _cftimes(values, base)
    if model.dtype.kind == "U":
        return values.astype(str)
    by_text = {_text(label): label for label in model.flat}
    labels = _objects([by_text.get(text, text) for text in values.flat], values.shape)
    if isinstance(given.variable.dtype, np.dtype) or labels.ndim != 1:
        return labels.astype(model.dtype) if model.dtype.kind == "c" else labels
    import pandas

    return pandas.Index(labels.tolist())


def _values_of(variable: Any) -> Array:
    """Those of a type that only pandas has are labels. NumPy's form of a time with a zone may lie on another day."""
    return np.asarray(variable.values) if isinstance(variable.dtype, np.dtype) else np.asarray(variable.data, object)


def _are_cftime(values: Array) -> bool:
    return values.dtype == object and values.size > 0 and all(hasattr(each, "calendar") for each in values.flat)


def _is_like_numpy(base: TimeBase) -> bool:
    """The standard calendar is the Julian one until 1582."""
    return base.calendar == _NUMPY_CALENDAR or (base.calendar == "standard" and base.epoch.year > 1582)


def _text(label: Any) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def _objects(items: Sequence[Any], shape: tuple[int, ...]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _in_coarsest_unit(durations: Array) -> tuple[Array, str]:
    """Whole numbers, of the longest unit that keeps them exact. NaT becomes the lowest int64, as xarray stores it."""
    known = durations[~np.isnat(durations)]
    code = next((code for code in _UNITS if (known.astype(f"m8[{code}]") == known).all()), "ns")
    return np.asarray(durations.astype(f"m8[{code}]")).view(np.int64), _UNITS[code]


def _timedeltas(numbers: Array, code: str, dtype: NumpyType) -> Array:
    if numbers.dtype.kind != "f":
        return _as_fine_as(numbers.astype(f"m8[{code}]"), dtype)
    nanoseconds = np.ones((), f"m8[{code}]") / np.timedelta64(1, "ns")
    return _as_fine_as(np.rint(numbers * nanoseconds).astype("m8[ns]"), dtype)


def _datetimes(numbers: Array, base: TimeBase, dtype: NumpyType) -> Array:
    epoch = np.datetime64(base.epoch.isoformat())
    if base.unit < 1 and numbers.dtype.kind != "f":
        return _as_fine_as(epoch + numbers.astype("m8[ns]"), dtype)
    instants, is_date = base.instants(numbers)
    return _as_fine_as(np.where(is_date, epoch + instants.astype("m8[us]"), np.datetime64("NaT", "us")), dtype)


def _as_fine_as(times: Array, dtype: NumpyType) -> Array:
    """In `dtype`, unless that is too coarse, as it may be for the middle of two times."""
    converted = times.astype(dtype)
    return converted if np.array_equal(converted, times, equal_nan=True) else times


def _cftimes(numbers: Array, base: TimeBase) -> Array:
    return _objects(base.dates(numbers.ravel()), numbers.shape)
