"""The `tensorcli` group, and the exit status that each way of ending gets."""

import os
import sys
from collections.abc import Sequence

import click

from tensorcli.cli.commands import COMMANDS
from tensorcli.cli.status import CLOSED_PIPE, DONE, FAILED
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.report.text import complain, describe_failure, say
from tensorcli.version import __version__

_COMPLETION_VARIABLE = "_TENSORCLI_COMPLETE"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in COMMANDS:
            return COMMANDS[name]()
        if ctx.resilient_parsing:
            return None
        raise click.UsageError(f"No such command {name!r}.{_hint(name)}", ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["help"]:
            args = args[1:2] if ctx.resilient_parsing else [*args[1:2], "--help"]
        try:
            return super().parse_args(ctx, list(args))
        except click.NoSuchOption as error:
            if command := next((word for word in args if word in COMMANDS), None):
                raise click.UsageError(f"{error.option_name} must come after {command!r}.", ctx) from None
            raise


def _hint(name: str) -> str:
    from tensorcli.ops.reductions import RESULT_TYPES

    if name.lower() in RESULT_TYPES:
        return f" Did you mean 'reduce {name}'?"
    if os.path.isfile(name):
        return f" Did you mean 'info {name}'?"
    return did_you_mean(name.lower(), [*COMMANDS, "--version"])


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
    epilog="""\b
Examples:
  tensorcli info scan.h5 --stats
  tensorcli reduce max scan.h5 --axes 0 -o projection.png
  tensorcli reduce --help""",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def program(ctx: click.Context) -> None:
    """Reductions, windows and similarity in fixed memory, over .npy, HDF5, NetCDF, Zarr, TIFF and safetensors."""
    if ctx.invoked_subcommand is None:
        say(ctx.get_help())
        ctx.exit(FAILED)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    try:
        try:
            status = _dispatch(arguments)
        except click.UsageError as error:
            path = error.ctx.command_path if error.ctx else "tensorcli"
            complain(f"{error.format_message()}\nSee '{path} --help'.")
            status = FAILED
        except TensorError as error:
            complain(str(error))
            status = FAILED
        sys.stdout.flush()
    except BrokenPipeError:
        return CLOSED_PIPE
    except (OSError, MemoryError) as error:
        complain(describe_failure(error))
        return FAILED
    return status


def _dispatch(arguments: Sequence[str]) -> int:
    # Click's own `main` would exit with 1, which means a difference here, on Ctrl-C and on a closed pipe.
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        from tensorcli.cli.shells import answer

        sys.stdout.write(answer(program, instruction, *arguments[:2]))
        return DONE
    try:
        with program.make_context("tensorcli", list(arguments), obj=arguments) as ctx:
            return program.invoke(ctx)
    except click.exceptions.Exit as early:
        return early.exit_code
