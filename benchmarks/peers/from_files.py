"""Runs a recipe on files. This is the body of a peer's script."""

from collections.abc import Sequence

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import readers, recipes, split, tiling
from benchmarks.peers.recipes import Recipe
from benchmarks.peers.workers import Processes, Threads


def is_in_blocks(recipe: Recipe) -> bool:
    """Whether the recipe never needs its data as one array."""
    return all(each.cut and not each.transposed for each in filter(None, [recipe, recipe.means]))


def run(recipe: Recipe, job: Job, paths: Sequence[str], reading: str, threads: int) -> list[np.ndarray]:
    streams = is_in_blocks(recipe) and not tiling.must_read_whole(job, threads)
    cut_count = tiling.cut_input_count(job) if streams else 0
    workers = Processes(threads) if reading in readers.IN_PROCESSES else Threads(threads)
    inputs = [
        readers.open_input(tensor, path, reading, position < cut_count, workers)
        for position, (tensor, path) in enumerate(zip(job.inputs, paths, strict=True))
    ]
    return list(split.as_arrays(recipes.prepare(recipe, job, inputs, threads, workers)()))
