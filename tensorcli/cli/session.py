"""What lasts for one command, however many jobs it runs: the executor, the clock, the progress bar and the failures."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Self

from tensorcli import forking, options
from tensorcli.cli.reporting import Reporting
from tensorcli.cli.status import DONE, FAILED
from tensorcli.commands.base import Command
from tensorcli.formats.read import split_spec
from tensorcli.jobs import Job, Recipient, open_executor, run_jobs
from tensorcli.report.progress import Progress
from tensorcli.report.text import complain, describe_failure, say
from tensorcli.run.cpus import thread_count
from tensorcli.run.executor import Executor
from tensorcli.run.monitor import Monitor
from tensorcli.urls import without_secrets

_MAX_REPEATS = 100_000
_MAX_NAMED = 5


class Session(ExitStack):
    def __init__(self, command: Command, reporting: Reporting) -> None:
        super().__init__()
        self.command = command
        self.reporting = reporting
        self.threads = thread_count(command.threads)
        self.memory = options.memory(command.memory)
        self.repeats = None
        if reporting.repeat is not None:
            self.repeats = options.integer(reporting.repeat, "--repeat", highest=_MAX_REPEATS)
        self.progress = Progress(reporting.quiet)
        self.monitor = Monitor(self.progress)
        self.failures = 0
        # For each message that names no input, the inputs after the first that failed with it.
        self._repeated_failures: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        self.callback(self.progress.hide)
        self.enter_context(forking.allowing(self.threads))
        self._note_ignored_options()
        return self

    def _note_ignored_options(self) -> None:
        """These are not errors: the result is right, and a script may pass the same options to every op."""
        ignored = dict(self.command.ignored_options())
        if self.reporting.explain and (self.reporting.time or self.reporting.benchmarks):
            ignored["--time" if self.reporting.time else "--bench"] = "--explain runs nothing"
        for option, reason in ignored.items():
            self.note(f"ignoring {option}: {reason}")

    def note(self, text: str) -> None:
        if not self.reporting.quiet:
            self.progress.hide()
            complain(text)

    @cached_property
    def executor(self) -> Executor:
        executor = self.enter_context(closing(open_executor(self.command.threads, self.command.scheduler)))
        self.monitor.lap("open")
        return executor

    def run(self, jobs: Sequence[Job], recipient: Recipient) -> None:
        """The executor starts before any job does, so that a cluster that is out of reach ends the command."""
        if jobs:
            is_plain = self.command.scheduler is None and not self.reporting.benchmarks
            small_memory = self.memory // self.threads if is_plain and recipient.leaves_files_alone else 0
            run_jobs(jobs, self.executor, recipient, self.monitor, small_memory)
        self.progress.hide()

    def fail(self, error: Exception, among_several: str | None = None) -> None:
        """Reports a job's failure. `among_several` names its input, if it is one of a batch.

        A failure that a whole batch may share, such as a bad option, is told once.
        """
        self.failures += 1
        message = describe_failure(error)
        among_several = among_several and without_secrets(among_several)
        if among_several and split_spec(among_several)[0] not in message:
            if message in self._repeated_failures:
                self._repeated_failures[message].append(among_several)
                return
            self._repeated_failures[message] = []
            message = f"{among_several}: {message}"
        self.progress.hide()
        complain(message)

    def explain(self, job: Job, outputs: Mapping[str, str]) -> None:
        from tensorcli.report.explain import plan_facts, show_plan

        self.progress.hide()
        facts = plan_facts(job, outputs, self.threads, self.memory, self.command.scheduler)
        show_plan({"input": job.label, "command": self.command.name, **facts}, self.reporting.json)

    def summarize(self, text: str) -> None:
        self.progress.hide()
        if not self.reporting.quiet:
            # It comes last even where both streams go to one log.
            sys.stdout.flush()
            say(text)

    def conclude(self, job_count: int) -> int:
        """Reports what is left to say, and returns the exit status."""
        self.progress.hide()
        for message, labels in self._repeated_failures.items():
            if labels:
                more = f" and {len(labels) - _MAX_NAMED:,} more" if len(labels) > _MAX_NAMED else ""
                complain(f"likewise {', '.join(labels[:_MAX_NAMED])}{more}: {message}")
        if self.failures and job_count > 1:
            complain(f"{self.failures:,} failure{'s' * (self.failures > 1)} among {job_count:,} inputs")
        if self.reporting.time and not self.reporting.explain and self.failures < job_count:
            from tensorcli.report.timing import show_stages

            show_stages(self.monitor.seconds)
        return FAILED if self.failures else DONE
