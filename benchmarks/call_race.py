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
TRIALS_BUDGET_S = 0.5
# Page faults do not explain a call that takes this many times as long as another peer's.
HOPELESS = 8
OUR_TOLERANCE = 1e-6
PEERS_TOLERANCE = 0.05


class Race(NamedTuple):
    data: list[np.ndarray]
    ours: Callable[[], np.ndarray]
    peers: Mapping[str, Callable[[], np.ndarray]]
    # In float64, for `cells`, or else for as many leading cells of the result as it has.
    expected: np.ndarray
    # The relative error that our result may have.
    tolerance: float = OUR_TOLERANCE
    # Flat indices into the result.
    cells: np.ndarray | None = None

    def checked(self, result: np.ndarray) -> np.ndarray:
        """The cells of a result that `expected` is for."""
        return np.ravel(result)[slice(self.expected.size) if self.cells is None else self.cells]


def _is_roughly(values: np.ndarray, expected: np.ndarray) -> bool:
    """Relative to the largest value, so that rounding near zero, or at a bin's edge, rules out no peer."""
    slack = PEERS_TOLERANCE * np.nanmax(np.abs(expected))
    return np.allclose(np.ravel(values), np.ravel(expected), 0, slack, equal_nan=True)


def _trial(call: Callable[[], np.ndarray], best_s: float) -> float:
    timing.settle()
    samples: list[float] = []
    for _ in range(TRIALS):
        samples.append(timing.timed(call)[0])
        if min(samples) > HOPELESS * best_s or sum(samples) > TRIALS_BUDGET_S:
            break
    return min(samples)


def _try_peers(race: Race, row: Row) -> dict[str, float]:
    """The times of the peers whose values count."""
    trials: dict[str, float] = {}
    for name, call in race.peers.items():
        try:
            if _is_roughly(race.checked(call()), race.expected):
                trials[name] = _trial(call, min(trials.values(), default=math.inf))
            row.trials[name] = format_seconds(trials[name]) if name in trials else "wrong values"
        except Exception as error:
            row.trials[name] = describe_error(error)
    return trials


def _our_fault(race: Race, witnesses: list[str]) -> str:
    """The oracle has only some cells, so one of the admitted peers must roughly agree on all."""
    try:
        result = race.ours()
    except Exception as error:
        return describe_error(error)
    if not np.allclose(race.checked(result), race.expected.ravel(), race.tolerance, 0, equal_nan=True):
        return "off the float64 oracle"
    if witnesses and not any(_is_roughly(result, race.peers[name]()) for name in witnesses):
        return "off every peer"
    return ""


def measure(case: str, race: Race, settings: Settings, budget_s: float = BUDGET_S) -> Row:
    row = Row(case, sum(array.nbytes for array in race.data))
    calls = {OURS: race.ours, **race.peers}
    trials = _try_peers(race, row)
    row.failure = _our_fault(race, sorted(trials, key=trials.__getitem__))
    if row.failure:
        return row
    finalists = timing.finalists(trials)
    trials[OURS] = _trial(race.ours, math.inf)
    samplers = {name: timing.call_sampler(calls[name], trials[name]) for name in (OURS, *finalists)}
    samplers[MEMORY_LIMIT] = read_sampler(race.data, settings.threads)
    row.samples_s = timing.interleave(samplers, settings.rounds, budget_s)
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
