"""Numbers as short text that reads back exactly."""

from collections.abc import Iterable, Iterator

from tensorcli.engine.numbers import as_numbers, shortest_decimals
from tensorcli.engine.strided import Strided

_PIECE_SIZE = 1 << 15


def format_numbers(values: Strided) -> list[str]:
    """Each value, in C order, with the digits that identify it within its own type.

    Bools are 0 and 1, and the non-finite values are nan, inf and -inf.
    """
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        return [f"{number:.9}" for number in shortest_decimals(values)]
    return list(map(repr, as_numbers(values)))


def pieces_of(flat: Strided) -> Iterable[Strided]:
    """Text takes far more memory than the values it stands for, so it is made a piece at a time."""
    if 0 < flat.size <= _PIECE_SIZE:
        return [flat]
    return (flat.part((range(flat.size)[at : at + _PIECE_SIZE],)) for at in range(0, flat.size, _PIECE_SIZE))


class TextRows:
    """Lays values out as lines of `row_length`. A batch may start and end anywhere in a line."""

    def __init__(self, row_length: int, separator: str) -> None:
        self._row_length = row_length
        self._separator = separator
        self._column = 0

    def format(self, values: Strided) -> Iterator[str]:
        """The text for the next values, a flat array, in pieces of bounded size."""
        return map(self._piece, pieces_of(values))

    def _piece(self, values: Strided) -> str:
        pieces = [self._separator] * (2 * values.size)
        pieces[::2] = format_numbers(values)
        row_ends = range(2 * (self._row_length - self._column) - 1, len(pieces), 2 * self._row_length)
        pieces[row_ends.start :: row_ends.step] = ["\n"] * len(row_ends)
        self._column = (self._column + values.size) % self._row_length
        return "".join(pieces)
