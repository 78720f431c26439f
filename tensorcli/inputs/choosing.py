"""Which arrays an input stands for: one, those that a list or a pattern names, or all of a file's data."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import NamedTuple

from tensorcli.errors import TensorError
from tensorcli.forking import FEWEST_FILES, map_in_processes
from tensorcli.formats.read import list_members, list_names, split_spec
from tensorcli.formats.read.catalog import Kind, Member, listed
from tensorcli.formats.source import member_path
from tensorcli.inputs.naming import Choice, Input, is_file, may_name_several
from tensorcli.names import natural_order

_WILDCARD = re.compile(r"[*?\[]")
_DATA_KINDS = (Kind.DATA, Kind.ALIAS)


class Chosen(NamedTuple):
    """The jobs that one input, or one list of joined inputs, makes."""

    choices: list[Choice]
    # Of the first file, if the choices are of several arrays.
    members: Sequence[Member] = ()
    # What a command on a whole file cannot carry into its output.
    left_out: Sequence[Member] = ()


def named_arrays(item: Input, dataset: str | None) -> tuple[list[str], list[Member]] | None:
    """The names that an input's list or pattern stands for, and its file's members. None if it has neither."""
    if not may_name_several(item, dataset):
        return None
    path, name = split_spec(os.fspath(item))
    text = str(name or dataset)
    members = list_members(path, None)
    if not members or member_path(text) in {member_path(member.name) for member in members}:
        return None
    parts = patterns_in(text)
    names = [each for part in parts for each in (_matches(part, members, path) if _WILDCARD.search(part) else [part])]
    return list(dict.fromkeys(names)), members


def patterns_in(text: str) -> list[str]:
    """The names and patterns of a list."""
    return [member_path(part.strip()) for part in text.split(",") if part.strip()]


def is_match(name: str, pattern: str) -> bool:
    """Whether the pattern matches the array's path, or that of a group around it."""
    groups_and_name = accumulate(member_path(name).split("/"), lambda group, leaf: f"{group}/{leaf}")
    return any(fnmatchcase(each, pattern) for each in groups_and_name)


def _matches(pattern: str, members: Sequence[Member], path: str) -> list[str]:
    """In natural order. A pattern that matches a group takes the arrays in it, and coordinates only if it must."""
    matching = [member for member in members if any(is_match(name, pattern) for name in (member.name, *member.parts))]
    # A broken member may be one of a series, so it is chosen, and its job reports it.
    for kinds in (*_DATA_KINDS, Kind.BROKEN), (Kind.COORDINATE,):
        if names := [member.name for member in matching if member.kind in kinds]:
            return sorted(names, key=natural_order)
    held = listed([member.name for member in members if member.kind is not Kind.GROUP])
    raise TensorError(f"{path}: no numeric array matches {pattern!r}. It holds: {held or 'nothing'}")


def expanded(items: Sequence[Input], dataset: str | None) -> list[Input]:
    """With each list or pattern of arrays replaced by its arrays."""
    specs = []
    for item in items:
        named = named_arrays(item, dataset)
        specs += [item] if named is None else [_spec(item, name) for name in named[0]]
    return specs


def choose_named(items: list[Input], dataset: str | None, is_joined: bool, carries_coordinates: bool) -> Chosen | None:
    """None unless an input has a list or a pattern. `items` are one input, or all if they are joined."""
    # Several files with one list are joined array by array, as in `1990.nc 1991.nc --dataset u,v`.
    texts = {split_spec(os.fspath(item))[1] or dataset if is_file(item) else None for item in items}
    has_one_list = len(texts) == 1 and "," in str(*texts)
    if is_joined and not (len(items) > 1 and has_one_list):
        specs = expanded(items, dataset)
        return None if specs == items else Chosen([Choice(specs)])
    first = named_arrays(items[0], dataset)
    if first is None:
        return None
    names, members = first
    coordinates = {member.name for member in members if member.is_coordinate}
    if carries_coordinates and not coordinates.issuperset(names):
        names = [name for name in names if name not in coordinates]
    neighbours = _neighbours(members)
    return Chosen([Choice([_spec(item, name) for item in items], name, (), neighbours) for name in names], members)


def choose_whole(
    items: list[Input], dataset: str | None, with_companions: bool, even_one: bool, is_copy: bool
) -> Chosen | None:
    """A job for each array of data in the first input, which is a file or a group.

    None if that is an array, or if it has only one and `even_one` is not set. A NeXus signal stands for its
    file, except in a copy.
    """
    if not all(map(is_file, items)):
        return None
    path, name = split_spec(os.fspath(items[0]))
    group = name or dataset
    members = list_members(path, group)
    count = sum(member.kind is Kind.DATA for member in members)
    is_array = len(members) == 1 and member_path(members[0].name) == member_path(group)
    has_signal = not is_copy and any(member.is_signal for member in members)
    if is_array or has_signal or count < (1 if even_one else 2):
        return None
    for member in members:
        if member.kind is Kind.BROKEN:
            raise TensorError(f"{path}:{member.name}: {member.problem}. To read the other arrays, name them")

    _check_later_files(items, dataset, members)

    data = [member for member in members if member.kind in (_DATA_KINDS if count > 1 else (Kind.DATA,))]
    companions: dict[str, list[str]] = {member.name: [] for member in data}
    left_out = []
    for member in members:
        if with_companions and member.name and member.kind in (Kind.COMPANION, Kind.GROUP):
            companions[_best_carrier(member, data)].append(member.name)
        elif member.kind in (Kind.COMPANION, Kind.FOREIGN):
            left_out.append(member)
    neighbours = _neighbours(members)
    choices = [
        Choice(
            [_spec(item, each) for item in items],
            each if count > 1 else None,
            tuple(carried),
            neighbours,
            is_whole_file=True,
        )
        for each, carried in companions.items()
    ]
    return Chosen(choices, members, left_out)


def _neighbours(members: Sequence[Member]) -> tuple[str, ...]:
    """The coordinates that may label one axis without being its own, as dates or stations' names do."""
    return tuple(
        member.name
        for member in members
        if member.is_auxiliary and len(member.dims) in (1, 2) and member.dims[0] is not None
    )


def _check_later_files(items: Sequence[Input], dataset: str | None, first_members: Sequence[Member]) -> None:
    """The arrays of a join are those of its first file, so one that only a later file has would be lost."""
    if len(items) < 2:
        return
    specs = [split_spec(os.fspath(item)) for item in items]
    first_path = specs[0][0]
    seen, *later = map_in_processes(list_names, [path for path, _ in specs], FEWEST_FILES)
    for (path, name), names in zip(specs[1:], later, strict=True):
        if names <= seen:
            continue
        seen |= names
        known = {member.name for member in first_members}
        for member in list_members(path, name or dataset):
            if member.kind is Kind.DATA and member.name not in known:
                raise TensorError(
                    f"cannot join {first_path} and {path}: only the latter has {member.name}. "
                    "Name the arrays that all the files have with --dataset"
                )


def _best_carrier(companion: Member, data: Sequence[Member]) -> str:
    """The array that has most of its axes, so that it is sliced and joined with them, and fewest others."""
    axes = set(companion.dims) - {None}
    if not axes:
        return data[0].name
    return max(data, key=lambda member: (len(axes.intersection(member.dims)), -len(member.dims))).name


def _spec(item: Input, name: str) -> str:
    return f"{split_spec(os.fspath(item))[0]}:{name}"
