"""Expressions, masks and weights in memory, at about 250 MB, each on a round shape and an odd one."""

from collections.abc import Iterator

import numpy as np

import tensorcli
from benchmarks.call_race import Race, race_cases
from benchmarks.jobs import Shape
from benchmarks.peers import expression_peers as peers
from benchmarks.rows import Row
from benchmarks.settings import Settings

GAP = 65535
CHECKED_CELLS = 4096


def _counts(shape: Shape, low: int, high: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(low, high, shape, "u2")


def _floats(shape: Shape, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, "f4")


def flat_field(shape: Shape, threads: int) -> Race:
    x = _counts(shape, 0, 4000)
    dark = _counts(shape[1:], 90, 110, seed=1)
    flat = _counts(shape[1:], 3000, 4000, seed=2)
    return Race(
        [x],
        lambda: tensorcli.calc("(x - d) / (f - d)", x, let={"d": dark, "f": flat}),
        peers.flat_field(x, dark, flat, threads),
        (x[:2] - dark.astype("f8")) / (flat - dark),
    )


def mean_with_gaps(shape: Shape, threads: int) -> Race:
    x = _counts(shape, 0, 4000)
    x[x < 200] = GAP
    expected = np.ma.masked_equal(x[:, :8], GAP).mean(0).filled(np.nan)
    return Race([x], lambda: tensorcli.reduce(x, "mean", 0, missing=GAP), peers.mean_without(x, GAP, threads), expected)


def weighted_sum(shape: Shape, threads: int) -> Race:
    x = _counts(shape, 0, 4000)
    weights = _floats(shape[-2:])
    expected = (x[0] * weights.astype("f8")).sum((-2, -1))
    ours = lambda: tensorcli.reduce(x, "sum", (-2, -1), weights=weights)  # noqa: E731
    return Race([x], ours, peers.weighted_sum(x, weights, threads), expected)


def mean_where(shape: Shape, threads: int) -> Race:
    x = _floats(shape)
    mask = _floats(shape[-2:], seed=1) < 0.7
    expected = x[:4, mask].mean(1, "f8")
    ours = lambda: tensorcli.reduce(x, "mean", (1, 2), where=mask)  # noqa: E731
    # The quickest way with a fixed mask is a product.
    return Race([x], ours, peers.weighted_sum(x, mask / mask.sum(), threads), expected)


def formula(expression: str, shape: Shape, threads: int) -> Race:
    """Of `x` and perhaps `y`, both from 1 to 2."""
    names = ["x", "y"] if "y" in expression else ["x"]
    arrays = {name: 1 + _floats(shape, seed) for seed, name in enumerate(names)}
    cells = np.linspace(0, arrays["x"].size - 1, CHECKED_CELLS, dtype=int)
    expected = eval(expression, vars(np).copy(), {name: arrays[name].ravel()[cells].astype("f8") for name in names})
    ours = lambda: tensorcli.calc(expression, arrays["x"], let={name: arrays[name] for name in names[1:]})  # noqa: E731
    return Race(list(arrays.values()), ours, peers.formula(expression, arrays, threads), expected, cells=cells)


def count_over(shape: Shape, threads: int) -> Race:
    x = _floats(shape)
    ours = lambda: tensorcli.reduce(x, "sum", expr="x > 0.75")  # noqa: E731
    return Race([x], ours, peers.count_over(x, 0.75, threads), (x > 0.75).sum())


def mean_speed(shape: Shape, threads: int) -> Race:
    u = _floats(shape)
    v = _floats(shape, seed=1)
    ours = lambda: tensorcli.reduce(u, "mean", expr="sqrt(x*x + v*v)", let={"v": v})  # noqa: E731
    return Race([u, v], ours, peers.mean_speed(u, v, threads), np.hypot(u, v, dtype="f8").mean())


def area_mean(shape: Shape, threads: int) -> Race:
    x = 270 + 30 * _floats(shape)
    x[:, _floats(shape[1:], seed=1) < 0.3] = np.nan
    weights = np.cos(np.radians(np.linspace(-89, 89, shape[1])))[:, None]
    expected = np.nansum(x[:4] * weights, (1, 2)) / (np.isfinite(x[:4]) * weights).sum((1, 2))
    ours = lambda: tensorcli.reduce(x, "mean", (1, 2), weights=weights, skip_nan=True)  # noqa: E731
    return Race([x], ours, peers.area_mean(x, weights, threads), expected)


CASES = [
    ("flat-field correction u16", flat_field, [(128, 1024, 1024), (331, 619, 613)]),
    ("mean with a missing value u16 axes=0", mean_with_gaps, [(128, 1024, 1024), (1013, 347, 359)]),
    ("weighted sum u16 axes=-2,-1", weighted_sum, [(64, 128, 128, 128), (97, 53, 157, 163)]),
    ("count over a threshold f32", count_over, [(1024, 256, 256), (971, 181, 359)]),
    ("mean of sqrt(u*u + v*v) f32", mean_speed, [(512, 256, 256), (487, 181, 359)]),
    ("area mean with land missing f32", area_mean, [(1024, 180, 360), (61, 721, 1440)]),
]


def run(settings: Settings) -> Iterator[Row]:
    return race_cases(CASES, settings)
