"""Arithmetic on the cuts of one axis: the rising positions at which a box may start or end.

An axis can have billions of cuts, so they are kept as runs, which are mostly `range`s, and never listed in full.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

from tensorcli.arrays import ceil_div


class Positions(Sequence[int]):
    """Several runs of positions, presented as one sequence."""

    def __init__(self, runs: list[Sequence[int]]) -> None:
        self.runs = runs
        # The index at which each run starts, and then the total length.
        self._firsts = [0, *accumulate(map(len, runs))]

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.runs)

    def __getitem__(self, at: Any) -> Any:
        at = range(len(self))[at]
        if isinstance(at, range):
            return [self[each] for each in at]
        run = bisect_right(self._firsts, at) - 1
        return self.runs[run][at - self._firsts[run]]


class Postponed(Sequence[int]):
    """Positions that take time to find, and are found only if a plan asks for them."""

    def __init__(self, find: Callable[[], Sequence[int]]) -> None:
        self._find = find

    @cached_property
    def _positions(self) -> Sequence[int]:
        return self._find()

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, at: Any) -> Any:
        return self._positions[at]


def merged(runs: Iterable[Sequence[int]]) -> Sequence[int]:
    """Joins runs into one sequence of cuts.

    A position that is no greater than the one before it is dropped. Ranges that continue each other become one range.
    """
    kept: list[Sequence[int]] = []
    for run in runs:
        if kept:
            run = run[bisect_right(run, kept[-1][-1]) :]
        if not run:
            continue
        last = kept[-1] if kept else None
        if isinstance(last, range) and isinstance(run, range):
            step = run[0] - last[-1]
            if all(len(side) == 1 or side.step == step for side in (last, run)):
                kept[-1] = range(last[0], run[-1] + 1, step)
                continue
        kept.append(run)
    return kept[0] if len(kept) == 1 else Positions(kept)


def runs_of(cuts: Sequence[int]) -> list[Sequence[int]]:
    return cuts.runs if isinstance(cuts, Positions) else [cuts]


def _only(position: int) -> range:
    return range(position, position + 1)


def every(step: int, length: int) -> Sequence[int]:
    """The cuts of an axis that is stored in chunks of `step` positions."""
    return merged([range(0, length, step), _only(length)])


def _moved(run: Sequence[int], sign: int, by: int) -> Sequence[int]:
    """Takes each position to `by + sign * position`."""
    if isinstance(run, range):
        return range(by + sign * run.start, by + sign * run.stop, sign * run.step)
    return [by + sign * position for position in run]


def placed(parts: Iterable[tuple[int, Sequence[int]]], length: int) -> Sequence[int]:
    """The cuts of an axis that is made of parts. Each part is its start and its own cuts, and the starts rise."""
    runs = (_moved(run, 1, start) for start, cuts in parts for run in runs_of(cuts))
    return merged(chain([_only(0)], runs, [_only(length)]))


def taken(cuts: Sequence[int], span: range) -> Sequence[int]:
    """The cuts of an axis after slicing it down to the positions in `span`, whose step may be negative."""
    if not span:
        return _only(0)
    if span.step < 0:
        forwards = runs_of(taken(cuts, span[::-1]))
        return merged(_moved(run, sign=-1, by=len(span))[::-1] for run in reversed(forwards))

    def members_before(position: int) -> int:
        return ceil_div(position - span.start, span.step)

    runs: list[Sequence[int]] = [_only(0)]
    for run in runs_of(cuts):
        run = run[bisect_right(run, span[0]) : bisect_left(run, span[-1] + 1)]
        if not run:
            continue
        # In these two cases the new cuts are evenly spaced too, so they need not be listed.
        if isinstance(run, range) and (run.step < span.step or run.step % span.step == 0):
            runs.append(range(members_before(run[0]), members_before(run[-1]) + 1, max(1, run.step // span.step)))
        else:
            runs.append(sorted(set(map(members_before, run))))
    return merged([*runs, _only(len(span))])
