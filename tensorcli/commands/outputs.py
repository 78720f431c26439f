"""From the options of `-o` and a batch's jobs to their output files, for the command line and the API alike."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorcli import options
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.batch import Batch, Target
from tensorcli.commands.writing import Writing
from tensorcli.errors import TensorError
from tensorcli.formats.write import OutputRequest, Outputs
from tensorcli.formats.write.destinations import format_of
from tensorcli.formats.write.output_formats import OUTPUT_FORMATS, endings_of
from tensorcli.inputs import naming
from tensorcli.jobs import Job
from tensorcli.run.cpus import thread_count

if TYPE_CHECKING:
    from tensorcli.formats.write.levels import Scaling


class OutputPlanner:
    """Making one checks the options against the output's format. Make the batch of its `command` and `target`."""

    def __init__(self, command: ArrayCommand[Any], writing: Writing) -> None:
        assert writing.output is not None
        self._template = writing.output
        self._writing = writing
        self._scaling = _scaling(command, writing) if writing.is_picture else None
        self.command = replace(command, dtype=None) if self._scaling and self._scaling.sets_only_depth else command
        self._format = format_of(self._template)
        # A plain .csv file could hold only one of a table's columns.
        is_one_table = command.gives_table and self._format == "csv" and "{op}" not in self._template
        self._has_labels = writing.labels or is_one_table
        self.target = self._target()

    def outputs(self, batch: Batch, jobs: Sequence[Job], recorded: str) -> Outputs:
        """`jobs` are those that could be planned, and `recorded` is the command as the files are to state it."""
        writing = self._writing
        chunking = None
        if writing.chunks is not None:
            from tensorcli.formats.write.storage import Chunking

            chunking = Chunking.of(writing.chunks)
            chunking.check([result for job in jobs for result in job.results])
        return Outputs(
            self._template,
            _requests(batch, jobs),
            compress=writing.compress,
            chunking=chunking,
            scaling=self._scaling,
            has_labels=self._has_labels,
            force=writing.force,
            threads=thread_count(self.command.threads),
            memory=options.memory(self.command.memory),
            command=recorded,
        )

    def _target(self) -> Target:
        """What the output can take. An option that it has no use for is an error."""
        row = OUTPUT_FORMATS[self._format or "stream"]
        if self._format is not None and not row.has_groups:
            with_groups = endings_of(lambda row: row.has_groups)
            if self._writing.chunks is not None:
                raise TensorError(f"-o {self._template}: this format has no chunks; write a {with_groups} file")
            if self._has_labels and self._format != "csv":
                raise TensorError(f"-o {self._template}: this format has no labels; write a .csv, {with_groups} file")
        return Target(
            has_labels=row.has_groups or row.is_calibrated or self._has_labels,
            has_attributes=row.has_groups,
            has_names=row.has_members or "{name}" in self._template,
            has_companions=row.has_companions,
            keeps_every_name=row.has_variables or row.keeps_copied_names,
        )


def _scaling(command: ArrayCommand[Any], writing: Writing) -> Scaling:
    from tensorcli.formats.write.levels import Scaling

    value_range = options.value_range(writing.value_range, "--range")
    if writing.log and value_range and value_range[0] < 0:
        raise TensorError(f"--range {writing.value_range}: with --log it must start at 0 or above")
    return Scaling(value_range, writing.log, options.dtype(command.dtype))


def _requests(batch: Batch, jobs: Sequence[Job]) -> list[OutputRequest]:
    """A job that could not be planned has one too, which protects its input and holds its place."""
    by_number = {job.number: job for job in jobs}
    requests = []
    for number, choice in enumerate(batch.choices):
        job = by_number.get(number)
        requests.append(
            OutputRequest(
                stem=naming.stem(os.fspath(choice.items[0])) if naming.is_file(choice.items[0]) else "array",
                names=[result.name for result in (job or jobs[0]).results],
                origins=[each for source in job.sources for each in source.origins]
                if job
                else naming.whole_files(choice.items),
                array=job.sources[0].metadata.name if job else choice.name,
                is_one_of_several=choice.name is not None,
                is_whole_file=choice.is_whole_file,
                dims=job.results[0].dims if job else (),
            )
        )
    return requests
