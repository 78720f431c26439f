"""From an expression's text to a tree that holds only what the language has."""

import ast
import math
import warnings
from collections.abc import Iterator
from types import EllipsisType
from typing import NamedTuple, NoReturn

from tensorcli.errors import TensorError, did_you_mean
from tensorcli.options import Selection

MAX_LENGTH = 10_000
MAX_DEPTH = 150

CONSTANTS = {"pi": math.pi, "nan": math.nan, "inf": math.inf}
# Each function with its number of arguments.
FUNCTIONS = {
    **dict.fromkeys(("abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh"), 1),
    **dict.fromkeys(("radians", "floor", "ceil", "round", "isnan", "isfinite"), 1),
    **dict.fromkeys(("arctan2", "hypot", "minimum", "maximum"), 2),
    **dict.fromkeys(("clip", "where"), 3),
}
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.Invert: "invert",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Not: "logical_not",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_OTHER_NAMES = {"min": "minimum", "max": "maximum", "atan2": "arctan2", "ln": "log", "deg2rad": "radians"}
_HINTS: dict[type, str] = {
    ast.BitXor: "; write ** for a power",
    ast.IfExp: "; write where(condition, a, b)",
    ast.Attribute: "; nothing takes a dot, so write sqrt for np.sqrt, and use --let for a file or --sel for dates",
}
# Documents and chat programs put these for what was typed. Each becomes one character, so places stay the same.
_TYPED_FORMS = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{MULTIPLICATION SIGN}\N{DIVISION SIGN}\N{NO-BREAK SPACE}\n\r\t", "--*/    "
)
# How much of the text to show on each side of a place.
_CONTEXT = 35


class Place(NamedTuple):
    """A stretch of an expression."""

    # The option that gave the text, such as "--expr".
    option: str
    text: str
    start: int
    end: int

    def message(self, problem: str) -> str:
        """The problem, and then the text with the place underlined."""
        first = max(self.start - _CONTEXT, 0)
        end = min(self.end, self.start + _CONTEXT)
        shown = "".join(each if each.isprintable() else "?" for each in self.text[first : end + _CONTEXT])
        return f"{self.option}: {problem}\n  {shown}\n  {' ' * (self.start - first)}{'^' * max(end - self.start, 1)}"

    def refuse(self, problem: str) -> NoReturn:
        raise TensorError(self.message(problem))


class Number(NamedTuple):
    value: float
    place: Place


class Reference(NamedTuple):
    """A name, perhaps with an index."""

    name: str
    selection: Selection | None
    place: Place

    @property
    def key(self) -> str:
        """The same for all references to the same values."""
        return self.name if self.selection is None else f"{self.name}{list(self.selection)}"


class Operation(NamedTuple):
    # A function's name, or NumPy's for an operator.
    name: str
    arguments: tuple[Node, ...]
    place: Place


Node = Number | Reference | Operation


def references(node: Node) -> Iterator[Reference]:
    """From left to right, with repeats."""
    pending = [node]
    # A chain of comparisons uses each of its middle terms twice.
    seen: set[int] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, Reference):
            yield node
        elif isinstance(node, Operation) and id(node) not in seen:
            seen.add(id(node))
            pending += reversed(node.arguments)


def parse(given: object, option: str) -> Node:
    if not isinstance(given, str):
        raise TensorError(f"{option} takes text such as 'x / 255', not {type(given).__name__}")
    if len(given) > MAX_LENGTH:
        raise TensorError(f"{option}: it has {len(given):,} characters, and the limit is {MAX_LENGTH:,}")
    text = given.translate(_TYPED_FORMS).strip()
    if not text:
        raise TensorError(f"{option} is empty; write an expression, such as 'x / 255'")
    # Python would drop the rest as a comment, or fail without saying where.
    for position, letter in enumerate(text):
        if letter == "#" or not letter.isprintable():
            Place(option, text, position, position + 1).refuse("this character has no meaning here")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval")
    except SyntaxError as error:
        start = min(error.offset - 1, len(text)) if error.offset else len(text)
        Place(option, text, start, start + 1).refuse(error.msg.partition(". ")[0].partition("; ")[0])
    except RecursionError, MemoryError, ValueError:
        raise TensorError(f"{option}: it nests more than {MAX_DEPTH} deep, or has too long a number") from None
    return _Reader(option, text).node(tree.body, depth=0)


