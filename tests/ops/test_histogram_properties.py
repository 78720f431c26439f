"""Histograms against NumPy's, bin for bin."""

import numpy as np
import pytest
from drawing import draw_shape, draw_type, draw_values, in_some_layout, pick
from oracles import as_groups

import tensorcli


def as_compared(values):
    """In the type of the edges. NumPy would take float16 edges for float16 data."""
    return values.astype("f4" if values.dtype.kind == "f" and values.dtype.itemsize <= 4 else "f8")


def counted(groups, edges):
    return np.array([np.histogram(row[row == row], edges)[0] for row in as_compared(groups)])


def test_random_jobs(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        rank = pick(rng, [0, 1, 1, 2, 2, 3, 4])
        values = draw_values(rng, draw_shape(rng, rank, pick(rng, [300, 20_000])), draw_type(rng))
        axes = tuple(axis for axis in range(rank) if rng.random() < 0.75 or values.shape[axis] > 20)
        bins = pick(rng, [1, 2, 7, 10, 256, 1000])
        span = pick(rng, [None, None, (-2, 2), (0, 256), (0.1, 0.7), (-30000, 1e5), (990, 1010)])
        memory = pick(rng, [None, max(16, values.nbytes // 40)])
        counts, edges = tensorcli.histogram(in_some_layout(rng, values), bins, span, axes=axes, memory=memory)
        assert counts.shape == (*np.delete(values.shape, axes), bins)
        assert counts.dtype == np.int64
        np.testing.assert_array_equal(counts.reshape(-1, bins), counted(as_groups(values, axes), edges))
        if span is None:
            assert counts.sum() == np.isfinite(values).sum()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("bins, span", [(256, None), (10, None), (40, (-2, 2)), (100, (0, 100)), (77, (0.3, 90.1))])
def test_edges_and_counts_are_numpys(dtype, bins, span, instruction_set, seed):
    rng = np.random.default_rng(seed)
    on_edges = np.linspace(*(span or (0, 1)), bins + 1)
    values = np.concatenate([rng.standard_normal(1_100_000 if dtype[1] == "2" else 9000) * 20, on_edges])
    values = (abs(values) if dtype[0] == "u" else values).astype(dtype)
    counts, edges = tensorcli.histogram(values, bins, span)
    wanted_counts, wanted_edges = np.histogram(values, bins, span)
    assert edges.dtype == wanted_edges.dtype
    np.testing.assert_array_equal(edges, wanted_edges)
    np.testing.assert_array_equal(counts, wanted_counts)


@pytest.mark.parametrize(
    "values, ends, total",
    [([], (0, 1), 0), ([np.nan, np.inf], (0, 1), 0), ([3, 3], (2.5, 3.5), 2), ([-np.inf, 1, 5, np.nan], (1, 5), 2)],
)
def test_the_default_range(values, ends, total):
    counts, edges = tensorcli.histogram(np.array(values, "f8"), 4)
    assert (edges[0], edges[-1]) == ends
    assert counts.sum() == total


@pytest.mark.parametrize(
    "values", [np.float32([1e30] * 3), np.float32([1, 1.0000001, 1]), np.float32([-3e38, 0, 3e38])]
)
def test_any_finite_data_has_a_default_histogram(values):
    counts, edges = tensorcli.histogram(values)
    np.testing.assert_array_equal(counts, np.histogram(values, edges)[0])
    assert counts.sum() == 3


def test_missing_cells_are_left_out():
    values = np.uint16([1, 2, 65535, 4])
    counts, edges = tensorcli.histogram(values, 3, missing=65535, dtype="uint8")
    assert (counts.tolist(), counts.dtype, edges.tolist()) == ([1, 1, 1], np.uint8, [1, 2, 3, 4])


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"range": "2:2"}, "empty"),
        ({"range": "5:1"}, "reversed"),
        ({"range": "0:inf"}, "finite"),
        ({"range": "7"}, "two numbers"),
        ({"range": (1e9, 1e9 + 1)}, "cannot tell 256 bins apart"),
        ({"bins": 0}, "--bins"),
        ({"bins": 10**9}, "--bins"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(tensorcli.TensorError, match=cause):
        tensorcli.histogram(np.float32([1, 2]), **options)
