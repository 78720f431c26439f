"""Numbers as short text that reads back exactly."""

from collections.abc import Iterable, Iterator

from tensorcli.engine.numbers import as_text
from tensorcli.engine.strided import Strided

_PORTION_SIZE = 1 << 15


def format_numbers(values: Strided) -> list[str]:
    """Formats each value, in C order, with the fewest digits that read back as the same value of its type.

    Bools are 0 and 1, and the non-finite values are nan, inf and -inf. An extension type is written as float32, since
    its own few digits would mislead: 448, the highest float8_e4m3fn, would be 450.
    """
    return as_text(values, "\n", row_length=1, column=0).splitlines()


def portions_of(flat: Strided) -> Iterable[Strided]:
    """Splits a flat array for formatting, since text takes far more memory than the values that it stands for."""
    if 0 < flat.size <= _PORTION_SIZE:
        return [flat]
    positions = range(flat.size)
    return (flat.part((positions[start : start + _PORTION_SIZE],)) for start in positions[::_PORTION_SIZE])


class TextRows:
    """Lays values out as lines of `row_length` values. It remembers the column, so a call may end in mid-line."""

    def __init__(self, row_length: int, separator: str) -> None:
        self._row_length = row_length
        self._separator = separator
        self._column = 0

    def format(self, values: Strided) -> Iterator[str]:
        """Yields the text of a flat array that continues the values so far, in strings of bounded size."""
        return map(self._portion, portions_of(values))

    def _portion(self, values: Strided) -> str:
        text = as_text(values, self._separator, self._row_length, self._column)
        self._column = (self._column + values.size) % self._row_length
        return text