class _Reader:
    def __init__(self, option: str, text: str) -> None:
        self._option = option
        self._text = text
        self._bytes = text.encode()

    def _place(self, tree: ast.expr) -> Place:
        """Python counts columns in bytes of UTF-8."""
        start, end = (len(self._bytes[:column].decode()) for column in (tree.col_offset, tree.end_col_offset))
        return Place(self._option, self._text, start, end)

    def node(self, tree: ast.expr, depth: int) -> Node:
        place = self._place(tree)
        if depth > MAX_DEPTH:
            place.refuse(f"it nests more than {MAX_DEPTH} deep")
        match tree:
            case ast.Constant(value=int() | float() as value):
                return Number(value, place)
            case ast.Name(id=name):
                return Reference(name, None, place)
            case ast.Subscript(value=ast.Name(id=name), slice=index):
                items = index.elts if isinstance(index, ast.Tuple) else [index]
                return Reference(name, tuple(map(self._index, items)), place)
            case ast.UnaryOp(op=operator, operand=operand):
                return self._operation(self._operator(operator, place), [operand], place, depth)
            case ast.BinOp(op=operator, left=left, right=right):
                return self._operation(self._operator(operator, place), [left, right], place, depth)
            case ast.BoolOp(op=operator, values=values):
                return _in_pairs(
                    self._operator(operator, place), [self.node(each, depth + 1) for each in values], place
                )
            case ast.Compare():
                return self._comparison(tree, place, depth)
            case ast.Call(func=ast.Name(id=name)):
                self._check_call(name, tree, place)
                return self._operation(name, tree.args, place, depth)
            case ast.Call(func=function):
                tree = function
        self._place(tree).refuse(f"an expression cannot hold this{_HINTS.get(type(tree), '')}")

    def _operation(self, name: str, arguments: list[ast.expr], place: Place, depth: int) -> Operation:
        return Operation(name, tuple([self.node(each, depth + 1) for each in arguments]), place)

    def _operator(self, operator: ast.AST, place: Place) -> str:
        if type(operator) not in _OPERATORS:
            place.refuse(f"there is no such operator{_HINTS.get(type(operator), '')}")
        return _OPERATORS[type(operator)]

    def _comparison(self, tree: ast.Compare, place: Place, depth: int) -> Node:
        for middle in tree.comparators[:-1]:
            joins_bits = isinstance(middle, ast.BinOp) and isinstance(middle.op, ast.BitAnd | ast.BitOr)
            if joins_bits and not self._is_in_parentheses(middle):
                self._place(middle).refuse("& and | come before comparisons; write (a > 0) & (b < 1), or use and, or")
        terms = [self.node(each, depth + 1) for each in (tree.left, *tree.comparators)]
        names = [self._operator(operator, place) for operator in tree.ops]
        links: list[Node] = [Operation(name, (terms[at], terms[at + 1]), place) for at, name in enumerate(names)]
        return _in_pairs("logical_and", links, place)

    def _is_in_parentheses(self, term: ast.expr) -> bool:
        """For a term that follows an operator."""
        return self._bytes[: term.col_offset].rstrip().endswith(b"(")

    def _check_call(self, name: str, tree: ast.Call, place: Place) -> None:
        if name not in FUNCTIONS:
            hint = f" Did you mean {_OTHER_NAMES[name]!r}?" if name in _OTHER_NAMES else did_you_mean(name, FUNCTIONS)
            known = hint or f" There are: {' '.join(FUNCTIONS)}"
            self._place(tree.func).refuse(f"there is no function {name!r}.{known}")
        if tree.keywords or len(tree.args) != FUNCTIONS[name]:
            place.refuse(f"{name} takes {FUNCTIONS[name]} argument{'s' * (FUNCTIONS[name] > 1)}, by position")

    def _index(self, tree: ast.expr) -> int | slice | EllipsisType | None:
        match tree:
            case ast.Constant(value=None):
                return None
            case ast.Constant(value=value) if value is ...:
                return ...
            case ast.Slice(lower=start, upper=stop, step=step):
                return slice(*(bound and self._position(bound) for bound in (start, stop, step)))
        return self._position(tree)

    def _position(self, tree: ast.expr) -> int:
        match tree:
            case ast.Constant(value=int() as value) if not isinstance(value, bool):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as value)):
                return -value
        self._place(tree).refuse("an index takes whole numbers, slices, ... and None")


def _in_pairs(name: str, terms: list[Node], place: Place) -> Node:
    """Joins the terms by an associative operation, as a balanced tree, so that a long list is not a deep one."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return Operation(name, (_in_pairs(name, terms[:half], place), _in_pairs(name, terms[half:], place)), place)
