"""The few values that `info` shows without `--stats`: where each coordinate runs, and what each scalar holds."""

from contextlib import closing
from typing import NamedTuple

from tensorcli.arrays import Array, Box
from tensorcli.engine.elementwise import for_numpy
from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.read import Entry
from tensorcli.formats.source import Source
from tensorcli.formats.text import format_numbers

# Longer text is a document, such as a configuration file, and would bury the listing.
_MAX_TEXT_LENGTH = 200


class Glance(NamedTuple):
    """As text, with dates in ISO form."""

    units: str | None = None
    # A coordinate's first and last value if it is sorted, and else its least and greatest.
    range: tuple[str, ...] | None = None
    value: str | None = None
    # All of those in a few words, for a table.
    summary: str = ""


def glance_at(entry: Entry) -> Glance:
    """Values that cannot be read are left out. `--stats`, or any job on them, says why."""
    units = entry.source.metadata.units if entry.source else ""
    try:
        if entry.source and not entry.source.is_pipe and (entry.is_coordinate or entry.shape == ()):
            return _of_numbers(entry.source)
        if entry.open_cells and entry.shape == () and entry.dtype == "string":
            with closing(entry.open_cells()) as cells:
                word = cells.read(()).item()
                text = word.decode(errors="replace") if isinstance(word, bytes) else str(word)
                return Glance(value=text, summary=text) if len(text) <= _MAX_TEXT_LENGTH else Glance()
    except ShortageError:
        raise
    except TensorError:
        pass
    return Glance(units or None, summary=units)


def _of_numbers(source: Source) -> Glance:
    units = source.metadata.units
    if not source.shape and " since " not in units:
        with closing(source):
            [value] = format_numbers(source.read((), 1))
        # A grid mapping is a scalar that was never written.
        is_missing = source.marks_missing and value == "nan"
        return Glance(units or None, value=value, summary=units if is_missing else f"{value} {units}".strip())
    import numpy as np

    from tensorcli.formats.coordinates import Coordinate, Role
    from tensorcli.formats.lazy_array import LazyArray

    def read(box: Box) -> Array:
        with closing(source):
            return for_numpy(source.read(box, 1)).astype(source.dtype.in_numpy)

    values = LazyArray(source.shape, np.dtype(source.dtype.in_numpy), read)
    attributes = source.metadata.attributes
    coordinate = Coordinate(source.label, Role.AUXILIARY, tuple(range(len(source.shape))), values, attributes)
    ends = tuple(coordinate.texts(coordinate.ends()))
    if not source.shape:
        return Glance(units, value=ends[0], summary=coordinate.extent())
    return Glance(units or None, range=ends or None, summary=coordinate.extent())
