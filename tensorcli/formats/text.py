"""Numbers as short text that reads back exactly."""

from collections.abc import Iterable, Iterator

from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.numbers import as_numbers, shortest_decimals
from tensorcli.engine.strided import Strided

_PORTION_SIZE = 1 << 15


def format_numbers(values: Strided) -> list[str]:
    """Formats each value, in C order, with the fewest digits that read back as the same value of its type.

    Bools are 0 and 1, and the non-finite values are nan, inf and -inf. An extension type is written as float32, since
    its own few digits would mislead: 448, the highest float8_e4m3fn, would be 450.
    """
    if values.dtype.is_extension:
        values = in_c_order(values, values.dtype.in_numpy)
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        return [f"{number:.9}" for number in shortest_decimals(values)]
    return list(map(repr, as_numbers(values)))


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
        # Numbers fill the even places. Each is followed by a separator, or by a newline if it ends a row.
        parts = [self._separator] * (2 * values.size)
        parts[::2] = format_numbers(values)
        left_in_row = self._row_length - self._column
        row_ends = range(2 * left_in_row - 1, len(parts), 2 * self._row_length)
        parts[row_ends.start :: row_ends.step] = ["\n"] * len(row_ends)
        self._column = (self._column + values.size) % self._row_length
        return "".join(parts)
