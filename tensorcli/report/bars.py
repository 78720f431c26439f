"""Histograms on a terminal, with as many bins merged as it takes to fit the screen.

A few groups get a column of bars each, beside the edges that they share. More get one line each.
"""

from collections.abc import Sequence
from math import ceil, floor, log1p, log10, prod

from rich.table import Table

from tensorcli.arrays import Box, position_of
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.formats.bins import EDGES, is_histogram
from tensorcli.formats.sink import Result, Sink
from tensorcli.report import tables
from tensorcli.report.preview import ELIDED, GAP, Previews, ends, row_labels, scalar_coordinates, with_gap
from tensorcli.report.text import array_text

_MAX_SIDE_BY_SIDE = 3
# For the title, the header, the notes and the prompt.
_OTHER_LINES = 6
_FEWEST_ROWS = 8
_MOST_ROWS = 40
# The room that a group's line leaves for its label and its total.
_LABEL_WIDTH = 24
_TOTAL_WIDTH = 20
_FEWEST_COLUMNS = 16
_COLUMN_GAP = 2
# One character filled more and more: from the left, and from the bottom.
_WIDTHS = "▏▎▍▌▋▊▉█"
_HEIGHTS = "▁▂▃▄▅▆▇█"
_ASCII_WIDTHS = "|#"
_ASCII_HEIGHTS = ".:-=+*%#"
_BAR_STYLE = "cyan"


class Bars(Previews):
    """Arrays that lack the axes to count over are copied, and those get the usual previews."""

    def __init__(self, several_inputs: bool, is_log: bool) -> None:
        super().__init__(several_inputs)
        self._is_log = is_log

    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        if not is_histogram(results):
            return super().sink(label, results)
        self.prints_on_commit = True
        return _Chart(label, results, self._is_log)

    def holds_back(self, results: Sequence[Result]) -> bool:
        return True


