"""Results as plain text that reads back exactly."""

from collections.abc import Iterator, Sequence

from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.text import TextRows
from tensorcli.report.presenter import Presenter
from tensorcli.report.printing import Notation, printing_sink
from tensorcli.report.text import printable


class _Lines(Notation):
    """A line for each row of a result, with tabs between the values and `prefix` at the start."""

    def __init__(self, result: Result, prefix: str) -> None:
        self._rows = TextRows(result.shape[-1] if len(result.shape) > 1 else 1, "\t")
        self._prefix = prefix
        self._at_line_start = True

    def text(self, values: Strided) -> Iterator[str]:
        for text in self._rows.format(values):
            yield self._prefixed(text) if self._prefix else text

    def _prefixed(self, text: str) -> str:
        start = self._prefix if self._at_line_start else ""
        self._at_line_start = text.endswith("\n")
        # A final newline gets no prefix yet, as no line may follow it.
        return start + text[:-1].replace("\n", "\n" + self._prefix) + text[-1]


class PlainText(Presenter):
    """Each line starts with its input if there are several, and then with its result's name if there are several."""

    def __init__(self, several_inputs: bool) -> None:
        self._several_inputs = several_inputs

    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        input_prefix = f"{printable(label)}\t" if self._several_inputs else ""
        notations = []
        for result in results:
            name_prefix = f"{result.name}\t" if len(results) > 1 else ""
            notations.append(_Lines(result, input_prefix + name_prefix))
        return printing_sink(results, notations)
