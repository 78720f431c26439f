"""What a definition says about each of its fields, inside `typing.Annotated`.

`Argument`, `Option` and `Flag` give a field its place on the command line; one with none of them is for Python alone.
`Data` and `Operand` mark the fields that are input arrays.
"""

from collections.abc import Collection, Sequence
from dataclasses import Field, fields
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple, cast


class Completion(Enum):
    """What the shell's Tab key offers, where that is not a fixed list of choices."""

    NOTHING = auto()
    FILES = auto()
    # Files, and after a colon the arrays in them.
    INPUTS = auto()
    DATASETS = auto()
    AXES = auto()
    TYPES = auto()
    CODECS = auto()


class Argument(NamedTuple):
    metavar: str
    choices: Collection[str] = ()
    # It takes several choices, with commas between them.
    is_list: bool = False
    # It comes before the inputs, and may start with a minus.
    is_expression: bool = False
    # It follows the data, unless the option of one of these fields is given. The last word is then data too.
    replaced_by: tuple[str, ...] = ()


class Option(NamedTuple):
    metavar: str
    help: str
    # By default the field's name, as in `--keep-axes` for `keep_axes`.
    flags: tuple[str, ...] = ()
    choices: Collection[str] = ()
    completion: Completion = Completion.NOTHING
    # Its value may run over several words, as in `--axes 0 2`.
    is_list: bool = False
    # Those words may have a decimal point.
    takes_decimals: bool = False
    # A second one would look as if it added to the first, so it is an error. That holds for every list too.
    only_once: bool = False
    # It may be given several times, and its value is then a tuple.
    repeats: bool = False
    # Its value may be several NAME=VALUE, which may be words of their own.
    takes_assignments: bool = False


class Flag(NamedTuple):
    help: str
    flags: tuple[str, ...] = ()


MIN_VALID = Option("F", "A result from less than this share of its cells is missing.")


def axes_option(help: str, flags: tuple[str, ...] = (), metavar: str = "AXES") -> Option:
    return Option(metavar, help, flags, completion=Completion.AXES, is_list=True)


class Data:
    """The input that may be several files, to be joined or taken in turn, and that `--slice` indexes."""


class Operand(NamedTuple):
    """Any other input. It is one array, and serves every job of a batch."""

    # What messages call it, as in "the weights".
    noun: str
    # Its axes line up with the data's as in NumPy's broadcasting, so it is sliced with the data.
    broadcasts: bool = False
    # It is of the data's own kind, so that `--missing` applies to it too.
    is_measured: bool = False
    # Text that reads as a number is that number, and not the name of a file.
    may_be_number: bool = False


def declared[Marker](definition: Any, kind: type[Marker]) -> Sequence[tuple[Field[Any], Marker]]:
    """The fields of a dataclass that carry a marker of this kind, in order, each with its marker."""
    dataclass = definition if isinstance(definition, type) else type(definition)
    return _declared_in(dataclass, cast(type, kind))


@cache
def _declared_in(dataclass: type, kind: type) -> Sequence[tuple[Field[Any], Any]]:
    """It is asked for several times in each job of a batch."""
    markers = ((field, marker) for field in fields(dataclass) for marker in getattr(field.type, "__metadata__", ()))
    return tuple((field, marker) for field, marker in markers if isinstance(marker, kind))
