"""What `info` shows."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.formats.read import Entry, split_spec
from tensorcli.formats.text import format_numbers
from tensorcli.report.text import print_rows, shape_text, size_text

_STATS = {"min": "min", "max": "max", "mean": "mean", "std": "std", "nan_count": "NaN", "inf_count": "inf"}
_FIELDS = ("input", "name", "shape", "dtype", "decoded_dtype", "dims", "chunks", "codec", "nbytes", "stored_nbytes")


class Listed(NamedTuple):
    spec: str
    entry: Entry
    stats: dict[str, Strided] | None = None

    def fields(self, with_stats: bool) -> dict[str, Any]:
        source = self.entry.source
        known = {"input": split_spec(self.spec)[0], "decoded_dtype": source and source.dtype.name}
        fields = {name: known[name] if name in known else getattr(self.entry, name) for name in _FIELDS}
        if with_stats:
            # Integers have neither NaNs nor infinities.
            fields |= {name: self.stats and self.stats.get(name, 0) for name in _STATS}
        return fields | {"problem": self.entry.problem}


def show_listing(listed: Sequence[Listed], files: Sequence[str], *, with_stats: bool, as_json: bool) -> None:
    records = [item.fields(with_stats) for item in listed]
    if as_json:
        from tensorcli.report.json_lines import print_object

        for record in records:
            print_object(record)
    elif sys.stdout.isatty():
        _show_tables(records, files)
    elif records:
        print_rows([list(records[0]), *(list(map(_plain, record.values())) for record in records)])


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
    parts = [record["chunks"] and "chunks " + "×".join(map(str, record["chunks"])), record["codec"]]
    if record["stored_nbytes"] != record["nbytes"]:
        parts.append(f"{size_text(record['stored_nbytes'])} stored")
    return ", ".join(filter(None, parts))


def _show_tables(records: Sequence[dict[str, Any]], files: Sequence[str]) -> None:
    from tensorcli.report import tables

    rows, stats, problems = [], [], []
    for record in records:
        whole_name = ":".join(filter(None, [record["input"], record["name"]]))
        name = record["name"] or whole_name if len(files) == 1 else whole_name
        dtype = " as ".join(dict.fromkeys(filter(None, [record["dtype"], record["decoded_dtype"]])))
        shape = "" if record["shape"] is None else shape_text(record["shape"], record["dims"])
        cells = [name, shape, dtype, size_text(record["nbytes"]), _storage(record)]
        rows.append([tables.styled(cell, "dim" if record["problem"] else "") for cell in cells])
        if record["problem"]:
            problems.append(tables.styled(f"Cannot use {name}: {record['problem']}", "yellow"))
        if record.get("min") is not None:
            values = [_number(record[stat]) for stat in _STATS]
            stats.append([name, *map(_brief, values)])
    headers = ["array", "shape", "type", "size", "storage"][: 5 if any(map(_storage, records)) else 4]
    parts = [tables.named_rows(headers, (row[: len(headers)] for row in rows), left=(0, 1, 2, 4))] if rows else []
    if stats:
        parts.append(tables.named_rows(["array", *_STATS.values()], stats))
    title = files[0] if len(files) == 1 and not (records and records[0]["name"] is None) else ""
    tables.show(title, *parts, notes=problems if rows else ["No arrays."])
