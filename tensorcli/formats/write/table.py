"""A table of text, such as `compare` and `info` give, as a CSV file."""

from collections.abc import Iterable, Sequence
from contextlib import closing

from tensorcli.errors import TensorError
from tensorcli.formats.source import Origin
from tensorcli.formats.write.destinations import OutputRequest, plan_destinations
from tensorcli.formats.write.draft import Draft
from tensorcli.formats.write.files import explaining_failures, write_at
from tensorcli.formats.write.overwriting import InputIndex, check_writable, replaces_input

# What a field must be quoted for.
_SPECIAL = frozenset(',"\r\n')


class TableFile:
    """The -o file of `compare` or `info`. Constructing it writes nothing, and checks it like any other output."""

    def __init__(self, template: str, name: str, origins: Sequence[Origin], force: bool) -> None:
        """`name` fills the template's {stem} and {op}."""
        if not template.lower().endswith(".csv"):
            raise TensorError(f"-o {template}: this result is a table; name a .csv file, or use --json")
        request = OutputRequest(stem=name, names=[name], origins=origins)
        (destinations,) = plan_destinations(template, [request], codec=None, has_labels=False)
        self._destination = destinations[name]
        check_writable(self._destination)
        if InputIndex(origins).members_in(self._destination) and not force:
            raise replaces_input(self._destination)

    def write(self, rows: Iterable[Sequence[str]]) -> None:
        text = "".join(",".join(map(csv_field, row)) + "\n" for row in rows)
        with explaining_failures(self._destination.file), closing(Draft(self._destination.real_path)) as draft:
            write_at(draft.descriptor, text.encode(), 0)
            draft.publish()


def csv_field(text: str) -> str:
    """Quoted if it must be, and never a formula."""
    text = _inert(text)
    if _SPECIAL.isdisjoint(text):
        return text
    return '"' + text.replace('"', '""') + '"'


def _inert(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. Numbers stay as they are."""
    if not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    try:
        float(cell)
    except ValueError:
        return "'" + cell
    return cell
