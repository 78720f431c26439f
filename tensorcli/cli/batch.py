"""Runs a computing command on each of its inputs in turn, or once on all of them joined."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from tensorcli import jobs, options
from tensorcli.cli import specs
from tensorcli.cli.session import JOB_FAILURES, Session
from tensorcli.cli.shared import sorted_out
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Sink
from tensorcli.report.presenter import Presenter
from tensorcli.report.text import array_text

if TYPE_CHECKING:
    from tensorcli.formats.write.outputs import Outputs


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
        self._outputs: Outputs | None = None

    def run(self) -> int:
        # Every input is opened first, so that no output can land on one that a later job reads.
        prepared = self._prepare_all()
        if prepared and self._common.output is not None:
            self._outputs = self._session.enter_context(closing(self._plan_outputs(self._common.output, prepared)))
        if self._common.explain:
            for number, job in prepared.items():
                outputs = self._outputs.labels(number) if self._outputs else {}
                self._session.explain(self._command, self._label(number, job), job, outputs)
        elif prepared:
            self._run_all(prepared)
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
        outputs = Outputs(
            template,
            planned,
            compress=None if compress is None else options.choice(compress, COMPRESSIONS, "compression"),
            force=self._common.force,
            threads=self._session.threads,
            command=specs.recorded_command(click.get_current_context().obj),
        )
        if outputs.uses_stdout and self._common.json and not self._common.explain:
            raise TensorError(f"--json and -o {template} would both write to standard output; leave one out")
        return outputs

    def _presenter(self) -> Presenter:
        if self._common.json:
            from tensorcli.report.json_lines import JsonLines

            return JsonLines()
        if self._outputs:
            return Presenter()
        if sys.stdout.isatty():
            from tensorcli.report.preview import Previews

            return Previews(self._several)
        from tensorcli.report.plain import PlainText

        return PlainText(self._several)

    def _run_all(self, prepared: dict[int, jobs.Job]) -> None:
        session, presenter = self._session, self._presenter()
        # A cluster that cannot be reached ends the command, not each job.
        executor = session.executor
        delivered = 0
        for number in list(prepared):
            job = prepared.pop(number)
            label, results = self._label(number, job), job.plan.results
            session.begin(label, number, len(self._groups))
            try:
                with closing(self._open_sink(number, label, job, presenter)) as sink:
                    session.monitor.lap("write")
                    executor.run(job.plan, job.sources, sink, session.monitor)
                    # Before the commit, which may replace the input.
                    presenter.bench = self._bench(number, label) if self._common.benchmarks else None
                    session.progress.make_way(presenter.prints_each_job)
                    sink.commit()
                if self._outputs:
                    presenter.written(label, results, self._outputs.labels(number))
                delivered += len(results)
            except JOB_FAILURES as error:
                self._fail(number, error)
            session.monitor.lap("write")
        if self._outputs:
            self._outputs.finish()
        session.progress.hide()
        presenter.finish()
        session.monitor.lap("write")
        if self._outputs and delivered and not self._outputs.uses_stdout and not self._common.json:
            if self._several:
                session.summarize(f"Wrote {delivered:,} result{'s' * (delivered > 1)} to {self._common.output}")
            else:
                for result, output in zip(results, self._outputs.labels(0).values(), strict=True):
                    session.summarize(f"Wrote {output}: {array_text(result.dtype, result.shape, result.dims)}")

    def _open_sink(self, number: int, label: str, job: jobs.Job, presenter: Presenter) -> Sink:
        if self._outputs:
            return self._outputs.open_sink(number, job.plan.results)
        return presenter.sink(label, job.plan.results)

    def _bench(self, number: int, label: str) -> dict[str, Any]:
        from tensorcli.cli.bench import bench

        return bench(self._session, label, lambda: [self._prepare(number)])
