"""Performs a command whose results are arrays: on each of its inputs in turn, or once on all of them joined."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from tensorcli import options
from tensorcli.cli.recipients import Printer, Writer, previews
from tensorcli.cli.session import Session
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.batch import Batch, Target
from tensorcli.errors import TensorError
from tensorcli.inputs import naming
from tensorcli.jobs import JOB_FAILURES, Job
from tensorcli.report.presenter import Presenter

if TYPE_CHECKING:
    from tensorcli.formats.write import OutputRequest, Outputs
    from tensorcli.formats.write.levels import Scaling

# Every HDF5 result of a batch holds the command, so with all of its inputs the output would grow with their square.
_MAX_RECORDED_INPUTS = 20


def perform(command: ArrayCommand[Any], session: Session, on_terminal: Callable[[bool], Presenter] = previews) -> int:
    """`on_terminal` makes what shows the results there, given whether there are several inputs."""
    reporting = session.reporting
    scaling = _scaling(command, session)
    if scaling and scaling.sets_only_depth:
        command = replace(command, dtype=None)
    batch = Batch(command, _target(session), processes=session.threads)
    is_batch = len(batch.choices) > 1
    _check_streams(batch, reporting.benchmarks)
    # Every input is opened first, so that no output can land on one that a later job reads.
    jobs = _plan_jobs(batch, session)
    outputs = None
    if jobs and reporting.output is not None:
        outputs = session.enter_context(closing(_plan_outputs(reporting.output, scaling, batch, jobs, session)))

    if reporting.explain:
        for job in jobs:
            session.explain(job, outputs.labels(job.number) if outputs else {})
    elif jobs:
        recipient = Writer(session, is_batch, outputs) if outputs else Printer(session, is_batch, on_terminal)
        if outputs and session.failures:
            in_vain = outputs.would_be_in_vain(set(range(len(batch.choices))) - {job.number for job in jobs})
            jobs = [job for job in jobs if job.number not in in_vain]
        session.run(jobs, recipient)
        recipient.finish()
    for note in dict.fromkeys([*batch.notes, *(outputs.notes if outputs else ())]):
        session.note(note)
    session.monitor.lap("write")
    return session.conclude(len(batch.choices))


def _target(session: Session) -> Target:
    """What the output can take. An option that it has no use for is an error."""
    reporting = session.reporting
    if reporting.output is None:
        for option, value in ("--compress", reporting.compress), ("--chunks", reporting.chunks):
            if value is not None:
                raise TensorError(f"{option} needs a file to write; add -o with a .h5 or .nc name")
        if reporting.labels and reporting.json:
            raise TensorError("--labels makes a table, which --json does not print; leave one out")
        return Target(has_labels=reporting.labels or reporting.shows_previews)
    from tensorcli.formats.write.destinations import format_of
    from tensorcli.formats.write.output_formats import OUTPUT_FORMATS, endings_of

    format_name = format_of(reporting.output)
    row = OUTPUT_FORMATS[format_name or "stream"]
    if format_name is not None and not row.has_groups:
        with_groups = endings_of(lambda row: row.has_groups)
        if reporting.chunks is not None:
            raise TensorError(f"-o {reporting.output}: this format has no chunks; write a {with_groups} file")
        if reporting.labels and format_name != "csv":
            raise TensorError(f"-o {reporting.output}: this format has no labels; write a .csv, {with_groups} file")
    return Target(
        has_labels=row.has_groups or row.is_calibrated or reporting.labels,
        has_attributes=row.has_groups,
        has_names=row.has_members or "{name}" in reporting.output,
        has_companions=row.has_companions,
        keeps_every_name=row.has_variables or row.keeps_copied_names,
    )


def _scaling(command: ArrayCommand[Any], session: Session) -> "Scaling | None":
    """None unless the output is a picture. Any other has no use for a picture's options, so they are errors."""
    reporting = session.reporting
    value_range = options.value_range(reporting.value_range, "--range")
    if reporting.output is None or not reporting.output.lower().endswith(".png"):
        if (value_range or reporting.log) and reporting.output != os.devnull:
            option = "--range" if value_range else "--log"
            raise TensorError(f"{option} scales a picture; give -o with a .png name, or change the values with --expr")
        return None
    if reporting.log and value_range and value_range[0] < 0:
        raise TensorError(f"--range {reporting.value_range}: with --log it must start at 0 or above")
    from tensorcli.formats.write.levels import Scaling

    return Scaling(value_range, reporting.log, options.dtype(command.dtype))


def _check_streams(batch: Batch, is_repeated: bool) -> None:
    lets = batch.derivation.lets.values() if batch.derivation else ()
    operands = [item for item in (*(item for _, item in batch.operands), *lets) if isinstance(item, str)]
    data = [spec for choice in batch.choices for spec in choice.items]
    naming.check_streams([*data, *operands], is_repeated)
    if len(batch.choices) > 1:
        naming.refuse_streams(operands, "every input needs it")


def _plan_jobs(batch: Batch, session: Session) -> list[Job]:
    """A job that cannot be planned is reported and left out. An operand that cannot be opened ends the command."""
    batch.open_operands()
    count = len(batch.choices)
    jobs = []
    for number, choice in enumerate(batch.choices):
        session.monitor.begin("opening", number, count)
        try:
            jobs.append(batch.job(number))
        except JOB_FAILURES as error:
            session.fail(error, choice.items[0] if count > 1 else None)
    session.monitor.lap("open")
    return jobs


def _plan_outputs(
    template: str, scaling: "Scaling | None", batch: Batch, jobs: list[Job], session: Session
) -> "Outputs":
    from tensorcli.cli.recording import recorded_command
    from tensorcli.formats.write import Outputs

    reporting = session.reporting
    chunking = None
    if reporting.chunks is not None:
        from tensorcli.formats.write.storage import Chunking

        chunking = Chunking.of(reporting.chunks)
        chunking.check([result for job in jobs for result in job.results])
    unrecorded = {choice.items[0] for choice in batch.choices[_MAX_RECORDED_INPUTS:]}
    outputs = Outputs(
        template,
        _requests(batch, jobs),
        compress=reporting.compress,
        chunking=chunking,
        scaling=scaling,
        has_labels=reporting.labels,
        force=reporting.force,
        threads=session.threads,
        memory=session.memory,
        command=recorded_command(click.get_current_context().obj, unrecorded),
    )
    if outputs.uses_stdout and reporting.json and not reporting.explain:
        raise TensorError(f"--json and -o {template} would both write to standard output; leave one out")
    return outputs


def _requests(batch: Batch, jobs: list[Job]) -> "list[OutputRequest]":
    """A job that could not be planned has one too, which protects its input and holds its place."""
    from tensorcli.formats.write import OutputRequest

    by_number = {job.number: job for job in jobs}
    requests = []
    for number, choice in enumerate(batch.choices):
        job = by_number.get(number)
        requests.append(
            OutputRequest(
                stem=naming.stem(choice.items[0]),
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
