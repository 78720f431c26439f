"""Whether files that are to be joined come in the order that was meant."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from tensorcli.names import SortKey, series_order

# Two names are in sorted order half of the time, whoever typed them.
_FEWEST_SUSPECT = 3


def doubt_about_order(names: list[str]) -> str | None:
    """A message if the names were sorted as text, and that goes against their numbers."""
    for run in _sorted_lists(names):
        if run != sorted(run) and run != sorted(run, key=_dictionary_order):
            continue
        keys = map(series_order(run), run)
        for (earlier, earlier_key), (later, later_key) in pairwise(zip(run, keys, strict=True)):
            if _has_larger_number(earlier_key, later_key):
                return (
                    f"{earlier} comes before {later}, as a shell sorts them, and the result depends on the order. "
                    "Quote the pattern to join in numeric order, or give --as-given to join as typed"
                )
    return None


def _sorted_lists(names: list[str]) -> Iterator[list[str]]:
    """What may have been sorted as one list: all the names, or a run of them that differ only in their numbers."""
    runs = [list(run) for _, run in groupby(names, key=lambda name: re.sub(r"[0-9]+", "0", name))]
    for run in [names] if len(runs) == 1 else [names, *runs]:
        if len(run) >= _FEWEST_SUSPECT:
            yield run


def _dictionary_order(name: str) -> str:
    """How shells sort in most locales: without case or punctuation, which puts `_10.npy` before `_1.npy`."""
    return re.sub(r"[\W_]", "", name.casefold())


def _has_larger_number(key: SortKey, other: SortKey) -> bool:
    """Whether the first difference is in a number, larger in `key`. Shells differ in how they sort text."""
    for part, other_part in zip(key, other, strict=False):
        if part != other_part:
            return not isinstance(part, str) and part > other_part
    return False
