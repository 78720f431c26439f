"""Seeded random jobs, each beside the best peer that supports it, to find the slow corners."""

import functools
import statistics
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks import api_race, command_race, random_jobs, timing
from benchmarks.jobs import reduce
from benchmarks.rows import OURS, Row, describe_error
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

# A sweep takes the fewest rounds that it can; a single job is worth more.
BUDGET_S = 0.3
SINGLE_JOB_BUDGET_S = 5
TINY_CALL = "tiny call"


def run(settings: Settings) -> Iterator[Row]:
    max_size = settings.max_size // settings.shrink
    print(f"to repeat job K: python -m benchmarks sweep --seed {settings.seed} --max-size {max_size} --job K")
    budget_s = BUDGET_S if settings.job is None else SINGLE_JOB_BUDGET_S
    for index in range(settings.jobs) if settings.job is None else [settings.job]:
        job, through_cli = random_jobs.draw(settings.seed, index, max_size)
        case = f"job {index} {'CLI' if through_cli else 'API'} {_format_size(job.nbytes)}: {job}"
        if settings.only not in (None, job.command) or not settings.selects(case):
            continue
        if through_cli:
            with command_race.staged(job, settings) as stage:
                row = command_race.race(stage, settings, budget_s)
        else:
            row = api_race.race(job, settings, budget_s, limits=False)
        yield replace(row, case=case, figures={})
    if settings.job is None and settings.only in (None, "reduce") and settings.selects(TINY_CALL):
        yield _tiny_call(settings)


def _tiny_call(settings: Settings) -> Row:
    job = reduce("sum", Tensor((10, 10)))
    row = Row(f"{TINY_CALL}: {job}", job.nbytes, in_mean=False)
    x = job.x.array()
    try:
        calls = {OURS: job.api_call([x], settings.threads), "numpy.sum": functools.partial(np.sum, x)}
        samplers = {name: timing.call_sampler(call, 0) for name, call in calls.items()}
        row.samples_s = timing.interleave(samplers, 3 * settings.rounds, SINGLE_JOB_BUDGET_S)
    except Exception as error:
        row.failure = describe_error(error)
    else:
        ours, theirs = (statistics.median(row.samples_s[name]) for name in calls)
        row.figures["numpy.sum calls"] = ours / theirs
    return row


def _format_size(nbytes: int) -> str:
    return f"{nbytes / 2**20:.1f} MB" if nbytes >= 2**20 else f"{nbytes / 2**10:.1f} KB"
