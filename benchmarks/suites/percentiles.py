"""Medians, percentiles and histograms in memory, at about 250 MB, each on a round shape and an odd one."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import tensorcli
from benchmarks.call_race import Race, race_cases
from benchmarks.jobs import Shape
from benchmarks.peers import statistics_peers as peers
from benchmarks.rows import Row
from benchmarks.settings import Settings

# The mean and the deviation of the samples, by their type. They stay clear of zero, as errors are relative.
SPREADS = {"f4": (285, 8), "f8": (285, 8), "u2": (1000, 60), "u1": (128, 16)}
# A histogram's range is so many deviations each way.
REACH = 4
CHECKED_GROUPS = 100


def _samples(shape: Shape, dtype: str) -> np.ndarray:
    mean, deviation = SPREADS[dtype]
    values = np.random.default_rng(0).standard_normal(shape, "f8" if dtype == "f8" else "f4")
    values *= deviation
    values += mean
    return values.astype(dtype, copy=False)


def op_name(percent: float) -> str:
    return "median" if percent == 50 else f"p{percent}"


def of_columns(percent: float, dtype: str, shape: Shape, threads: int) -> Race:
    x = _samples(shape, dtype)
    expected = np.percentile(x.reshape(len(x), -1)[:, :CHECKED_GROUPS].astype("f8"), percent, axis=0)
    ours = partial(tensorcli.reduce, x, op_name(percent), 0)
    return Race([x], ours, peers.percentile_of_columns(x, percent, threads), expected)


def of_rows(percent: float, dtype: str, shape: Shape, threads: int) -> Race:
    x = _samples(shape, dtype)
    expected = np.percentile(x[:CHECKED_GROUPS].astype("f8"), percent, axis=1)
    ours = partial(tensorcli.reduce, x, op_name(percent), 1)
    return Race([x], ours, peers.percentile_of_rows(x, percent, threads), expected)


def of_all(percent: float, dtype: str, shape: Shape, threads: int) -> Race:
    x = _samples(shape, dtype)
    expected = np.percentile(x.astype("f8"), [percent], overwrite_input=True)
    ours = partial(tensorcli.reduce, x, op_name(percent))
    return Race([x], ours, peers.percentile_of_all(x, percent, threads), expected)


def histogram(bins: int, dtype: str, shape: Shape, threads: int) -> Race:
    x = _samples(shape, dtype)
    mean, deviation = SPREADS[dtype]
    span = (float(mean - REACH * deviation), float(mean + REACH * deviation))
    expected = np.histogram(x, bins, span)[0]
    return Race(
        [x], lambda: tensorcli.histogram(x, bins, span).counts, peers.histogram(x, bins, span, threads), expected
    )


CASES: list[tuple[str, Callable[[Shape, int], Race], list[Shape]]] = [
    ("median f32 axes=0", partial(of_columns, 50, "f4"), [(365, 512, 320), (365, 241, 713)]),
    ("median u16 axes=0", partial(of_columns, 50, "u2"), [(101, 1024, 1024), (101, 1065, 1163)]),
    ("p99.9 f32", partial(of_all, 99.9, "f4"), [(64, 1024, 1024), (971, 181, 359)]),
    ("p95 f32 axes=1", partial(of_rows, 95, "f4"), [(16384, 4096), (81013, 771)]),
    ("histogram f32 bins=256", partial(histogram, 256, "f4"), [(64, 1024, 1024), (971, 181, 359)]),
]


def run(settings: Settings) -> Iterator[Row]:
    return race_cases(CASES, settings)
