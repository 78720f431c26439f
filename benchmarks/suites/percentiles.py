"""Medians, percentiles and histograms in memory, at about 250 MB, each on a round shape and an odd one."""

from collections.abc import Iterator

import numpy as np

import tensorcli
from benchmarks.call_race import Race, race_cases
from benchmarks.jobs import Shape
from benchmarks.peers import statistics_peers as peers
from benchmarks.rows import Row
from benchmarks.settings import Settings

BINS = 256
SPAN = (-4.0, 4.0)


def _normal(shape: Shape) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, "f4")


def _median(x: np.ndarray, threads: int) -> Race:
    expected = np.median(x[:, :2].astype("f8"), axis=0)
    return Race([x], lambda: tensorcli.reduce(x, "median", 0), peers.median_of_columns(x, threads), expected)


def _median_of_days(shape: Shape, threads: int) -> Race:
    return _median(285 + 8 * _normal(shape), threads)


def _median_of_darks(shape: Shape, threads: int) -> Race:
    return _median((1000 + 60 * _normal(shape)).astype("u2"), threads)


def _calibration(shape: Shape, threads: int) -> Race:
    x = _normal(shape)
    expected = np.percentile(x, [99.9])
    return Race([x], lambda: tensorcli.reduce(x, "p99.9"), peers.high_percentile(x, 99.9, threads), expected)


def _rows(shape: Shape, threads: int) -> Race:
    x = _normal(shape)
    expected = np.percentile(x[:100].astype("f8"), 95, axis=1)
    return Race([x], lambda: tensorcli.reduce(x, "p95", 1), peers.percentile_of_rows(x, 95, threads), expected)


def _histogram(shape: Shape, threads: int) -> Race:
    x = _normal(shape)
    expected = np.histogram(x, BINS, SPAN)[0]
    return Race(
        [x], lambda: tensorcli.histogram(x, BINS, SPAN).counts, peers.histogram(x, BINS, SPAN, threads), expected
    )


CASES = [
    ("median f32 axes=0", _median_of_days, [(365, 512, 320), (365, 241, 713)]),
    ("median u16 axes=0", _median_of_darks, [(101, 1024, 1024), (101, 1065, 1163)]),
    ("p99.9 f32", _calibration, [(64, 1024, 1024), (971, 181, 359)]),
    ("p95 f32 axes=1", _rows, [(16384, 4096), (81013, 771)]),
    ("histogram f32 bins=256", _histogram, [(64, 1024, 1024), (971, 181, 359)]),
]


def run(settings: Settings) -> Iterator[Row]:
    return race_cases(CASES, settings)
