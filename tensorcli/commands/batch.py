"""From a command whose results are arrays to its jobs: one for each input, or one for all of them joined."""

from functools import partial
from operator import attrgetter
from typing import Any

from tensorcli import options
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Operand
from tensorcli.formats import read
from tensorcli.formats.source import Source
from tensorcli.inputs import naming
from tensorcli.inputs.joining import Join, open_data
from tensorcli.inputs.naming import Input
from tensorcli.inputs.opening import open_input
from tensorcli.jobs import Job
from tensorcli.run.plan import Plan

# All that a planner sees of a source, but for the names in its messages.
_metadata = attrgetter("shape", "dtype", "dims", "order", "cuts", "seams", "marks_missing", "forward_only", "in_memory")


class Batch:
    """Making one expands patterns and parses the shared options. It opens nothing."""

    def __init__(self, command: ArrayCommand[Any]) -> None:
        self._command = command
        self._join = command.join()
        self._selection = command.selection()
        self._dtype = options.dtype(command.dtype)
        self._memory = options.memory(command.memory)
        wants_integers = self._dtype is not None and self._dtype.kind != "f"
        self._prefers_exact_integers = wants_integers and command.may_round_integers()
        items = naming.data_items(command.given_data(), is_joined=self._join is not None)
        # The data of each job.
        self.job_inputs: list[list[Input]] = [items] if self._join else [[item] for item in items]
        self.operands = [(operand, _resolved(operand, item)) for operand, item in command.given_operands()]
        self._operand_sources: list[Source] | None = None
        self._latest: Job | None = None

    def open_operands(self) -> list[Source]:
        """Opens them once for all jobs."""
        if self._operand_sources is None:
            self._operand_sources = self._opened_operands(self._prefers_exact_integers)
        return self._operand_sources

    def job(self, number: int) -> Job:
        """Opens the data of the job at this position and plans it, from metadata alone."""
        return self._job(number, self._prefers_exact_integers)

    def _job(self, number: int, exact_integers: bool) -> Job:
        command = self._command
        items = self.job_inputs[number]
        whole_data = open_data(items, self._join, command.dataset, command.decoding(exact_integers))
        is_usual = exact_integers == self._prefers_exact_integers
        operands = self.open_operands() if is_usual else self._opened_operands(exact_integers)
        sources = self._sliced(whole_data, operands)
        if any(source.has_missing_marker for source in sources) and not command.skips_missing_markers():
            sources = [read.refusing_markers(source) for source in sources]
        plan = self._plan(sources)
        if self._join:
            self._join.check_order(items, partial(self._order_matters, self._join, whole_data, plan))
        is_one_file = len(items) == 1 and isinstance(items[0], str)
        self._latest = Job(
            number=number,
            label=items[0] if is_one_file else whole_data.label,
            plan=plan,
            sources=tuple(sources),
            exact_integers=exact_integers,
            reopen=partial(self._job, number),
        )
        return self._latest

    def _opened_operands(self, exact_integers: bool) -> list[Source]:
        decoding = self._command.decoding(exact_integers)
        dataset = self._command.dataset
        return [open_input(item, f"the {operand.noun}", dataset, decoding) for operand, item in self.operands]

    def _sliced(self, data: Source, operands: list[Source]) -> list[Source]:
        if self._selection is None:
            return [data, *operands]
        from tensorcli.inputs.slicing import slice_together

        broadcasting = [operand.broadcasts for operand, _ in self.operands]
        return slice_together(data, list(zip(operands, broadcasting, strict=True)), self._selection)

    def _order_matters(self, join: Join, joined: Source, plan: Plan) -> bool:
        from tensorcli.inputs.slicing import whole_axis_after

        axis = whole_axis_after(joined, join.axis_in(joined), self._selection or ())
        return axis is None or plan.depends_on_order(axis)

    def _plan(self, sources: list[Source]) -> Plan:
        """Shards mostly share their metadata, and planning takes longer than computing a small one."""
        if self._latest and list(map(_metadata, sources)) == list(map(_metadata, self._latest.sources)):
            return self._latest.plan
        return self._command.plan(sources, self._dtype, self._memory)


def _resolved(operand: Operand, item: Input) -> Input:
    """Text as the number or the one file that it stands for."""
    if not isinstance(item, str):
        return item
    # With a decimal comma it is still meant as a number, and gets the message for one.
    if operand.may_be_number and options.as_number(item.replace(",", ".")) is not None:
        return options.number(item, f"--{operand.noun}")
    return naming.only_match(item, operand.noun)
