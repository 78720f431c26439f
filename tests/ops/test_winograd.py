"""3 x 3 convolutions with enough channels for Winograd's method, on data that suits it and data that does not."""

import numpy as np
import pytest
from drawing import in_some_layout, pick, same_bits
from numpy.lib.stride_tricks import sliding_window_view
from oracles import assert_close

import tensorcli

# As a share of the sum of the products' magnitudes. The bound for a dot product over 32 channels is 144 eps.
TOLERANCE = 64 * np.finfo("f4").eps


def convolved(values, weights, pad, groups=1):
    """The sums in float64, and those of the products' magnitudes."""
    padded = np.pad(values.astype("f8"), [(0, 0), (0, 0), *pad])
    windows = sliding_window_view(padded.reshape(len(values), groups, -1, *padded.shape[2:]), (3, 3), (3, 4))
    grouped = weights.astype("f8").reshape(groups, -1, *weights.shape[1:])
    with np.errstate(invalid="ignore"):
        both = [np.einsum("ngcyxij,gmcij->ngmyx", f(windows), f(grouped), optimize=True) for f in (np.positive, np.abs)]
    return [each.reshape(len(values), -1, *each.shape[3:]) for each in both]


def draw_job(rng):
    return rng.standard_normal((2, 32, 41, 30), "f4"), rng.standard_normal((24, 32, 3, 3), "f4")


def assert_accurate(values, weights, context):
    want, scale = convolved(values, weights, [(1, 1)] * 2)
    assert_close(tensorcli.conv(values, weights, pad=1), want, scale * TOLERANCE, context)


def test_agrees_with_summing_each_window(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(16):
        groups, inputs, filters = pick(rng, [1, 1, 2]), pick(rng, [32, 35, 40, 203]), pick(rng, [24, 35, 70])
        batch, *sides = pick(rng, [(1, 37, 41), (3, 22, 20), (30, 7, 8), (1, 6, 263)])
        values = (9 * rng.standard_normal((batch, groups * inputs, *sides))).astype(pick(rng, ["f4", "f4", "f2", "i1"]))
        weights = rng.standard_normal((groups * filters, inputs, 3, 3), "f4")
        bias = rng.standard_normal(groups * filters, "f4")
        pad = [(pick(rng, [0, 1, 1, 4]), pick(rng, [0, 1, 1])) for _ in sides]
        want, scale = convolved(values, weights, pad, groups)
        want, scale = want + bias[:, None, None], scale + abs(bias[:, None, None])

        if channels_last := bool(rng.random() < 0.4):
            values, want, scale = (np.ascontiguousarray(np.moveaxis(array, 1, -1)) for array in (values, want, scale))
        settings = {"pad": pad, "groups": groups, "channels_last": channels_last}
        got = tensorcli.conv(pick(rng, [values, in_some_layout(rng, values)]), weights, bias, **settings)
        assert_close(got, want, scale * TOLERANCE, (values.dtype, values.shape, weights.shape, settings))


@pytest.mark.parametrize("outlier", [30, 1e3, -1e9, 3e37, np.inf, -np.inf, np.nan])
def test_an_outlier_spoils_no_other_result(outlier, instruction_set, seed):
    rng = np.random.default_rng(seed)
    values, weights = draw_job(rng)
    weights[rng.random(weights.shape) < 0.03] = 0
    values.flat[rng.integers(values.size, size=3)] = outlier
    assert_accurate(values, weights, outlier)


@pytest.mark.parametrize("weight", [1e9, np.inf, np.nan])
def test_an_outlying_weight_spoils_no_other_result(weight, instruction_set, seed):
    rng = np.random.default_rng(seed)
    values, weights = draw_job(rng)
    weights.flat[rng.integers(weights.size)] = weight
    assert_accurate(values, weights, weight)


@pytest.mark.parametrize("contrast", [3, 30, 1e3, 1e6])
def test_large_values_under_small_weights(contrast, instruction_set, seed):
    values, weights = map(np.abs, draw_job(np.random.default_rng(seed)))
    values[:, :, ::3, ::3] *= contrast
    weights[:, :, 2, 2] /= contrast
    assert_accurate(values, weights, contrast)


@pytest.mark.parametrize(("of_values", "of_weights"), [(1e-30, 1), (1, 1e-30), (5e37, 1e-9), (1e-9, 5e37)])
def test_the_ends_of_the_range(of_values, of_weights, instruction_set, seed):
    values, weights = draw_job(np.random.default_rng(seed))
    assert_accurate(values * of_values, weights * of_weights, (of_values, of_weights))


@pytest.mark.parametrize("result_type", [None, "int32"])
def test_whole_numbers_give_exact_sums(result_type, instruction_set):
    rng = np.random.default_rng(0)
    values = rng.integers(200, 256, (2, 32, 41, 30), "u1")
    weights = rng.integers(180, 220, (24, 32, 3, 3))
    want = convolved(values, weights, [(1, 1)] * 2)[0]
    np.testing.assert_array_equal(tensorcli.conv(values, weights, pad=1, dtype=result_type), want)


def test_bits_do_not_depend_on_threads(instruction_set):
    values, weights = draw_job(np.random.default_rng(0))
    values[1, 5, 7, 9] = np.nan
    weights = np.tile(weights, (4, 1, 1, 1))
    assert same_bits(*(tensorcli.conv(values, weights, pad=1, threads=threads) for threads in (1, 23)))
