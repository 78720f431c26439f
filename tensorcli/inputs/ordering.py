"""Whether files that are to be joined come in the order that was meant."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from tensorcli.names import natural_order

# Two names are in sorted order half of the time, whoever typed them.
_FEWEST_SUSPECT = 3


def doubt_about_order(names: list[str]) -> str | None:
    """A message if the names were sorted by a rule that goes against their numbers."""
    for run in _sorted_lists(names):
        if run in (sorted(run), sorted(run, key=_dictionary_order)):
            for earlier, later in pairwise(run):
                first, second = _first_difference(earlier, later, r"[0-9]+")
                if first.isdigit() and second.isdigit() and natural_order(first) > natural_order(second):
                    return (
                        f"{earlier} comes before {later}, as a shell sorts them, and the result depends on the order. "
                        "Quote the pattern to join in numeric order, or give --as-given to join as typed"
                    )
        elif run == sorted(run, key=natural_order):
            # 1.5 comes before 1.25 as an epoch and a step, and after it as a decimal.
            for earlier, later in pairwise(run):
                first, second = _first_difference(earlier, later, r"(?<![0-9.])[0-9]+\.[0-9]+(?!\.?[0-9])")
                if len(first) > 1 and len(second) > 1 and float(first) > float(second):
                    return (
                        f"{earlier} comes before {later}, which is wrong if those are decimals, and the result "
                        "depends on the order. List the files in the order that you mean, and give --as-given"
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


def _first_difference(one: str, other: str, number: str) -> tuple[str, str]:
    """The first parts that differ, where a part is a match of `number` or else one character. Empty if none do."""
    parts = zip(*(re.findall(f"{number}|.", name) for name in (one, other)), strict=False)
    return next(((first, second) for first, second in parts if first != second), ("", ""))
