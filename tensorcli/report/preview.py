"""Previews of results, as tables on a terminal. Only the first and last rows and columns are kept and shown."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod

from rich.table import Table

from tensorcli.arrays import Box, position_of
from tensorcli.engine.elementwise import copy
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.text import format_numbers
from tensorcli.report import tables
from tensorcli.report.presenter import Presenter
from tensorcli.report.text import array_text

_MAX_ROWS = 20
_MAX_COLUMNS = 24
_MAX_INPUTS = 40
# An input's name may wrap to this width before the columns beside it are split.
_NARROWEST_LABEL = 24
GAP = "..."
ELIDED = "Part of the result is shown. For all of it, pipe the output or use -o."


def ends(count: int, limit: int) -> list[int]:
    """The first and last of `count` positions, at most `limit` of them in all."""
    return list(range(count)) if count <= limit else [*range((limit + 1) // 2), *range(count - limit // 2, count)]


def with_gap(items: list[str], count: int) -> list[str]:
    """Marks where items were left out, if `items` are only the `ends` of `count` items."""
    middle = (len(items) + 1) // 2
    return items if len(items) == count else [*items[:middle], GAP, *items[middle:]]


def _rounded(values: Strided) -> list[str]:
    return [f"{value:.6g}" for value in as_numbers(values)] if values.dtype.kind == "f" else _exact(values)


def _exact(values: Strided) -> list[str]:
    return [str(bool(value)) for value in as_numbers(values)] if values.dtype.kind == "b" else format_numbers(values)


def _width(column: Sequence[str]) -> int:
    return max(map(len, column)) + tables.COLUMN_MARGIN


def _table(columns: Sequence[list[str]]) -> Table:
    """Each column starts with its header."""
    headers, *rows = zip(*columns, strict=True)
    return tables.table(headers, rows)


def _side_by_side(labels: list[str], columns: list[list[str]]) -> Iterator[Table]:
    """As many tables as it takes for every column to fit."""
    room = tables.console().width - min(_width(labels), _NARROWEST_LABEL) - 1
    fitting: list[list[str]] = []
    for column in columns:
        if fitting and sum(map(_width, [*fitting, column])) > room:
            yield _table([labels, *fitting])
            fitting = []
        fitting.append(column)
    yield _table([labels, *fitting])


def _axis_labels(result: Result, axis: int, positions: Sequence[int]) -> list[str]:
    """The coordinate at these positions, or the positions themselves if there is none that can be read."""
    coordinate = result.metadata.main_coordinate(axis)
    if coordinate is not None:
        with suppress(TensorError):
            return coordinate.texts(coordinate.values.load()[list(positions)], is_brief=True)
    return list(map(str, positions))


def row_labels(result: Result, rows: Sequence[Sequence[int]]) -> list[str]:
    """A header, and then the coordinates of each of `rows`, which are positions on the result's leading axes."""
    dims = result.dims[: len(rows[0])]
    header = ", ".join(dim or "" for dim in dims) if all(result.dims) else ""
    by_axis = [_axis_labels(result, axis, positions) for axis, positions in enumerate(zip(*rows, strict=True))]
    return [header, *(", ".join(labels[row] for labels in by_axis) for row in range(len(rows)))]


def scalar_coordinates(result: Result) -> list[str]:
    """A line that says where the whole result lies, as in "time 2000-01-01 to 2000-12-31; lat 45 degrees_north"."""
    parts = []
    for coordinate in result.metadata.coordinates:
        if coordinate.gives_places and not coordinate.array_axes:
            with suppress(TensorError):
                parts.append(f"{coordinate.leaf} {coordinate.extent(of_bounds=True)}")
    return ["; ".join(parts)] if parts else []


def _cell(values: Strided, position: Sequence[int]) -> Strided:
    return values.part(tuple(range(at, at + 1) for at in position)).with_unit_axes(())


