"""What `compare` shows."""

import sys
from collections import Counter
from collections.abc import Iterator
from math import floor
from typing import Any, NamedTuple

from tensorcli.commands.compare.records import Comparison, Comparisons
from tensorcli.report.text import print_rows, printable


class _Look(NamedTuple):
    """How a status is shown."""

    in_table: str
    style: str
    in_verdict: str


_LOOKS = {
    "equal": _Look("ok", "green", "matching"),
    "different": _Look("differs", "bold red", "with different values"),
    "metadata": _Look("metadata", "bold red", "with different dimensions, units or calendars"),
    "shape": _Look("shape", "bold red", "with different shapes"),
    "missing": _Look("missing", "bold red", "on one side only"),
    "unreadable": _Look("error", "bold yellow", "not compared"),
}
_FIGURE_HEADERS = ("differ", "match", "max err", "worst", "RMSE", "cosine")


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "" if value is None else printable(str(value))


def rows(comparisons: Comparisons) -> Iterator[list[str]]:
    """The rows for a pipe or a CSV file: a header, and then every field of each comparison, unrounded."""
    yield list(Comparison._fields)
    yield from (list(map(_cell, comparison)) for comparison in comparisons)


def print_json(comparisons: Comparisons, first: str, second: str, bench: dict[str, Any] | None) -> None:
    from tensorcli.report.json_lines import print_object

    for comparison in comparisons:
        fields = {"input": first, "other": second, "op": "compare", "equal": comparison.status == "equal"}
        fields |= comparison._asdict()
        if bench:
            fields["bench"] = bench
        print_object(fields)


def _figures(comparison: Comparison) -> list[str]:
    """The table cells under `_FIGURE_HEADERS`."""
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
        look = _LOOKS[comparison.status]
        status = tables.styled(comparison.detail if comparison.status == "missing" else look.in_table, look.style)
        return [comparison.name, status, *_figures(comparison)]

    headers = ["array", "", *_FIGURE_HEADERS]
    table = tables.named_rows(headers, map(cells, comparisons), left=(0, headers.index("worst")), ruled=False)
    tables.show(title, table, notes=[note for comparison in comparisons for note in _notes(comparison)])


def verdict(comparisons: Comparisons) -> str:
    """A one-line summary, such as "3 arrays: 2 matching, 1 with different values"."""
    counts: Counter[str] = Counter(comparison.status for comparison in comparisons)
    parts = [f"{counts[status]:,} {look.in_verdict}" for status, look in _LOOKS.items() if counts[status]]
    noun = "arrays" if len(comparisons) > 1 else "array"
    return f"{len(comparisons):,} {noun}: {', '.join(parts)}"
