"""The order in which people expect names of files and arrays."""

import re
from collections.abc import Callable, Sequence
from typing import Any

# Text and numbers by turns, starting with text, so that two keys never compare unlike kinds.
SortKey = list[Any]

_INTEGER = r"[0-9]+"
# Longer chains, such as 1.2.10, are versions or dates, and each of their parts is a number of its own.
_DECIMAL = r"(?<![0-9])(?<![0-9]\.)[0-9]+\.[0-9]+(?!\.?[0-9])"
# A hyphen after a letter or a digit only separates, as in run-2 and 2020-01.
_MINUS = r"(?:(?<![^_=/,\s])-)?"


def natural_order(name: str) -> tuple[SortKey, str]:
    """A sort key that compares runs of digits as whole numbers, and so puts layer2 before layer10."""
    # By length and then by text, since Python refuses to convert very long runs of digits.
    return _split(name, _INTEGER, lambda digits: (len(digits.lstrip("0")), digits.lstrip("0"))), name


def series_order(names: Sequence[str]) -> Callable[[str], SortKey]:
    """The sort key for the files of a numbered series: natural order, with the numbers read as the series writes them.

    They may be hexadecimal, negative or decimal, in each of which plain natural order would scramble them.
    """
    if _have_fixed_width(names):
        return lambda name: [name]
    from decimal import Decimal

    number = f"{_DECIMAL}|{_INTEGER}" if _have_decimals(names) else _INTEGER
    return lambda name: _split(name, f"{_MINUS}(?:{number})", Decimal)


def _split(name: str, number_pattern: str, value_of: Callable[[str], Any]) -> SortKey:
    parts: SortKey = re.split(f"({number_pattern})", name)
    parts[1::2] = map(value_of, parts[1::2])
    return parts


def _have_fixed_width(names: Sequence[str]) -> bool:
    """Whether the names differ only in digits that line up, decimal or hexadecimal, and have no minus signs."""
    if len(set(map(len, names))) != 1 or re.search(r"(?<![^_=/,\s])-[0-9]", names[0]):
        return False
    columns = map(set, zip(*names, strict=True))
    return all(len(letters) == 1 or letters.issubset("0123456789abcdefABCDEF") for letters in columns)


def _have_decimals(names: Sequence[str]) -> bool:
    """Decimals either all have as many places, or have no needless zeros. So 1.9 and 1.10 are an epoch and a step."""
    fractions = [number.partition(".")[2] for name in names for number in re.findall(_DECIMAL, name)]
    has_needless_zero = any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions)
    return bool(fractions) and (len(set(map(len, fractions))) == 1 or not has_needless_zero)
