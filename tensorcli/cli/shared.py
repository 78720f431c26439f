"""The arguments and options that several commands have. Values stay as typed, for `tensorcli.options` to parse."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import click

from tensorcli.cli.parsing import ListOption, SharedOption
from tensorcli.formats.read import split_spec
from tensorcli.jobs import Reading
from tensorcli.report.text import complain

Decorator = Callable[[Any], Any]


class Common(NamedTuple):
    """The values of the common options, other than those of `Reading`."""

    output: str | None = None
    compress: str | None = None
    dtype: str | None = None
    threads: str | None = None
    memory: str | None = None
    scheduler: str | None = None
    explain: bool = False
    time: bool = False
    bench: bool = False
    repeat: str | None = None
    json: bool = False
    force: bool = False
    quiet: bool = False

    @property
    def benchmarks(self) -> bool:
        return self.bench or self.repeat is not None


def note_ignored(option: str, reason: str, quiet: bool) -> None:
    """Not an error: the result is right, and a script may pass the same options to every op."""
    if not quiet:
        complain(f"ignoring {option}: {reason}")


def sorted_out(given: dict[str, Any]) -> tuple[Common, Reading, dict[str, Any]]:
    """Splits a command's options into the common ones, those for reading, and the planner's own that were given."""
    common = Common(**{name: given.pop(name) for name in Common._fields if name in given})
    reading = Reading(**{name: given.pop(name) for name in Reading._fields if name in given})
    if common.explain and (common.time or common.benchmarks):
        note_ignored("--time" if common.time else "--bench", "--explain runs nothing", common.quiet)
    return common, reading, {name: value for name, value in given.items() if value is not None}


def completing(what: str) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    """The function of this name in `completion`, which only a shell's Tab key loads."""

    def complete(ctx: click.Context, _param: click.Parameter, incomplete: str) -> list[Any]:
        from tensorcli.cli import completion

        return getattr(completion, what)(ctx, incomplete)

    return complete


def _not_a_file(ctx: click.Context, _param: click.Parameter, op: str | None) -> str | None:
    if op and "." in op and os.path.exists(split_spec(op)[0]):
        raise click.UsageError(f"the op comes before the inputs, as in '{ctx.command_path} max {op}'.", ctx)
    return op


def op_argument(metavar: str, completer: str) -> Decorator:
    return click.argument("op", metavar=metavar, callback=_not_a_file, shell_complete=completing(completer))


def input_argument(name: str, metavar: str, many: bool = False) -> Decorator:
    nargs = -1 if many else 1
    return click.argument(name, metavar=metavar, nargs=nargs, required=True, shell_complete=completing("inputs"))


flag = partial(click.option, is_flag=True)
list_option = partial(click.option, cls=ListOption)
axes_option = partial(list_option, metavar="AXES", shell_complete=completing("axes"))
inputs_argument = input_argument("inputs", "INPUT...", many=True)
dilation_option = list_option("--dilation", metavar="STEPS", help="Distance between a window's cells. Default: 1.")
pad_option = list_option(
    "--pad",
    metavar="PAD",
    help="1, or 1,2 (per axis), or 0:1,2:3 (before:after), or valid (the default), same or same-lower.",
)

_option = partial(click.option, cls=SharedOption)
_flag = partial(_option, is_flag=True)
_COMMON: dict[str, Decorator] = {
    "output": _option(
        "-o",
        "--output",
        metavar="OUT",
        shell_complete=completing("files"),
        help="Write to .npy, .npz, .h5[:NAME], .csv, .png, or - for a .npy stream; {stem} and {op} are filled in. "
        "Default: print.",
    ),
    "compress": _option(
        "--compress",
        metavar="CODEC",
        shell_complete=completing("codecs"),
        help="gzip, zstd or bitshuffle for .h5; gzip for .npz.",
    ),
    "dtype": _option(
        "--dtype",
        metavar="TYPE",
        shell_complete=completing("types"),
        help="Type of the result; a value that does not fit is an error.",
    ),
    "dataset": _option(
        "--dataset",
        metavar="NAME",
        shell_complete=completing("datasets"),
        help="The array to read where an input names none.",
    ),
    "slice": _option("--slice", metavar="SPEC", help="Read only this part, as in '0, 10:20, ::2'."),
    "concat": _option(
        "--concat", metavar="AXIS", shell_complete=completing("axes"), help="Join the inputs along this axis."
    ),
    "stack": _flag("--stack", help="Join the inputs along a new first axis."),
    "raw": _flag("--raw", help="Take stored values, without NetCDF decoding."),
    "threads": _option("--threads", metavar="N", help="Default: TENSORCLI_THREADS, or every usable CPU."),
    "memory": _option("--memory", metavar="SIZE", help="Working memory, such as 2G. Default: 256M."),
    "scheduler": _option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster; 'local' starts one."),
    "explain": _flag("--explain", help="Show the plan and read no data."),
    "time": _flag("--time", help="Show on stderr where the time went."),
    "bench": _flag("--bench", help="Time repeated runs against this machine's limits."),
    "repeat": _option("--repeat", metavar="N", help="Number of timed runs; implies --bench."),
    "json": _flag("--json", help="Print one JSON object a line."),
    "force": _flag("--force", help="Allow replacing an input, or an HDF5 data set that another program wrote."),
    "quiet": _flag("-q", "--quiet", help="Show no progress or summary."),
}


def common_options(*only: str, without: tuple[str, ...] = ()) -> Decorator:
    """Adds the common options: all of them, or `only` some, or all `without` some."""

    def decorate(function: Any) -> Any:
        for name in reversed(only or _COMMON):
            if name not in without:
                function = _COMMON[name](function)
        return function

    return decorate
