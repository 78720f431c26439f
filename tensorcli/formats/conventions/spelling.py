"""An axis whose positions have names, such as the seasons, in a form that both xarray and CDO open.

CDO refuses a file in which an axis's own variable holds strings. It accepts characters, which xarray also takes for the
axis's index if they have its name. In CF such a variable is an auxiliary coordinate.
"""

import numpy as np

from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Metadata, without

# Readers give text, and not bytes, for characters that have these attributes.
TEXT_ATTRIBUTES = {"_Encoding": "utf-8"}


def characters(coordinate: Coordinate) -> LazyArray:
    """Those of a line of text, along a second axis."""
    words = np.char.encode(coordinate.values.load().astype(str), "utf-8")
    return LazyArray.of(words.view("S1").reshape(len(words), words.itemsize))


def with_spelled_axes(metadata: Metadata) -> Metadata:
    """Characters that have the name of their axis become its own coordinate."""

    def as_text(coordinate: Coordinate) -> Coordinate:
        if coordinate.stored.dtype != "S1" or len(coordinate.axes) != 2:
            return coordinate
        axis, letters = coordinate.axes
        if isinstance(axis, str) or isinstance(letters, int) or metadata.dims[axis] != coordinate.leaf:
            return coordinate
        words = LazyArray.of(coordinate.values.load())
        attributes = without(coordinate.attributes, TEXT_ATTRIBUTES)
        return Coordinate(coordinate.name, Role.DIMENSION, (axis,), words, attributes, is_spelled=True)

    return metadata._replace(coordinates=tuple(map(as_text, metadata.coordinates)))
