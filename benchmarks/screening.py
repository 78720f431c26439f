"""Spares hopeless recipes their trial at full size, by bounding their times from below on a small job.

A bound is held only against a time that was really taken, at full size and with an admitted result. So a recipe that
merely looks good on the small job rules out nobody. And a bound allows for the ways in which a recipe can pay off only
at full size: threads that start late, and costs that do not grow. That a small job fits in cache only lowers it.
"""

import math
from collections.abc import Sequence

from benchmarks.jobs import Job
from benchmarks.peers import tiling
from benchmarks.peers.recipes import Recipe
from benchmarks.trials import trial

SMALLEST_SCREENED_BYTES = 1 << 23
# The small job is at least this many times smaller, and no larger than this.
LEAST_SHRINK = 8
SMALL_BYTES = 1 << 24
# The tiny job, whose time stands for a recipe's fixed cost, is this many times smaller again.
TINY_SHRINK = 8
# Room for noise, and for whatever else a recipe may do better at full size.
MARGIN = 1.5
# A recipe this far behind would have to consist of fixed cost to catch up.
FAR_BEHIND = 10


class Screen:
    def __init__(self, job: Job, entrants: Sequence[Recipe], threads: int) -> None:
        small = _smaller(job, max(LEAST_SHRINK, job.nbytes / SMALL_BYTES))
        self._small = _Bench(small, threads)
        self._tiny = _Bench(_smaller(small, TINY_SHRINK), threads)
        self._growth = job.nbytes / small.nbytes
        self._scale = self._growth / threads / MARGIN
        measured = {recipe: self._small.seconds(recipe) for recipe in entrants}
        self._small_s = {
            recipe: seconds or _best_of_other_cuts(recipe, measured) for recipe, seconds in measured.items()
        }

    def likely_seconds(self, recipe: Recipe) -> float:
        return self._small_s[recipe] * self._growth

    def least_seconds(self, recipe: Recipe, best_s: float) -> float:
        """A bound on the recipe's time at full size. More care goes into one that would narrowly rule it out."""
        bound = self._small_s[recipe] * self._scale
        if not best_s < bound < FAR_BEHIND * best_s:
            return bound
        # The tiny job may be too small to cut, but the fixed cost is the formulation's.
        fixed_s = self._tiny.seconds(recipe) or self._tiny.seconds(recipe._replace(cut=""))
        return (self._small_s[recipe] - fixed_s) * self._scale


def _best_of_other_cuts(recipe: Recipe, measured: dict[Recipe, float]) -> float:
    """For blocks larger than the small job. A formulation that never ran there gets 0, and so its full trial."""
    others = [seconds for other, seconds in measured.items() if other._replace(cut=recipe.cut) == recipe]
    return min(filter(None, others), default=0)


class _Bench:
    def __init__(self, job: Job, threads: int) -> None:
        self._job = job
        self._threads = threads
        self._arrays = [tensor.array() for tensor in job.inputs]
        self._best_s = math.inf

    def seconds(self, recipe: Recipe) -> float:
        """0 for a recipe that cannot run at this size."""
        try:
            seconds, _ = trial(recipe, self._job, self._arrays, self._threads, self._best_s)
        except Exception:
            return 0
        self._best_s = min(self._best_s, seconds)
        return seconds


def _smaller(job: Job, factor: float) -> Job:
    """Shorter along the first axis alone where that is long enough, so that rows and blocks keep their shapes."""
    length = math.ceil(job.x.shape[0] / factor)
    is_slid_over = job.command in tiling.WINDOW_COMMANDS and 0 in job.axes
    shortest = 4 * job.kernel[0] if is_slid_over else 2
    if job.command == "nearest" or job.x.layout == "fortran" or length < shortest:
        return job.shrunk(factor)
    return tiling.part(job, (length, *job.x.shape[1:]))
