"""One job in memory: our Python API against the peers' calls."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import peers, timing
from benchmarks.jobs import Job
from benchmarks.referee import Referee, as_results
from benchmarks.rows import MEMORY_LIMIT, OURS, Row, describe_error, format_seconds
from benchmarks.settings import Settings

SCREENING_BYTES = 1 << 22
# A peer is spared the full size only if it is both this slow and this far behind on a small copy of the job.
SLOW_S = 0.3
FAR_BEHIND = 3


def race(job: Job, libraries: Sequence[str], settings: Settings, budget_s: float, limits: bool = True) -> Row:
    row = Row(str(job), job.nbytes)
    hopeless = _screen(job, libraries, settings.threads)
    row.trials |= {name: f"about {format_seconds(seconds)}, from a smaller run" for name, seconds in hopeless.items()}
    arrays = [tensor.array() for tensor in job.inputs]
    referee = Referee(job, arrays)

    trials, samplers = {}, {}
    for name, call in _peer_calls(job, arrays, libraries, settings.threads, row.trials):
        if name in hopeless:
            continue
        try:
            seconds, result = _trial(call)
        except Exception as error:
            row.trials[name] = describe_error(error)
            continue
        if fault := referee.admit_peer(result):
            row.trials[name] = fault
            continue
        row.trials[name] = f"{format_seconds(seconds)}, error {referee.error(as_results(result)):.1g}"
        trials[name], samplers[name] = seconds, timing.call_sampler(call, seconds)
    samplers = {name: samplers[name] for name in timing.finalists(trials)}

    try:
        ours = job.api_call(arrays, settings.threads)
        seconds, result = timing.timed(ours)
        row.failure = referee.judge_ours(result)
    except Exception as error:
        row.failure = describe_error(error)
    else:
        samplers[OURS] = timing.call_sampler(ours, seconds)
    result = None
    if limits and OURS in samplers:
        samplers[MEMORY_LIMIT] = _read_sampler(arrays[: job.data_count], settings.threads)

    row.samples_s = timing.interleave(samplers, settings.rounds, budget_s)
    if limits and job.flops and (ours_s := row.seconds()):
        row.figures = {"GFLOP/s": job.flops / ours_s / 1e9, "of FMA peak": job.flops / ours_s / _peak(settings.threads)}
    return row


def _peer_calls(
    job: Job, arrays: Sequence[np.ndarray], libraries: Sequence[str], threads: int, refusals: dict[str, str]
) -> Iterator[tuple[str, Callable[[], Any]]]:
    for library in libraries:
        # Outside the `try`: a peer that is not installed must stop the run, or it would flatter us.
        peers.load(library)
        try:
            calls = peers.calls(library, job, arrays, threads)
        except Exception as error:
            refusals[library] = describe_error(error)
        else:
            yield from calls.items()


def _trial(call: Callable[[], Any]) -> tuple[float, Any]:
    timing.settle()
    with np.errstate(all="ignore"):
        seconds, result = timing.timed(call)
        # A first call pays for pools, arenas and caches; only a very slow one cannot be blamed on that.
        for _ in range(2 if seconds < timing.CHEAP_CALL_S else 1 if seconds < 1 else 0):
            seconds = min(seconds, timing.timed(call)[0])
    return seconds, result


def _screen(job: Job, libraries: Sequence[str], threads: int) -> dict[str, float]:
    """The peers that are clearly too slow to try at full size, with their estimated times."""
    if job.nbytes < 8 * SCREENING_BYTES:
        return {}
    small = job.shrunk(job.nbytes / SCREENING_BYTES)
    arrays = [tensor.array() for tensor in small.inputs]
    referee = Referee(small, arrays)
    estimates = {}
    for name, call in _peer_calls(small, arrays, libraries, threads, {}):
        # The trial at full size reports any refusal.
        with contextlib.suppress(Exception):
            seconds, result = _trial(call)
            if not referee.admit_peer(result):
                estimates[name] = seconds * job.nbytes / small.nbytes
    # Half precision may overflow at full size, so it cannot be what rules another peer out.
    best = min((seconds for name, seconds in estimates.items() if "own type" not in name), default=0)
    return {name: seconds for name, seconds in estimates.items() if seconds > max(SLOW_S, FAR_BEHIND * best)}


def _read_sampler(arrays: Sequence[np.ndarray], threads: int) -> timing.Sampler:
    from tensorcli.engine import probe

    def read() -> float:
        return sum(probe.read_seconds(array, threads) for array in arrays)

    def sample() -> float:
        timing.settle()
        read()
        return read()

    return sample


def _peak(threads: int) -> float:
    from tensorcli.engine import probe

    timing.settle()
    return statistics.median(probe.peak_flops(threads) for _ in range(3))
