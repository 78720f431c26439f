"""Where the command line's arrays go: to stdout, or to the files of `-o`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tensorcli.cli.reporting import Reporting
from tensorcli.cli.session import Session
from tensorcli.formats.sink import Result, Sink
from tensorcli.jobs import Job, Recipient
from tensorcli.report.presenter import Presenter
from tensorcli.report.text import array_text, range_text

if TYPE_CHECKING:
    from tensorcli.formats.write import Outputs
    from tensorcli.formats.write.levels import Scale


class _InSession(Recipient):
    def __init__(self, session: Session, is_batch: bool) -> None:
        self._session = session
        self._is_batch = is_batch

    def fail(self, job: Job, error: Exception) -> None:
        self._session.fail(error, job.label if self._is_batch else None)
        sys.stdout.flush()

    def _bench(self, job: Job) -> dict[str, Any] | None:
        """The figures of `--bench`, if it was given. Its runs come before the commit, which may replace the input."""
        if not self._session.reporting.benchmarks:
            return None
        from tensorcli.cli.bench import bench

        reopen = job.reopen
        assert reopen
        return bench(self._session, job.label, lambda: [reopen(job.exact_integers)])


class Printer(_InSession):
    leaves_files_alone = True

    def __init__(self, session: Session, is_batch: bool, on_terminal: Callable[[bool], Presenter]) -> None:
        super().__init__(session, is_batch)
        reporting = session.reporting
        self._presenter = on_terminal(is_batch) if reporting.shows_previews else _for_programs(reporting, is_batch)

    def open_sink(self, job: Job) -> Sink:
        return self._presenter.sink(job.label, job.results)

    def can_take_back(self, job: Job) -> bool:
        return self._presenter.holds_back(job.results)

    def deliver(self, job: Job, sink: Sink) -> None:
        self._presenter.bench = self._bench(job)
        if self._presenter.prints_on_commit:
            self._session.progress.make_way()
        sink.commit()
        # What is done stays done if the batch is interrupted.
        sys.stdout.flush()

    def finish(self) -> None:
        self._presenter.finish()


class Writer(_InSession):
    def __init__(self, session: Session, is_batch: bool, outputs: Outputs) -> None:
        super().__init__(session, is_batch)
        self._outputs = outputs
        # Each result so far, with the place that it went to.
        self._written: list[tuple[Result, str]] = []

    def open_sink(self, job: Job) -> Sink:
        return self._outputs.open_sink(job.number, job.results)

    def can_take_back(self, job: Job) -> bool:
        return not self._outputs.has_stream

    def deliver(self, job: Job, sink: Sink) -> None:
        figures = self._bench(job)
        sink.commit()
        stored = self._outputs.as_stored(job.number, job.results)
        for result, place in zip(stored, self._outputs.labels(job.number).values(), strict=True):
            self._written.append((result, place))
            if self._session.reporting.json:
                from tensorcli.report.json_lines import print_written

                self._session.progress.make_way()
                print_written(job.label, result, place, _scale_fields(self._outputs.scales.get(place)), figures)
                sys.stdout.flush()

    def finish(self) -> None:
        self._outputs.finish()
        unwritten = self._outputs.unwritten()
        if self._is_batch and len(unwritten) > self._session.failures:
            self._session.note(f"a file that lacks a failed result is not written: {self._session.reporting.output}")
        self._written = [(result, place) for result, place in self._written if place not in unwritten]
        if self._outputs.uses_stdout or self._session.reporting.json:
            return
        if self._is_batch and len(self._written) > 1:
            has_own_ranges = len(set(self._outputs.scales.values())) > 1 and not self._session.reporting.value_range
            remark = ", each scaled to its own range; --range gives all the same" if has_own_ranges else ""
            self._session.summarize(f"Wrote {len(self._written):,} results to {self._session.reporting.output}{remark}")
            return
        for result, place in self._written:
            described = array_text(result.dtype, result.shape, result.dims)
            self._session.summarize(f"Wrote {place}: {described}{_scale_text(self._outputs.scales.get(place))}")


def _scale_fields(scale: Scale | None) -> dict[str, Any]:
    return {} if scale is None else {"range": [scale.low, scale.high], "log": scale.log_unit is not None}


def _scale_text(scale: Scale | None) -> str:
    if scale is None:
        return ""
    return f", {'range' if scale.log_unit is None else 'logarithmic range'} {range_text(scale.low, scale.high)}"


def previews(is_batch: bool) -> Presenter:
    from tensorcli.report.preview import Previews

    return Previews(is_batch)


def _for_programs(reporting: Reporting, is_batch: bool) -> Presenter:
    if reporting.json:
        from tensorcli.report.json_lines import JsonLines

        return JsonLines()
    if reporting.labels:
        from tensorcli.report.labelled import LabelledRows

        return LabelledRows(is_batch)
    from tensorcli.report.plain import PlainText

    return PlainText(is_batch)
