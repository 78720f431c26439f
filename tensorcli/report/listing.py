"""What `info` shows."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcli.commands.glance import Glance
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.formats.read import Entry, split_spec
from tensorcli.formats.text import format_numbers
from tensorcli.report.text import print_rows, shape_text, size_text

# The name of each statistic, and its header in a table.
_STATS = {"min": "min", "max": "max", "mean": "mean", "std": "std", "nan_count": "NaN", "inf_count": "inf"}


class Listed(NamedTuple):
    """One array of a listing: the input as the user gave it, the array's entry, and any statistics of it."""

    spec: str
    entry: Entry
    glance: Glance
    stats: dict[str, Strided] | None = None

    def fields(self, with_stats: bool) -> dict[str, Any]:
        """The record that `--json` prints, which the other forms are made from too."""
        entry = self.entry
        fields: dict[str, Any] = {
            "input": split_spec(self.spec)[0],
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


def show_listing(listed: Sequence[Listed], files: Sequence[str], *, with_stats: bool, as_json: bool) -> None:
    records = [item.fields(with_stats) for item in listed]
    if as_json:
        from tensorcli.report.json_lines import print_object

        for record in records:
            print_object(record)
    elif sys.stdout.isatty():
        _show_tables(records, [item.glance.summary for item in listed], files)
    elif records:
        print_rows([list(records[0])])
        print_rows(list(map(_plain, record.values())) for record in records)


def _plain(value: Any) -> str:
    if isinstance(value, Strided):
        return format_numbers(value)[0]
    if isinstance(value, tuple):
        return ",".join(map(_plain, value)) if value.count(None) < len(value) else ""
    return "" if value is None else str(value)


def _number(value: Strided | int) -> float:
    return value if isinstance(value, int) else as_numbers(value)[0]


def _brief(value: float) -> str:
    return str(value) if isinstance(value, int) and abs(value) < 10**10 else f"{value:.5g}"


def _storage(record: dict[str, Any]) -> str:
    parts = []
    if record["chunks"]:
        parts.append("chunks " + "×".join(map(str, record["chunks"])))
    if record["codec"]:
        parts.append(record["codec"])
    if record["stored_nbytes"] != record["nbytes"]:
        parts.append(f"{size_text(record['stored_nbytes'])} stored")
    return ", ".join(parts)


def _shown_name(record: dict[str, Any], is_only_file: bool) -> str:
    """`FILE:NAME`, without the file if the title names it already."""
    if not record["name"]:
        return str(record["input"])
    return str(record["name"]) if is_only_file else f"{record['input']}:{record['name']}"


def _description(record: dict[str, Any]) -> list[str]:
    """The cells for the shape, the type, the size and the storage."""
    shape = "" if record["shape"] is None else shape_text(record["shape"], record["dims"])
    types = dict.fromkeys(filter(None, [record["dtype"], record["decoded_dtype"]]))
    return [shape, " as ".join(types), size_text(record["nbytes"]), _storage(record)]


def _show_tables(records: Sequence[dict[str, Any]], summaries: Sequence[str], files: Sequence[str]) -> None:
    from tensorcli.report import tables

    is_only_file = len(files) == 1
    # The array of a .npy file has no name, so its row shows the file, and no title is needed.
    is_unnamed = bool(records) and records[0]["name"] is None
    title = files[0] if is_only_file and not is_unnamed else ""
    if not records:
        tables.show(title, notes=["No arrays."])
        return

    headers = ["array", "shape", "type", "size"]
    if any(map(_storage, records)):
        headers.append("storage")
    rows = []
    stats_rows = []
    problems = []
    value_rows = []
    for record, summary in zip(records, summaries, strict=True):
        name = _shown_name(record, is_only_file)
        cells = [name, *_description(record)][: len(headers)]
        rows.append([tables.styled(cell, "dim" if record["problem"] else "") for cell in cells])
        if record["problem"]:
            problems.append(tables.styled(f"Cannot use {name}: {record['problem']}", "yellow"))
        if summary:
            value_rows.append([name, summary])
        if record.get("min") is not None:
            stats_rows.append([name, *(_brief(_number(record[stat])) for stat in _STATS)])
    parts = [tables.named_rows(headers, rows, left=(0, 1, 2, 4))]
    if value_rows:
        parts.append(tables.named_rows(["array", "values and units"], value_rows, left=(0, 1)))
    if stats_rows:
        parts.append(tables.named_rows(["array", *_STATS.values()], stats_rows))
    tables.show(title, *parts, notes=problems)
