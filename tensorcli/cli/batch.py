"""Runs a computing command on each of its inputs in turn, or once on all of them joined."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from tensorcli import jobs, options
from tensorcli.cli import specs
from tensorcli.cli.session import JOB_FAILURES, Session
from tensorcli.cli.shared import sorted_out
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.report.presenter import Presenter
from tensorcli.report.text import array_text

if TYPE_CHECKING:
    from tensorcli.formats.write.outputs import Outputs

# Every HDF5 result of a batch holds the command, so with all of its inputs the output would grow with their square.
_MAX_RECORDED_INPUTS = 20


def run_batch(command: str, inputs: Sequence[str], others: Mapping[str, jobs.Input], given: dict[str, Any]) -> int:
    """`others` are as `jobs.prepare` takes them, and `given` holds every option. Returns the exit status."""
    common, reading, settings = sorted_out(given)
    if common.compress is not None and common.output is None:
        raise TensorError("--compress needs a file to write; add -o with a .h5 or .npz name")
    with Session(common) as session:
        return _Batch(session, command, specs.expanded(inputs), others, settings, reading).run()


class _Batch:
    def __init__(
        self,
        session: Session,
        command: str,
        inputs: list[str],
        others: Mapping[str, jobs.Input],
        settings: dict[str, Any],
        reading: jobs.Reading,
    ) -> None:
        self._session, self._common = session, session.common
        self._command, self._settings, self._reading = command, settings, reading
        self._dtype = options.dtype(self._common.dtype)
        self._groups = [inputs] if reading.joins else [[spec] for spec in inputs]
        self._several = len(self._groups) > 1
        files = {role: specs.single(item, role) for role, item in others.items() if isinstance(item, str)}
        specs.check_streams([*inputs, *files.values()], self._common.benchmarks)
        if self._several:
            specs.refuse_streams(files.values(), "every input needs it")
        self._others = {
            role: jobs.open_input(files.get(role, item), reading, f"the {role}") for role, item in others.items()
        }

    def run(self) -> int:
        # Every input is opened first, so that no output can land on one that a later job reads.
        prepared = self._prepare_all()
        outputs = None
        if prepared and self._common.output is not None:
            outputs = self._session.enter_context(closing(self._plan_outputs(self._common.output, prepared)))
        if self._common.explain:
            for number, job in prepared.items():
                destinations = outputs.labels(number) if outputs else {}
                self._session.explain(self._command, self._label(number, job), job, destinations)
        elif outputs:
            self._write_all(prepared, outputs)
        elif prepared:
            self._print_all(prepared)
        self._session.monitor.lap("write")
        return self._session.conclude(len(self._groups))

    def _prepare(self, number: int, like: jobs.Job | None = None) -> jobs.Job:
        return jobs.prepare(
            self._command,
            self._groups[number],
            self._others,
            self._settings,
            self._reading,
            dtype=self._dtype,
            memory=self._session.memory,
            like=like,
        )

    def _prepare_all(self) -> dict[int, jobs.Job]:
        prepared: dict[int, jobs.Job] = {}
        latest = None
        for number in range(len(self._groups)):
            self._session.begin("opening", number, len(self._groups))
            try:
                latest = prepared[number] = self._prepare(number, latest)
            except JOB_FAILURES as error:
                self._fail(number, error)
        self._session.monitor.lap("open")
        return prepared

    def _fail(self, number: int, error: Exception) -> None:
        self._session.fail(error, self._groups[number][0] if self._several else None)

    def _label(self, number: int, job: jobs.Job) -> str:
        group = self._groups[number]
        return group[0] if len(group) == 1 else job.sources[0].label

    def _plan_outputs(self, template: str, prepared: Mapping[int, jobs.Job]) -> "Outputs":
        from tensorcli.formats.write import COMPRESSIONS, Job, Outputs

        names = [result.name for result in next(iter(prepared.values())).plan.results]
        planned = []
        for number, group in enumerate(self._groups):
            job = prepared.get(number)
            origins = [each for source in job.sources for each in source.origins] if job else specs.whole_files(group)
            planned.append(Job(specs.stem(group[0]), names, origins))
        compress = self._common.compress
        unrecorded = {group[0] for group in self._groups[_MAX_RECORDED_INPUTS:]}
        outputs = Outputs(
            template,
            planned,
            compress=None if compress is None else options.choice(compress, COMPRESSIONS, "compression"),
            force=self._common.force,
            threads=self._session.threads,
            command=specs.recorded_command(click.get_current_context().obj, unrecorded),
        )
        if outputs.uses_stdout and self._common.json and not self._common.explain:
            raise TensorError(f"--json and -o {template} would both write to standard output; leave one out")
        return outputs

    def _run_all(self, prepared: dict[int, jobs.Job], deliver: Callable[[int, str, jobs.Job], None]) -> None:
        self._session.start()
        for number in list(prepared):
            job = prepared.pop(number)
            label = self._label(number, job)
            self._session.begin(label, number, len(self._groups))
            try:
                deliver(number, label, job)
            except JOB_FAILURES as error:
                self._fail(number, error)
            # What is done stays done if the batch is interrupted.
            sys.stdout.flush()
            self._session.monitor.lap("write")
        self._session.progress.hide()

    def _fill(self, number: int, label: str, job: jobs.Job, sink: Sink) -> dict[str, Any] | None:
        """Runs a job. Any repeats, whose figures it returns, come before the commit, which may replace the input."""
        self._session.monitor.lap("write")
        self._session.executor.run(job.plan, job.sources, sink, self._session.monitor)
        if not self._common.benchmarks:
            return None
        from tensorcli.cli.bench import bench

        return bench(self._session, label, lambda: [self._prepare(number)])

    def _print_all(self, prepared: dict[int, jobs.Job]) -> None:
        presenter = _presenter(self._common.json, self._several)

        def deliver(number: int, label: str, job: jobs.Job) -> None:
            with closing(presenter.sink(label, job.plan.results)) as sink:
                presenter.bench = self._fill(number, label, job, sink)
                if presenter.prints_on_commit:
                    self._session.progress.make_way()
                sink.commit()

        self._run_all(prepared, deliver)
        presenter.finish()

    def _write_all(self, prepared: dict[int, jobs.Job], outputs: "Outputs") -> None:
        written: list[tuple[Result, str]] = []

        def deliver(number: int, label: str, job: jobs.Job) -> None:
            with closing(outputs.open_sink(number, job.plan.results)) as sink:
                figures = self._fill(number, label, job, sink)
                sink.commit()
            for result, output in zip(job.plan.results, outputs.labels(number).values(), strict=True):
                written.append((result, output))
                if self._common.json:
                    from tensorcli.report.json_lines import print_written

                    self._session.progress.make_way()
                    print_written(label, result, output, figures)

        self._run_all(prepared, deliver)
        outputs.finish()
        if outputs.uses_stdout or self._common.json:
            return
        if self._several and len(written) > 1:
            self._session.summarize(f"Wrote {len(written):,} results to {self._common.output}")
            return
        for result, output in written:
            self._session.summarize(f"Wrote {output}: {array_text(result.dtype, result.shape, result.dims)}")


def _presenter(as_json: bool, several_inputs: bool) -> Presenter:
    if as_json:
        from tensorcli.report.json_lines import JsonLines

        return JsonLines()
    if sys.stdout.isatty():
        from tensorcli.report.preview import Previews

        return Previews(several_inputs)
    from tensorcli.report.plain import PlainText

    return PlainText(several_inputs)
