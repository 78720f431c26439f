"""The look of every table. Cells are plain text, never markup."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tensorcli.report.text import printable

Cell = str | Text
# What a column takes beyond its text: two spaces and a rule.
COLUMN_MARGIN = 3
# Between the columns of a table without rules.
_GAP = 2
# A last column of words may wrap to this width before names get lines of their own.
_NARROWEST_WRAPPED = 16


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


def named_rows(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], left: Collection[int] = (0,), ruled: bool = True
) -> RenderableType:
    """A `table` whose first column holds names. If it is too wide for the screen, long names get lines of their own."""
    body = list(map(_as_text, rows))
    lines = [[styled(header, "bold") for header in headers], *body]
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*lines, strict=True)]
    screen = console().width
    gaps = _GAP * (len(widths) - 1)

    # An ordinary table will do if the last column fits, or holds words that can wrap in the room that is left.
    margins = COLUMN_MARGIN * len(widths) + 1 if ruled else gaps
    last_room = screen - sum(widths[:-1]) - margins
    last_can_wrap = len(widths) - 1 in left and last_room >= _NARROWEST_WRAPPED
    if last_room >= widths[-1] or last_can_wrap:
        made = table(headers, body, left, ruled)
        made.columns[-1].max_width = last_room
        return made

    # Narrow the first column to the longest name that fits, and then the other columns of words, widest first.
    name_room = max(screen - gaps - sum(widths[1:]), len(headers[0]))
    widths[0] = max(line[0].cell_len for line in lines if line[0].cell_len <= name_room)
    word_columns = [place for place in range(1, len(widths)) if place in left]
    while word_columns and sum(widths) + gaps > screen:
        widths[max(word_columns, key=widths.__getitem__)] -= 1
    if sum(widths) + gaps > screen or any(widths[place] < len(headers[place]) for place in word_columns):
        # Even that is not enough, so leave it to rich.
        return table(headers, body, left, ruled)
    return _with_long_names_apart(lines, widths, left)


def _with_long_names_apart(lines: list[list[Text]], widths: list[int], left: Collection[int]) -> Group:
    """Lays out lines in columns of fixed widths. A name that is too long for its column goes on a line above."""
    parts: list[RenderableType] = []
    for name, *cells in lines:
        if name.cell_len > widths[0]:
            parts.append(name)
            name = Text()
        line = Table.grid(padding=(0, _GAP, 0, 0))
        for place, width in enumerate(widths):
            line.add_column(width=width, justify="left" if place in left else "right", overflow="fold")
        line.add_row(name, *cells)
        parts.append(line)
    return Group(*parts)


def show(title: str, *parts: RenderableType, notes: Iterable[Cell] = (), stderr: bool = False) -> None:
    screen = console(stderr)
    if title:
        screen.print(styled(title, "bold"))
    for part in parts:
        screen.print(part)
    for note in notes:
        screen.print(styled(note, "dim") if isinstance(note, str) else note)
