"""The options that commands share, and what the command line and the API ask of every command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.declarations import Completion, Data, Flag, Operand, Option, declared
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs.joining import Join
from tensorcli.inputs.naming import Input
from tensorcli.run.plan import Plan

if TYPE_CHECKING:
    from tensorcli.inputs.date_keys import DateKey
    from tensorcli.inputs.derivation import Derivation
    from tensorcli.inputs.scope import Scope
    from tensorcli.inputs.subset import Subset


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
        str | Sequence[str] | None,
        Option(
            "NAMES",
            "The arrays to read where an input names none: a name, a list or a pattern.",
            completion=Completion.DATASETS,
            only_once=True,
        ),
    ] = None
    raw: Annotated[bool, Flag("Take stored values, without NetCDF decoding or NeXus masks.")] = False
    threads: Annotated[int | str | None, Option("N", "Default: TENSORCLI_THREADS, or every usable CPU.")] = None
    memory: Annotated[int | str | None, Option("SIZE", "Working memory, such as 2G. Default: 256M.")] = None
    scheduler: Annotated[str | None, Option("ADDRESS", "Run on a Dask cluster; 'local' starts one.")] = None

    def array_names(self) -> str | None:
        """`dataset` as the command line gives it."""
        return self.dataset if self.dataset is None or isinstance(self.dataset, str) else ",".join(self.dataset) + ","

    def decoding(self, exact_integers: bool = False) -> Decoding:
        return Decoding(raw=self.raw, finds_masks=not self.raw, exact_integers=exact_integers)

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
    """A command whose data can be joined from several inputs, sliced, masked and computed."""

    sel: Annotated[
        Any,
        Option(
            "NAME=A:B",
            "Read only these coordinates, as in lat=30:60,time=2001.",
            repeats=True,
            takes_assignments=True,
        ),
    ] = None
    slice: Annotated[
        Any,
        Option(
            "SPEC",
            "Read only these positions, as in '0, 10:20, ::2' or time=0:12.",
            only_once=True,
            takes_assignments=True,
        ),
    ] = None
    concat: Annotated[
        options.Axis | None,
        Option("AXIS", "Join the inputs along this axis.", completion=Completion.AXES, only_once=True),
    ] = None
    stack: Annotated[bool, Flag("Join the inputs along a new first axis.")] = False
    as_given: Annotated[bool, Flag("Join in the order given, without looking at names or coordinates.")] = False
    expr: Annotated[
        str | None, Option("E", "Work on this expression of the input x, as in 'x / 255'.", only_once=True)
    ] = None
    let: Annotated[
        Any,
        Option(
            "NAME=INPUT", "Another array, or a number, for expressions.", repeats=True, completion=Completion.INPUTS
        ),
    ] = None
    where: Annotated[
        Any,
        Option(
            "C",
            "Cells are missing where this expression or file is false.",
            completion=Completion.INPUTS,
            only_once=True,
        ),
    ] = None
    missing: Annotated[Any, Option("V[,V...]", "Stored values that mean missing.", is_list=True)] = None
    skip_nan: Annotated[
        bool | None, Flag("Take NaNs as missing, or let missing cells spread.", ("--skip-nan/--no-skip-nan",))
    ] = None

    def decoding(self, exact_integers: bool = False) -> Decoding:
        missing = () if self.missing is None else options.stored_values(self.missing, "--missing")
        return super().decoding(exact_integers)._replace(missing=missing)

    def given_weights(self) -> Any:
        """The value of `--weights`, if the command has that."""
        return None

    def given_groups(self) -> Any:
        """The value of `--group-by`, if the command has that and needs the arrays of expressions for it."""
        return None

    def looks_up_groups(self) -> bool:
        """Whether its groups are for looking operands up, and not for its plan."""
        return False

    def date_key(self) -> DateKey | None:
        """How the command groups the data's dates, if it does."""
        return None

    def derivation(self) -> Derivation | None:
        weights = self.given_weights()
        groups = self.given_groups()
        if self.expr is None and self.where is None and weights is None and groups is None and not self.let:
            return None
        from tensorcli.inputs.derivation import Derivation

        return Derivation.of(self.expr, self.where, weights, self.let, groups, self.looks_up_groups())

    def scope(
        self, derivation: Derivation, data: Source, items: Sequence[Input], dataset: str | None, decoding: Decoding
    ) -> Scope:
        """What the derivation's names stand for, in the job whose data was opened from `items`."""
        from tensorcli.inputs.scope import Scope

        return Scope(
            data,
            items,
            lets=derivation.lets,
            join=self.join(),
            dataset=dataset,
            decoding=decoding,
            skip_nan=bool(self.skip_nan),
            as_given=self.as_given,
            threads=self.threads,
            memory=self.memory,
        )

    def changes_values(self) -> bool:
        """Whether the options make other values, or other missing cells, of the stored ones."""
        return not (self.expr is None and self.where is None and self.missing is None)

    def skips_missing(self, *sources: Source) -> bool:
        """Whether the plan has missing cells to leave out."""
        return self.skip_nan is not False and any(source.marks_missing for source in sources)

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        derivation = self.derivation()
        for name in derivation.unused_lets() if derivation else ():
            yield f"--let {name}", "no expression uses it"

    def join(self) -> Join | None:
        return Join.of(concat=self.concat, stack=self.stack, as_given=self.as_given)

    def subset(self) -> Subset | None:
        if self.slice is None and not self.sel:
            return None
        from tensorcli.inputs.subset import Subset

        return Subset.of(self.sel, self.slice)


