"""Each command of the command line: its definition, and the function that performs it.

Start-up time counts, so a command's modules are imported only when it is asked for.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tensorcli.commands.base import ArrayCommand

# The fields of `Reporting` that say how arrays are written.
_OF_ARRAYS = ("compress", "chunks", "value_range", "log", "labels")


def _with_arrays(definition: type[ArrayCommand[Any]]) -> click.Command:
    from tensorcli.cli.arrays import perform
    from tensorcli.cli.building import click_command

    return click_command(definition, perform)


def _info() -> click.Command:
    from tensorcli.cli.building import click_command
    from tensorcli.cli.info import perform
    from tensorcli.commands.info import Info

    return click_command(Info, perform, without=(*_OF_ARRAYS, "explain", "bench", "repeat"))


def _compare() -> click.Command:
    from tensorcli.cli.building import click_command
    from tensorcli.cli.compare import perform
    from tensorcli.commands.compare.definition import Compare

    return click_command(Compare, perform, without=_OF_ARRAYS)


def _reduce() -> click.Command:
    from tensorcli.commands.reduce import Reduce

    return _with_arrays(Reduce)


def _histogram() -> click.Command:
    from tensorcli.cli.building import click_command
    from tensorcli.cli.histogram import perform
    from tensorcli.commands.histogram import Histogram

    # Its --range is that of its bins.
    return click_command(Histogram, perform, without=("value_range",))


def _pool() -> click.Command:
    from tensorcli.commands.pool import Pool

    return _with_arrays(Pool)


def _conv() -> click.Command:
    from tensorcli.commands.conv import Conv

    return _with_arrays(Conv)


def _filter() -> click.Command:
    from tensorcli.commands.filter import Filter

    return _with_arrays(Filter)


def _contrast() -> click.Command:
    from tensorcli.commands.contrast import Contrast

    return _with_arrays(Contrast)


def _cosine() -> click.Command:
    from tensorcli.commands.cosine import Cosine

    return _with_arrays(Cosine)


def _nearest() -> click.Command:
    from tensorcli.commands.nearest import Nearest

    return _with_arrays(Nearest)


def _convert() -> click.Command:
    from tensorcli.commands.convert import Convert

    return _with_arrays(Convert)


def _calc() -> click.Command:
    from tensorcli.commands.calc import Calc

    return _with_arrays(Calc)


# In the order of `tensorcli --help`.
COMMANDS: dict[str, Callable[[], click.Command]] = {
    "info": _info,
    "reduce": _reduce,
    "histogram": _histogram,
    "pool": _pool,
    "conv": _conv,
    "filter": _filter,
    "contrast": _contrast,
    "cosine": _cosine,
    "nearest": _nearest,
    "calc": _calc,
    "compare": _compare,
    "convert": _convert,
}
