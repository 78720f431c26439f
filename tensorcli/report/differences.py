"""What `compare` shows."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tensorcli.comparing import Comparison, Comparisons
from tensorcli.report.text import print_rows, printable

# For each status, its name in a table, its style, and its name in the verdict.
_LOOKS = {
    "equal": ("ok", "green", "matching"),
    "different": ("differs", "bold red", "with different values"),
    "shape": ("shape", "bold red", "with different shapes"),
    "missing": ("missing", "bold red", "on one side only"),
    "unreadable": ("error", "bold yellow", "not compared"),
}


def _cell(value: Any) -> str:
    return "" if value is None else ",".join(map(str, value)) if isinstance(value, tuple) else printable(str(value))


def rows(comparisons: Comparisons) -> Iterator[list[str]]:
    """A header, then every field in full."""
    yield list(Comparison._fields)
    yield from (list(map(_cell, comparison)) for comparison in comparisons)


def print_json(comparisons: Comparisons, first: str, second: str, bench: dict[str, Any] | None) -> None:
    from tensorcli.report.json_lines import print_object

    for comparison in comparisons:
        fields = {"input": first, "other": second, "op": "compare", "equal": comparison.status == "equal"}
        print_object(fields | comparison._asdict() | ({"bench": bench} if bench else {}))


def _figures(comparison: Comparison) -> list[str]:
    if comparison.mismatches is None:
        return [""] * 5
    place = ", ".join(map(str, comparison.worst_index or ()))
    errors = f"{comparison.max_error:.3g}", place, f"{comparison.rmse:.3g}"
    return [f"{comparison.mismatches:,}", *errors, f"{comparison.cosine:.6f}"]


def show(comparisons: Comparisons, title: str) -> None:
    if not sys.stdout.isatty():
        print_rows(rows(comparisons))
        return
    from tensorcli.report import tables

    def cells(comparison: Comparison) -> list[tables.Cell]:
        word, style, _ = _LOOKS[comparison.status]
        status = tables.styled(comparison.detail if comparison.status == "missing" else word, style)
        return [comparison.name, status, *_figures(comparison)]

    headers = ["array", "", "differ", "max err", "at", "RMSE", "cosine"]
    table = tables.named_rows(headers, map(cells, comparisons), left=(0, 4), ruled=False)
    tables.show(title, table, notes=[f"{each.name}: {each.detail}" for each in comparisons if each.status == "shape"])


def verdict(comparisons: Comparisons) -> str:
    counts = Counter(comparison.status for comparison in comparisons)
    parts = [f"{counts[status]:,} {_LOOKS[status][2]}" for status in sorted(counts, key=list(_LOOKS).index)]
    return f"{len(comparisons):,} array{'s' * (len(comparisons) > 1)}: {', '.join(parts)}"
