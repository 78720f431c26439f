"""Performs a command whose results are arrays: on each of its inputs in turn, or once on all of them joined."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from tensorcli.cli.recipients import Printer, Writer, previews
from tensorcli.cli.session import Session
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.batch import Batch, Target
from tensorcli.errors import TensorError
from tensorcli.inputs import naming
from tensorcli.jobs import JOB_FAILURES, Job
from tensorcli.report.presenter import Presenter

if TYPE_CHECKING:
    from tensorcli.commands.outputs import OutputPlanner
    from tensorcli.formats.write import Outputs

# Every HDF5 result of a batch holds the command, so with all of its inputs the output would grow with their square.
_MAX_RECORDED_INPUTS = 20


def perform(command: ArrayCommand[Any], session: Session, on_terminal: Callable[[bool], Presenter] = previews) -> int:
    """`on_terminal` makes what shows the results there, given whether there are several inputs."""
    reporting = session.reporting
    reporting.refuse_unused()
    planner = None
    if reporting.output is not None:
        from tensorcli.commands.outputs import OutputPlanner

        planner = OutputPlanner(command, reporting)
        batch = Batch(planner.command, planner.target)
    elif reporting.labels and reporting.json:
        raise TensorError("--labels makes a table, which --json does not print; leave one out")
    else:
        target = Target(has_labels=reporting.labels or reporting.shows_previews)
        batch = Batch(command, target)
    is_batch = len(batch.choices) > 1
    _check_streams(batch, reporting.benchmarks)
    # Every input is opened first, so that no output can land on one that a later job reads.
    jobs = _plan_jobs(batch, session)
    outputs = None
    if jobs and planner:
        outputs = session.enter_context(closing(_plan_outputs(planner, batch, jobs, session)))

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
    for note in dict.fromkeys([*batch.notes, *batch.advice, *(outputs.notes if outputs else ())]):
        session.note(note)
    session.monitor.lap("write")
    return session.conclude(len(batch.choices))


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
    with closing(batch.opened_by_helpers()) as delivered:
        for number, parts in enumerate(delivered):
            session.monitor.begin("opening", number, count)
            try:
                jobs.append(batch.job(number, parts))
            except JOB_FAILURES as error:
                session.fail(error, batch.choices[number].items[0] if count > 1 else None)
    session.monitor.lap("open")
    return jobs


def _plan_outputs(planner: OutputPlanner, batch: Batch, jobs: list[Job], session: Session) -> Outputs:
    from tensorcli.cli.recording import recorded_command

    reporting = session.reporting
    unrecorded = {choice.items[0] for choice in batch.choices[_MAX_RECORDED_INPUTS:]}
    outputs = planner.outputs(batch, jobs, recorded_command(click.get_current_context().obj, unrecorded))
    if outputs.uses_stdout and reporting.json and not reporting.explain:
        raise TensorError(f"--json and -o {reporting.output} would both write to standard output; leave one out")
    return outputs
