"""Results as plain text that reads back exactly."""

from collections.abc import Iterator, Sequence

from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.text import TextRows
from tensorcli.report.presenter import Presenter
from tensorcli.report.printing import Notation, printing_sink
from tensorcli.report.text import printable


class _Lines(Notation):
    def __init__(self, result: Result, prefix: str) -> None:
        self._rows = TextRows(result.shape[-1] if len(result.shape) > 1 else 1, "\t")
        self._prefix = prefix
        self._at_line_start = True

    def text(self, values: Strided) -> Iterator[str]:
        for piece in self._rows.format(values):
            if self._prefix:
                piece = self._prefix * self._at_line_start + piece[:-1].replace("\n", "\n" + self._prefix) + piece[-1]
                self._at_line_start = piece[-1] == "\n"
            yield piece


class PlainText(Presenter):
    """Each line starts with its input if there are several, and then with its result's name if there are several."""

    def __init__(self, several_inputs: bool) -> None:
        self._several_inputs = several_inputs

    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        start = f"{printable(label)}\t" * self._several_inputs
        return printing_sink(results, [_Lines(each, start + f"{each.name}\t" * (len(results) > 1)) for each in results])
