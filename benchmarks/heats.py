"""Tries the peers' recipes for a job in this process, to find those that might be the fastest."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.jobs import Job
from benchmarks.peers import recipes, tiling
from benchmarks.peers.recipes import Recipe
from benchmarks.referee import Referee, as_results
from benchmarks.rows import describe_error, format_seconds
from benchmarks.settings import Settings

# The small job is this many times smaller, and no larger than this.
SCREENING_SHRINK = 8
SCREENING_BYTES = 1 << 24
SMALLEST_SCREENED_BYTES = 1 << 23
# What a call may cost whatever its size, as for waking threads.
FIXED_COST_S = 2e-4
# Room for noise, and for whatever else a recipe may do better at full size.
SCREENING_MARGIN = 1.5
# No warm-up takes this long, so such a call is not repeated.
SLOW_CALL_S = 2


@dataclass
class Heats:
    seconds: dict[Recipe, float] = field(default_factory=dict)
    """The times of the recipes that the referee admitted."""
    outcomes: dict[str, str] = field(default_factory=dict)
    """Every recipe's time, or why it does not count."""


def run(
    job: Job, arrays: Sequence[np.ndarray], referee: Referee, libraries: Sequence[str], settings: Settings
) -> Heats:
    """Try the recipes at full size, the most promising first.

    One is spared that only if the least time that it could take is more than another has really taken, at full size
    and with an admitted result. So nothing that merely looks good on a small job can rule out a winner.
    """
    heats = Heats()
    entrants = _entrants(job, arrays, libraries, settings)
    floors = _floors(job, entrants, settings)
    for recipe in sorted(entrants, key=lambda recipe: floors.get(recipe, 0)):
        name, best = str(recipe), min(heats.seconds.values(), default=math.inf)
        if floors.get(recipe, 0) > best:
            heats.outcomes[name] = f"at least {format_seconds(floors[recipe])}, from a smaller run"
            continue
        try:
            seconds, result = _trial(recipe, job, arrays, settings.threads, best)
        except Exception as error:
            heats.outcomes[name] = describe_error(error)
            continue
        if fault := referee.admit_peer(result):
            heats.outcomes[name] = fault
            continue
        heats.outcomes[name] = f"{format_seconds(seconds)}, error {referee.error(as_results(result)):.1g}"
        heats.seconds[recipe] = seconds
    return heats


def _entrants(job: Job, arrays: Sequence[np.ndarray], libraries: Sequence[str], settings: Settings) -> list[Recipe]:
    """Nothing is caught here: a peer that is not installed must stop the run, or its absence would flatter us."""

    def listed(job: Job) -> list[Recipe]:
        return [each for library in libraries for each in recipes.recipes(library, job, arrays, settings.threads)]

    entrants = listed(job)
    if (means_job := recipes.first_pass(job)) and tiling.cuts(means_job, settings.threads):
        means = run(means_job, arrays, Referee(means_job, arrays), libraries, settings).seconds
        if means:
            fastest = min(means, key=means.__getitem__)
            entrants += [each._replace(means=fastest) for each in listed(recipes.second_pass(job))]
    return entrants


def _floors(job: Job, entrants: Sequence[Recipe], settings: Settings) -> dict[Recipe, float]:
    """The least time that each recipe could take, from its time on a small job.

    A recipe that cannot run there gets no floor. The small job's data fits in the caches, which only lowers a floor.
    """
    if job.nbytes < SMALLEST_SCREENED_BYTES or not settings.screening:
        return {}
    small = _small_job(job, max(SCREENING_SHRINK, job.nbytes / SCREENING_BYTES))
    arrays = [tensor.array() for tensor in small.inputs]
    growth = job.nbytes / small.nbytes
    floors = {}
    best = math.inf
    for recipe in entrants:
        with contextlib.suppress(Exception):
            seconds, _ = _trial(recipe, small, arrays, settings.threads, best)
            best = min(best, seconds)
            # A library may start its threads only at full size, and a small job may have too few blocks to share.
            floors[recipe] = max(0, seconds - FIXED_COST_S) * growth / settings.threads / SCREENING_MARGIN
    return floors


def _small_job(job: Job, factor: float) -> Job:
    """Shorter along the first axis alone where that is long enough, so that rows and blocks keep their shapes."""
    length = math.ceil(job.x.shape[0] / factor)
    is_slid_over = job.command in tiling.WINDOW_COMMANDS and 0 in job.axes
    if job.command == "nearest" or job.x.layout == "fortran" or length < (4 * job.kernel[0] if is_slid_over else 2):
        return job.shrunk(factor)
    return tiling.part(job, (length, *job.x.shape[1:]))


def _trial(recipe: Recipe, job: Job, arrays: Sequence[np.ndarray], threads: int, best_s: float) -> tuple[float, Any]:
    """The best time of a few calls, and a result. The first call pays for compiling, pools and fresh pages."""
    call = recipes.prepare(recipe, job, arrays, threads)
    recipe.use_threads(threads)
    timing.settle()
    with np.errstate(all="ignore"):
        seconds, result = timing.timed(call)
        for repeat in range(3):
            if seconds > (timing.FINALIST_MARGIN * 2 * best_s if repeat else max(SLOW_CALL_S, 2 * best_s)):
                break
            # The next call can reuse the pages only of a result that has been dropped.
            del result
            again, result = timing.timed(call)
            seconds = min(seconds, again)
            if seconds > timing.CHEAP_CALL_S:
                break
    return seconds, result
