"""Repeats jobs for `--bench`, and gathers what their timings are held against."""

import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from tensorcli.arrays import Box
from tensorcli.cli.session import Session
from tensorcli.engine.core import instruction_set
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Sink
from tensorcli.jobs import Job, Recipient, run_jobs
from tensorcli.report.timing import bench_figures, show_bench
from tensorcli.run.monitor import Monitor

# Without --repeat, runs go on for about this long, within these counts.
_WANTED_SECONDS = 2.0
_FEWEST_RUNS = 3
_MOST_RUNS = 30


class _DiscardingSink(Sink):
    def write(self, name: str, box: Box, values: Strided) -> None:
        pass


class _Discarder(Recipient):
    def open_sink(self, job: Job) -> Sink:
        return _DiscardingSink()


def bench(session: Session, label: str, prepare: Callable[[], Sequence[Job]]) -> dict[str, Any]:
    """Times the jobs that `prepare` opens, shows the report and returns its figures.

    The run that delivers their results has gone before, as the warm-up.
    """
    runs: list[dict[str, float]] = []
    elapsed = 0.0
    while len(runs) < (session.repeats or (_MOST_RUNS if elapsed < _WANTED_SECONDS else _FEWEST_RUNS)):
        monitor = Monitor(session.progress)
        prepared = prepare()
        monitor.lap("open")
        labelled = [job._replace(label=f"timed run {len(runs) + 1}") for job in prepared]
        run_jobs(labelled, session.executor, _Discarder(), monitor)
        runs.append({stage: seconds for stage, seconds in monitor.seconds.items() if stage != "write"})
        elapsed += sum(runs[-1].values())
    session.progress.hide()
    machine: dict[str, Any] = {"peak_memory_bytes": _peak_memory()}
    if session.command.scheduler is None:
        machine |= {"threads": session.threads, "instruction_set": instruction_set(), **_limits(session.threads)}
    else:
        machine["cluster"] = session.executor.facts()
    figures = bench_figures(
        runs,
        sum(source.stored_bytes() for job in prepared for source in job.sources),
        sum(job.plan.flops for job in prepared),
        machine,
    )
    show_bench(label, figures)
    session.monitor.skip_lap()
    return figures


def _peak_memory() -> int:
    if sys.platform == "linux":
        # Linux's `ru_maxrss` starts at the size of whichever process launched this one.
        with open("/proc/self/status", "rb") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith(b"VmHWM"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@cache
def _limits(threads: int) -> dict[str, float]:
    """Measured in another process, so that the probe's buffer is in no job's peak memory. Empty if there is no room."""
    command = [sys.executable, "-P", "-m", "tensorcli.cli.limits", str(threads)]
    probe = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    return dict(zip(("memory_gb_per_s", "peak_gflop_per_s"), map(float, probe.stdout.split()), strict=False))
