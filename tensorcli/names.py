"""The order in which people expect names of files and arrays."""

import re


def natural_order(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that compares runs of digits as numbers, and so puts layer2 before layer10."""
    parts: list[str | tuple[int, str]] = []
    for position, part in enumerate(re.split(r"([0-9]+)", name)):
        # Splitting on a captured pattern alternates text and digits, so two keys never compare unlike kinds.
        if position % 2 == 0:
            parts.append(part)
        else:
            # By length and then by text, since Python refuses to convert very long runs of digits.
            digits = part.lstrip("0")
            parts.append((len(digits), digits))
    return parts, name
