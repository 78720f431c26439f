"""Interleaved timing: on a noisy machine only times taken side by side can be compared."""

import time
from collections.abc import Callable
from typing import Any

Sampler = Callable[[], float]

# Longer than a scheduler tick, at which the CPU time of other threads is brought up to date.
SETTLE_WINDOW_S = 0.011
SETTLE_LIMIT_S = 1.0
CHEAP_CALL_S = 0.05
SHORTEST_SAMPLE_S = 0.004
FEWEST_ROUNDS = 3
FINALISTS = 4
FINALIST_MARGIN = 1.6


def settle() -> None:
    """Wait until the worker threads that the last contender left spinning have gone to sleep."""
    deadline = time.perf_counter() + SETTLE_LIMIT_S
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(SETTLE_WINDOW_S)
        if time.process_time() - before < SETTLE_WINDOW_S / 10:
            return


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def call_sampler(call: Callable[[], Any], estimate_s: float, set_up: Callable[[], object] = lambda: None) -> Sampler:
    """Time a call with its own threads awake and everyone else's asleep."""

    def sample() -> float:
        set_up()
        settle()
        repeats = 1
        if estimate_s < CHEAP_CALL_S:
            call()
            repeats = max(1, int(SHORTEST_SAMPLE_S / timed(call)[0]))
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    return sample


def finalists[Peer](trials: dict[Peer, float]) -> list[Peer]:
    """The peers whose trial leaves them a chance of being the fastest."""
    ranked = sorted(trials, key=trials.__getitem__)[:FINALISTS]
    return [name for name in ranked if trials[name] <= FINALIST_MARGIN * trials[ranked[0]]]


def interleave(
    samplers: dict[str, Sampler], rounds: int, budget_s: float, first_round: dict[str, float] | None = None
) -> dict[str, list[float]]:
    """Sample everyone in turn, in alternating order, until the rounds or the time run out."""
    samples = {name: [first_round[name]] if first_round else [] for name in samplers}
    deadline = time.perf_counter() + budget_s
    for done in range(1 if first_round else 0, rounds):
        if done >= FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name in list(samplers)[:: -1 if done % 2 else 1]:
            samples[name].append(samplers[name]())
    return samples
