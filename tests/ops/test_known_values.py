"""Small jobs whose results are known by hand, at the edges where array libraries tend to go wrong."""

import math

import numpy as np
import pytest
from numpy import inf, nan

import tensorcli
from tensorcli import contrast, conv, cosine, nearest, pool, reduce


def f4(values):
    return np.array(values, "f4")


RAMP = f4([1, 2, 3, 4, 5, 6, 7])
BLOCK = np.arange(30, dtype="f4").reshape(2, 3, 5)
GREY = np.array([[[10] * 3, [21] * 3]], "u1")

KNOWN = {
    "to_end": (lambda: reduce(BLOCK, "sum", 1, to_end=True), f4([105, 330])),
    "keep_axes and keepdims": (lambda: reduce(BLOCK, "max", keep_axes=1, keepdims=True), f4([[[19], [24], [29]]])),
    "no axes are all axes": (lambda: reduce(BLOCK, "SUM", ""), f4(435)),
    "each element its own group": (lambda: reduce(f4([-2, 5]), "l2", noop_with_empty_axes=True), f4([2, 5])),
    "coeff makes integers floats": (lambda: reduce(np.array([1, 2]), "sum", coeff=0.5), np.float64(1.5)),
    "coeff brings a sum back in range": (lambda: reduce(f4([2**127] * 4), "sum", coeff=2**-4), f4(2**125)),
    "coeff near 1 still counts": (lambda: reduce(np.ones(1), "sum", coeff=1 + 2**-40), np.float64(1 + 2**-40)),
    "ddof": (lambda: reduce(f4([1, 3]), "var", ddof=1), f4(2)),
    "no degrees of freedom": (lambda: reduce(f4([1]), "std", ddof=1), f4(nan)),
    "a long constant column": (lambda: reduce(np.full((2_000_000, 3), 0.1), "mean", 0), np.full(3, 0.1)),
    "and its spread": (lambda: reduce(np.full((2_000_000, 3), 0.1), "std", 0), np.zeros(3)),
    "a mean that would cancel": (lambda: reduce(np.array([1e16, 3, -1e16]), "mean"), np.float64(1)),
    "a mean that would overflow": (lambda: reduce(np.full(99, 2.0**1023), "mean"), np.float64(2.0**1023)),
    "a spread beyond float64's integers": (lambda: reduce(np.array([2**62, 2**62 + 2]), "std"), np.float64(1)),
    "a spread that would underflow": (lambda: reduce(np.array([0, 2.0**-999]), "std"), np.float64(2.0**-1000)),
    "a product that leaves the range": (lambda: reduce(f4([2**100] * 30 + [2**-100] * 30), "prod"), f4(1)),
    "zero after an integer overflow": (lambda: reduce(np.array([2**40] * 50 + [0]), "prod"), np.int64(0)),
    "a sum that comes back in range": (lambda: reduce(np.array([2**62] * 3 + [-(2**62)] * 2), "sum"), np.int64(2**62)),
    "the lowest int64 as a product": (lambda: reduce(np.array([-2] + [2] * 62), "prod"), np.int64(-(2**63))),
    "a wide sum as a float": (lambda: reduce(np.array([2**62] * 4), "sum", dtype="float64"), np.float64(2.0**64)),
    "halves go to even": (lambda: reduce(np.array([[0, 1], [1, 2]]), "mean", 1, dtype="int8"), np.array([0, 2], "i1")),
    "log_sum_exp of infinities": (lambda: reduce(f4([[-inf, -inf], [inf, inf]]), "logsumexp", 1), f4([-inf, inf])),
    "ties count in C order": (lambda: reduce(np.asfortranarray(np.eye(300)[::-1]), "argmax"), np.int64(299)),
    "both zeros tie": (lambda: reduce(f4([-0.0, 0.0]), "argmax"), np.int64(0)),
    "nothing left to rank": (
        lambda: reduce(f4([[nan, -inf], [nan, nan]]), "argmax", 1, skip_nan=True),
        np.array([1, -1]),
    ),
    "masked cells are skipped": (lambda: reduce(np.ma.array([1, 9, 3], mask=[0, 1, 0]), "mean"), np.float64(2)),
    "ceil mode keeps a partial window": (lambda: pool(RAMP, "avg", 3, ceil_mode=True, count_pad=True), f4([2, 5, 7])),
    "but not one in the padding": (lambda: pool(RAMP, "sum", 2, pad=1, ceil_mode=True), f4([1, 5, 9, 13])),
    "same pads the end": (lambda: pool(RAMP[:3], "sum", 2, stride=1, pad="same"), f4([3, 5, 3])),
    "pads as typed": (lambda: pool(RAMP[:2], "sum", 3, stride=1, pad="2:0"), f4([1, 3])),
    "a NaN stays in its windows": (lambda: pool(f4([nan] + [1] * 41), "sum", 40, stride=1), f4([nan, 40, 40])),
    "global pooling": (lambda: pool(BLOCK, "min", global_pool=True), BLOCK[..., :1]),
    "a window's norm is scaled": (
        lambda: pool(np.array([3, 4, 0]) * 2.0**700, "l2", 2, stride=1),
        np.array([5, 4]) * 2.0**700,
    ),
    "a kernel longer than its axis": (lambda: tensorcli.filter(f4([1, 2]), np.ones(9)), f4([13, 14])),
    "an even kernel": (lambda: tensorcli.filter(RAMP[:3], [1, 10], border="zero"), f4([10, 21, 32])),
    "a zero weight hides a NaN": (lambda: tensorcli.filter(f4([1, nan, 3]), [0, 2, 0]), f4([2, nan, 6])),
    "flipped": (lambda: tensorcli.filter(RAMP[:3], [1, 10], border="zero", flip=True), f4([12, 23, 30])),
    "no images to convolve": (lambda: conv(np.zeros((0, 2, 5)), np.ones((3, 2, 2))), np.zeros((0, 3, 4))),
    "contrast rounds to even": (lambda: contrast(GREY, 2), np.array([[[4] * 3, [26] * 3]], "u1")),
    "and clamps": (lambda: contrast(GREY, 100), np.array([[[0] * 3, [255] * 3]], "u1")),
    "unless the type changes": (lambda: contrast(GREY, 3, dtype="float32"), f4([[[-1] * 3, [32] * 3]])),
    "one number in any shape": (lambda: contrast(GREY, np.ones((1,) * 5)), GREY),
    "nothing to contrast": (lambda: contrast(np.zeros((2, 0, 3), "u1"), 2), np.zeros((2, 0, 3), "u1")),
    "a vector with itself": (lambda: cosine(np.sqrt(RAMP, dtype="f8"), np.sqrt(RAMP, dtype="f8")), np.float64(1)),
    "against nothing": (lambda: cosine(np.zeros((2, 0)), np.zeros((2, 0))), np.zeros(2)),
    "eps": (lambda: cosine(f4([1]), f4([3]), eps=16), f4(0.6)),
    "zero rows, then NaNs, last": (
        lambda: nearest([1, 0], f4([[nan, 1], [-1, 0], [0, 0], [2, 0], [1, 0]]), 9)[0],
        np.array([3, 4, 2, 1, 0]),
    ),
    "an empty corpus": (lambda: nearest(np.ones((2, 3)), np.ones((0, 3))).scores, np.zeros((2, 0))),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_value(name):
    run, want = KNOWN[name]
    for _ in ("planned", "remembered"):
        np.testing.assert_array_equal(run(), want, strict=True)


REFUSED = [
    (lambda: reduce(BLOCK, "maen"), "Did you mean 'mean'"),
    (lambda: reduce(BLOCK, "sum,sum"), "twice"),
    (lambda: reduce(BLOCK, "sum", (0, -3)), "axis 0 is given twice"),
    (lambda: reduce(BLOCK, "sum", 3), "no axis 3"),
    (lambda: reduce(BLOCK, "sum", 0, keep_axes=1), "not both"),
    (lambda: reduce(BLOCK, "sum", (0, 1), to_end=True), "exactly one"),
    (lambda: reduce(f4([]), "argmin"), "empty axis"),
    (lambda: reduce(np.array([2**63, 2**63], "u8"), "sum"), "--dtype float64"),
    (lambda: reduce(np.array([-(2**63)]), "l1"), "--dtype float64"),
    (lambda: reduce(f4([7e4]), "sum", dtype="float16"), "does not fit float16"),
    (lambda: reduce(f4([nan]), "max", dtype="int32"), "does not fit int32"),
    (lambda: reduce(np.ones(2, complex), "sum"), "complex"),
    (
        lambda: pool(RAMP, "max", 5, dilation=2),
        r"window of 9 \(kernel 5, dilation 2\) is larger than axis 0 of length 7",
    ),
    (lambda: pool(BLOCK, "max", 2), "ambiguous"),
    (lambda: pool(BLOCK, "max", (2, 2), stride=(1, 1, 1)), "3 values for 2 window axes"),
    (lambda: pool(BLOCK, "max", global_pool=True, stride=2), "no --stride"),
    (lambda: pool(RAMP, "max", 2, dilation=2**30, pad=2**30), "the limit is"),
    (lambda: pool(RAMP, "max", 2, pad=-1), "--pad"),
    (lambda: conv(BLOCK, np.ones((1, 5, 2))), "--channels-last"),
    (lambda: conv(BLOCK, np.ones((3, 1, 2))), "--groups 3"),
    (lambda: conv(BLOCK, np.ones((2, 3, 2)), np.ones(3)), "bias"),
    (lambda: tensorcli.filter(RAMP, BLOCK), "kernel has 3 axes"),
    (lambda: contrast(BLOCK, 2), "--channel-axis"),
    (lambda: contrast(GREY, np.ones(2)), "broadcast"),
    (lambda: contrast(GREY, [1, nan, 1]), "NaN"),
    (lambda: cosine(RAMP, RAMP[:2]), "broadcast"),
    (lambda: nearest(BLOCK[0], BLOCK[0].T), "rows of one length"),
]


@pytest.mark.parametrize(("run", "message"), REFUSED)
def test_refusal_names_the_cause(run, message):
    with pytest.raises(tensorcli.TensorError, match=message):
        run()


def test_a_remembered_plan_still_refuses_what_does_not_fit():
    assert reduce(np.array([1, 2]), "sum") == 3
    with pytest.raises(tensorcli.TensorError, match="sum does not fit int64"):
        reduce(np.array([2**62, 2**62]), "sum")


def test_float64_error_does_not_grow_with_length():
    values = np.random.default_rng(0).random(5_000_000)
    for shape, axis in [((-1,), 0), ((-1, 2), 0), ((-1, 100), 0)]:
        columns = values.reshape(shape)
        first = np.ravel(columns.T)[: len(columns)]
        results = reduce(columns, "sum,sum_square", axis, memory="1M")
        assert results.sum.flat[0] == math.fsum(first)
        assert results.sum_square.flat[0] == pytest.approx(math.fsum(first**2), rel=4e-16, abs=0)


@pytest.mark.parametrize(("factor", "want"), [(0, [0.85e308, 0.85e308]), (0.5, [1.275e308, -0.425e308])])
def test_contrast_of_values_too_far_apart_for_float64(factor, want):
    image = np.array([1.7e308, -1.7e308, 1.7e308, 1.7e308]).repeat(3).reshape(2, 2, 3)
    np.testing.assert_allclose(tensorcli.contrast(image, factor)[0, :, 0], want, rtol=1e-15)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f4", "u1", "?"])
def test_the_first_of_equal_extremes_in_far_apart_tiles(dtype, order):
    values = np.zeros((700, 900), dtype, order)
    values[[650, 300, 3, 3], [2, 500, 880, 890]] = 1
    assert reduce(values, "argmax") == 3 * 900 + 880


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "i8"])
@pytest.mark.parametrize("weight_type", ["i1", "i4", "f4", "f8"])
def test_integer_convolution_is_exact(instruction_set, dtype, weight_type):
    rng = np.random.default_rng(0)
    limits = np.iinfo("i4" if dtype == "i8" else dtype)
    x = rng.integers(max(limits.min, limits.max // 2), limits.max, (1, 40, 14, 14)).astype(dtype)
    weights = rng.integers(-20, 128, (9, 40, 12, 12))
    bias = rng.integers(2**40, size=9)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("i8"), (12, 12), (2, 3))
    want = np.einsum("nchwpq,mcpq->nmhw", windows, weights) + bias[:, None, None]
    np.testing.assert_array_equal(tensorcli.conv(x, weights.astype(weight_type), bias, dtype="int64"), want)
    filtered = tensorcli.filter(x[0, 0], weights[0, 0].astype(weight_type), dtype="int64")
    assert filtered[6, 6] == (windows[0, 0, 0, 0] * weights[0, 0]).sum()


@pytest.mark.parametrize(("x", "kernel"), [([2**53 + 1], [1]), ([3], [2**53 + 1]), ([2**52 + 1, 2**52], [1, 1])])
def test_an_integer_convolution_that_might_round_is_refused(x, kernel):
    with pytest.raises(tensorcli.TensorError, match="may not be exact as int64"):
        tensorcli.filter(np.array(x), np.array(kernel), dtype="int64")


@pytest.mark.parametrize(("value", "weight"), [(1e30, 1e-50), (1e30, 1.2345678e-42), (1e-30, 1e50)])
def test_weights_outside_the_range_of_float32(instruction_set, value, weight):
    x = np.full((1, 1, 3), value, "f4")
    for got in tensorcli.filter(x, np.array([weight])), tensorcli.conv(x, np.full((1, 1, 1), weight)):
        np.testing.assert_array_equal(got, (x.astype("f8") * weight).astype("f4"), strict=True)


@pytest.mark.parametrize("shape", [(8, 8, 3), (2, 16, 9, 4), (5, 8, 8, 1)])
def test_a_window_that_might_mix_colours_needs_axes(shape):
    x, rank = np.ones(shape, "u1"), len(shape)
    offer = f"--axes {rank - 3},{rank - 2} .* --axes {rank - 2},{rank - 1}"
    with pytest.raises(tensorcli.TensorError, match=offer):
        tensorcli.pool(x, "max", (1, 1))
    with pytest.raises(tensorcli.TensorError, match=offer):
        tensorcli.filter(x, np.ones((3, 3)))
    assert tensorcli.filter(x, np.ones((3, 3)), axes=(-2, -1)).shape == shape
    assert tensorcli.filter(x[..., :7, :], np.ones((3, 3))).max() == 9
