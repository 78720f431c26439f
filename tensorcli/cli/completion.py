"""What the shell offers on Tab."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import click
from click.shell_completion import CompletionItem

from tensorcli.arrays import TYPES
from tensorcli.commands.declarations import Completion
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.write.storage import COMPRESSIONS


def _starting(incomplete: str, choices: Iterable[str]) -> list[str]:
    return [choice for choice in dict.fromkeys(choices) if choice.startswith(incomplete) and choice.isprintable()]


def _next_in_list(incomplete: str, choices: Iterable[str]) -> list[str]:
    before, comma, _ = incomplete.rpartition(",")
    return _starting(incomplete, (before + comma + choice for choice in choices if choice not in before.split(",")))


def _words(ctx: click.Context) -> list[str]:
    """The arguments typed so far. Click leaves them unassigned when the line ends in an option."""
    values = [ctx.params.get(str(param.name)) for param in ctx.command.params if isinstance(param, click.Argument)]
    words = [word for value in values for word in (value if isinstance(value, tuple) else [value])]
    return [word for word in (*words, *ctx.args) if isinstance(word, str)]


def _expanded(word: str) -> str:
    return word if os.path.exists(read.split_spec(word)[0]) else os.path.expandvars(os.path.expanduser(word))


def _can_be_listed(path: str) -> bool:
    """A folder may be a Zarr store. Listing would use up a pipe, and wait for a server."""
    return os.path.isfile(path) or os.path.isdir(path)


def _entries(specs: Iterable[str], dataset: str | None = None) -> list[read.Entry]:
    """The usable arrays of the first file among `specs`."""
    for spec in map(_expanded, specs):
        if _can_be_listed(read.split_spec(spec)[0]):
            with suppress(TensorError):
                return [entry for entry in read.list_arrays(spec, dataset=dataset) if entry.source]
    return []


def _names(specs: Iterable[str], incomplete: str) -> list[str]:
    slash = "/" * incomplete.startswith("/")
    return _starting(incomplete, (slash + entry.name for entry in _entries(specs) if entry.name))


def choices(incomplete: str, among: Iterable[str], is_list: bool) -> list[str]:
    return _next_in_list(incomplete, among) if is_list else _starting(incomplete, among)


def codecs(ctx: click.Context, incomplete: str) -> list[str]:
    return _starting(incomplete, COMPRESSIONS)


def types(ctx: click.Context, incomplete: str) -> list[str]:
    return _starting(incomplete, (dtype.name for dtype in TYPES))


def datasets(ctx: click.Context, incomplete: str) -> list[str]:
    return _names(_words(ctx), incomplete)


def axes(ctx: click.Context, incomplete: str) -> list[str]:
    dataset = ctx.params.get("dataset")
    entries = _entries(_words(ctx), dataset if isinstance(dataset, str) else None)
    names = [dim for entry in entries for dim in entry.dims if dim]
    rank = max((len(entry.dims) for entry in entries), default=0)
    return _next_in_list(incomplete, names or map(str, range(rank)))


def files(ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    return [CompletionItem(incomplete, type="file")]


def inputs(ctx: click.Context, incomplete: str) -> list[str] | list[CompletionItem]:
    path, name = read.split_spec(incomplete)
    if path != incomplete and _can_be_listed(_expanded(path)):
        return [f"{path}:{each}" for each in _names([path], name or "")]
    return files(ctx, incomplete)


COMPLETERS: dict[Completion, Callable[[click.Context, str], list[Any]]] = {
    Completion.NOTHING: lambda ctx, incomplete: [],
    Completion.FILES: files,
    Completion.INPUTS: inputs,
    Completion.DATASETS: datasets,
    Completion.AXES: axes,
    Completion.TYPES: types,
    Completion.CODECS: codecs,
}
