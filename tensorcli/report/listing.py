"""What `info` shows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.commands.glance import Glance
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.forking import FEWEST_ARRAYS, map_in_processes
from tensorcli.formats.read import Entry, split_spec
from tensorcli.formats.text import format_numbers
from tensorcli.report.text import counted, printable, shape_text, size_text
from tensorcli.urls import without_secrets

if TYPE_CHECKING:
    from tensorcli.report.columns import Column

# The name of each statistic, and its header in a table.
_STATS = {"min": "min", "max": "max", "mean": "mean", "std": "std", "nan_count": "NaN", "inf_count": "inf"}
_COUNTS = ("nan_count", "inf_count")
# Up to this many arrays, what does not fit beside them follows in further tables.
_FEW_ARRAYS = 24


class Listed(NamedTuple):
    """One array of a listing: the input as the user gave it, the array's entry, and any statistics of it."""

    spec: str
    entry: Entry
    glance: Glance
    stats: dict[str, Strided] | None = None

    @property
    def path(self) -> str:
        """As it may be shown."""
        return without_secrets(split_spec(self.spec)[0])

    def fields(self, with_stats: bool) -> dict[str, Any]:
        """The record that `--json` prints, which the other forms are made from too."""
        entry = self.entry
        fields: dict[str, Any] = {
            "input": self.path,
            "name": entry.name,
            "shape": entry.shape,
            "dtype": entry.dtype,
            "decoded_dtype": entry.source.dtype.name if entry.source else None,
            "dims": entry.dims,
            "chunks": entry.chunks,
            "codec": entry.codec,
            "nbytes": entry.nbytes,
            "stored_nbytes": entry.stored_nbytes,
        }
        if with_stats:
            # The statistics of integers lack the counts of NaNs and infinities, which are 0.
            fields |= {name: self.stats.get(name, 0) if self.stats else None for name in _STATS}
        glance = self.glance
        return fields | {"problem": entry.problem, "units": glance.units, "range": glance.range, "value": glance.value}


def rows(listed: Sequence[Listed], with_stats: bool) -> Iterator[list[str]]:
    """The rows for a pipe or a CSV file: a header, and then every field of each array, unrounded."""

    def row(item: Listed) -> list[str]:
        return [printable(_plain(value)) for value in item.fields(with_stats).values()]

    yield list(Listed("", Entry(None), Glance()).fields(with_stats))
    yield from map_in_processes(row, listed, FEWEST_ARRAYS)


def print_json(listed: Sequence[Listed], with_stats: bool) -> None:
    from tensorcli.report.json_lines import print_object

    for item in listed:
        print_object(item.fields(with_stats))


def _plain(value: Any) -> str:
    if isinstance(value, Strided):
        return format_numbers(value)[0]
    if isinstance(value, tuple):
        return ",".join(map(_plain, value)) if value.count(None) < len(value) else ""
    return "" if value is None else str(value)


def summary(listed: Sequence[Listed]) -> str:
    """One line, such as "2 float32 arrays, 1,024 values, 4.0 KiB; no NaN or inf"."""
    if not listed:
        return "No arrays."
    entries = [item.entry for item in listed]
    types = Counter(entry.dtype or "unknown" for entry in entries)
    arrays = counted(len(entries), f"{next(iter(types))} array" if len(types) == 1 else "array")
    if 1 < len(types) <= 3:
        arrays += f" ({', '.join(f'{count:,} {name}' for name, count in types.most_common())})"
    values = sum(prod(entry.shape) for entry in entries if entry.shape is not None)
    parts = [f"{arrays}, {counted(values, 'value')}, {size_text(sum(entry.nbytes for entry in entries))}"]
    if unusable := sum(entry.problem is not None for entry in entries):
        parts.append(f"{unusable:,} unusable")
    if any(item.stats for item in listed):
        counts = {_STATS[name]: sum(bool(_statistic(item, name)) for item in listed) for name in _COUNTS}
        parts.append(", ".join(f"{count:,} with {name}" for name, count in counts.items() if count) or "all finite")
    return "; ".join(parts)


