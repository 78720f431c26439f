"""A click command that takes lists as people type them and has examples in its help."""

import os
import re
from collections.abc import Collection, Sequence
from typing import Any

import click

_NUMBERS = r"-?\d[-\d:,]*[\])]?"
_DECIMALS = r"[\d,]*\.\d[\d,.]*[\])]?"
_NAME = r"[A-Za-z_]\w*,?"
# A file may have an equals sign in its name too, but then has a folder or an ending.
_ASSIGNMENT = r"[A-Za-z_]\w*=(?!.*\.[A-Za-z])[^/]+"
# Documents and chat programs turn typed hyphens into the others.
_DASHES = "-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}"


class ClickOption(click.Option):
    """The keywords are as in a definition's `Option`."""

    def __init__(
        self,
        spellings: Sequence[str],
        *,
        is_list: bool = False,
        takes_decimals: bool = False,
        only_once: bool = False,
        takes_assignments: bool = False,
        **rest: Any,
    ) -> None:
        super().__init__(spellings, **rest)
        self.is_list = is_list
        self.takes_decimals = takes_decimals
        self.only_once = only_once
        self.takes_assignments = takes_assignments


class ClickCommand(click.Command):
    """Its epilog holds examples, one to a line."""

    def __init__(
        self, name: str, *, starts_with_expression: bool, other_commands_flags: Collection[str], **rest: Any
    ) -> None:
        super().__init__(name, **rest)
        self._starts_with_expression = starts_with_expression
        self._other_commands_flags = other_commands_flags

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args if ctx.resilient_parsing else self._rejoined(ctx, args))
        except click.NoSuchOption as error:
            if error.option_name in self._other_commands_flags:
                raise click.UsageError(f"{self.name} takes no {error.option_name}.", ctx) from None
            raise
        except click.MissingParameter as error:
            if not isinstance(error.param, click.Argument):
                raise
            # Click fills the last argument first, and so would call the one that was given missing.
            wanted = " ".join(str(param.metavar) for param in self.params if isinstance(param, click.Argument))
            raise click.UsageError(f"Missing argument: {self.name} takes {wanted}", ctx) from None

    def _rejoined(self, ctx: click.Context, words: list[str]) -> list[str]:
        """Puts together the values that the shell split at spaces."""
        options = [param for param in self.params if isinstance(param, ClickOption)]
        taking_values = {flag: option for option in options if not option.is_flag for flag in option.opts}
        flags = [flag for option in self.get_params(ctx) for flag in (*option.opts, *option.secondary_opts)]
        arguments_missing = len(self.params) - len(options)
        seen: set[ClickOption] = set()
        joined: list[str] = []
        # The words still to come, with the next one last.
        rest = words[::-1]
        while rest and rest[-1] != "--":
            word = _respelled(rest.pop(), flags)
            flag, equals, value = word.partition("=")
            option = taking_values.get(flag)
            is_first_argument = arguments_missing == len(self.params) - len(options)
            if self._starts_with_expression and is_first_argument and re.match(r"-[^-]", word) and flag not in flags:
                # A space keeps click from taking an expression such as -x for an option.
                word = f" {word}"
            if option is None or not (equals or rest):
                if word == "-" or not word.startswith("-"):
                    arguments_missing -= 1
                joined.append(_continued(word, rest))
                continue
            if not equals:
                value = rest.pop()
                if re.match(r"--[a-z]|-o$", value):
                    raise click.UsageError(f"{flag} needs a value, and {value} comes next.", ctx)
            if option in seen and option.only_once:
                advice = f"give one list, as in {flag} 1,2" if option.is_list else "give it once"
                raise click.UsageError(f"{flag} is given twice; {advice}.", ctx)
            seen.add(option)
            value = _continued(value, rest)
            if option.is_list:
                # Until every argument has come, a name could be the op.
                takes_names = arguments_missing <= 0 and value.replace(",", "").isidentifier()
                value = _extended(ctx, flag, value, rest, takes_names, option.takes_decimals)
            while option.takes_assignments and "=" in value and rest and re.fullmatch(_ASSIGNMENT, rest[-1]):
                value = _continued(f"{value},{rest.pop()}", rest)
            joined += [flag, value]
        return joined + rest[::-1]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from tensorcli.cli import help_sections

        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in help_sections.TITLES}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections[help_sections.title_of(param.name)].append(record)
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
    if name and name != flag:
        meant = "-" * min(len(name), 2) + name.replace("_", "-")
        if any(known.startswith(meant) for known in flags):
            return meant + equals + value
    return word


def _continued(value: str, rest: list[str]) -> str:
    """`value` with the words that follow its commas, taken off `rest`, unless they look like options or paths."""
    while value.endswith(",") and rest and not re.search(r"^-(?!\d)|/|\w\.[A-Za-z]", rest[-1]):
        value += rest.pop()
    return value


def _extended(
    ctx: click.Context, flag: str, value: str, rest: list[str], takes_names: bool, takes_decimals: bool
) -> str:
    """A list's `value` with the numbers that follow it, and perhaps the names, taken off `rest`."""
    while rest:
        word = rest[-1]
        if re.fullmatch(_NUMBERS, word) or (takes_decimals and re.fullmatch(_DECIMALS, word)):
            if os.path.exists(word) and not os.path.isdir(word):
                raise click.UsageError(
                    f"{word} could be the next number of {flag}, or the file of that name. "
                    f"Write {flag} {value},{word} for the number, or ./{word} for the file.",
                    ctx,
                )
        elif not (takes_names and re.fullmatch(_NAME, word)):
            break
        value = _continued(f"{value},{rest.pop()}", rest)
    return value
