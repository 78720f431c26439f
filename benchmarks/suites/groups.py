"""Means by group in memory, at about 250 MB, each on a round shape and an odd one."""

from collections.abc import Iterator

import numpy as np

import tensorcli
from benchmarks.call_race import Race, race_cases
from benchmarks.jobs import Shape
from benchmarks.peers import statistics_peers as peers
from benchmarks.rows import Row
from benchmarks.settings import Settings


def climatology(shape: Shape, threads: int) -> Race:
    x = 270 + 30 * np.random.default_rng(0).random(shape, "f4")
    days = np.datetime64("1991-01-01") + np.arange(len(x))
    months = days.astype("M8[M]").astype("i4") % 12
    expected = x[months == 0].mean(axis=0, dtype="f8")
    ours = lambda: tensorcli.reduce(x, "mean", group_by=months[:, None, None])  # noqa: E731
    return Race([x], ours, peers.climatology(x, months, threads), expected)


def radial_means(shape: Shape, threads: int) -> Race:
    x = np.random.default_rng(0).integers(0, 4000, shape, "u2")
    rows, columns = np.ogrid[: shape[1], : shape[2]]
    rings = np.hypot(rows - shape[1] // 2, columns - shape[2] // 2).astype("i4")
    expected = np.bincount(rings.ravel(), x[0].ravel()) / np.bincount(rings.ravel())
    return Race(
        [x], lambda: tensorcli.reduce(x, "mean", group_by=rings), peers.radial_means(x, rings, threads), expected
    )


CASES = [
    ("monthly climatology f32", climatology, [(3653, 96, 192), (1096, 181, 317)]),
    ("radial means u16", radial_means, [(128, 1024, 1024), (331, 619, 613)]),
]


def run(settings: Settings) -> Iterator[Row]:
    return race_cases(CASES, settings)
