"""`compare` as a command: from its two inputs to pairs of arrays, and from their figures to records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from math import prod, sqrt
from typing import TYPE_CHECKING, Annotated, NamedTuple

from tensorcli import options
from tensorcli.arrays import dims_text, position_of
from tensorcli.commands.base import DataCommand
from tensorcli.commands.compare.records import Comparison, Comparisons
from tensorcli.commands.compare.sides import Comparable, Member, Side, excluded_by, paths_in_order, side_of
from tensorcli.commands.declarations import Argument, Data, Flag, Operand, Option
from tensorcli.commands.recent_plans import RecentPlans
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.source import Decoding, Source, member_path
from tensorcli.inputs import naming
from tensorcli.inputs.choosing import expanded
from tensorcli.inputs.joining import joined, open_parts
from tensorcli.inputs.naming import Input
from tensorcli.jobs import Job
from tensorcli.ops.compare import Figures, Tolerance, plan_compare

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells

_Opener = Callable[[], Comparable]
_PART = "part of a sparse matrix or a pandas table, compared as it is stored"


class Pair(NamedTuple):
    """Two arrays of one name. If it has neither `job` nor `cells`, there are no values to compare."""

    # What the metadata say.
    known: Comparison
    # For real numbers on both sides.
    job: Job | None = None
    # For any other values, which are compared without the engine.
    cells: tuple[Cells, Cells] | None = None
    # What its cosine must reach. None if the tolerances decide.
    min_cosine: float | None = None


class Pairing(NamedTuple):
    pairs: list[Pair]
    # The names that `--exclude` left out, and those of its values that left out none.
    excluded: tuple[str, ...] = ()
    unmatched: tuple[str, ...] = ()

    @property
    def jobs(self) -> list[Job]:
        return [pair.job for pair in self.pairs if pair.job]


@dataclass(eq=False, repr=False)
class Compare(DataCommand):
    """Find where arrays, or files of arrays, differ.

    Values match if |a - b| <= atol + rtol |b|, or if both are NaN. Two files or groups of arrays are paired name by
    name. Several A must be joined with --concat or --stack.

    The status is 0 if everything matches, 1 if values, shapes, names or units differ, and 2 if anything could not be
    compared.
    """

    name = "compare"
    examples = (
        "before.npy after.h5:result",
        "fp32.h5 int8.h5 --rtol 1e-3 --atol 1e-5 -o layers.csv",
        "fp32.h5 int8.h5 --min-cosine 0.999 --only-failures",
        "'shard_*.npy' combined.h5 --concat 0",
    )

    a: Annotated[Input, Data(), Argument("A...")]
    b: Annotated[Input, Operand("second input"), Argument("B")]
    _: KW_ONLY
    rtol: Annotated[options.Number, Option("R", "Tolerance relative to B.")] = 0
    atol: Annotated[options.Number, Option("T", "Absolute tolerance.")] = 0
    min_cosine: Annotated[
        options.Number | None, Option("C", "An array of numbers passes on its cosine, in place of the tolerances.")
    ] = None
    exclude: Annotated[
        str | Sequence[str] | None, Option("PATTERN", "Leave out these arrays, on both sides.", repeats=True)
    ] = None
    only_failures: Annotated[bool, Flag("List only the arrays that fail.")] = False

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        yield from super().ignored_options()
        for option, value in ("--rtol", self.rtol), ("--atol", self.atol):
            if self.min_cosine is not None and options.as_number(value):
                yield option, "an array of numbers passes on --min-cosine, and the tolerance only counts its cells"

    def _decoding(self) -> Decoding:
        derivation = self.derivation()
        is_labelled = bool(self.sel) or (derivation is not None and derivation.needs_coordinates)
        # A comparison cannot start again in the other form of integers, and expressions take missing ones as NaN.
        decoding = self.decoding(exact_integers=derivation is None)
        # Two values that both lie outside a valid range, or under a mask, may still differ.
        return decoding._replace(valid_range=False, finds_masks=False, labelled=is_labelled)

    def named_inputs(self) -> tuple[list[Input], Input]:
        """The first inputs and the second, with patterns expanded."""
        first = naming.data_items(self.a, is_joined=self.join() is not None)
        return first, naming.only_match(self.b, "second input") if isinstance(self.b, str) else self.b

    def pairing(self, first: Sequence[Input], second: Input) -> Pairing:
        """Pairs up `named_inputs` and plans each pair, from metadata alone."""
        # A mistyped option is an error of the command, and not of each pair.
        self._tolerance()
        self.cosine_limit()
        self.subset()
        options.memory(self.memory)
        if (derivation := self.derivation()) is not None:
            first = derivation.inputs_in_place_of(first, self.dataset) or first
        join = self.join()
        if join or len(first) != 1:
            left = Side(None, partial(self._open_joined, first))
        else:
            left = side_of(first[0], "the first input", self.array_names(), self._decoding())
        right = side_of(second, "the second input", self.array_names(), self._decoding())
        patterns = [self.exclude] if isinstance(self.exclude, str) else list(map(str, self.exclude or ()))
        if left.members is None or right.members is None:
            return Pairing([self._pair(0, None, left.open_only, right.open_only, first)], unmatched=tuple(patterns))
        if not left.members and not right.members:
            raise TensorError("neither input holds an array, so there is nothing to compare")
        self._check_axis_names([*left.members.values(), *right.members.values()])
        paths = paths_in_order(left.members, right.members)
        matches = {pattern: excluded_by(pattern, paths) for pattern in patterns}
        excluded = set().union(*matches.values())
        if len(excluded) == len(paths):
            raise TensorError("--exclude leaves out every array, so there is nothing to compare")
        coordinates = self._coordinates_in(first[0])
        pairs = [
            self._pair_of_members(number, left.members.get(path), right.members.get(path), first, coordinates)
            for number, path in enumerate(paths)
            if path not in excluded
        ]
        unmatched = tuple(pattern for pattern in patterns if not matches[pattern])
        return Pairing(pairs, tuple(path for path in paths if path in excluded), unmatched)

    def comparisons(self, pairing: Pairing, outcomes: Mapping[int, dict[str, Strided] | Exception]) -> Comparisons:
        """`outcomes` are those of the pairs' jobs. The pairs of other values are compared here."""
        found = Comparisons()
        found.excluded = pairing.excluded
        for pair in pairing.pairs:
            outcome = outcomes[pair.job.number] if pair.job else None
            if isinstance(outcome, Exception):
                found.append(_unreadable(pair.known.name, outcome))
            elif outcome:
                found.append(_with_figures(pair, Figures.of_results(outcome)))
            elif pair.cells:
                found.append(self._compare_cells(pair, *pair.cells))
            else:
                found.append(pair.known)
        return found

    def listed(self, comparisons: Comparisons) -> Comparisons:
        return comparisons.failures() if self.only_failures else comparisons

    def cosine_limit(self) -> float | None:
        if self.min_cosine is None:
            return None
        limit = options.as_number(self.min_cosine)
        if limit is None or not -1 <= limit <= 1:
            raise TensorError(f"--min-cosine takes a number from -1 to 1, such as 0.999, not {self.min_cosine!r}")
        return limit

    def _coordinates_in(self, item: Input) -> set[str]:
        """Those of its file, if there is an expression or a mask for them to be spared."""
        if self.derivation() is None:
            return set()
        from tensorcli.inputs.scope import numeric_members

        return {member_path(member.name) for member in numeric_members(item) if member.is_coordinate}

    def _open_joined(self, items: Sequence[Input]) -> Source:
        join = self.join()
        items = expanded(items, self.array_names())
        source = joined(open_parts(items, join, self.array_names(), self._decoding()), join)
        if join:
            join.check_order(items, source, order_matters=lambda: True)
        return source

    def _check_axis_names(self, members: Sequence[Member]) -> None:
        """Each array passes over the names that it lacks, so a name that all of them lack would go unnoticed."""
        subset = self.subset()
        unseen = subset.names() if subset else []
        for member in members:
            if not unseen:
                return
            with suppress(TensorError):
                metadata = member.open().metadata
                unseen = [name for name in unseen if not metadata.has_axis_or_coordinate(name)]
        if unseen:
            raise TensorError(f"no array on either side has an axis or a coordinate {unseen[0]!r}")

    @cached_property
    def _plans(self) -> RecentPlans:
        return RecentPlans()

    def _tolerance(self) -> Tolerance:
        return Tolerance(options.number(self.rtol, "--rtol", lowest=0), options.number(self.atol, "--atol", lowest=0))

    def _pair_of_members(
        self, number: int, a: Member | None, b: Member | None, items: Sequence[Input], coordinates: set[str]
    ) -> Pair:
        if a is None:
            assert b is not None
            return Pair(Comparison(b.name, "missing", "only in B"))
        if b is None:
            return Pair(Comparison(a.name, "missing", "only in A"))
        try:
            is_coordinate = bool(coordinates) and member_path(a.open().metadata.name) in coordinates
            command = replace(self, expr=None, where=None, let=None) if is_coordinate else self
            if not (a.is_part or b.is_part):
                return command._pair(number, a.name, a.open, b.open, items)
            # The cosine of a list of indices says nothing of the matrix.
            pair = replace(command, min_cosine=None)._pair(number, a.name, a.open, b.open, items)
            return pair._replace(known=pair.known._replace(detail=pair.known.detail or _PART))
        except TensorError as error:
            return Pair(_unreadable(a.name, error))

    def _pair(self, number: int, name: str | None, open_a: _Opener, open_b: _Opener, items: Sequence[Input]) -> Pair:
        """`items` are the first inputs."""
        a = self._derived(open_a(), items, is_lenient=name is not None)
        b = self._cut(open_b(), is_lenient=name is not None)
        if self.where is not None and isinstance(a, Source) and isinstance(b, Source) and a.shape == b.shape:
            from tensorcli.inputs.deriving import left_out_too

            pattern = self._derived(open_a(), items, name is not None, expr="0")
            assert isinstance(pattern, Source)
            b = left_out_too(b, pattern)
        name = a.label if name is None else name
        if a.shape != b.shape:
            return Pair(Comparison(name, "shape", f"shapes {a.shape} and {b.shape}"))
        unlike = _unlike_metadata(a, b)
        known = Comparison(name, "metadata" if unlike else "equal", unlike, a.shape)
        limit = self.cosine_limit()
        min_cosine = limit if prod(a.shape) > 1 else None
        if not (isinstance(a, Source) and isinstance(b, Source)):
            from tensorcli.formats.read.cells import SourceCells

            cells_a, cells_b = (SourceCells(each) if isinstance(each, Source) else each for each in (a, b))
            return Pair(known, cells=(cells_a, cells_b), min_cosine=min_cosine)
        if a.has_missing_marker or b.has_missing_marker:
            from tensorcli.formats.read.missing import among_markers

            a = among_markers(a)
            b = among_markers(b)
        tolerance = self._tolerance()
        if limit is not None and min_cosine is None:
            # Any two numbers of one sign have the cosine 1. They may be as far apart as unit vectors at the limit are.
            tolerance = Tolerance(rtol=sqrt(2 * (1 - limit)), atol=0)
        plan = self._plans.get(tolerance, (a, b), lambda: plan_compare(a, b, tolerance, options.memory(self.memory)))
        job = Job(number, a.label, plan, plan.results, (a, b), exact_integers=True, reopen=None)
        return Pair(known, job, min_cosine=min_cosine)

    def _derived(
        self, array: Comparable, items: Sequence[Input], is_lenient: bool, expr: str | None = None
    ) -> Comparable:
        """The first side, with `expr`, or else `--expr`, and `--where` applied. Text and the like are only cut."""
        derivation = (replace(self, expr=expr) if expr else self).derivation()
        if derivation is None or not isinstance(array, Source):
            return self._cut(array, is_lenient)
        from tensorcli.inputs.deriving import derived_and_cut

        subset = self.subset()
        scope = self.scope(derivation, array, items, self.array_names(), self._decoding())
        return derived_and_cut(derivation, scope, subset and subset._replace(is_lenient=is_lenient))[0]

    def _cut(self, array: Comparable, is_lenient: bool) -> Comparable:
        """Each side is selected by its own coordinates. Text and the like have none, and are only sliced."""
        subset = self.subset()
        if subset is None:
            return array
        subset = subset._replace(is_lenient=is_lenient)
        if isinstance(array, Source):
            return subset.applied(array)[0]
        from tensorcli.inputs.slicing import refuse_empty

        selection = subset.positional(array)
        refuse_empty(array, selection)
        return array.sliced(selection)

    def _compare_cells(self, pair: Pair, a: Cells, b: Cells) -> Comparison:
        from tensorcli.ops.compare_cells import UnlikeTypesError, compare_cells

        try:
            return _with_figures(pair, compare_cells(a, b, self._tolerance(), options.memory(self.memory)))
        except UnlikeTypesError as error:
            return pair.known._replace(status="different", detail=str(error))
        except TensorError as error:
            return _unreadable(pair.known.name, error)