class _Chart(Sink):
    """Keeps the merged counts of the first and last groups."""

    def __init__(self, label: str, results: Sequence[Result], is_log: bool) -> None:
        self._label = label
        self._result, edges = results
        self._units = edges.metadata.units
        self._is_log = is_log
        self._screen = tables.console()
        *group_shape, self._bins = self._result.shape
        self._group_count = prod(group_shape)
        self._is_side_by_side = self._group_count <= _MAX_SIDE_BY_SIDE
        rows = min(max(self._screen.height - _OTHER_LINES, _FEWEST_ROWS), _MOST_ROWS)
        columns = max(self._screen.width - _LABEL_WIDTH - _TOTAL_WIDTH, _FEWEST_COLUMNS)
        self._merged = _bins_to_merge(self._bins, rows if self._is_side_by_side else columns)
        # By the position of each group that is shown. The gap and their coordinates take a few more lines.
        self._counts: dict[tuple[int, ...], list[int]] = {
            tuple(position_of(group, tuple(group_shape))): [] for group in ends(self._group_count, rows - 4)
        }
        self._edges: list[float] = []

    def write(self, name: str, box: Box, values: Strided) -> None:
        """A tile has all the bins of its groups."""
        if name == EDGES:
            edges = as_numbers(values)
            self._edges = [*edges[: -1 : self._merged], edges[-1]]
            return
        for position in self._counts:
            if all(at in span for at, span in zip(position, box, strict=False)):
                within = (range(at - span.start, at - span.start + 1) for at, span in zip(position, box, strict=False))
                counts = as_numbers(values.part((*within, range(self._bins))))
                starts = range(0, self._bins, self._merged)
                self._counts[position] = [int(sum(counts[start : start + self._merged])) for start in starts]

    def commit(self) -> None:
        result = self._result
        title = f"histogram of {self._label}: {array_text(result.dtype, result.shape, result.dims)}"
        if not self._counts:
            tables.show(title, notes=["The result is empty."])
            return
        labels = row_labels(result, list(self._counts))
        chart = self._side_by_side(labels) if self._is_side_by_side else self._line_by_line(labels)
        tables.show(title, chart, notes=self._notes())

    def _notes(self) -> list[str]:
        facts = [f"Edges are in {self._units}."] if self._units not in ("", "1") else []
        if self._merged > 1:
            facts.append(f"Each bar merges {self._merged:,} bins.")
        if self._is_log:
            facts.append("Bars are logarithmic.")
        is_partial = self._merged > 1 or len(self._counts) < self._group_count
        lines = [*scalar_coordinates(self._result), " ".join(facts), ELIDED if is_partial else ""]
        return list(filter(None, lines))

    def _side_by_side(self, labels: list[str]) -> Table:
        """All groups have one scale."""
        header, *names = labels
        edges = _edge_texts(self._edges)
        figures = [[f"{count:,}" for count in counts] for counts in self._counts.values()]
        columns = [["from", *edges[:-1]], ["to", *edges[1:]], *(["count", *each] for each in figures)]
        taken = sum(max(map(len, column)) + _COLUMN_GAP for column in columns)
        width = max((self._screen.width - taken + _COLUMN_GAP) // len(figures) - _COLUMN_GAP, 1)
        marks = _ASCII_WIDTHS if self._screen.options.ascii_only else _WIDTHS
        largest = max(map(max, self._counts.values()))

        def bar(count: int) -> str:
            full, rest = divmod(self._steps(count, largest, width * len(marks)), len(marks))
            return marks[-1] * full + (marks[rest - 1] if rest else "")

        headers = ["from", "to"]
        cells: list[Sequence[tables.Cell]] = [edges[:-1], edges[1:]]
        for name, counts, texts in zip(names, self._counts.values(), figures, strict=True):
            headers += ["count", f"{header} {name}".strip()]
            cells += [texts, [tables.styled(bar(count), _BAR_STYLE) for count in counts]]
        bar_columns = range(3, len(headers), 2)
        chart = tables.table(headers, zip(*cells, strict=True), left=bar_columns, ruled=False)
        for place in bar_columns:
            chart.columns[place].width = width
        return chart

    def _line_by_line(self, labels: list[str]) -> Table:
        """Each group has its own scale, since a line has few heights."""
        header, *names = labels
        marks = " " + (_ASCII_HEIGHTS if self._screen.options.ascii_only else _HEIGHTS)
        lines = []
        for counts in self._counts.values():
            lines.append("".join(marks[self._steps(count, max(counts), len(marks) - 1)] for count in counts))
        totals = [f"{sum(counts):,}" for counts in self._counts.values()]
        first, *_, last = _edge_texts(self._edges)
        axis = first + f" to {last}".rjust(len(lines[0]) - len(first))

        columns = (with_gap(column, self._group_count) for column in (names, totals, lines))
        rows = [
            (name, total, line if line == GAP else tables.styled(line, _BAR_STYLE))
            for name, total, line in zip(*columns, strict=True)
        ]
        chart = tables.table([header, "count", axis], rows, left=(0, 2), ruled=False)
        chart.columns[-1].no_wrap = True
        return chart

    def _steps(self, count: int, largest: int, most: int) -> int:
        """The size of a bar, from 0 to `most`. Only an empty bin has none."""
        if count == 0:
            return 0
        share = log1p(count) / log1p(largest) if self._is_log else count / largest
        return max(round(share * most), 1)


def _bins_to_merge(bins: int, most_bars: int) -> int:
    """A divisor of the bins if one leaves enough bars, so that the last is no narrower than the others."""
    fewest = ceil(bins / most_bars)
    return next((merged for merged in range(fewest, 2 * fewest) if bins % merged == 0), fewest)


def _edge_texts(edges: Sequence[float]) -> list[str]:
    """All in one form, with just enough digits to give the step between them two of its own."""
    size = max(abs(edges[0]), abs(edges[-1]))
    step = (edges[-1] - edges[0]) / (len(edges) - 1)
    last_place = floor(log10(step or size)) - 1
    if not 1e-4 <= size < 1e10:
        decimals = min(floor(log10(size)) - last_place, 16)
        return [f"{edge:z.{decimals}e}" for edge in edges]
    decimals = max(-last_place, 0)
    # Round edges need no zeros at their ends.
    while decimals and all(f"{edge:.{decimals}f}".endswith("0") for edge in edges):
        decimals -= 1
    return [f"{edge:z.{decimals}f}" for edge in edges]
