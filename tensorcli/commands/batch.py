"""From a command whose results are arrays to its jobs: one for each array, or one for all of them joined."""

from collections.abc import Generator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcli import options
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Operand
from tensorcli.commands.recent_plans import RecentPlans
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.forking import FEWEST_FILES, made_by_helpers
from tensorcli.formats import read
from tensorcli.formats.read.catalog import listed
from tensorcli.formats.read.views import nan_as_missing
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs import naming
from tensorcli.inputs.joining import Join, joined, open_parts
from tensorcli.inputs.naming import Choice, Input
from tensorcli.inputs.opening import open_input
from tensorcli.jobs import Job
from tensorcli.run.plan import Plan
from tensorcli.urls import without_secrets

if TYPE_CHECKING:
    from tensorcli.inputs.choosing import Chosen


class Target(NamedTuple):
    """What the place where the results go can take."""

    # It shows or stores coordinates.
    has_labels: bool = False
    # It stores attributes, and so can hold packed values.
    has_attributes: bool = False
    # It takes several arrays by name, so a file with no name given stands for all its data.
    has_names: bool = False
    # It can hold the rest of such a file too.
    has_companions: bool = False
    # Even a file's only array keeps its name there, so the rest of that file can go with it.
    keeps_every_name: bool = False


class Batch:
    """Making one expands patterns and parses the shared options. It lists files' members if it must, but reads none."""

    def __init__(self, command: ArrayCommand[Any], target: Target | None = None) -> None:
        self._command = command
        self._target = target or Target()
        self._dataset = command.array_names()
        self._join = command.join()
        self._subset = command.subset()
        self.derivation = command.derivation()
        self._groups_dates = command.date_key() is not None
        self._dtype = options.dtype(command.dtype)
        self._memory = options.memory(command.memory)
        wants_integers = self._dtype is not None and self._dtype.kind != "f"
        self._prefers_exact_integers = wants_integers and command.may_round_integers()
        # What will be missing from the output, for the user to be told.
        self.notes: list[str] = []
        # What is valid, but may not be what was meant.
        self.advice: list[str] = []
        items = naming.data_items(command.given_data(), is_joined=self._join is not None)
        groups = [items] if self._join else [[item] for item in items]
        self.choices = [choice for group in groups for choice in self._choices(group)]
        self.operands = [(operand, _resolved(operand, item)) for operand, item in command.given_operands()]
        # Whether another measurement's cells are paired with the data's, so that their coordinates matter.
        self._pairs_cells = any(operand.broadcasts and operand.is_measured for operand, _ in self.operands)
        self._operand_sources: list[Source] | None = None
        self._plans = RecentPlans()

    def measurements(self) -> list[Input]:
        """The data's inputs, and the operands of their kind."""
        operands = [item for operand, item in self.operands if operand.is_measured]
        return [*(item for choice in self.choices for item in choice.items), *operands]

    def describe_results(self) -> None:
        """From now on the jobs' results have their coordinates and attributes, whatever the target."""
        self._target = self._target._replace(has_labels=True)

    def open_operands(self) -> None:
        """Opens them once for all jobs, unless `--dataset` has each job take the array of its own name from them."""
        if not self._pairs_by_name():
            self._operands(None, self._prefers_exact_integers)

    def opened_by_helpers(self) -> Generator[list[Source] | None]:
        """For each job in turn, the `parts` to make it of. The caller closes it."""

        def parts_of(choice: Choice) -> list[Source]:
            return self._open_parts(choice, self._decoding(choice, self._prefers_exact_integers))

        if len(self.choices) > 1 and all(naming.suits_helpers(item) for each in self.choices for item in each.items):
            yield from made_by_helpers(parts_of, self.choices, FEWEST_FILES)
        else:
            yield from [None] * len(self.choices)

    def job(self, number: int, parts: list[Source] | None = None) -> Job:
        """Opens the data of the job at this position, unless `parts` are that, and plans it from metadata alone."""
        return self._job(number, self._prefers_exact_integers, parts)

    def _choices(self, items: list[Input]) -> list[Choice]:
        dataset = self._dataset
        target = self._target
        if self.derivation is not None and (instead := self.derivation.inputs_in_place_of(items, dataset)):
            return [Choice(instead)]
        may_be_named = any(naming.may_name_several(item, dataset) for item in items)
        if not items or not (may_be_named or target.has_names):
            return [Choice(items)]
        from tensorcli.inputs.choosing import choose_named, choose_whole

        try:
            chosen = (
                choose_named(items, dataset, self._join is not None, target.has_attributes) if may_be_named else None
            )
            if chosen is None and target.has_names:
                chosen = choose_whole(
                    items, dataset, target.has_companions, target.keeps_every_name, self._is_plain_copy()
                )
            if chosen is None:
                return [Choice(items)]
            self._check_chosen(chosen, read.split_spec(str(items[0]))[0])
        except TensorError as error:
            return [Choice(items, error=error)]
        return chosen.choices

    def _is_plain_copy(self) -> bool:
        return self._command.is_copy() and not self._command.changes_values()

    def _check_chosen(self, chosen: Chosen, path: str) -> None:
        """Each array passes over the names that it lacks, so a name that all of them lack would go unnoticed."""
        if any(choice.name for choice in chosen.choices):
            axes = list(dict.fromkeys(dim for member in chosen.members for dim in member.dims if dim))
            variables = {member.name.rpartition("/")[2] for member in chosen.members if member.is_coordinate}
            for name, may_be_coordinate in self._command.axis_names():
                if name not in axes and not (may_be_coordinate and name in variables):
                    known = f"Its axes are {', '.join(axes)}" if axes else "It has no axis names; give axes by number"
                    raise TensorError(f"{path} has no axis {name!r}.{did_you_mean(name, axes)} {known}")
        if not chosen.left_out:
            return
        names = listed([member.name for member in chosen.left_out])
        if self._command.is_copy() and self._target.has_companions and len(chosen.choices) > 1:
            raise TensorError(
                f"{path} holds what cannot be copied: {names}. For its numeric arrays alone, give --dataset '*'"
            )
        self.notes.append(f"{path}: leaving out what the output cannot hold: {names}")

    def _job(self, number: int, exact_integers: bool, parts: list[Source] | None = None) -> Job:
        choice = self.choices[number]
        if choice.error is not None:
            raise choice.error
        if choice.name is None or self._command.given_groups() is None:
            return self._job_of(self._command, number, exact_integers, parts)
        from tensorcli.inputs.deriving import UngroupedError

        # Which axes the labels span shows only once they are opened beside the array.
        try:
            return self._job_of(self._command, number, exact_integers, parts)
        except UngroupedError:
            return self._job_of(self._command.without_groups(), number, exact_integers)

    def _is_described(self, choice: Choice) -> bool:
        return self._target.has_labels or choice.is_whole_file

    def _decoding(self, choice: Choice, exact_integers: bool) -> Decoding:
        is_labelled = self._is_described(choice) or self._groups_dates or bool(self._subset and self._subset.criteria)
        is_labelled |= self._pairs_cells or (self.derivation is not None and self.derivation.needs_coordinates)
        decoding = self._command.decoding(exact_integers)._replace(labelled=is_labelled, companions=choice.companions)
        if self._join or self._subset or self._groups_dates:
            decoding = decoding._replace(neighbours=choice.neighbours)
        return decoding

    def _job_of(
        self, command: ArrayCommand[Any], number: int, exact_integers: bool, parts: list[Source] | None = None
    ) -> Job:
        choice = self.choices[number]
        decoding = self._decoding(choice, exact_integers)
        command, whole_data = self._data(command, choice, decoding, parts or self._open_parts(choice, decoding))
        operands = self._operands(choice.name, exact_integers) if command.given_operands() else []
        for place, source in enumerate(operands):
            if source.metadata.data_array is not None and self.operands[place][0].broadcasts and any(whole_data.dims):
                from tensorcli.inputs.broadcasting import side_by_side

                whole_data, operands[place] = side_by_side(whole_data, source, not command.as_given)
        if self._pairs_cells and whole_data.metadata.coordinates:
            from tensorcli.inputs.aligning import facing

            operands = [facing(whole_data, operand) for operand in operands]
        data, *operands = self._derive_and_cut(command, whole_data, operands, choice, decoding)
        sources = [command.arranged(data), *operands, *command.sources_from(data)]
        if command.skip_nan:
            sources = list(map(nan_as_missing, sources))
        if sources[0].has_missing_marker and command.tolerates_rounding():
            sources[0] = read.markers_as_nan(sources[0], may_round=True)
        if any(source.has_missing_marker for source in sources) and not command.skips_missing_markers():
            sources = [read.refusing_markers(source) for source in sources]
        plan = self._plan(command, sources)
        if self._join:
            self._join.check_order(choice.items, whole_data, partial(self._order_matters, self._join, whole_data, plan))

        self.advice += command.advice(sources, plan)
        results = plan.results
        if self._is_described(choice):
            described = zip(results, command.describe(sources, plan), strict=True)
            results = tuple(result._replace(metadata=metadata) for result, metadata in described)
        is_one_file = len(choice.items) == 1 and isinstance(choice.items[0], str)
        label = without_secrets(choice.items[0]) if is_one_file else whole_data.label
        job = Job(number, label, plan, results, tuple(sources), exact_integers, reopen=partial(self._job, number))
        self._note_lost_companions(choice, job)
        if command.given_groups() is not None and len(self.choices) > 1:
            # Counting the labels left some in memory, and every job is planned before the first one runs.
            for source in sources:
                source.close()
        return job

    def _decodes_later(self, choice: Choice, decoding: Decoding) -> bool:
        """What is to be done with an array shows only once its parts are open, so decoding may have to wait."""
        return bool(decoding.missing) or ((self._target.has_attributes or choice.name is not None) and not decoding.raw)

    def _open_parts(self, choice: Choice, decoding: Decoding) -> list[Source]:
        opening = decoding._replace(raw=True, missing=()) if self._decodes_later(choice, decoding) else decoding
        return open_parts(choice.items, self._join, self._dataset, opening)

    def _data(
        self, command: ArrayCommand[Any], choice: Choice, decoding: Decoding, parts: list[Source]
    ) -> tuple[ArrayCommand[Any], Source]:
        """The command as it applies to this array, and the array, joined."""
        decodes_later = self._decodes_later(choice, decoding)
        if choice.name is not None:
            command = command.for_array(parts[0], self._dims_after_join(parts[0]), choice.is_whole_file)
            decoding = decoding._replace(missing=command.decoding().missing, missing_must_fit=False)
        if decodes_later and (decoding.missing or any(map(_has_rules, parts))):
            from tensorcli.formats.read.unpacking import stored_alike, unpacked

            # A whole file's masks are copied beside their frames. One array would lose them.
            loses_masks = not choice.is_whole_file and any(part.pixel_masks for part in parts)
            keeps_values = command.is_copy() and command.dtype is None and not command.changes_values()
            may_stay_packed = self._target.has_attributes and keeps_values and not loses_masks
            if not (may_stay_packed and stored_alike(parts)):
                parts = [unpacked(part, decoding) for part in parts]
        return command, joined(parts, self._join, is_lenient=choice.name is not None)

    def _dims_after_join(self, part: Source) -> list[str | None]:
        scalars = [coordinate.leaf for coordinate in part.metadata.coordinates if not coordinate.axes]
        return [*part.dims, *(name for name in scalars if self._join and name == self._join.concat)]

    def _pairs_by_name(self) -> bool:
        return self._dataset is not None and any(choice.name for choice in self.choices)

    def _operands(self, name: str | None, exact_integers: bool) -> list[Source]:
        is_shared = exact_integers == self._prefers_exact_integers and not self._pairs_by_name()
        if is_shared and self._operand_sources is not None:
            return self._operand_sources
        decoding = self._command.decoding(exact_integers)._replace(
            labelled=self._target.has_labels or self._pairs_cells
        )
        dataset = name if self._pairs_by_name() else self._dataset
        # A kernel or a factor is no measurement, and may well hold the value that marks a gap in one.
        plain = decoding._replace(missing=())
        sources = [
            open_input(item, f"the {operand.noun}", dataset, decoding if operand.is_measured else plain)
            for operand, item in self.operands
        ]
        if is_shared:
            self._operand_sources = sources
        return sources

    def _derive_and_cut(
        self, command: ArrayCommand[Any], data: Source, operands: list[Source], choice: Choice, decoding: Decoding
    ) -> list[Source]:
        """The plan's sources: the data, the operands, and any weights and labels."""
        subset = self._subset and self._subset._replace(is_lenient=choice.name is not None)
        others = list(zip(operands, [operand.broadcasts for operand, _ in self.operands], strict=False))
        derivation = self.derivation if command is self._command else command.derivation()
        adds_sources = command.given_weights() is not None or command.given_groups() is not None
        if derivation is None or not (command.changes_values() or adds_sources):
            return subset.applied(data, others) if subset else [data, *operands]
        from tensorcli.inputs.deriving import derived_and_cut

        scope = command.scope(derivation, data, choice.items, choice.name or self._dataset, decoding)
        return derived_and_cut(derivation, scope, subset, others)

    def _order_matters(self, join: Join, data: Source, plan: Plan) -> bool:
        from tensorcli.inputs.slicing import whole_axis_after

        if self._subset and self._subset.criteria:
            return True
        selection = self._subset._replace(is_lenient=True).positional(data) if self._subset else ()
        axis = whole_axis_after(data, join.axis_in(data), selection)
        return axis is None or plan.depends_on_order(axis)

    def _plan(self, command: ArrayCommand[Any], sources: list[Source]) -> Plan:
        dtype = None if command.dtype is None else self._dtype
        # Groups come from values, which the layout does not show.
        if command.has_groups() or len(self.choices) == 1:
            return command.plan(sources, dtype, self._memory)
        return self._plans.get(command, sources, partial(command.plan, sources, dtype, self._memory))

    def _note_lost_companions(self, choice: Choice, job: Job) -> None:
        metadata = job.results[0].metadata
        kept = {coordinate.name for coordinate in metadata.coordinates}
        lost = [name for name in choice.companions if name not in kept]
        groups = metadata.group_attributes() if lost else {}
        if lost := [name for name in lost if name not in groups]:
            self.notes.append(f"{job.label}: leaving out what cannot follow its axes: {listed(lost)}")


def _has_rules(stored: Source) -> bool:
    """Whether decoding may change its values."""
    return bool(stored.metadata.attributes or stored.metadata.has_default_fill or stored.pixel_masks)


def _resolved(operand: Operand, item: Input) -> Input:
    """Text as the number or the one file that it stands for."""
    if not isinstance(item, str):
        return item
    # With a decimal comma it is still meant as a number, and gets the message for one.
    if operand.may_be_number and options.as_number(item.replace(",", ".")) is not None:
        return options.number(item, f"--{operand.noun}")
    return naming.only_match(item, operand.noun)
