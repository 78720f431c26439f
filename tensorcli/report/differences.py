"""What `compare` shows."""

import sys
from collections import Counter
from collections.abc import Iterator
from math import floor
from typing import Any

from tensorcli.commands.compare.records import Comparison, Comparisons
from tensorcli.report.text import print_rows, printable

# For each status, its name in a table, its style, and its name in the verdict.
_LOOKS = {
    "equal": ("ok", "green", "matching"),
    "different": ("differs", "bold red", "with different values"),
    "metadata": ("metadata", "bold red", "with different dimensions, units or calendars"),
    "shape": ("shape", "bold red", "with different shapes"),
    "missing": ("missing", "bold red", "on one side only"),
    "unreadable": ("error", "bold yellow", "not compared"),
}
_FIGURE_HEADERS = ("differ", "match", "max err", "worst", "RMSE", "cosine")


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "" if value is None else printable(str(value))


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
    """In the order of `_FIGURE_HEADERS`."""
    if comparison.mismatches is None or comparison.matching is None:
        return [""] * len(_FIGURE_HEADERS)
    return [
        f"{comparison.mismatches:,}",
        _percentage(comparison.matching),
        _rounded(comparison.max_error, ".3g"),
        ",".join(map(str, comparison.worst_index or ())),
        _rounded(comparison.rmse, ".3g"),
        _rounded(comparison.cosine, ".6f"),
    ]


def _rounded(figure: float | None, form: str) -> str:
    return "" if figure is None else format(figure, form)


def _percentage(share: float) -> str:
    """Rounded down, so that only a full match shows as 100%."""
    return f"{floor(share * 1000) / 10:g}%"


def _notes(comparison: Comparison) -> Iterator[str]:
    if comparison.detail and comparison.status not in ("missing", "unreadable"):
        yield f"{comparison.name}: {comparison.detail}"
    if comparison.a_nan_count or comparison.b_nan_count:
        yield f"{comparison.name}: NaN in {comparison.a_nan_count:,} cells of A and {comparison.b_nan_count:,} of B"


def show(comparisons: Comparisons, title: str) -> None:
    if not sys.stdout.isatty():
        print_rows(rows(comparisons))
        return
    from tensorcli.report import tables

    def cells(comparison: Comparison) -> list[tables.Cell]:
        word, style, _ = _LOOKS[comparison.status]
        status = tables.styled(comparison.detail if comparison.status == "missing" else word, style)
        return [comparison.name, status, *_figures(comparison)]

    headers = ["array", "", *_FIGURE_HEADERS]
    table = tables.named_rows(headers, map(cells, comparisons), left=(0, headers.index("worst")), ruled=False)
    tables.show(title, table, notes=[note for comparison in comparisons for note in _notes(comparison)])


def verdict(comparisons: Comparisons) -> str:
    counts = Counter(comparison.status for comparison in comparisons)
    parts = [f"{counts[status]:,} {_LOOKS[status][2]}" for status in sorted(counts, key=list(_LOOKS).index)]
    return f"{len(comparisons):,} array{'s' * (len(comparisons) > 1)}: {', '.join(parts)}"
