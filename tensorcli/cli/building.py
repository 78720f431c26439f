"""Makes a click command of a command's definition."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import MISSING, Field, fields
from functools import partial
from typing import Any

import click

from tensorcli.cli.parsing import ClickCommand, ClickOption
from tensorcli.cli.reporting import Reporting
from tensorcli.cli.session import Session
from tensorcli.commands.base import ArrayCommand, Command
from tensorcli.commands.declarations import Argument, Completion, Data, Flag, Operand, Option, declared
from tensorcli.formats.read import split_spec

# The options that commands share.
_COMMON = {field.name for field in (*fields(ArrayCommand), *fields(Reporting))}


def click_command[Definition: Command](
    definition: type[Definition], perform: Callable[[Definition, Session], int], without: Collection[str] = ()
) -> click.Command:
    """`perform` does the work and returns the exit status. `without` names the fields of `Reporting` that it lacks."""
    options = [*_options(definition), *(option for option in _options(Reporting) if option.name not in without)]
    return ClickCommand(
        definition.name,
        params=[*_arguments(definition), *options],
        callback=partial(_invoke, definition, perform),
        help=_help_text(definition),
        epilog="\n".join(f"{definition.name} {example}" for example in definition.examples),
        starts_with_expression=any(argument.is_expression for _, argument in declared(definition, Argument)),
        other_commands_flags={f"--{name.replace('_', '-')}" for name in _COMMON},
    )


def _invoke[Definition: Command](
    definition: type[Definition], perform: Callable[[Definition, Session], int], **values: Any
) -> int:
    # Click gives None for what was not typed, and the definitions hold the defaults.
    typed = {name: value for name, value in values.items() if value is not None and value != ()}
    _place_last_word(definition, typed)
    reporting = Reporting(**{field.name: typed.pop(field.name) for field in fields(Reporting) if field.name in typed})
    command = definition(**typed)
    if slip := command.typing_slip(has_output=reporting.output is not None):
        raise click.UsageError(slip)
    with Session(command, reporting) as session:
        return perform(command, session)


def _place_last_word(definition: type[Command], typed: dict[str, Any]) -> None:
    """Click gives the last word to the last argument. If an option has replaced that, the word belongs to the data."""
    for field, argument in declared(definition, Argument):
        if not argument.replaced_by:
            continue
        [(data, _)] = declared(definition, Data)
        if any(name in typed for name in argument.replaced_by):
            typed[data.name] = (*typed.get(data.name, ()), typed.pop(field.name))
        elif data.name not in typed:
            flags = " or ".join(f"--{name}" for name in argument.replaced_by)
            wanted = " ".join(each.metavar for _, each in declared(definition, Argument))
            raise click.UsageError(
                f"Missing argument: {definition.name} takes {wanted}, or {flags} in place of {argument.metavar}"
            )


def _help_text(definition: type[Command]) -> str:
    summary, *details = inspect.cleandoc(str(definition.__doc__)).split("\n\n")
    for field, argument in declared(definition, Argument):
        if argument.choices:
            *others, last = argument.choices
            details.insert(0, f"{field.name.upper()} is {', '.join(others)} or {last}.")
    return "\n\n".join([summary, *details])


def _arguments(definition: type[Command]) -> list[click.Argument]:
    """An op or an expression comes before the inputs, though Python has an op after them."""
    data = {field.name for field, _ in declared(definition, Data)}
    # Where the last argument may be left out, the only word goes to it, and none is left for the data.
    may_lack_data = any(argument.replaced_by for _, argument in declared(definition, Argument))
    ops = []
    inputs = []
    for field, argument in declared(definition, Argument):
        make = partial(click.Argument, [field.name], metavar=argument.metavar, required=True)
        if argument.choices:
            complete = _completer(Completion.NOTHING, argument.choices, argument.is_list)
            ops.append(make(callback=_refuse_file_as_op, shell_complete=complete))
        elif argument.is_expression:
            ops.append(make())
        elif field.name in data:
            inputs.append(make(nargs=-1, required=not may_lack_data, shell_complete=_completer(Completion.INPUTS)))
        else:
            inputs.append(make(shell_complete=_completer(Completion.INPUTS)))
    return ops + inputs


def _refuse_file_as_op(ctx: click.Context, _param: click.Parameter, op: str | None) -> str | None:
    if op and "." in op and os.path.exists(split_spec(op)[0]):
        raise click.UsageError(f"the op comes before the inputs, as in '{ctx.command_path} max {op}'.", ctx)
    return op


def _options(definition: type) -> Iterator[ClickOption]:
    """In the order of the fields."""
    options = {field.name: option for field, option in declared(definition, Option)}
    flags = {field.name: flag for field, flag in declared(definition, Flag)}
    operands = {field.name for field, _ in declared(definition, Operand)}
    for field in fields(definition):
        if flag := flags.get(field.name):
            yield ClickOption(_spellings(field, flag), help=flag.help, is_flag=True, default=None)
        elif option := options.get(field.name):
            has_default = field.default is not MISSING and field.default is not None
            yield ClickOption(
                _spellings(field, option),
                is_list=option.is_list,
                takes_decimals=option.takes_decimals,
                only_once=option.only_once or option.is_list,
                takes_assignments=option.takes_assignments,
                multiple=option.repeats,
                metavar=option.metavar,
                help=f"{option.help} Default: {field.default}." if has_default else option.help,
                required=field.default is MISSING,
                shell_complete=_completer(
                    Completion.INPUTS if field.name in operands else option.completion, option.choices
                ),
            )


def _spellings(field: Field[Any], marker: Option | Flag) -> list[str]:
    """As click takes them: the flags, and then the name under which it passes the value."""
    return [*(marker.flags or [f"--{field.name.replace('_', '-')}"]), field.name]


def _completer(
    kind: Completion, choices: Collection[str] = (), is_list: bool = False
) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    def complete(ctx: click.Context, _param: click.Parameter, incomplete: str) -> list[Any]:
        # Only a shell's Tab key gets here, so no command pays for this import.
        from tensorcli.cli import completion

        if choices:
            return completion.choices(incomplete, choices, is_list)
        return completion.COMPLETERS[kind](ctx, incomplete)

    return complete
