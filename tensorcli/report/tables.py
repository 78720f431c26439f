"""The look of every table. Cells are plain text, never markup."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from tensorcli.report.text import printable

Cell = str | Text
# What a column takes beyond its text: two spaces and a rule.
COLUMN_MARGIN = 3


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with status 1, which here means a difference.
        raise BrokenPipeError


def console(stderr: bool = False) -> Console:
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _as_text(row: Iterable[Cell]) -> list[Text]:
    return [styled(cell) if isinstance(cell, str) else cell for cell in row]


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], left: Collection[int] = (0,), ruled: bool = True
) -> Table:
    """The columns numbered in `left` hold words, which wrap. The others hold figures, right-aligned and unwrapped."""
    made = Table(box=box.ROUNDED if ruled else None, show_header=any(headers), border_style="dim", pad_edge=ruled)
    for place, header in enumerate(headers):
        if place in left:
            made.add_column(styled(header), overflow="fold")
        else:
            made.add_column(styled(header), justify="right", no_wrap=True, overflow="ellipsis")
    for row in rows:
        made.add_row(*_as_text(row))
    return made


def show(title: str, *parts: RenderableType, notes: Iterable[Cell] = (), stderr: bool = False) -> None:
    screen = console(stderr)
    if title:
        screen.print(styled(title, "bold"))
    for part in parts:
        screen.print(part)
    for note in notes:
        screen.print(styled(note, "dim") if isinstance(note, str) else note)
