"""Tries the peers' recipes for a job in this process, to find those that might be the fastest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from benchmarks import peers, screening
from benchmarks.jobs import Job
from benchmarks.peers import recipes, tiling
from benchmarks.peers.recipes import Recipe
from benchmarks.referee import Referee, as_results
from benchmarks.rows import describe_error, format_seconds
from benchmarks.settings import Settings
from benchmarks.trials import trial

# A library may change its method with the size, so its most promising recipe must be this much further behind.
BENEFIT_OF_DOUBT = 3


@dataclass
class Heats:
    seconds: dict[Recipe, float] = field(default_factory=dict)
    """The times of the recipes that the referee admitted."""
    outcomes: dict[str, str] = field(default_factory=dict)
    """Every recipe's time, or why it does not count."""


def run(
    job: Job,
    arrays: Sequence[np.ndarray],
    referee: Referee,
    libraries: Sequence[str],
    settings: Settings,
    start_up_s: Callable[[str], float] = lambda library: 0,
    best_s: float = math.inf,
) -> Heats:
    """Try the recipes at full size, the most promising first.

    Each time includes its library's `start_up_s`. `best_s` is a time that some other peer has already reached.
    """
    heats = Heats()
    entrants = _entrants(job, arrays, libraries, settings)
    screen = None
    if entrants and settings.screening and job.nbytes >= screening.SMALLEST_SCREENED_BYTES:
        screen = screening.Screen(job, entrants, settings.threads)
        entrants.sort(key=lambda recipe: start_up_s(recipe.library) + screen.likely_seconds(recipe))
    tried: set[str] = set()
    for recipe in entrants:
        name = str(recipe)
        # Start-up times are noisy, so they count against a recipe only in part.
        to_beat_s = best_s - start_up_s(recipe.library) / screening.MARGIN
        cut_off_s = to_beat_s if recipe.library in tried else BENEFIT_OF_DOUBT * to_beat_s
        if screen and (least_s := screen.least_seconds(recipe, cut_off_s)) > cut_off_s:
            heats.outcomes[name] = f"at least {format_seconds(max(least_s, 0))}, from a smaller run"
            continue
        tried.add(recipe.library)
        try:
            seconds, result = trial(recipe, job, arrays, settings.threads, to_beat_s)
        except Exception as error:
            heats.outcomes[name] = describe_error(error)
            continue
        if fault := referee.admit_peer(result):
            heats.outcomes[name] = fault
            continue
        heats.outcomes[name] = f"{format_seconds(seconds)}, error {referee.error(as_results(result)):.1g}"
        heats.seconds[recipe] = start_up_s(recipe.library) + seconds
        best_s = min(best_s, heats.seconds[recipe])
    return heats


def _entrants(job: Job, arrays: Sequence[np.ndarray], libraries: Sequence[str], settings: Settings) -> list[Recipe]:
    """Nothing is caught here: a peer that is not installed must stop the run, or its absence would flatter us."""
    libraries = [each for each in libraries if (each == peers.PERCENTILE_LIBRARY) == (job.percent is not None)]

    def listed(job: Job) -> list[Recipe]:
        return [each for library in libraries for each in recipes.recipes(library, job, arrays, settings.threads)]

    entrants = listed(job)
    if (means_job := recipes.first_pass(job)) and tiling.cuts(means_job, settings.threads):
        means = run(means_job, arrays, Referee(means_job, arrays), libraries, settings).seconds
        if means:
            fastest = min(means, key=means.__getitem__)
            entrants += [each._replace(means=fastest) for each in listed(recipes.second_pass(job))]
    return entrants
