"""`--labels` in a pipe: a header, and then a row for each cell that starts with its coordinates."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.files import temporary_folder
from tensorcli.formats.write.labelled_table import Columns
from tensorcli.report.presenter import Presenter
from tensorcli.report.text import printable


class _Rows(Sink):
    def __init__(self, results: Sequence[Result], prefix: str) -> None:
        self._prefix = prefix
        with ExitStack() as opened:
            self._columns = opened.enter_context(closing(Columns(temporary_folder())))
            self._writers = {
                result.name: opened.enter_context(closing(self._columns.add(result, result.heading)))
                for result in results
            }
            self._opened = opened.pop_all()

    def write(self, name: str, box: Box, values: Strided) -> None:
        self._writers[name].write(name, box, values)

    def commit(self) -> None:
        sys.stdout.writelines(self._columns.lines("\t", printable, self._prefix))

    def close(self) -> None:
        self._opened.close()


class LabelledRows(Presenter):
    """In a batch each job has its own header, and each line starts with its input."""

    def __init__(self, several_inputs: bool) -> None:
        self._several_inputs = several_inputs

    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        return _Rows(results, f"{printable(label)}\t" if self._several_inputs else "")

    def holds_back(self, results: Sequence[Result]) -> bool:
        return True
