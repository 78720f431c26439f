"""`compare` for two arrays, or for two files, groups or mappings of arrays, which are paired name by name."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from math import prod
from typing import Any, Literal, NamedTuple

from tensorcli import jobs, options
from tensorcli.arrays import Shape, position_of
from tensorcli.engine.numbers import as_numbers
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.source import Source, member_path
from tensorcli.names import natural_order
from tensorcli.run.executor import Executor
from tensorcli.run.monitor import Monitor

Status = Literal["equal", "different", "shape", "missing", "unreadable"]
# An array, or why it cannot be read.
_Member = Source | TensorError


class Comparison(NamedTuple):
    """What was found for one name. The figures are None unless the values were compared."""

    name: str
    status: Status
    # The cause of a status other than "equal" and "different".
    detail: str = ""
    shape: Shape | None = None
    mismatches: int | None = None
    max_error: float | None = None
    # Where `max_error` is; None if there is no error at all.
    worst_index: tuple[int, ...] | None = None
    rmse: float | None = None
    cosine: float | None = None


class Comparisons(list[Comparison]):
    """One for each name, in natural order. True only if everything was compared and matches, for use in `assert`."""

    @property
    def equal(self) -> bool:
        return all(comparison.status == "equal" for comparison in self)

    @property
    def unreadable(self) -> list[Comparison]:
        return [comparison for comparison in self if comparison.status == "unreadable"]

    def __bool__(self) -> bool:
        return self.equal


class Pair(NamedTuple):
    # What the metadata say. Without a job, that is all there is to say.
    known: Comparison
    job: jobs.Job | None = None


def _side(item: jobs.Input, reading: jobs.Reading, role: str) -> Source | dict[str, _Member]:
    """One array, or a container's arrays by their names within it."""
    if isinstance(item, Mapping):
        return {name: _member(value, reading, f"{name} in {role}") for name, value in _leaves(item)}
    if not isinstance(item, str | os.PathLike):
        return jobs.open_input(item, reading, role)
    spec = os.fspath(item)
    path, name = read.split_spec(spec)
    group = member_path(name or reading.dataset)
    entries = jobs.list_input(spec, reading)
    if len(entries) == 1 and entries[0].name in (None, group):
        return entries[0].opened(spec)
    return {
        str(entry.name).removeprefix(f"{group}/"): entry.source or TensorError(f"{path}:{entry.name}: {entry.problem}")
        for entry in entries
    }


def _leaves(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, jobs.Input]]:
    """Nested mappings are named as an HDF5 file's groups are."""
    for name, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value


def _member(item: jobs.Input, reading: jobs.Reading, role: str) -> _Member:
    try:
        return jobs.open_input(item, reading, role)
    except TensorError as error:
        return error


def _only_array(item: jobs.Input, side: Source | dict[str, _Member], reading: jobs.Reading) -> Source:
    if isinstance(item, Mapping):
        raise TensorError("one side is a mapping of arrays and the other is one array; give two of a kind")
    return side if isinstance(side, Source) else jobs.open_input(item, reading, "the input")


def prepare_pairs(
    first: Sequence[jobs.Input],
    second: jobs.Input,
    reading: jobs.Reading,
    *,
    rtol: float | str,
    atol: float | str,
    memory: int | str | None,
) -> list[Pair]:
    """Pairs and plans from metadata alone. `first` is one input, or several to be joined."""
    settings = {"rtol": options.number(rtol, "--rtol", lowest=0), "atol": options.number(atol, "--atol", lowest=0)}
    selection = None if reading.slice is None else options.selection(reading.slice)
    budget = options.memory(memory)

    def planned(name: str, a: Source, b: Source) -> Pair:
        if selection is not None:
            a, b = read.sliced(a, selection), read.sliced(b, selection)
        if a.shape != b.shape:
            return Pair(Comparison(name, "shape", f"shapes {a.shape} and {b.shape}"))
        job = jobs.prepare("compare", [a], {"second input": b}, settings, jobs.Reading(), memory=budget)
        return Pair(Comparison(name, "different", shape=a.shape), job)

    def paired(name: str, a: _Member | None, b: _Member | None) -> Pair:
        if a is None or b is None:
            return Pair(Comparison(name, "missing", f"only in {'B' if a is None else 'A'}"))
        try:
            if isinstance(a, Source) and isinstance(b, Source):
                return planned(name, a, b)
            failure = b if isinstance(a, Source) else a
        except TensorError as error:
            failure = error
        return Pair(Comparison(name, "unreadable", str(failure)))

    joined = reading.joins or len(first) != 1
    left = jobs.open_data(first, reading) if joined else _side(first[0], reading, "the first input")
    right = _side(second, reading, "the second input")
    if isinstance(left, Source) or isinstance(right, Source):
        a, b = _only_array(first[0], left, reading), _only_array(second, right, reading)
        return [planned(a.label, a, b)]
    if not left and not right:
        raise TensorError("neither input holds an array, so there is nothing to compare")
    return [paired(name, left.get(name), right.get(name)) for name in sorted({*left, *right}, key=natural_order)]


def run_pair(pair: Pair, executor: Executor, monitor: Monitor) -> Comparison:
    if pair.job is None:
        return pair.known
    try:
        found = {name: as_numbers(array)[0] for name, array in executor.arrays(*pair.job, monitor).items()}
    except TensorError as error:
        return pair.known._replace(status="unreadable", detail=str(error))
    shape = pair.job.sources[0].shape
    located = prod(shape) and found["max_error"] != 0
    found["worst_index"] = position_of(found["worst_index"], shape) if located else None
    return pair.known._replace(status="different" if found["mismatches"] else "equal", **found)


def compare(
    a: jobs.Input,
    b: jobs.Input,
    *,
    rtol: float = 0,
    atol: float = 0,
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    **reading: Any,
) -> Comparisons:
    """Checks that |a - b| <= atol + rtol |b|, where NaN equals NaN.

    Each side is an array, a file, a group in a file, or a mapping of names to arrays. The options for reading are
    `dataset`, `slice`, `raw`, and `concat` or `stack`, with which `a` is a sequence of inputs.
    """
    how = jobs.Reading(**reading)
    pairs = prepare_pairs(jobs.data_items(a, how), b, how, rtol=rtol, atol=atol, memory=memory)
    with closing(jobs.open_executor(threads, scheduler)) as executor:
        return Comparisons(run_pair(pair, executor, Monitor()) for pair in pairs)