class _Corners(Sink):
    """Keeps the corners of a job's results, which all have one shape, and shows them as tables.

    The last axis runs across a table and all others run down it. A single axis runs down.
    """

    def __init__(self, results: Sequence[Result], on_commit: Callable[[_Corners], None]) -> None:
        self.results = results
        self._on_commit = on_commit
        shape = results[0].shape
        self._down = shape[:-1] if len(shape) > 1 else shape
        self._row_count = prod(self._down)
        self._column_count = shape[-1] if len(shape) > 1 else 1
        # The positions that are kept: on the axes that run down, and on the one that runs across.
        self._rows = [position_of(row, self._down) for row in ends(self._row_count, _MAX_ROWS)]
        self._columns = ends(self._column_count, _MAX_COLUMNS)
        kept_shape = len(self._rows), len(self._columns)
        self.values = {result.name: Strided.empty(kept_shape, result.dtype) for result in results}

    def write(self, name: str, box: Box, values: Strided) -> None:
        if len(box) < 2:
            box = (*box, range(1))
            values = values.with_unit_axes((*values.shape, 1))
        *down, across = box
        columns = [(place, column) for place, column in enumerate(self._columns) if column in across]
        for row, position in enumerate(self._rows):
            if all(at in span for at, span in zip(position, down, strict=True)):
                for place, column in columns:
                    within = [at - span.start for at, span in zip((*position, column), box, strict=True)]
                    copy(_cell(self.values[name], (row, place)), _cell(values, within))

    def commit(self) -> None:
        self._on_commit(self)

    def show(self, label: str) -> None:
        first = self.results[0]
        if 0 in first.shape:
            tables.show(self._title(label, self.results), notes=["The result is empty."])
            return
        header, *names = row_labels(first, self._rows)
        labels = [header, *with_gap(names, self._row_count)]
        elided = len(self._rows) < self._row_count
        if len(first.shape) == 1:
            columns = [[name, *with_gap(_exact(values), self._row_count)] for name, values in self.values.items()]
            tables.show(self._title(label, self.results), *_side_by_side(labels, columns))
        else:
            for result in self.results:
                elided |= self._show_matrix(self._title(label, [result]), labels, self.values[result.name])
        tables.show("", notes=[*scalar_coordinates(first), *([ELIDED] if elided else [])])

    def _show_matrix(self, title: str, labels: list[str], values: Strided) -> bool:
        """Shows as many of the kept columns as fit on the screen, and returns whether any column was left out."""
        cells = _rounded(values)
        first = self.results[0]
        held = [
            [header, *with_gap(cells[place :: len(self._columns)], self._row_count)]
            for place, header in enumerate(_axis_labels(first, len(first.shape) - 1, self._columns))
        ]
        room = tables.console().width - _width(labels) - 1
        for count in range(len(held), 0, -1):
            columns = [held[place] for place in ends(len(held), count)]
            if count < self._column_count:
                columns.insert((count + 1) // 2, [GAP] * len(labels))
            if sum(map(_width, columns)) <= room:
                break
        tables.show(title, _table([labels, *columns]))
        return count < self._column_count

    @staticmethod
    def _title(label: str, results: Sequence[Result]) -> str:
        types = ", ".join(dict.fromkeys(result.dtype.name for result in results))
        names = ", ".join(result.name for result in results)
        units = ", ".join(dict.fromkeys(filter(None, (result.metadata.units for result in results))))
        in_units = f" in {units}" if units else ""
        return f"{names} of {label}: {array_text(types, results[0].shape, results[0].dims)}{in_units}"


class Previews(Presenter):
    """Shows each job as it ends, except that the scalars of a batch share one table."""

    def __init__(self, several_inputs: bool) -> None:
        self._several_inputs = several_inputs
        self._results: Sequence[Result] = ()
        self._scalar_rows: list[tuple[str, dict[str, str]]] = []
        self._scalar_count = 0

    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        self.prints_on_commit = bool(results[0].shape)
        if self.prints_on_commit:
            return _Corners(results, on_commit=lambda corners: corners.show(label))
        return _Corners(results, on_commit=lambda corners: self._keep(label, corners))

    def _keep(self, label: str, corners: _Corners) -> None:
        """Adds a job's scalars to the batch's table, which keeps only its first and last rows."""
        self._results = corners.results
        cells = {}
        for result in corners.results:
            units = result.metadata.units
            [value] = _exact(corners.values[result.name])
            cells[result.name] = value if units in ("", "1") else f"{value} {units}"
        self._scalar_rows.append((label, cells))
        self._scalar_count += 1
        if len(self._scalar_rows) > _MAX_INPUTS:
            del self._scalar_rows[_MAX_INPUTS // 2]

    def finish(self) -> None:
        if not self._scalar_rows:
            return
        if not self._several_inputs:
            label, cells = self._scalar_rows[0]
            tables.show(label, tables.table(["", ""], cells.items()), notes=scalar_coordinates(self._results[0]))
            return
        columns = [["input", *with_gap([label for label, _ in self._scalar_rows], self._scalar_count)]]
        for name in dict.fromkeys(name for _, cells in self._scalar_rows for name in cells):
            column = [cells.get(name, "") for _, cells in self._scalar_rows]
            columns.append([name, *with_gap(column, self._scalar_count)])
        notes = [ELIDED] if self._scalar_count > _MAX_INPUTS else []
        tables.show("", *_side_by_side(columns[0], columns[1:]), notes=notes)
