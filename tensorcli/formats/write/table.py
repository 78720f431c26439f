"""A table of text, such as `compare` gives, as a CSV file."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import closing

from tensorcli.errors import TensorError
from tensorcli.formats.source import Origin
from tensorcli.formats.write.destinations import OutputRequest, plan_destinations
from tensorcli.formats.write.draft import Draft
from tensorcli.formats.write.files import explaining_failures, write_at
from tensorcli.formats.write.overwriting import InputIndex, check_writable, replaces_input


class TableFile:
    """Making one writes nothing, and applies the rules of every other output."""

    def __init__(self, template: str, origins: Sequence[Origin], force: bool) -> None:
        if not template.lower().endswith(".csv"):
            raise TensorError(f"-o {template}: this result is a table; name a .csv file, or use --json")
        self._destination = plan_destinations(template, [OutputRequest("compare", ["compare"], origins)], None)[0][
            "compare"
        ]
        check_writable(self._destination)
        if InputIndex(origins).members_in(self._destination) and not force:
            raise replaces_input(self._destination)

    def write(self, rows: Iterable[Sequence[str]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        with explaining_failures(self._destination.file), closing(Draft(self._destination.real_path)) as draft:
            write_at(draft.descriptor, text.getvalue().encode(), 0)
            draft.publish()


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    if not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    try:
        float(cell)
    except ValueError:
        return "'" + cell
    return cell
