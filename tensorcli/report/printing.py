"""Prints a job's results in full, one after another, in fixed memory."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import prod
from typing import IO

from tensorcli.arrays import Box
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.run.executor import ArraySink

# Up to this many values wait for the commit, so that a job that fails prints none of them.
_MAX_HELD = 1 << 16


class Notation(ABC):
    """Turns the values of one result into text."""

    @abstractmethod
    def text(self, values: Strided) -> Iterable[str]:
        """The text for a flat array of values, which continue in C order from those of the previous call."""

    def ending(self) -> str:
        """The text that follows the last value."""
        return ""


def is_held(results: Sequence[Result]) -> bool:
    """Whether the results are small enough to be kept in memory, and printed only on commit."""
    return prod(results[0].shape) <= _MAX_HELD


def printing_sink(results: Sequence[Result], notations: Sequence[Notation]) -> Sink:
    return _Held(results, notations) if is_held(results) else _Streamed(results, notations)


class _Held(ArraySink):
    """Collects small results, and prints them on commit."""

    def __init__(self, results: Sequence[Result], notations: Sequence[Notation]) -> None:
        super().__init__(results)
        self._notations = notations

    def commit(self) -> None:
        for values, notation in zip(self.arrays.values(), self._notations, strict=True):
            sys.stdout.write("".join(notation.text(in_c_order(values, values.dtype))) + notation.ending())


class _Streamed(Sink):
    """Prints the first result as it arrives. The text of the others waits in temporary files until the commit."""

    def __init__(self, results: Sequence[Result], notations: Sequence[Notation]) -> None:
        from tempfile import TemporaryFile

        from tensorcli.formats.write.ordering import InCOrder

        self._notations = notations
        self._line_open = False
        with ExitStack() as opened:
            waiting = [opened.enter_context(TemporaryFile("w+", encoding="utf-8")) for _ in results[1:]]
            self._files: list[IO[str]] = [sys.stdout, *waiting]
            self._writers = {
                result.name: opened.enter_context(closing(InCOrder(result, partial(self._take, place))))
                for place, result in enumerate(results)
            }
            self._opened = opened.pop_all()

    def _take(self, place: int, values: Strided) -> None:
        for text in self._notations[place].text(values):
            self._files[place].write(text)
            if place == 0:
                self._line_open = not text.endswith("\n")

    def write(self, name: str, box: Box, values: Strided) -> None:
        self._writers[name].write(name, box, values)

    def commit(self) -> None:
        for file, notation in zip(self._files, self._notations, strict=True):
            if file is not sys.stdout:
                file.seek(0)
                sys.stdout.writelines(iter(partial(file.read, 1 << 20), ""))
            sys.stdout.write(notation.ending())
        self._line_open = False

    def close(self) -> None:
        self._opened.close()
        # The rest of the batch must not continue the line of a job that failed.
        if self._line_open and isinstance(sys.exception(), Exception):
            sys.stdout.write("\n")
