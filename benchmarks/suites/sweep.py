"""Seeded random jobs, each beside the best peer that supports it, to find the slow corners."""

import functools
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np

from benchmarks import allocator, api_race, call_race, command_race, peers, timing
from benchmarks.dice import Dice
from benchmarks.jobs import Job, reduce
from benchmarks.random_calls import Call, CallDice
from benchmarks.random_jobs import JobDice
from benchmarks.rows import OURS, Row, describe_error
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

# A sweep takes the fewest rounds that it can; a single job is worth more.
BUDGET_S = 0.3
SINGLE_JOB_BUDGET_S = 5
TINY_CALL = "tiny call"
SMALLEST_BYTES = 1 << 10
# Each is a method of CallDice or JobDice.
CALL_KINDS = {"expression": 12, "statistic": 12, "window": 12}
JOB_KINDS = {"in_memory": 28, "on_npy": 8, "on_other_format": 21, "on_many_arrays": 7}


def draw(seed: int, index: int, max_size: int) -> tuple[Job | Call, bool]:
    """A job that depends on nothing else, and whether it goes through the CLI."""
    dice = Dice(f"{seed}/{index}")
    kind = dice.weighted(CALL_KINDS | JOB_KINDS)
    size = dice.log_uniform(min(SMALLEST_BYTES, max_size), max_size)
    own_dice = (CallDice if kind in CALL_KINDS else JobDice)(dice.random())
    return getattr(own_dice, kind)(size), kind.startswith("on_")


def run(settings: Settings) -> Iterator[Row]:
    max_size = settings.max_size // settings.shrink
    print(f"to repeat job K: python -m benchmarks sweep --seed {settings.seed} --max-size {max_size} --job K")
    budget_s = BUDGET_S if settings.job is None else SINGLE_JOB_BUDGET_S
    for index in range(settings.jobs) if settings.job is None else [settings.job]:
        job, through_cli = draw(settings.seed, index, max_size)
        case = f"job {index} {'CLI' if through_cli else 'API'} {_format_size(job.nbytes)}: {job}"
        if settings.only not in (None, job.command) or not settings.selects(case):
            continue
        start = time.perf_counter()
        row = _race(job, through_cli, settings, budget_s)
        yield replace(row, case=case, figures={"s to race": round(time.perf_counter() - start, 1)})
    if settings.job is None and settings.only in (None, "reduce") and settings.selects(TINY_CALL):
        yield _tiny_call(settings)


def _race(job: Job | Call, through_cli: bool, settings: Settings, budget_s: float) -> Row:
    if isinstance(job, Call):
        return _race_call(job, settings, budget_s)
    if through_cli:
        with command_race.staged(job, settings) as stage:
            return command_race.race(stage, settings, budget_s)
    return api_race.race(job, settings, budget_s, limits=False)


def _race_call(call: Call, settings: Settings, budget_s: float) -> Row:
    """Earlier recipes leave the libraries on one thread and JAX in 64 bits, which would slow these peers."""
    allocator.release_freed_pages()
    for library in ("NumPy", "OpenCV", "PyTorch"):
        peers.load(library).use_threads(settings.threads)
    with jax.enable_x64(False):
        return call_race.measure(str(call), call.prepare(settings.threads), settings, budget_s)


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
