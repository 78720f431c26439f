"""A click command that takes lists as people type them and has examples in its help."""

import os
import re
from collections.abc import Callable
from typing import Any

import click

_NUMBERS = r"-?\d[-\d:,]*[\])]?"
_NAME = r"[A-Za-z_]\w*,?"
# Documents and chat programs turn typed hyphens into the others.
_DASHES = "-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}"
# A second one of these looks as if it adds to the first, so it may not silently replace it.
_ONLY_ONCE = ("output", "dataset", "slice", "concat")


class ListOption(click.Option):
    """An option whose value may run over several words, as in `--axes 0 2`."""


class SharedOption(click.Option):
    """An option that many commands have. Help lists these apart."""


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args if ctx.resilient_parsing else self._rejoined(ctx, args))
        except click.MissingParameter as error:
            if not isinstance(error.param, click.Argument):
                raise
            # Click fills the last argument first, and so would call the one that was given missing.
            wanted = " ".join(str(param.metavar) for param in self.params if isinstance(param, click.Argument))
            raise click.UsageError(f"Missing argument: {self.name} takes {wanted}", ctx) from None

    def _rejoined(self, ctx: click.Context, words: list[str]) -> list[str]:
        """Puts together the values that the shell split at spaces. A word that names a file is never taken."""
        options = [param for param in self.params if isinstance(param, click.Option)]
        with_value = {flag: option for option in options if not option.is_flag for flag in option.opts}
        arguments_missing = len(self.params) - len(options)
        flags = [flag for option in self.get_params(ctx) for flag in (*option.opts, *option.secondary_opts)]
        seen: set[click.Option] = set()
        joined: list[str] = []
        rest = words[::-1]
        while rest and rest[-1] != "--":
            word = _respelled(rest.pop(), flags)
            flag, equals, value = word.partition("=")
            option = with_value.get(flag)
            if option is None or not (equals or rest):
                arguments_missing -= word == "-" or not word.startswith("-")
                joined.append(_continued(word, rest, "") if word.endswith(",") else word)
                continue
            value = value if equals else rest.pop()
            if re.match(r"--[a-z]|-o$", value) and not equals:
                raise click.UsageError(f"{flag} needs a value, and {value} comes next.", ctx)
            is_list = isinstance(option, ListOption)
            if option in seen and (is_list or option.name in _ONLY_ONCE):
                advice = f"give one list, as in {flag} 1,2" if is_list else "give it once"
                raise click.UsageError(f"{flag} is given twice; {advice}.", ctx)
            seen.add(option)
            pattern = ""
            if is_list:
                # Until every argument has come, a name could be the op.
                pattern = _NUMBERS if arguments_missing > 0 or not value.isidentifier() else f"{_NUMBERS}|{_NAME}"
            joined += [flag, _continued(value, rest, pattern)]
        return joined + rest[::-1]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "Common options": []}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                shared = isinstance(param, SharedOption) or param.name == "help"
                sections["Common options" if shared else "Options"].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=22)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  tensorcli {line}\n" for line in str(self.epilog).splitlines()))


def _respelled(word: str, flags: list[str]) -> str:
    """`word` with the hyphens of the option it stands for. Click would read `-output=x.npy` as `-o utput=x.npy`."""
    flag, equals, value = word.partition("=")
    name = flag.lstrip(_DASHES)
    if name and name != flag and not os.path.lexists(word):
        meant = "-" * min(len(name), 2) + name.replace("_", "-")
        if any(known.startswith(meant) for known in flags):
            return meant + equals + value
    return word


def _continued(value: str, rest: list[str], pattern: str) -> str:
    """`value` with the words, taken off the end of `rest`, that follow a comma or match `pattern`."""
    while rest and not os.path.lexists(rest[-1]):
        if value.endswith(",") and not re.match(r"-(?!\d)", rest[-1]):
            value += rest.pop()
        elif pattern and re.fullmatch(pattern, rest[-1]):
            value += "," + rest.pop()
        else:
            break
    return value


def with_examples(name: str, *examples: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Makes a command of a function that returns the exit status."""
    return click.command(name, cls=Command, epilog="\n".join(f"{name} {example}" for example in examples))
