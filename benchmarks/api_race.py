"""One job in memory: our Python API against the peers' calls."""

import functools
import statistics
from collections.abc import Sequence

import numpy as np

from benchmarks import allocator, heats, peers, timing
from benchmarks.jobs import Job
from benchmarks.peers import recipes
from benchmarks.referee import Referee
from benchmarks.rows import MEMORY_LIMIT, OURS, Row, describe_error
from benchmarks.settings import Settings


def race(job: Job, settings: Settings, budget_s: float, limits: bool = True) -> Row:
    allocator.release_freed_pages()
    arrays = [tensor.array() for tensor in job.inputs]
    referee = Referee(job, arrays)
    tried = heats.run(job, arrays, referee, list(peers.MODULES), settings)
    row = Row(str(job), job.nbytes, trials=tried.outcomes)

    samplers = {}
    for recipe in timing.finalists(tried.seconds):
        call = recipes.prepare(recipe, job, arrays, settings.threads)
        use_threads = functools.partial(recipe.use_threads, settings.threads)
        # A new call has yet to compile.
        use_threads()
        call()
        samplers[str(recipe)] = timing.call_sampler(call, tried.seconds[recipe], use_threads)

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
        samplers[MEMORY_LIMIT] = read_sampler(arrays[: job.data_count], settings.threads)

    row.samples_s = timing.interleave(samplers, settings.rounds, budget_s)
    if limits and job.flops and (ours_s := row.seconds()):
        row.figures = {"GFLOP/s": job.flops / ours_s / 1e9, "of FMA peak": job.flops / ours_s / _peak(settings.threads)}
    return row


def read_sampler(arrays: Sequence[np.ndarray], threads: int) -> timing.Sampler:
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
