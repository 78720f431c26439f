"""What `compare` shows."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import floor, isfinite, log10
from typing import Any, NamedTuple

from tensorcli.commands.compare.records import Comparison, Comparisons
from tensorcli.report.text import counted, printable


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
_COSINE_DECIMALS = 6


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


def show(comparisons: Comparisons, title: str, verdict: str | None, min_cosine: float | None) -> None:
    """The table for a terminal."""
    from tensorcli.report.columns import Column, Listing, Styled

    def figures(place: int, header: str, field: str, spell: Callable[[Any], str]) -> Column:
        values = (getattr(comparison, field) for comparison in comparisons)
        return Column(place, header, ("" if value is None else spell(value) for value in values))

    looks = [_LOOKS[comparison.status] for comparison in comparisons]
    words = (each.detail if each.status == "missing" else _LOOKS[each.status].in_table for each in comparisons)
    status = Column(1, "", words, is_text=True, styles=[look.style for look in looks])
    mismatches = figures(2, "differ", "mismatches", "{:,}".format)
    matching = figures(3, "match", "matching", _percentage)
    max_error = figures(4, "max err", "max_error", "{:.3g}".format)
    worst = figures(5, "worst", "worst_index", _cell)
    rmse = figures(6, "RMSE", "rmse", "{:.3g}".format)
    cosine = figures(7, "cosine", "cosine", lambda value: _cosine_text(value, min_cosine))

    listing = Listing(title)
    names = [comparison.name for comparison in comparisons]
    if names and min_cosine is None:
        listing.add_table(names, [status, max_error, cosine], [matching, mismatches, worst, rmse])
    elif names:
        listing.add_table(names, [status, cosine], [max_error, rmse, worst, matching, mismatches])
    listing.add_remarks(_remarks(comparisons), "dim")
    listing.show(Styled(verdict, "green" if comparisons.equal else "bold red") if verdict else None)


def _percentage(share: float) -> str:
    """Rounded down, so that only a full match shows as 100%."""
    return f"{floor(share * 1000) / 10:g}%"


def _cosine_text(cosine: float, limit: float | None) -> str:
    """With two decimals beyond the limit's nines, and never rounded up to a limit that it misses."""
    decimals = _COSINE_DECIMALS
    if limit is None or not isfinite(cosine):
        return f"{cosine:.{decimals}f}"
    if limit < 1:
        decimals = max(decimals, min(round(-log10(1 - limit)) + 2, 16))
    rounded = round(cosine, decimals)
    if cosine < limit <= rounded:
        rounded -= 10**-decimals
    return f"{rounded:.{decimals}f}"


def _remarks(comparisons: Comparisons) -> Iterator[tuple[str, str]]:
    """Those on failures come first, as only a few are shown."""
    for each in sorted(comparisons, key=lambda comparison: comparison.status == "equal"):
        if each.detail and each.status not in ("missing", "unreadable"):
            yield each.name, each.detail
        if each.a_nan_count or each.b_nan_count:
            yield each.name, f"NaN in {each.a_nan_count:,} cells of A and {each.b_nan_count:,} of B"


def verdict(comparisons: Comparisons, min_cosine: float | None) -> str:
    """A one-line summary, such as "3 arrays: 2 matching, 1 with different values"."""
    counts: Counter[str] = Counter(comparison.status for comparison in comparisons)
    phrases = {status: look.in_verdict for status, look in _LOOKS.items()}
    if min_cosine is not None:
        phrases |= {"equal": "passing", "different": "failing"}
    parts = [f"{counts[status]:,} {phrase}" for status, phrase in phrases.items() if counts[status]]
    gate = "" if min_cosine is None else f" at a cosine of {min_cosine}"
    excluded = f"; {len(comparisons.excluded):,} more excluded" if comparisons.excluded else ""
    return f"{counted(len(comparisons), 'array')}{gate}: {', '.join(parts)}{excluded}"
