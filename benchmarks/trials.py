"""A first, rough timing of one recipe."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.jobs import Job
from benchmarks.peers import recipes
from benchmarks.peers.recipes import Recipe

# No warm-up takes this long, so such a call is repeated only if it is close to the best.
SLOW_CALL_S = 2
# Cheap calls are the noisiest, so those that are close to the best get more tries.
EXTRA_CALLS = 2
CLOSE = 3


def trial(recipe: Recipe, job: Job, arrays: Sequence[np.ndarray], threads: int, best_s: float) -> tuple[float, Any]:
    """The best time of a few calls, and a result. The first call pays for compiling, pools and fresh pages."""
    call = recipes.prepare(recipe, job, arrays, threads)
    recipe.use_threads(threads)
    timing.settle()
    with np.errstate(all="ignore"):
        seconds, result = timing.timed(call)
        if seconds > max(SLOW_CALL_S, CLOSE * best_s):
            return seconds, result
        for _ in range(1 + EXTRA_CALLS):
            # A call can reuse the pages only of a result that has been dropped.
            del result
            again, result = timing.timed(call)
            seconds = min(seconds, again)
            if seconds > min(timing.CHEAP_CALL_S, CLOSE * best_s):
                break
    return seconds, result
