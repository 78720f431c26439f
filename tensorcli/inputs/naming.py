"""Inputs as typed: patterns that no shell has expanded, stems, and streams."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tensorcli.errors import TensorError
from tensorcli.formats.read import split_spec
from tensorcli.formats.source import Origin
from tensorcli.names import series_order
from tensorcli.urls import is_url, without_secrets

# A file as `FILE`, `FILE:NAME` or `-`; a source; or anything that NumPy takes as an array.
Input = Any


class Choice(NamedTuple):
    """The data of one job."""

    # One input, or several to be joined.
    items: list[Input]
    # The array's name, if it is one of several that a list, a pattern or a whole file stands for.
    name: str | None = None
    # These two are as in `Decoding`.
    companions: tuple[str, ...] = ()
    neighbours: tuple[str, ...] = ()
    # Whether it was chosen as part of a file or a group, and not by name.
    is_whole_file: bool = False
    # Why the arrays could not be chosen. The job fails with it, and the rest of a batch runs.
    error: TensorError | None = None


def is_file(item: Input) -> bool:
    return isinstance(item, str | os.PathLike)


def suits_helpers(item: Input) -> bool:
    """Whether another process can open it for this one, and gain by that.

    A .npy file opens in less time than its source would take to be sent back.
    """
    if not is_file(item):
        return False
    path = split_spec(os.fspath(item))[0]
    return path != "-" and not path.endswith(".npy") and os.path.isfile(path)


def may_name_several(item: Input, dataset: str | None) -> bool:
    """Whether an input's array is given as a list or a pattern, unless the file has one of that very name."""
    return is_file(item) and not set(split_spec(os.fspath(item))[1] or dataset or "").isdisjoint(",*?[")


def data_items(data: Input, is_joined: bool) -> list[Input]:
    """The inputs that `data` stands for, with patterns expanded. A list is one array, unless joined or of files."""
    is_several = isinstance(data, list | tuple | Iterator) and is_joined
    is_several |= isinstance(data, list | tuple) and len(data) > 0 and is_file(data[0])
    items: list[Input] = []
    for item in data if is_several else [data]:
        items += matches(item) if isinstance(item, str) else [item]
    return items


def matches(spec: str) -> list[str]:
    """The files that a pattern matches, in natural order. A path that exists as typed is not a pattern."""
    if "*" not in spec and "?" not in spec and "[" not in spec:
        return [spec]
    import glob

    pattern, name = split_spec(spec)
    if os.path.lexists(pattern) or glob.escape(pattern) == pattern or is_url(pattern):
        return [spec]
    paths = sorted(glob.glob(pattern, recursive=True))
    if not paths:
        raise TensorError(f"{pattern}: no file matches this pattern")
    paths.sort(key=series_order(paths))
    return [f"{path}:{name}" if name else path for path in paths]


def only_match(spec: str, noun: str) -> str:
    found = matches(spec)
    if len(found) > 1:
        raise TensorError(f"{spec} matches {len(found)} files, but the {noun} must be one")
    return found[0]


def stem(spec: str) -> str:
    path = without_secrets(split_spec(spec)[0]).rstrip("/")
    return "stdin" if path == "-" else os.path.splitext(os.path.basename(path))[0]


def whole_files(specs: Iterable[str]) -> list[Origin]:
    """What to protect from overwriting when it is not known which arrays the inputs stand for."""
    return [Origin(split_spec(spec)[0], None) for spec in specs]


def refuse_streams(specs: Iterable[str], reason: str) -> None:
    for spec in specs:
        if spec == "-" or (os.path.exists(spec) and not os.path.isfile(spec) and not os.path.isdir(spec)):
            label = "standard input" if spec == "-" else spec
            raise TensorError(f"{label} can be read only once, and {reason}. Save it to a file first")


def check_streams(specs: Sequence[str], is_repeated: bool) -> None:
    if specs.count("-") > 1:
        refuse_streams(["-"], "it is given twice")
    if is_repeated:
        refuse_streams(specs, "--bench repeats the job")
