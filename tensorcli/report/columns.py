"""Listings with one line for each array, however long the names and however narrow the screen.

The lines are laid out here, because rich's tables take seconds for a few thousand rows.
"""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment, Segments
from rich.style import Style

from tensorcli.report.abbreviating import abbreviated, truncated
from tensorcli.report.tables import console
from tensorcli.report.text import printable

_GAP = 2
# Names give way to the columns that a listing needs, but no further than this.
_NARROWEST_NAMES = 24
_MAX_REMARKS = 8
_MAX_NAMED = 3


class Styled(NamedTuple):
    text: str
    style: str = ""


class Column:
    """Columns stand in the order of their `place`. Two with one place are a brief and a full form of the same thing."""

    def __init__(
        self, place: int, header: str, cells: Iterable[str], *, is_text: bool = False, styles: Sequence[str] = ()
    ) -> None:
        self.place = place
        self.header = header
        self.cells = list(map(printable, cells))
        # Text is aligned to the left, and figures to the right.
        self.is_text = is_text
        # One for each cell, or none.
        self.styles = styles
        self.width = max(map(cell_len, [header, *self.cells]))


class Listing:
    """Gathers lines for the screen, and prints them all at once."""

    def __init__(self, title: str = "") -> None:
        self._console = console()
        self.width = self._console.width
        self._segments: list[Segment] = []
        self.has_short_names = False
        self.add_text(title, "bold")

    def add_text(self, text: str, style: str = "") -> None:
        for line in textwrap.wrap(printable(text), self.width, subsequent_indent="  ", break_on_hyphens=False):
            self._add_line([Styled(line, style)])

    def add_table(self, names: Sequence[str], needed: Iterable[Column], wanted: Iterable[Column] = ()) -> list[Column]:
        """Shows the columns that fit, the earlier ones first, and returns the others. An empty column is passed over.

        Names are shortened to make room for the `needed` columns, but not for the `wanted` ones.
        """
        names = list(map(printable, names))
        longest = max(map(cell_len, ["array", *names]))
        shown: dict[int, Column] = {}
        left_out = []
        for columns, name_width in (needed, min(longest, _NARROWEST_NAMES)), (wanted, longest):
            for column in filter(lambda column: any(column.cells), columns):
                trial = shown | {column.place: column}
                if self._room_beside(trial.values()) >= name_width:
                    shown = trial
                elif shown or not column.is_text:
                    left_out.append(column)
                else:
                    # Not even one column would be left otherwise.
                    shown[column.place] = _narrowed(column, self.width - name_width - _GAP)
        gap = _GAP if self._room_beside(shown.values()) >= longest else 1
        short_names = abbreviated(names, self._room_beside(shown.values(), gap))
        self.has_short_names |= short_names != names
        self._add_rows([Column(0, "array", short_names, is_text=True), *(shown[place] for place in sorted(shown))], gap)
        return left_out

    def add_further_tables(self, names: Sequence[str], columns: Sequence[Column]) -> None:
        """A table for each column, with only the rows that it has something in."""
        for column in columns:
            filled = [row for row, cell in enumerate(column.cells) if cell]
            cells = (column.cells[row] for row in filled)
            self._add_line([Styled("")])
            self.add_table([names[row] for row in filled], [Column(1, column.header, cells, is_text=column.is_text)])

    def add_remarks(self, remarks: Iterable[tuple[str, str]], style: str, lead: str = "") -> None:
        """Each is a name and what to say of it. Arrays with one remark share a line, and the lines are few."""
        names_by_remark: dict[str, list[str]] = {}
        for name, remark in remarks:
            names_by_remark.setdefault(remark, []).append(name)
        grouped = list(names_by_remark.items())
        for remark, names in grouped[:_MAX_REMARKS]:
            more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
            self.add_text(f"{lead}{', '.join(names[:_MAX_NAMED])}{more}: {remark}", style)
        if len(grouped) > _MAX_REMARKS:
            self.add_text(f"And {len(grouped) - _MAX_REMARKS:,} more such remarks, which --json gives.", style)

    def show(self, summary: Styled | None) -> None:
        if self.has_short_names:
            self.add_text("Names are shortened to fit. -o table.csv has them whole, with every column.", "dim")
        if summary:
            self.add_text(*summary)
        self._console.print(Segments(self._segments), crop=False, end="")

    def _room_beside(self, columns: Iterable[Column], gap: int = _GAP) -> int:
        return self.width - sum(column.width + gap for column in columns)

    def _add_rows(self, columns: Sequence[Column], gap: int) -> None:
        self._add_line([Styled(_padded(column.header, column), "bold") for column in columns], gap)
        for row in range(len(columns[0].cells)):
            cells = [
                Styled(_padded(each.cells[row], each), each.styles[row] if each.styles else "") for each in columns
            ]
            self._add_line(cells, gap)

    def _add_line(self, cells: list[Styled], gap: int = _GAP) -> None:
        while len(cells) > 1 and not cells[-1].text.strip():
            cells.pop()
        *others, last = cells
        texts = [*(cell.text + " " * gap for cell in others), last.text.rstrip()]
        for text, cell in zip(texts, cells, strict=True):
            self._segments.append(Segment(text, Style.parse(cell.style) if cell.style else None))
        self._segments.append(Segment.line())


def _padded(text: str, column: Column) -> str:
    padding = " " * (column.width - cell_len(text))
    return text + padding if column.is_text else padding + text


def _narrowed(column: Column, width: int) -> Column:
    cells = (truncated(cell, width) for cell in column.cells)
    return Column(column.place, truncated(column.header, width), cells, is_text=True, styles=column.styles)
