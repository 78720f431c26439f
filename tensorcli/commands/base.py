"""The options that commands share, and what the command line and the API ask of every command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.declarations import Completion, Data, Flag, Operand, Option, declared
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs.joining import Join
from tensorcli.inputs.naming import Input
from tensorcli.run.plan import Plan

# What a command's Python function returns.
Returned = TypeVar("Returned")


@dataclass(kw_only=True, init=False, eq=False, repr=False)
class Command:
    """A command with its arguments. Values are as typed or as Python gave them, and `tensorcli.options` parses both.

    A subclass's docstring is its `--help` and its function's documentation, and its fields are its function's
    parameters. Each method that `dataclass` generates adds to every command's start-up, so it is asked for few.
    """

    name: ClassVar[str]
    # Command lines for `--help`, without their first two words.
    examples: ClassVar[tuple[str, ...]]

    dataset: Annotated[
        str | None,
        Option("NAME", "The array to read where an input names none.", completion=Completion.DATASETS, only_once=True),
    ] = None
    raw: Annotated[bool, Flag("Take stored values, without NetCDF decoding.")] = False
    threads: Annotated[int | str | None, Option("N", "Default: TENSORCLI_THREADS, or every usable CPU.")] = None
    memory: Annotated[int | str | None, Option("SIZE", "Working memory, such as 2G. Default: 256M.")] = None
    scheduler: Annotated[str | None, Option("ADDRESS", "Run on a Dask cluster; 'local' starts one.")] = None

    def decoding(self, exact_integers: bool = False) -> Decoding:
        return Decoding(raw=self.raw, exact_integers=exact_integers)

    def given_data(self) -> Input:
        """The value of the field that is marked as `Data`."""
        [(field, _)] = declared(self, Data)
        return getattr(self, field.name)

    def given_operands(self) -> list[tuple[Operand, Input]]:
        """The other inputs, in the order of their fields. Optional ones that were not given are left out."""
        operands = []
        for field, operand in declared(self, Operand):
            value = getattr(self, field.name)
            if value is not field.default:
                operands.append((operand, value))
        return operands

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        """Each option that was given and has no effect here, with the reason. The command line notes them."""
        return iter(())

    def typing_slip(self, has_output: bool) -> str | None:
        """A message for a command line that parses but cannot be what was meant."""
        return None


@dataclass(kw_only=True, init=False, eq=False, repr=False)
class DataCommand(Command):
    """A command whose data can be joined from several inputs, and sliced."""

    slice: Annotated[Any, Option("SPEC", "Read only this part, as in '0, 10:20, ::2'.", only_once=True)] = None
    concat: Annotated[
        options.Axis | None,
        Option("AXIS", "Join the inputs along this axis.", completion=Completion.AXES, only_once=True),
    ] = None
    stack: Annotated[bool, Flag("Join the inputs along a new first axis.")] = False
    as_given: Annotated[bool, Flag("Join in the order given, even if that puts _10 before _2.")] = False

    def join(self) -> Join | None:
        return Join.of(concat=self.concat, stack=self.stack, as_given=self.as_given)

    def selection(self) -> options.Selection | None:
        return None if self.slice is None else options.selection(self.slice)


@dataclass(kw_only=True, init=False, eq=False, repr=False)
class ArrayCommand(DataCommand, ABC, Generic[Returned]):
    """A command whose results are arrays. `commands.batch` opens its inputs and has it plan each job."""

    dtype: Annotated[
        Any, Option("TYPE", "Type of the result; a value that does not fit is an error.", completion=Completion.TYPES)
    ] = None

    @abstractmethod
    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        """Checks the options against the inputs' metadata, and cuts up the work. It reads no values.

        `sources` are the data, joined and sliced, and then `given_operands`. `dtype` and `memory` are those options,
        parsed.
        """

    def may_round_integers(self) -> bool:
        """Whether computing in float64 could change a result that the same data as integers gives exactly."""
        return True

    def skips_missing_markers(self) -> bool:
        """Whether the plan leaves out the missing cells of data that `has_missing_marker`."""
        return False

    def packager(self) -> Callable[[Sequence[Array]], Returned]:
        """A function from the plan's results to what Python returns. It is cached, so it must not hold the inputs."""
        package: Callable[[Any], Any] = itemgetter(0)
        return package
