"""Times one call of the Python API beside other libraries' calls for the same job, once their values are checked."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from benchmarks import allocator, timing
from benchmarks.api_race import read_sampler
from benchmarks.jobs import Shape
from benchmarks.rows import MEMORY_LIMIT, OURS, Row, describe_error, format_seconds
from benchmarks.settings import Settings

BUDGET_S = 4
# A library's first few calls may still be faulting in the pages of its results.
TRIALS = 6
OUR_TOLERANCE = 1e-6
PEERS_TOLERANCE = 0.05


class Race(NamedTuple):
    data: list[np.ndarray]
    ours: Callable[[], np.ndarray]
    peers: Mapping[str, Callable[[], np.ndarray]]
    # In float64, for as many leading cells of the result as it has.
    expected: np.ndarray
    # The relative error that our result may have.
    tolerance: float = OUR_TOLERANCE


def _is_close(result: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    return np.allclose(np.ravel(result)[: expected.size], expected.ravel(), tolerance, 0, equal_nan=True)


def measure(case: str, race: Race, settings: Settings) -> Row:
    row = Row(case, sum(array.nbytes for array in race.data))
    calls = {OURS: race.ours, **race.peers}
    trials = {}
    for name, call in calls.items():
        fault = ""
        seconds = math.inf
        try:
            if not _is_close(call(), race.expected, race.tolerance if name == OURS else PEERS_TOLERANCE):
                fault = "wrong values"
            timing.settle()
            seconds = min(timing.timed(call)[0] for _ in range(TRIALS))
        except Exception as error:
            fault = describe_error(error)
        row.trials[name] = fault or format_seconds(seconds)
        if not fault:
            trials[name] = seconds
        elif name == OURS:
            row.failure = fault
            return row
    finalists = timing.finalists({name: seconds for name, seconds in trials.items() if name != OURS})
    samplers = {name: timing.call_sampler(calls[name], trials[name]) for name in (OURS, *finalists)}
    samplers[MEMORY_LIMIT] = read_sampler(race.data, settings.threads)
    row.samples_s = timing.interleave(samplers, settings.rounds, BUDGET_S)
    return row


def race_cases(
    cases: Iterable[tuple[str, Callable[[Shape, int], Race], list[Shape]]], settings: Settings
) -> Iterator[Row]:
    """Each case has a title, a function from a shape and the threads to its race, and its shapes."""
    for title, prepare, shapes in cases:
        for first, *others in shapes:
            shape = (max(first // settings.shrink, 4), *others)
            case = f"{title} {'x'.join(map(str, shape))}"
            if settings.selects(case):
                allocator.release_freed_pages()
                yield measure(case, prepare(shape, settings.threads), settings)
