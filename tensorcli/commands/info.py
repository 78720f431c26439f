"""`info`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Annotated

from tensorcli import options
from tensorcli.arrays import INT64
from tensorcli.commands.base import Command
from tensorcli.commands.declarations import Argument, Data, Flag
from tensorcli.commands.recent_plans import RecentPlans
from tensorcli.engine.reduction import Reduction
from tensorcli.formats import read
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.inputs.opening import list_named
from tensorcli.jobs import Job
from tensorcli.ops.reduce import plan_reduction
from tensorcli.ops.reductions import RESULT_TYPES
from tensorcli.run.plan import Plan


@dataclass(eq=False, repr=False)
class Info(Command):
    """List the arrays in files.

    It shows shapes, types, dimension names, units, chunks, codecs and sizes, and reads only coordinates and scalars. An
    array that cannot be used is listed with the reason. FILE:NAME lists one array or group, or those of a pattern.
    """

    name = "info"
    examples = ("scan.h5", "model.h5:encoder --stats -o table.csv", "shard_*.npy --json")

    files: Annotated[Input, Data(), Argument("FILE...")]
    stats: Annotated[
        bool, Flag("Read each array once for its min, max, mean and std (without NaNs), NaNs and infinities.")
    ] = False

    def entries(self, spec: str) -> list[read.Entry]:
        return list_named(spec, self.array_names(), self.decoding())

    def stats_job(self, number: int, spec: str, entry: read.Entry, exact_integers: bool = False) -> Job:
        """Min, max, mean and std with NaNs left out; `nan_count` and `inf_count` too, if there can be any."""
        source = entry.opened(spec)
        if exact_integers:
            source = read.open_source(read.split_spec(spec)[0], dataset=entry.name, decoding=self.decoding(True))
        plan = self._plans.get(None, [source], partial(self._stats_plan, source))
        return Job(
            number=number,
            label=source.label,
            plan=plan,
            results=plan.results,
            sources=(source,),
            exact_integers=exact_integers,
            reopen=partial(self.stats_job, number, spec, entry),
        )

    @cached_property
    def _plans(self) -> RecentPlans:
        return RecentPlans()

    def _stats_plan(self, source: Source) -> Plan:
        types = {op: RESULT_TYPES[op](source.dtype) for op in ("min", "max", "mean", "std")}
        if source.dtype.kind == "f" or source.has_missing_marker:
            types["nan_count"] = INT64
        if source.dtype.kind == "f":
            types["inf_count"] = INT64
        reduction = Reduction(
            ops=tuple(types),
            dtype=source.dtype,
            result_types=tuple(types.values()),
            group_size=prod(source.shape),
            refuse_overflow=False,
            skip_nan=True,
            has_missing_marker=source.has_missing_marker,
        )
        every_axis = range(len(source.shape))
        return plan_reduction([source], every_axis, reduction, keepdims=False, memory=options.memory(self.memory))

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        if self.scheduler is not None and not self.stats:
            yield "--scheduler", "without --stats there is nothing to compute"
