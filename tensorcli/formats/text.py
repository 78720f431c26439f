"""Numbers as the shortest text that reads back exactly."""

from collections.abc import Iterator

import numpy as np

from tensorcli.arrays import Array

# Text takes far more memory than the values it stands for.
PIECE_SIZE = 1 << 15


def format_numbers(values: Array) -> list[str]:
    """Each value, in C order, with the fewest digits that identify it within its own type.

    Bools are 0 and 1, and the non-finite values are nan, inf and -inf.
    """
    flat = values.reshape(-1)
    if flat.dtype.kind == "b":
        flat = flat.astype(np.uint8)
    if flat.dtype.kind == "f" and flat.itemsize < 8:
        # As Python floats these would show the digits of a float64.
        return list(map(str, flat))
    return list(map(repr, flat.tolist()))


class TextRows:
    """Lays values out as lines of `row_length`. A batch may start and end anywhere in a line."""

    def __init__(self, row_length: int, separator: str) -> None:
        self._row_length = row_length
        self._separator = separator
        self._column = 0

    def format(self, values: Array) -> Iterator[str]:
        """The text for the next values, a flat array, in pieces of bounded size."""
        return (self._piece(values[at : at + PIECE_SIZE]) for at in range(0, values.size, PIECE_SIZE))

    def _piece(self, values: Array) -> str:
        pieces = [self._separator] * (2 * values.size)
        pieces[::2] = format_numbers(values)
        row_ends = range(2 * (self._row_length - self._column) - 1, len(pieces), 2 * self._row_length)
        pieces[row_ends.start :: row_ends.step] = ["\n"] * len(row_ends)
        self._column = (self._column + values.size) % self._row_length
        return "".join(pieces)
