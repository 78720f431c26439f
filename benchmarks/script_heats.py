"""Chooses the peers' scripts for a job on files. Scripts are slow to try, so the recipes first race in this process."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import heats, peers, timing
from benchmarks.jobs import Job
from benchmarks.peers import from_files, nco, numpy_source, readers, scripts
from benchmarks.peers.recipes import Recipe
from benchmarks.processes import execute, python
from benchmarks.referee import Referee
from benchmarks.settings import Settings

# Besides the best recipe of each cut, this many of the best of all get a script.
LEADERS = 3
# The libraries that start within this many times NumPy's start-up race first.
LIGHT_START_UP = 2


def commands(
    job: Job, arrays: Sequence[np.ndarray], referee: Referee, paths: Sequence[Path], output: Path, settings: Settings
) -> dict[str, list[str]]:
    """By name, the most promising first."""
    found = {}
    for recipe in _shortlist(job, _costs(job, arrays, referee, settings)):
        found |= _scripts(job, recipe, paths, output, settings.threads)
    return {name: python(script) for name, script in found.items()} | nco.commands(job, paths[0], output)


def _costs(job: Job, arrays: Sequence[np.ndarray], referee: Referee, settings: Settings) -> dict[Recipe, float]:
    """Each recipe's time to start and to compute. What a script adds to that, for reading, depends only on its cut."""

    def start_up_s(library: str) -> float:
        # NumPy's filters are SciPy's, which takes longer to load than most of them take to run.
        needs_scipy = library == "NumPy" and job.command == "filter"
        return _start_up_s(library, "scipy.ndimage" if needs_scipy else "numpy")

    light = [library for library in peers.MODULES if start_up_s(library) <= LIGHT_START_UP * start_up_s("NumPy")]
    costs = heats.run(job, arrays, referee, light, settings, start_up_s).seconds
    best_s = min(costs.values(), default=math.inf)
    # A library that is still loading when another has finished cannot win.
    in_time = [library for library in peers.MODULES if start_up_s(library) < timing.FINALIST_MARGIN * best_s]
    heavy = [library for library in in_time if library not in light]
    return costs | heats.run(job, arrays, referee, heavy, settings, start_up_s, best_s).seconds


@functools.cache
def _start_up_s(library: str, module: str) -> float:
    script = f"{scripts.start_up_script(library)}import {module}"
    return min(execute(python(script)).seconds for _ in range(2))


def _shortlist(job: Job, costs: dict[Recipe, float]) -> list[Recipe]:
    """The leaders and the best of each cut; also NumPy's best and best plain recipes, which start the soonest."""
    ranked = sorted(costs, key=costs.__getitem__)
    close = [recipe for recipe in ranked if costs[recipe] <= timing.FINALIST_MARGIN * costs[ranked[0]]]
    chosen = close[:LEADERS]
    chosen += {recipe.cut: recipe for recipe in reversed(ranked)}.values()
    chosen += [recipe for recipe in close if recipe.library == "NumPy"][:1]
    chosen += [recipe for recipe in close if _is_plain(job, recipe)][:1]
    return [recipe for recipe in ranked if recipe in chosen]


def _is_plain(job: Job, recipe: Recipe) -> bool:
    return recipe == Recipe("NumPy", recipe.form) and recipe.form in numpy_source.bodies(job)


def _scripts(job: Job, recipe: Recipe, paths: Sequence[Path], output: Path, threads: int) -> dict[str, str]:
    """The recipe with each way of reading."""
    found = {}
    readings = readers.readings(job.data, from_files.is_in_blocks(recipe))
    if _is_plain(job, recipe) and scripts.has_plain_script(job.data):
        mappings = {readers.H5PY: False} if job.data.is_chunked else {readers.MAPPED: True, "load": False}
        for reading, mapped in mappings.items():
            found[f"{recipe}, {reading}"] = scripts.plain_script(job, recipe.form, paths, output, mapped)
        readings = [reading for reading in readings if reading not in mappings]
    for reading in readings:
        found[f"{recipe}, {reading}"] = scripts.recipe_script(job, recipe, reading, paths, output, threads)
    return found