def _unreadable(name: str, error: Exception) -> Comparison:
    """Running out of memory says nothing about the array, and ends the command."""
    if not isinstance(error, TensorError):
        raise error
    return Comparison(name, "unreadable", str(error))


def _unlike_metadata(a: Comparable, b: Comparable) -> str:
    """How the two differ in what both say about their axes and values; empty if they do not."""
    unlike = []
    if any(one and other and one != other for one, other in zip(a.dims, b.dims, strict=True)):
        unlike.append(f"dimensions ({dims_text(a.dims)}) and ({dims_text(b.dims)})")
    if a.metadata.attributes and b.metadata.attributes:
        from tensorcli.formats.conventions.units import unlike_meanings

        unlike += unlike_meanings(a.metadata.attributes, b.metadata.attributes)
    return "; ".join(unlike)


def _with_figures(pair: Pair, figures: Figures) -> Comparison:
    known = pair.known
    assert known.shape is not None
    size = prod(known.shape)
    is_identical = not figures.mismatches and not figures.max_error
    # Two arrays of zeros have no angle, but they are alike.
    cosine = 1.0 if is_identical and figures.cosine is not None else figures.cosine
    passes = not figures.mismatches
    if pair.min_cosine is not None and cosine is not None and figures.is_vector:
        # A NaN or an infinity that the other side lacks makes the cosine NaN, which reaches no limit.
        passes = cosine >= pair.min_cosine
    return known._replace(
        status="different" if not passes and known.status == "equal" else known.status,
        mismatches=figures.mismatches,
        max_error=figures.max_error,
        worst_index=None if is_identical else position_of(figures.worst_index, known.shape),
        rmse=figures.rmse,
        cosine=cosine,
        matching=(size - figures.mismatches) / size if size else 1.0,
        a_nan_count=figures.a_nan_count,
        b_nan_count=figures.b_nan_count,
    )
