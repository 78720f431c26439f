"""Performs a command whose results are arrays: on each of its inputs in turn, or once on all of them joined."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from tensorcli import options
from tensorcli.cli.recipients import Printer, Writer
from tensorcli.cli.session import Session
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.batch import Batch
from tensorcli.errors import TensorError
from tensorcli.inputs import naming
from tensorcli.jobs import JOB_FAILURES, Job

if TYPE_CHECKING:
    from tensorcli.formats.write import Outputs

# Every HDF5 result of a batch holds the command, so with all of its inputs the output would grow with their square.
_MAX_RECORDED_INPUTS = 20


def perform(command: ArrayCommand[Any], session: Session) -> int:
    reporting = session.reporting
    if reporting.compress is not None and reporting.output is None:
        raise TensorError("--compress needs a file to write; add -o with a .h5 or .npz name")
    batch = Batch(command)
    is_batch = len(batch.job_inputs) > 1
    _check_streams(batch, reporting.benchmarks)
    # Every input is opened first, so that no output can land on one that a later job reads.
    jobs = _plan_jobs(batch, session)
    outputs = None
    if jobs and reporting.output is not None:
        outputs = session.enter_context(closing(_plan_outputs(reporting.output, batch, jobs, session)))

    if reporting.explain:
        for job in jobs:
            session.explain(job, outputs.labels(job.number) if outputs else {})
    elif jobs:
        recipient = Writer(session, is_batch, outputs) if outputs else Printer(session, is_batch)
        session.run(jobs, recipient)
        recipient.finish()
    session.monitor.lap("write")
    return session.conclude(len(batch.job_inputs))


def _check_streams(batch: Batch, is_repeated: bool) -> None:
    operands = [item for _, item in batch.operands if isinstance(item, str)]
    data = [spec for specs in batch.job_inputs for spec in specs]
    naming.check_streams([*data, *operands], is_repeated)
    if len(batch.job_inputs) > 1:
        naming.refuse_streams(operands, "every input needs it")


def _plan_jobs(batch: Batch, session: Session) -> list[Job]:
    """A job that cannot be planned is reported and left out. An operand that cannot be opened ends the command."""
    batch.open_operands()
    count = len(batch.job_inputs)
    jobs = []
    for number, specs in enumerate(batch.job_inputs):
        session.monitor.begin("opening", number, count)
        try:
            jobs.append(batch.job(number))
        except JOB_FAILURES as error:
            session.fail(error, specs[0] if count > 1 else None)
    session.monitor.lap("open")
    return jobs


def _plan_outputs(template: str, batch: Batch, jobs: list[Job], session: Session) -> "Outputs":
    from tensorcli.cli.recording import recorded_command
    from tensorcli.formats.write import COMPRESSIONS, OutputRequest, Outputs

    reporting = session.reporting
    names = [result.name for result in jobs[0].plan.results]
    origins = {job.number: [origin for source in job.sources for origin in source.origins] for job in jobs}
    requests = [
        OutputRequest(naming.stem(specs[0]), names, origins[number] if number in origins else naming.whole_files(specs))
        for number, specs in enumerate(batch.job_inputs)
    ]
    unrecorded = {specs[0] for specs in batch.job_inputs[_MAX_RECORDED_INPUTS:]}
    outputs = Outputs(
        template,
        requests,
        compress=None
        if reporting.compress is None
        else options.choice(reporting.compress, COMPRESSIONS, "compression"),
        force=reporting.force,
        threads=session.threads,
        command=recorded_command(click.get_current_context().obj, unrecorded),
    )
    if outputs.uses_stdout and reporting.json and not reporting.explain:
        raise TensorError(f"--json and -o {template} would both write to standard output; leave one out")
    return outputs