def show(listed: Sequence[Listed], files: Sequence[str], summary: str | None) -> None:
    """The table for a terminal."""
    from tensorcli.report.columns import Listing, Styled

    # The array of a .npy file has no name, so its row shows the file, and no title is needed.
    has_title = len(files) == 1 and not (listed and listed[0].entry.name is None)
    listing = Listing(without_secrets(files[0]) if has_title else "")
    names = [_shown_name(item, has_title) for item in listed]
    if listed:
        needed, wanted = _columns(listed)
        left_out = listing.add_table(names, needed, wanted)
        if len(listed) <= _FEW_ARRAYS:
            listing.add_further_tables(names, [column for column in left_out if column.is_text])
    problems = [(name, item.entry.problem) for name, item in zip(names, listed, strict=True) if item.entry.problem]
    listing.add_remarks(problems, "yellow", lead="Cannot use ")
    listing.show(Styled(summary, "bold") if summary else None)


def _columns(listed: Sequence[Listed]) -> tuple[list[Column], list[Column]]:
    """Those that matter more than whole names, and the rest. Each list starts with the most useful."""
    from tensorcli.report.columns import Column

    entries = [item.entry for item in listed]
    lengths = Column(1, "shape", (_lengths(entry.shape) for entry in entries), is_text=True)
    dims = Column(1, "shape", map(_dims, entries), is_text=True)
    dtype = Column(2, "type", map(_types, entries), is_text=True)
    size = Column(3, "size", (size_text(entry.nbytes) for entry in entries))
    values = Column(10, "values and units", (item.glance.summary for item in listed), is_text=True)
    storage = Column(11, "storage", map(_storage, entries), is_text=True)
    described = [dims, size] if any(any(entry.dims) for entry in entries) else [size]
    # A long listing has no further table for the units and the coordinates' ranges.
    wanted = [*described, values, storage] if len(listed) <= _FEW_ARRAYS else [values, *described, storage]
    if not any(item.stats for item in listed):
        return [lengths, dtype], wanted

    brief = []
    counts = []
    full = []
    for place, (name, header) in enumerate(_STATS.items(), 4):
        figures = [_statistic(item, name) for item in listed]
        if name not in _COUNTS:
            brief.append(Column(place, header, (_rounded(figure, 3) for figure in figures)))
            full.append(Column(place, header, (_rounded(figure, 5) for figure in figures)))
        elif any(figures):
            counts.append(Column(place, header, (f"{figure:,}" if figure else "" for figure in figures)))
    return [*counts, *brief, lengths], [dtype, *full, *wanted]


def _statistic(item: Listed, name: str) -> float | None:
    return as_numbers(item.stats[name])[0] if item.stats and name in item.stats else None


def _rounded(figure: float | None, digits: int) -> str:
    if figure is None:
        return ""
    if isinstance(figure, int) and abs(figure) < 10**10:
        return str(int(figure))
    # A number such as 101325 is shorter whole than as 1.01e+05.
    return f"{figure:.0f}" if 10**digits - 0.5 <= abs(figure) < 10**7 else f"{figure:.{digits}g}"


def _lengths(shape: Sequence[int] | None) -> str:
    return "" if shape is None else "×".join(map(str, shape)) or "scalar"


def _dims(entry: Entry) -> str:
    return shape_text(entry.shape, entry.dims) if entry.shape else _lengths(entry.shape)


def _types(entry: Entry) -> str:
    decoded = entry.source.dtype.name if entry.source else None
    return " as ".join(dict.fromkeys(filter(None, [entry.dtype, decoded])))


def _storage(entry: Entry) -> str:
    parts = []
    if entry.chunks:
        parts.append(f"chunks {_lengths(entry.chunks)}")
    if entry.codec:
        parts.append(entry.codec)
    if entry.stored_nbytes != entry.nbytes:
        parts.append(f"{size_text(entry.stored_nbytes)} stored")
    return ", ".join(parts)


def _shown_name(item: Listed, has_title: bool) -> str:
    """`FILE:NAME`, without the file if the title names it already."""
    path = item.path
    if not item.entry.name:
        return path
    return item.entry.name if has_title else f"{path}:{item.entry.name}"
