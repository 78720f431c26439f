"""What each side of a comparison holds: one array, or arrays by name."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli.arrays import supported_type
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.read.catalog import is_group
from tensorcli.formats.source import Decoding, Source, member_path
from tensorcli.inputs.choosing import is_match, patterns_in
from tensorcli.inputs.naming import Input, is_file
from tensorcli.inputs.opening import before_missing, list_named, open_input, with_missing
from tensorcli.names import natural_order

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells

# Real numbers, which the engine compares, or any other values.
type Comparable = Source | Cells


class Member(NamedTuple):
    name: str
    # Raises TensorError if the array cannot be read.
    open: Callable[[], Comparable]
    # Whether it is one of the arrays that a sparse matrix or a table is stored as.
    is_part: bool = False


class Side(NamedTuple):
    # A container's arrays in its own order, by their paths within it. None if the side is one array.
    members: dict[str, Member] | None
    # Opens the one array, or a container's only one.
    open_only: Callable[[], Comparable]


def side_of(item: Input, label: str, dataset: str | None, decoding: Decoding) -> Side:
    """`label` is what messages call an input that has no file name."""
    if is_group(item):
        members = [
            Member(name, partial(_open_value, value, f"{name} in {label}", dataset, decoding))
            for name, value in _leaves(item)
        ]
        return Side(_by_path(members), _refuse_mapping)
    if not is_file(item):
        return Side(None, partial(_open_value, item, label, dataset, decoding))

    spec = os.fspath(item)
    path, name = read.split_spec(spec)
    listed = list_named(spec, dataset, before_missing(decoding))
    entries = [part for entry in listed for part in entry.parts or [entry]]
    parts = {part.name for entry in listed for part in entry.parts}
    group = member_path(name or dataset)
    # The arrays of a list or a pattern are paired by their full names.
    if not all(f"{member_path(entry.name)}/".startswith(f"{group}/") for entry in entries):
        group = ""
    decoding = decoding._replace(missing_must_fit=len(entries) == 1)
    openers = [partial(_open_entry, path, entry, decoding) for entry in entries]
    if len(entries) == 1 and member_path(entries[0].name) == (group if entries[0].name else ""):
        return Side(None, openers[0])
    members = [
        Member(
            member_path(entry.name).removeprefix(f"{group}/") if group else str(entry.name), opener, entry.name in parts
        )
        for entry, opener in zip(entries, openers, strict=True)
    ]
    is_one_array = len(entries) == 1 and not parts
    return Side(_by_path(members), openers[0] if is_one_array else partial(open_input, item, label, dataset, decoding))


def paths_in_order(first: Mapping[str, Member], second: Mapping[str, Member]) -> list[str]:
    """All paths, in the order of the first side. Those that it lacks come last, unless that order is natural."""
    paths = list(dict.fromkeys([*first, *second]))
    if first and list(first) == sorted(first, key=natural_order):
        return sorted(paths, key=natural_order)
    return paths


def excluded_by(text: str, paths: Sequence[str]) -> list[str]:
    """The paths that one `--exclude` stands for. As in `FILE:NAME`, a very name is no list or pattern."""
    patterns = patterns_in(text)
    named = [path for path in paths if member_path(path) == member_path(text)]
    return named or [path for path in paths if any(is_match(path, pattern) for pattern in patterns)]


def _by_path(members: list[Member]) -> dict[str, Member]:
    """Stray slashes, as in `/model/w`, count only where they tell two members apart."""
    names = {member.name for member in members}
    by_path: dict[str, Member] = {}
    for member in members:
        path = member_path(member.name)
        if path in by_path or path in names:
            path = member.name
        if path in by_path:
            raise TensorError(f"two arrays on one side are both named {path!r}")
        by_path[path] = member
    return by_path


def _leaves(mapping: Any, prefix: str = "") -> Iterator[tuple[str, Input]]:
    """Nested mappings are named as an HDF5 file's groups are."""
    keys = list(mapping.keys())
    # A dictionary's order is its maker's. An open h5py group that keeps none comes sorted as text.
    # Zarr's groups have no order at all.
    if not isinstance(mapping, Mapping) or (not isinstance(mapping, dict) and keys == sorted(keys, key=str)):
        keys.sort(key=lambda key: natural_order(str(key)))
    for key in keys:
        value = mapping.get(key)
        if is_group(value):
            yield from _leaves(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def _refuse_mapping() -> Comparable:
    raise TensorError("one side is a mapping of arrays and the other is one array; give two of a kind")


def _open_entry(path: str, entry: read.Entry, decoding: Decoding) -> Comparable:
    if entry.open_cells:
        return entry.open_cells()
    return with_missing(entry.opened(path if entry.name is None else f"{path}:{entry.name}"), decoding)


def _open_value(item: Input, label: str, dataset: str | None, decoding: Decoding) -> Comparable:
    if is_file(item):
        return side_of(item, label, dataset, decoding).open_only()
    if isinstance(item, Source):
        return item
    if item is None:
        raise TensorError(f"{label} is not an array, but None or a link that leads nowhere")
    from tensorcli.formats.read.arrays import as_array, is_data_array
    from tensorcli.formats.read.cells import MemoryCells
    from tensorcli.formats.read.indexed import is_indexed

    if (is_data_array(item) or is_indexed(item)) and _holds_real_numbers(item):
        return open_input(item, label, dataset, decoding)
    # h5py's data sets with a null dataspace have no values to ask for.
    array = as_array(None if getattr(item, "shape", ()) is None else item, label)
    return open_input(array, label, dataset, decoding) if supported_type(array.dtype) else MemoryCells(label, array)


def _holds_real_numbers(item: Any) -> bool:
    """netCDF4 has the class `str` as the type of text, and says only in `datatype` that rows are ragged."""
    is_ragged = type(getattr(item, "datatype", None)).__name__ == "VLType"
    has_values = getattr(item, "shape", None) is not None
    return has_values and not is_ragged and hasattr(item.dtype, "str") and supported_type(item.dtype) is not None