@dataclass(kw_only=True, init=False, eq=False, repr=False)
class ArrayCommand[Returned](DataCommand, ABC):
    """A command whose results are arrays. `commands.batch` opens its inputs and has it plan each job.

    `Returned` is what its Python function gives.
    """

    # Whether its results are the columns of one table, which a .csv file then gets without `--labels`.
    gives_table: ClassVar[bool] = False

    dtype: Annotated[
        Any, Option("TYPE", "Type of the result; a value that does not fit is an error.", completion=Completion.TYPES)
    ] = None

    @abstractmethod
    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        """Checks the options against the inputs' metadata, and cuts up the work. It reads no values.

        `sources` are the data, joined and sliced, then `given_operands`, and then any weights and any `Groups`. `dtype`
        and `memory` are those options, parsed.
        """

    @abstractmethod
    def describe(self, sources: Sequence[Source], plan: Any) -> Sequence[Metadata]:
        """The coordinates and attributes of each result of `plan`, which this command made of these sources."""

    def advice(self, sources: Sequence[Source], plan: Any) -> Iterator[str]:
        """What the command line should say about a job that is valid, but may not be what was meant."""
        return iter(())

    def arranged(self, data: Source) -> Source:
        """The data as the plan is to see it, once it is joined and sliced."""
        return data

    def sources_from(self, data: Source) -> list[Source]:
        """The plan's last sources, if any follow from the coordinates that the data is left with."""
        return []

    def has_groups(self) -> bool:
        return self.date_key() is not None or self.given_groups() is not None

    def is_copy(self) -> bool:
        """Whether the result holds the data's own values."""
        return False

    def axis_names(self) -> Iterator[tuple[str, bool]]:
        """Each name of an axis in the options, and whether it may be that of a coordinate instead."""
        for field in self._axes_fields():
            yield from ((name, False) for name in options.names_among(getattr(self, field)))
        yield from ((name, True) for name in options.names_among(self.concat))
        if key := self.date_key():
            yield key.name, True
        if subset := self.subset():
            yield from ((name, name in subset.criteria) for name in subset.names())

    def for_array(self, stored: Source, dims: Collection[str | None], is_whole_file: bool) -> ArrayCommand[Any]:
        """For one of several arrays: without the named axes that it lacks, and a plain copy if it lacks them all.

        `stored` is the array before any decoding, and `dims` are the names of its axes once it is joined.
        """
        if is_whole_file and not dims and not self.stack:
            return self._as_copy()
        key = self.date_key()
        if key is not None and not (key.name in dims or self._has_dates(stored, key.name)):
            return self.without_groups().for_array(stored, dims, is_whole_file)
        command = self
        for field in self._axes_fields():
            given = options.items(getattr(self, field), dims)
            is_kept = [item in dims or not options.names_among([item]) for item in given]
            if not all(is_kept):
                if not any(is_kept) and not self.is_copy() and not self.has_groups():
                    return self._as_copy()
                command = command._narrowed(field, given, is_kept)
        return command

    def without_groups(self) -> ArrayCommand[Any]:
        """For one of several arrays, which lacks the axes of the groups. Unless more is left to do, it is copied."""
        return self._as_copy()

    def _as_copy(self) -> ArrayCommand[Any]:
        from tensorcli.commands.convert import Convert

        return Convert(self.given_data())

    def _has_dates(self, stored: Source, name: str) -> bool:
        """Whether a coordinate of that name can be grouped. A single date can look values up, or be stacked."""
        may_be_single = self.stack or self.looks_up_groups()
        named = [each for each in stored.metadata.coordinates if each.leaf == name and each.gives_places]
        return any(each.array_axes or may_be_single for each in named)

    def _narrowed(self, field: str, given: Sequence[Any], is_kept: Sequence[bool]) -> Self:
        """A copy with only some of the axes that `field` gives."""
        changes: dict[str, Any] = {field: list(compress(given, is_kept))}
        return replace(self, **changes)

    def _axes_fields(self) -> list[str]:
        """Those of the command's own fields that hold axes, and were given."""
        fields = (field.name for field, option in declared(self, Option) if option.completion is Completion.AXES)
        return [name for name in fields if name != "concat" and getattr(self, name) is not None]

    def may_round_integers(self) -> bool:
        """Whether computing in float64 could change a result that the same data as integers gives exactly."""
        return True

    def tolerates_rounding(self) -> bool:
        """Whether the results are as accurate as ever if 64-bit integers are first rounded to float64."""
        return False

    def skips_missing_markers(self) -> bool:
        """Whether the plan leaves out the missing cells of data that `has_missing_marker`."""
        return False

    def packager(self) -> Callable[[Sequence[Array]], Returned]:
        """A function from the plan's results to what Python returns. It is cached, so it must not hold the inputs."""
        package: Callable[[Any], Any] = itemgetter(0)
        return package
