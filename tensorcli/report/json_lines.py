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
from tensorcli.formats.text import format_numbers, portions_of
from tensorcli.report.presenter import Presenter
from tensorcli.report.printing import Notation, printing_sink

_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_QUOTED = {text: f'"{word}"' for text, word in _NON_FINITE.items()}
_BOOLS = {"0": "false", "1": "true"}


def _strict(value: Any) -> Any:
    """`value` made fit for strict JSON: scalar arrays become numbers, and NaN and the infinities become strings."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, Strided):
        value = _scalar(value)
    return _NON_FINITE[str(value)] if isinstance(value, float) and not isfinite(value) else value


def _scalar(value: Strided) -> bool | int | float:
    # Going through text keeps a float32 from gaining the digits of a float64.
    text = format_numbers(value)[0]
    if value.dtype.kind == "b":
        return text == "1"
    return float(text) if value.dtype.kind == "f" else int(text)


def print_object(fields: Mapping[str, Any]) -> None:
    """Prints one line of JSON. Any `Strided` among the fields must be a scalar."""
    sys.stdout.write(json.dumps(_strict(fields)) + "\n")


@lru_cache(maxsize=64)
def _description(name: str, shape: Shape, dtype: DType) -> str:
    """These fields as JSON without braces. The results of a batch mostly share them, hence the cache."""
    return json.dumps({"op": name, "shape": shape, "dtype": dtype.name})[1:-1]


def _opening(label: str, result: Result) -> str:
    """The start of a result's object, up to where its values or its output go."""
    return f'{{"input": {json.dumps(label)}, {_description(result.name, result.shape, result.dtype)}, '


class _NestedLists(Notation):
    """A result as one JSON object whose values are nested lists, written bit by bit as they arrive."""

    def __init__(self, lines: JsonLines, label: str, result: Result) -> None:
        self._lines = lines
        self._shape = result.shape
        self._opening = _opening(label, result) + '"values": '
        self._spellings = _BOOLS if result.dtype.kind == "b" else _QUOTED
        self._written = 0

    def text(self, values: Strided) -> Iterator[str]:
        for numbers in map(format_numbers, portions_of(values)):
            leads = self._leads(len(numbers))
            self._written += len(numbers)
            # A number that has no special spelling stays as it is.
            spelled = map(self._spellings.get, numbers, numbers, strict=True)
            yield "".join(map(str.__add__, leads, spelled, strict=False))

    def _leads(self, count: int) -> list[str]:
        """The text before each of the next `count` numbers: a comma, with brackets wherever lists end and begin."""
        leads = [", "] * count
        # The innermost list ends every `shape[-1]` numbers, the two innermost every `shape[-1] * shape[-2]`, and so on.
        periods = accumulate(reversed(self._shape[1:]), mul)
        for depth, period in enumerate(periods, 1):
            first = -self._written % period
            leads[first::period] = ["]" * depth + ", " + "[" * depth] * len(range(first, count, period))
        if not self._written:
            leads[0] = self._opening + "[" * len(self._shape)
        return leads

    def ending(self) -> str:
        values_end = "]" * len(self._shape) if self._written else self._opening + "[]"
        return values_end + _closing(self._lines.bench)


def _closing(bench: Mapping[str, Any] | None) -> str:
    return f', "bench": {json.dumps(_strict(bench))}}}\n' if bench else "}\n"


class JsonLines(Presenter):
    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        return printing_sink(results, [_NestedLists(self, label, result) for result in results])


def print_written(
    label: str, result: Result, output: str, details: Mapping[str, Any], bench: Mapping[str, Any] | None
) -> None:
    """Prints the object for a result that went to a file. It names the file in place of listing the values."""
    fields = json.dumps({"output": output, **details})[1:-1]
    sys.stdout.write(_opening(label, result) + fields + _closing(bench))
