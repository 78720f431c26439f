"""What lasts for one command, however many jobs it runs: the executor, the clock, the progress bar and the failures."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Self

from tensorcli import jobs, options
from tensorcli.cli.program import DONE, FAILED
from tensorcli.cli.shared import Common
from tensorcli.errors import TensorError
from tensorcli.report.progress import Progress
from tensorcli.report.text import complain, describe_failure, say
from tensorcli.run.cpus import thread_count
from tensorcli.run.monitor import Monitor

# These end one job and leave the rest of a batch to run.
JOB_FAILURES = (TensorError, MemoryError)
_MAX_REPEATS = 100_000
_MAX_NAMED = 5


class Session(ExitStack):
    def __init__(self, common: Common) -> None:
        super().__init__()
        self.common = common
        self.threads = thread_count(common.threads)
        self.memory = options.memory(common.memory)
        self.repeats = None if common.repeat is None else options.integer(common.repeat, "--repeat", 1, _MAX_REPEATS)
        self.progress = Progress(common.quiet)
        self.monitor = Monitor(self.progress.on_blocks)
        self.failures = 0
        # The further inputs that failed with each message that names no input.
        self._echoes: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        self.callback(self.progress.hide)
        return self

    def start(self) -> None:
        """Opens `executor`. This comes before any job, so that a cluster that is out of reach ends the command."""
        self.executor = self.enter_context(closing(jobs.open_executor(self.common.threads, self.common.scheduler)))
        self.monitor.lap("open")

    def begin(self, label: str, number: int, count: int) -> None:
        """Starts on the job at this position."""
        self.monitor.done = self.monitor.expected = 0
        self.progress.begin(label, number, count)

    def restart_clock(self) -> None:
        """Charges the time since the last lap to no stage."""
        seconds, self.monitor = self.monitor.seconds, Monitor(self.progress.on_blocks)
        self.monitor.seconds = seconds

    def fail(self, error: Exception, among_several: str | None = None) -> None:
        """Reports a job's failure. One that a whole batch may share, such as a bad option, is told once."""
        self.failures += 1
        message = describe_failure(error)
        if among_several and among_several.partition(":")[0] not in message:
            if message in self._echoes:
                self._echoes[message].append(among_several)
                return
            self._echoes[message] = []
            message = f"{among_several}: {message}"
        self.progress.hide()
        complain(message)

    def explain(self, command: str, label: str, job: jobs.Job, outputs: Mapping[str, str]) -> None:
        from tensorcli.report.explain import plan_facts, show_plan

        self.progress.hide()
        facts = plan_facts(job, outputs, self.threads, self.memory, self.common.scheduler)
        show_plan({"input": label, "command": command, **facts}, self.common.json)

    def summarize(self, text: str) -> None:
        self.progress.hide()
        if not self.common.quiet:
            say(text)

    def conclude(self, job_count: int) -> int:
        """Reports what is left to say, and returns the exit status."""
        self.progress.hide()
        for message, labels in self._echoes.items():
            if labels:
                more = f" and {len(labels) - _MAX_NAMED:,} more" if len(labels) > _MAX_NAMED else ""
                complain(f"likewise {', '.join(labels[:_MAX_NAMED])}{more}: {message}")
        if self.failures and job_count > 1:
            complain(f"{self.failures:,} failure{'s' * (self.failures > 1)} among {job_count:,} inputs")
        if self.common.time and not self.common.explain and self.failures < job_count:
            from tensorcli.report.timing import show_stages

            show_stages(self.monitor.seconds)
        return FAILED if self.failures else DONE
