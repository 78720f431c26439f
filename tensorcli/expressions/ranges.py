"""The range of an integer operation's results, from those of its arguments. It decides the type and the checks."""

from collections.abc import Callable

# The lowest and the highest value.
Range = tuple[int, int]

# Any base but -1, 0 and 1 overflows long before this exponent.
_HIGHEST_EXPONENT = 64


def _magnitude(bounds: Range) -> int:
    return max(-bounds[0], bounds[1])


def _products(a: Range, b: Range) -> Range:
    corners = [one * other for one in a for other in b]
    return min(corners), max(corners)


def _quotients(a: Range, b: Range) -> Range:
    if b[0] >= 0:
        return min(a[0], 0), max(a[1], 0)
    return -_magnitude(a), _magnitude(a)


def _remainders(a: Range, b: Range) -> Range:
    return min(b[0] + 1, 0), max(b[1] - 1, 0)


def _powers(a: Range, b: Range) -> Range:
    highest = max(_magnitude(a), 1) ** min(max(b[1], 0), _HIGHEST_EXPONENT)
    is_even = b[0] == b[1] and b[0] % 2 == 0
    return 0 if a[0] >= 0 or is_even else -highest, highest


def _any_bits(a: Range, b: Range) -> Range:
    width = max((~end if end < 0 else end).bit_length() for end in (*a, *b))
    return 0 if min(a[0], b[0]) >= 0 else -(1 << width), (1 << width) - 1


def _common_bits(a: Range, b: Range) -> Range:
    limits = [highest for lowest, highest in (a, b) if lowest >= 0]
    return (0, min(limits)) if limits else _any_bits(a, b)


# By the engine's name for the operation.
RANGES: dict[str, Callable[[Range, Range], Range]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": _products,
    "floor_divide": _quotients,
    "remainder": _remainders,
    "power": _powers,
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "and": _common_bits,
    "or": _any_bits,
}
