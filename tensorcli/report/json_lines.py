"""Strict JSON, one object a line."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from math import isfinite
from operator import mul
from typing import Any

from tensorcli.arrays import DType, Shape
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.text import format_numbers, pieces_of
from tensorcli.report.presenter import Presenter
from tensorcli.report.printing import Notation, printing_sink

_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_QUOTED = {text: f'"{word}"' for text, word in _NON_FINITE.items()}
_BOOLS = {"0": "false", "1": "true"}


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, Strided):
        # Through text, so that a float32 keeps its own few digits.
        value = {"f": float, "b": lambda text: text == "1"}.get(value.dtype.kind, int)(format_numbers(value)[0])
    return _NON_FINITE[str(value)] if isinstance(value, float) and not isfinite(value) else value


def print_object(fields: Mapping[str, Any]) -> None:
    """Any arrays among the fields are scalars."""
    sys.stdout.write(json.dumps(_strict(fields)) + "\n")


@lru_cache(maxsize=64)
def _description(name: str, shape: Shape, dtype: DType) -> str:
    return json.dumps({"op": name, "shape": shape, "dtype": dtype.name})[1:-1]


def _opening(label: str, result: Result) -> str:
    return f'{{"input": {json.dumps(label)}, {_description(result.name, result.shape, result.dtype)}, '


class _NestedLists(Notation):
    def __init__(self, lines: "JsonLines", label: str, result: Result) -> None:
        self._lines, self._shape = lines, result.shape
        self._opening = _opening(label, result) + '"values": '
        self._spellings = _BOOLS if result.dtype.kind == "b" else _QUOTED
        self._written = 0

    def text(self, values: Strided) -> Iterator[str]:
        for numbers in map(format_numbers, pieces_of(values)):
            leads = [", "] * len(numbers)
            for depth, period in enumerate(accumulate(self._shape[:0:-1], mul), 1):
                first = -self._written % period
                leads[first::period] = ["]" * depth + ", " + "[" * depth] * len(range(first, len(leads), period))
            if not self._written:
                leads[0] = self._opening + "[" * len(self._shape)
            self._written += len(numbers)
            yield "".join(map(str.__add__, leads, map(self._spellings.get, numbers, numbers)))

    def ending(self) -> str:
        return ("]" * len(self._shape) if self._written else self._opening + "[]") + _closing(self._lines.bench)


def _closing(bench: Mapping[str, Any] | None) -> str:
    return f', "bench": {json.dumps(_strict(bench))}}}\n' if bench else "}\n"


class JsonLines(Presenter):
    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        return printing_sink(results, [_NestedLists(self, label, result) for result in results])


def print_written(label: str, result: Result, output: str, bench: Mapping[str, Any] | None) -> None:
    sys.stdout.write(f'{_opening(label, result)}"output": {json.dumps(output)}{_closing(bench)}')
