"""Percentiles by each of their routes against a full sort."""

import numpy as np
import pytest
from drawing import draw_type, draw_values, in_some_layout, pick, same_bits
from oracles import as_groups, assert_close, expected, result_type

import tensorcli
from tensorcli.arrays import FLOAT64
from tensorcli.engine.strided import Strided
from tensorcli.engine.summaries import summarize

PERCENTILES = ["median", "p0", "p100", "p0.1", "p25", "p95", "p99.9", "p66.667"]


def draw_ordered(rng, shape, dtype):
    """Values in one of the orders and distributions that slow a naive selection down, or mislead a sample."""
    values = draw_values(rng, shape, dtype)
    flat = values.reshape(-1)
    match pick(rng, ["random", "random", "rising", "falling", "constant", "periodic", "heavy", "mostly zero", "bits"]):
        case "rising":
            flat.sort()
        case "falling":
            flat[::-1].sort()
        case "constant":
            flat[:] = flat[0]
        case "periodic":
            flat[:] = np.resize(flat[: pick(rng, [2, 16, 64])], flat.size)
        case "heavy" if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                flat[:] = rng.standard_cauchy(flat.size) ** 3
        case "mostly zero":
            flat[rng.random(flat.size) < 0.9] = 0
        case "bits" if values.dtype.kind == "f":
            flat[:] = rng.integers(0, 256, flat.nbytes, "u1").view(flat.dtype)
            flat[~np.isfinite(flat)] = 0
    return values


def check(values, ops, axes, **options):
    results = tensorcli.reduce(values, ops, axes, **options)
    groups = as_groups(values, axes)
    for op, got in zip(ops, results if len(ops) > 1 else [results], strict=True):
        assert got.dtype == result_type(op, values.dtype)
        context = op, values.dtype, values.shape, values.strides, axes, options
        assert_close(got, *expected(op, groups, options.get("skip_nan", False)), context)


def draw_ops(rng):
    ops = list(rng.choice(PERCENTILES, pick(rng, [1, 1, 3]), replace=False))
    return ops + pick(rng, [[], [], ["max"], ["mean", "argmin"]])


def test_every_depth_of_columns_and_rows(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for depth in [*range(1, 40), 63, 64, 65, 101, 365, 383, 384, 1000, 4097, 16384, 16385, 33000]:
        for axis in 0, 1:
            groups = pick(rng, [1, 3, 8, 33, 70] if depth < 2000 else [1, 9])
            values = draw_ordered(rng, (depth, groups) if axis == 0 else (groups, depth), draw_type(rng))
            check(in_some_layout(rng, values), draw_ops(rng), (axis,), skip_nan=rng.random() < 0.6)


def test_groups_larger_than_the_budget(instruction_set, seed):
    rng = np.random.default_rng(seed)
    jobs = [((60_000,), (0,)), ((3, 20_000), (1,)), ((9000, 5), (0,)), ((70, 3, 200), (0, 2)), ((300, 301), (0, 1))]
    for shape, axes in jobs * 6:
        values = in_some_layout(rng, draw_ordered(rng, shape, draw_type(rng)))
        check(values, draw_ops(rng), axes, skip_nan=rng.random() < 0.6, memory=pick(rng, [500, 4000]))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_a_long_group_on_any_threads(dtype, instruction_set, seed):
    rng = np.random.default_rng(seed)
    values = draw_ordered(rng, (1_200_000,), dtype)
    ops = ["median", "p99.9"]
    alone, shared = (tensorcli.reduce(values, ops, skip_nan=True, threads=threads) for threads in (1, 5))
    assert all(map(same_bits, alone, shared, strict=True))
    for op, got in zip(ops, alone, strict=True):
        assert_close(got, *expected(op, values[None], skip_nan=True))


@pytest.mark.parametrize(
    "shown", [lambda x: x + 3, lambda x: x - 3, lambda x: x * 50, np.zeros_like, lambda x: x * np.nan]
)
def test_a_misleading_sample_costs_only_rounds(shown, seed):
    """The first round, which samples, is shown other values than the later ones."""
    values = np.random.default_rng(seed).standard_normal(400_000).round(4)
    rounds = []

    def blocks():
        rounds.append(values if rounds else shown(values))
        return map(Strided.of, np.split(rounds[-1], 5))

    results = summarize(["median", "p99"], FLOAT64, blocks, FLOAT64, values.size, None, threads=2)
    assert [result.numpy() for result in results] == pytest.approx(np.percentile(values, [50, 99]), rel=1e-14)
    assert len(rounds) <= 5


def test_agrees_with_numpy(seed):
    values = np.random.default_rng(seed).standard_normal((50, 1001, 7))
    got = tensorcli.reduce(values, "p5,median,p99.9", (0, 1))
    np.testing.assert_allclose(got, np.percentile(values, [5, 50, 99.9], (0, 1)), rtol=1e-12)


@pytest.mark.parametrize(
    "values, median",
    [
        (np.uint8([254, 255]), 254.5),
        (np.int64([-(2**63), 2**63 - 1]), 0),
        (np.float32([3e38, 3.2e38]), np.float32(3.1e38)),
        ([-1.7e308, 1.7e308], 0),
        ([1, np.inf, np.inf], np.inf),
        ([1, 2, np.inf], 2),
        ([-np.inf, 1], -np.inf),
        ([-np.inf, np.inf], np.nan),
        ([1, np.nan, 3], np.nan),
        (np.frombuffer(b"\0\7\xff", bool), 1),
    ],
)
def test_medians_at_the_edges(values, median):
    np.testing.assert_allclose(tensorcli.reduce(values, "median"), median, rtol=1e-7)


@pytest.mark.parametrize("memory", [None, 2000])
def test_masks_expressions_and_options(memory, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 1000, (6000, 4), "u2")
    values[rng.random(values.shape) < [0, 0.3, 0.6, 1]] = 65535
    present = np.ma.masked_equal(values, 65535)
    got = tensorcli.reduce(values, "median", 0, missing=65535, expr="x - 500", min_valid=0.5, coeff=2, memory=memory)
    np.testing.assert_array_equal(got, [*(2 * (np.ma.median(present[:, :2], 0) - 500)), np.nan, np.nan])


@pytest.mark.parametrize("op", ["p101", "p-1", "p100.5"])
def test_a_percentile_out_of_range_is_refused(op):
    with pytest.raises(tensorcli.TensorError, match="from p0 to p100"):
        tensorcli.reduce([1, 2], op)


def test_an_integer_type_rounds_or_refuses():
    assert tensorcli.reduce(np.uint16([1, 2, 4, 9]), "median", dtype="uint16") == 3
    with pytest.raises(tensorcli.TensorError, match="median does not fit"):
        tensorcli.reduce([1, 300, 300], "min,median", dtype="uint8")


def test_wide_integers_with_missing_cells():
    values = np.array([2**60 + 1, 5, 7, 9])
    assert tensorcli.reduce(values, "median,p100,count", where="x > 5") == (9, 2.0**60, 3)
    assert tensorcli.histogram(values, 2, missing=5, axis=0).counts.tolist() == [2, 1]
