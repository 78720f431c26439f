"""`--expr`, `--where`, `--weights`, `--group-by` and `--let`, parsed. `deriving.py` applies them to a job's data."""

import keyword
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorcli import options
from tensorcli.errors import TensorError
from tensorcli.expressions.parsing import CONSTANTS, Node, Place, Reference, parse, references
from tensorcli.formats.read import split_spec
from tensorcli.inputs.date_keys import DateKey, grouping_key
from tensorcli.inputs.naming import Input, only_match
from tensorcli.inputs.scope import INPUT, standing_in

MAX_ARRAYS = 16
# The weights that follow from an array's coordinates.
MEASURES = ("area", "time")
# It ends as a file's name does, perhaps before the name of an array.
_FILE_NAME = re.compile(r"-|[^()<>=]*\w\.[A-Za-z]\w*(:[^()<>=]*)?|\S*://\S*")


class Derivation(NamedTuple):
    expr: Node | None
    where: Node | None
    # An expression, or some of MEASURES.
    weights: Node | frozenset[str] | None
    # What `--group-by` gives: an expression of labels, or else a part of the dates.
    groups: Node | DateKey | None
    # Whether the groups are for looking operands up. Otherwise their labels are a source of the plan.
    looks_up: bool
    # Numbers, files and arrays by name. A file or an array that is given for an option is here under that option.
    lets: Mapping[str, Input]

    @classmethod
    def of(cls, expr: Any, where: Any, weights: Any, let: Any, group_by: Any, looks_up: bool) -> Derivation:
        lets = _lets(let)
        derivation = cls(
            None if expr is None else parse(expr, "--expr"),
            None if where is None else _file_or_expression(where, "--where", lets),
            None if weights is None else _measures(weights) or _file_or_expression(weights, "--weights", lets),
            None if group_by is None else grouping_key(group_by) or _labels(group_by, lets),
            looks_up,
            lets,
        )
        count = len({each.key for each in derivation.references() if not _is_number(lets.get(each.name))})
        if count > MAX_ARRAYS:
            raise TensorError(f"the expressions name {count} arrays, and the limit is {MAX_ARRAYS}")
        return derivation

    def references(self) -> list[Reference]:
        return _references(self.expr, self.where, self.weights, self.groups)

    @property
    def needs_coordinates(self) -> bool:
        """To check them, to name them, or to measure or group cells by them."""
        uses_them = isinstance(self.weights, frozenset) or isinstance(self.groups, DateKey)
        return uses_them or any(each.key != INPUT for each in self.references())

    @property
    def computes_labels(self) -> bool:
        """Whether the labels are more than an array as it was given."""
        return isinstance(self.groups, Node) and not isinstance(self.groups, Reference)

    @property
    def reads_input_twice(self) -> bool:
        """Whether the weights or the labels may be computed from the input."""
        return any(each.name not in self.lets for each in _references(self.weights, self.groups))

    def inputs_in_place_of(self, items: Sequence[Input], dataset: Sequence[str] | None) -> list[Input] | None:
        """An expression of a file's arrays by name, with no `x`, gives one array: these inputs stand for it.

        None if the inputs are to be taken as they are.
        """
        if self.expr is None or not items or dataset is not None:
            return None
        names = [each.name for each in references(self.expr) if each.name not in self.lets]
        return None if INPUT in names else standing_in(items, names)

    def unused_lets(self) -> list[str]:
        used = {each.name for each in self.references()}
        return [name for name in self.lets if name not in used]


def _references(*trees: Node | frozenset[str] | DateKey | None) -> list[Reference]:
    return [reference for tree in trees if isinstance(tree, Node) for reference in references(tree)]


def _is_number(item: Input) -> bool:
    return isinstance(item, int | float)


def _lets(given: Any) -> dict[str, Input]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = []
        for text in given if isinstance(given, list | tuple) else [given] if given else []:
            name, equals, item = str(text).partition("=")
            if not equals or not item.strip():
                raise TensorError(f"--let takes NAME=INPUT, as in --let dark=dark.npy, not {text!r}")
            pairs.append((name.strip(), item if os.path.exists(item) else item.strip()))
    lets: dict[str, Input] = {}
    for name, item in pairs:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise TensorError(f"--let takes a name of letters, digits and _, such as dark, not {name!r}")
        if name == INPUT or name in lets:
            raise TensorError(f"--let {name}: that name is taken; choose another")
        lets[name] = _resolved(item, f"--let {name}")
    return lets


def _resolved(item: Input, option: str) -> Input:
    """A number as Python's own, and a pattern as its one file."""
    if isinstance(item, str):
        number = options.exact_number(item)
        return only_match(item, f"array of {option}") if number is None else number
    if isinstance(item, numbers.Integral):
        return int(item)
    return float(item) if isinstance(item, numbers.Real) else item


def _measures(given: Any) -> frozenset[str] | None:
    is_text = isinstance(given, str) or (
        isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    )
    names = frozenset(name.lower() for name in options.items(given)) if is_text else frozenset()
    return names if names and names.issubset(MEASURES) else None


def _labels(given: Any, lets: dict[str, Input]) -> Node:
    node = _file_or_expression(given, "--group-by", lets)
    if all(each.name in CONSTANTS or _is_number(lets.get(each.name)) for each in references(node)):
        raise TensorError(f"--group-by takes an array of labels, or a key such as time.month, not {given!r}")
    return node


def _file_or_expression(given: Any, option: str, lets: dict[str, Input]) -> Node:
    """Text that is an expression is one, whatever files there are. A file or an array is added to `lets`."""
    if isinstance(given, str):
        try:
            return parse(given, option)
        except TensorError:
            if not (_FILE_NAME.fullmatch(given) or os.path.exists(split_spec(given)[0])):
                raise
    lets[option] = _resolved(given, option)
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else "the array"
    return Reference(option, None, Place(option, text, 0, len(text)))
