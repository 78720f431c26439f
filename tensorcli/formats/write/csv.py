"""CSV: one line for each row, and no header."""

from math import prod

from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.text import TextRows
from tensorcli.formats.write.file_sink import DraftSink
from tensorcli.formats.write.files import require_space, write_at
from tensorcli.formats.write.ordering import InCOrder


class CsvSink(DraftSink):
    def open(self) -> None:
        result = self.deliveries[0].result
        table = result.shape if len(result.shape) <= 2 else [length for length in result.shape if length != 1]
        if len(table) > 2:
            raise TensorError(
                f"{self.label}: CSV holds at most two axes and the result has shape {result.shape}; "
                "write a .npy or .h5 file, or reduce or slice it further"
            )
        super().open()
        # Each value takes at least a digit and a separator.
        require_space(self.draft.descriptor, 2 * prod(table))
        self._rows = TextRows(table[1] if len(table) == 2 else 1, ",")
        self._size = 0
        self.route(result, InCOrder(result, self._append, self.draft.folder))

    def _append(self, values: Strided) -> None:
        for text in self._rows.format(values):
            write_at(self.draft.descriptor, text.encode("ascii"), self._size)
            self._size += len(text)
