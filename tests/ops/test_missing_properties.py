"""Random jobs with missing cells and weights, against long double and scipy.ndimage."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from drawing import draw_shape, draw_type, draw_values, in_some_layout, pick
from oracles import EPS, OPS, WIDE, as_groups, assert_close, expected, result_type
from scipy import ndimage

import tensorcli

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHARES = [None, None, 0, 0.25, 0.5, 0.75, 1]


class Marked(NamedTuple):
    """An array with missing cells."""

    # What a call is given.
    data: np.ndarray
    settings: dict
    # In a float type, with NaN for the missing cells.
    values: np.ndarray


def draw_exact_values(rng, shape, dtype, *, specials=True):
    """Integers are small enough for float64."""
    values = np.asarray(draw_values(rng, shape, dtype, specials=specials))
    return np.asarray(values >> 12) if values.dtype.kind in "iu" and values.dtype.itemsize == 8 else values


def marked(rng, values, ways=("mask", "where", "missing", "skip_nan")):
    way = pick(rng, [way for way in ways if way != "skip_nan" or values.dtype.kind == "f"])
    missing = np.asarray(rng.random(values.shape) < pick(rng, [0, 0.02, 0.3, 0.3, 0.9]))
    missing.flat[rng.integers(missing.size)] |= way == "mask"
    data, settings = in_some_layout(rng, values), {}
    if way == "mask":
        data = np.ma.MaskedArray(data, in_some_layout(rng, missing))
    elif way == "where":
        settings = {"where": in_some_layout(rng, np.asarray(~missing))}
    elif way == "missing":
        values = np.where(missing, values.dtype.type(1), values)
        data, settings, missing = in_some_layout(rng, values), {"missing": 1}, values == 1
    else:
        data, settings = in_some_layout(rng, np.where(missing, np.nan, values)), {"skip_nan": True}
    return Marked(data, settings, np.where(missing, np.nan, values.astype(values.dtype if is_float(values) else "f8")))


def is_float(values):
    return values.dtype.kind == "f"


def draw_marked(rng, shape, **settings):
    return marked(rng, draw_exact_values(rng, shape, draw_type(rng), **settings))


def draw_broadcast_shape(rng, shape):
    return pick(rng, [shape, tuple(pick(rng, [1, length]) for length in shape)[rng.integers(len(shape) + 1) :]])


def draw_axes(rng, rank):
    return tuple(axis for axis in range(rank) if rng.random() < 0.6)


def tiny_or_default(rng, values):
    return pick(rng, [None, None, max(values.nbytes // 8, 16)])


def described(*arrays):
    return [(type(each).__name__, each.dtype, each.shape, each.strides) for each in arrays]


def weighted_result(op, x, weights, present):
    """The result for each row, and the absolute error allowed before its final rounding."""

    def total(values):
        return np.where(present, values, 0).sum(axis=1)

    count, mass = present.sum(axis=1), total(weights)
    mean, slack = np.where(mass == 0, np.nan, total(x * weights) / mass), total(abs(x * weights)) * 64 * EPS
    if op == "count":
        return count, 0
    if op == "sum":
        return np.where(count > 0, total(x * weights), np.nan), slack
    if op == "mean":
        return mean, (slack + abs(mean) * total(abs(weights)) * 64 * EPS) / abs(mass)
    centered = x - mean[:, None]
    centered -= (total(centered * weights) / mass)[:, None]
    variance = total(centered**2 * weights) / mass
    error = variance * 1e-11 + (mean * EPS) ** 2
    return (variance, error) if op == "var" else (np.sqrt(variance), np.sqrt(variance + error) - np.sqrt(variance))


def draw_weights(rng, shape, may_be_negative):
    dtype = draw_type(rng)
    lowest = -3 if may_be_negative and dtype.kind in "if" and rng.random() < 0.3 else 0
    if dtype.kind == "f":
        return np.asarray(rng.uniform(lowest, 9, shape) * (rng.random(shape) < pick(rng, [1, 0.5]))).astype(dtype)
    return np.asarray(rng.integers(lowest, pick(rng, [2, 100]), shape)).astype(dtype)


@pytest.mark.parametrize("ops", ["sum", "mean", "var", "std", "sum,count", "count,std,sum,mean"])
def test_weighted_reductions(ops, instruction_set, seed):
    rng = np.random.default_rng([seed, *ops.encode()])
    ops = ops.split(",")
    for _ in range(35):
        shape = draw_shape(rng, pick(rng, [0, 1, 2, 2, 3, 4]), pick(rng, [300, 3000, 3000, 40_000]))
        values, axes = draw_exact_values(rng, shape, draw_type(rng), specials=False), draw_axes(rng, len(shape))
        factors = draw_weights(rng, draw_broadcast_shape(rng, shape), {"var", "std"}.isdisjoint(ops))
        data, weights = (Marked(in_some_layout(rng, each), {}, each) for each in (values, factors))
        marks_data, marks_weights = rng.random(2) < 0.4
        data = marked(rng, values) if marks_data else data
        weights = marked(rng, factors, ["mask"]) if marks_weights else weights
        x, w = (as_groups(np.broadcast_to(each.values, shape), axes) for each in (data, weights))
        present, min_valid = ~np.isnan(x) & ~np.isnan(w), pick(rng, SHARES)
        settings = {**data.settings, "min_valid": min_valid, "memory": tiny_or_default(rng, values)}
        context = (ops, described(data.data, weights.data), axes, [*settings], min_valid)

        is_exact = not (is_float(x) or is_float(w)) and set(ops) <= {"sum", "count"}
        if is_exact:
            totals = (x.astype(object) * w.astype(object)).sum(axis=1)
            exact_type = np.dtype("u8" if x.dtype.kind == "u" and w.dtype.kind != "i" else "i8")
            if not all(np.iinfo(exact_type).min <= total <= np.iinfo(exact_type).max for total in totals):
                with pytest.raises(tensorcli.TensorError, match="float64"):
                    tensorcli.reduce(data.data, ops, axes, weights=weights.data, noop_with_empty_axes=True, **settings)
                continue
        results = tensorcli.reduce(data.data, ops, axes, weights=weights.data, noop_with_empty_axes=True, **settings)
        for op, got in zip(ops, results if len(ops) > 1 else [results], strict=True):
            want, error = weighted_result(op, x.astype(WIDE), w.astype(WIDE), present)
            dtype = result_type("mean", values.dtype)
            if op == "count":
                dtype = "i8"
            elif is_exact:
                want, dtype = totals.astype(exact_type), exact_type
            else:
                want = np.where(present.mean(axis=1) < (min_valid or 0), np.nan, want)
            assert (got.dtype, got.shape) == (dtype, tuple(np.delete(shape, axes))), (op, context)
            assert_close(got, want, error, (op, context))


@pytest.mark.parametrize("op", ["var", "std"])
def test_a_negative_weight_is_refused_unless_its_cell_is_missing(op, instruction_set):
    values, weights = np.arange(1000.0), np.r_[np.ones(999), -1]
    with pytest.raises(tensorcli.TensorError, match="negative"):
        tensorcli.reduce(values, op, weights=weights)
    assert tensorcli.reduce(values, op, weights=weights, missing=999) == pytest.approx(getattr(np, op)(values[:-1]))


def test_reductions_with_too_few_cells_are_missing(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for op in OPS * 8:
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3]), pick(rng, [300, 5000]))
        data, axes, min_valid = draw_marked(rng, shape), draw_axes(rng, len(shape)), pick(rng, SHARES)
        groups = as_groups(data.values, axes)
        want, error = expected(op, groups, skip_nan=True)
        dtype = result_type(op, groups.dtype)
        if min_valid is not None and op != "count":
            dtype = "f8" if op in ("all", "any") else dtype
            want = np.where((groups == groups).mean(axis=1) < min_valid, -1 if op.startswith("arg") else np.nan, want)

        settings = {**data.settings, "min_valid": min_valid, "memory": tiny_or_default(rng, data.values)}
        got = tensorcli.reduce(data.data, op, axes, noop_with_empty_axes=True, **settings)
        context = (op, described(data.data), axes, [*settings], min_valid)
        assert got.dtype == dtype, context
        assert_close(got, want, error, context)


@pytest.mark.parametrize(("present", "size", "min_valid"), [(3, 10, 0.3), (7, 100, 0.07), (55, 100, 0.55)])
def test_exactly_the_minimum_share_is_enough(present, size, min_valid):
    for count, want in (present, 1), (present - 1, np.nan):
        data = np.ma.MaskedArray(np.ones(size), np.arange(size) >= count)
        results = [
            tensorcli.reduce(data, "mean", min_valid=min_valid),
            tensorcli.reduce(data, "mean", weights=np.ones(size), min_valid=min_valid),
            tensorcli.cosine(data, data, min_valid=min_valid),
            tensorcli.pool(np.ma.concatenate([data, data]), "avg", size, min_valid=min_valid)[0],
            tensorcli.filter(np.roll(data, size // 2), np.ones(size) / size, min_valid=min_valid)[size // 2],
        ]
        np.testing.assert_allclose(results, want)


def draw_window(rng, length, ceil_mode):
    """The settings along one axis, and the input position of every window's taps."""
    while True:
        kernel, stride, dilation = pick(rng, [1, 2, 2, 3, 4, 5]), pick(rng, [1, 1, 2, 3]), pick(rng, [1, 1, 2, 3])
        before, after = pick(rng, [0, 0, 1, 3]), pick(rng, [0, 0, 1, 2])
        if (reach := (kernel - 1) * dilation + 1) <= before + length + after:
            break
    starts = list(range(-before, length + after - reach + 1, stride))
    if ceil_mode and starts[-1] + reach < length + after and starts[-1] + stride < length:
        starts.append(starts[-1] + stride)
    return kernel, stride, dilation, (before, after), np.add.outer(starts, np.arange(kernel) * dilation)


def windows_of(values, axes, pads, taps, padding, beyond):
    """Each result's taps along a new last axis. In ceil mode a window can run `beyond` the padding."""
    for axis, pad in zip(axes, pads, strict=True):
        widths = [pad if other == axis else (0, 0) for other in range(values.ndim)]
        values = np.pad(values, widths, constant_values=padding)
    values = np.pad(values, [(0, 3 * (axis in axes)) for axis in range(values.ndim)], constant_values=beyond)
    gathered = []
    for tap in product(*(positions.T for positions in taps)):
        taken = values
        for axis, (before, _), positions in zip(axes, pads, tap, strict=True):
            taken = taken.take(positions + before, axis)
        gathered.append(taken)
    return np.stack(gathered, -1)


@pytest.mark.parametrize("op", ["max", "min", "avg", "sum", "l2"])
def test_pool_leaves_missing_cells_out(op, instruction_set, seed):
    rng = np.random.default_rng([seed, *op.encode()])
    reduce_op = "mean" if op == "avg" else op
    for _ in range(35):
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3, 4]), pick(rng, [300, 1500]))
        data, min_valid = draw_marked(rng, shape), pick(rng, SHARES)
        axes = [int(axis) for axis in rng.permutation(len(shape))[: pick(rng, [1, 2, 2, 3])]]
        ceil_mode, count_pad = bool(rng.random() < 0.4), bool(rng.random() < 0.5)
        kernel, stride, dilation, pad, taps = zip(*(draw_window(rng, shape[at], ceil_mode) for at in axes), strict=True)
        # Padding that counts is zeros that are present. Other padding is no part of a window.
        counts_padding = count_pad and op == "avg"
        windows = windows_of(data.values, axes, pad, taps, 0 if counts_padding else np.nan, np.nan)
        sizes = windows_of(np.ones(shape, bool), axes, pad, taps, counts_padding, False).sum(-1).ravel()
        rows = windows.reshape(-1, windows.shape[-1])
        want, error = expected(reduce_op, rows, skip_nan=True)
        want = np.where((rows == rows).sum(axis=1) < sizes * (min_valid or 0), np.nan, want)

        settings = {"stride": stride, "dilation": dilation, "pad": pad, "axes": axes, "min_valid": min_valid}
        settings |= {"ceil_mode": ceil_mode, "count_pad": count_pad, "memory": tiny_or_default(rng, data.values)}
        got = tensorcli.pool(data.data, op, kernel, **settings, **data.settings)
        context = (described(data.data), kernel, settings, [*data.settings])
        assert (got.shape, got.dtype) == (windows.shape[:-1], result_type(reduce_op, rows.dtype)), context
        assert_close(got, want, error, context)


def test_cosine_leaves_missing_cells_out_of_both_vectors(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(120):
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3]), pick(rng, [300, 3000, 30_000]))
        a = marked(rng, draw_exact_values(rng, shape, draw_type(rng)), ["mask", "where"])
        other = draw_exact_values(rng, draw_broadcast_shape(rng, shape), draw_type(rng))
        b = pick(rng, [Marked(in_some_layout(rng, other), {}, other), marked(rng, other, ["mask"])])
        axis, min_valid = int(rng.integers(len(shape))), pick(rng, SHARES)
        x, y = np.broadcast_arrays(a.values.astype(WIDE), b.values.astype(WIDE))
        # A NaN in an array that has no missing cells is not one.
        present = ~np.isnan(x) & ~(np.isnan(y) & np.ma.isMaskedArray(b.data))
        x, y = np.where(present, x, 0), np.where(present, y, 0)
        norms = (x * x).sum(axis) * (y * y).sum(axis)
        want = np.where(norms == 0, 0, (x * y).sum(axis) / np.sqrt(norms))
        want = np.where(present.any(axis) & (present.mean(axis) >= (min_valid or 0)), want, np.nan)

        settings = {**a.settings, "min_valid": min_valid, "memory": tiny_or_default(rng, a.values)}
        got = tensorcli.cosine(a.data, b.data, axis, **settings)
        context = (described(a.data, b.data), axis, [*settings], min_valid)
        assert (got.shape, got.dtype) == (want.shape, result_type("mean", np.result_type(a.values, b.values))), context
        assert_close(got, want, 1e-14 if got.dtype == "f8" else 1e-11, context)


def test_contrast_leaves_missing_cells_out_of_the_means(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(80):
        shape = draw_shape(rng, pick(rng, [3, 4, 4]), pick(rng, [1000, 20_000]))
        data, factor = draw_marked(rng, shape), pick(rng, [0.0, 1, 1.5, -3.25])
        channel_axis, per_image = int(rng.integers(len(shape))), bool(rng.random() < 0.5)
        others = [axis for axis in range(len(shape)) if axis != channel_axis]
        wide = data.values.astype(WIDE)
        mean = np.nanmean(wide, tuple(others[-2:] if per_image else others), keepdims=True)
        want = wide if factor == 1 else (wide - mean) * factor + mean

        settings = {"channel_axis": channel_axis, "per_image": per_image, "memory": tiny_or_default(rng, data.values)}
        got = tensorcli.contrast(data.data, factor, **settings, **data.settings)
        context = (described(data.data), factor, settings, [*data.settings])
        assert (got.shape, got.dtype) == (shape, data.values.dtype), context
        assert_close(got, want, np.max(abs(wide), initial=0, where=np.isfinite(wide)) * 32 * EPS, context)


@pytest.mark.parametrize("border", ["reflect", "nearest", "zero"])
def test_filter_shares_out_the_weight_of_missing_cells(border, instruction_set, seed):
    rng = np.random.default_rng([seed, *border.encode()])
    for _ in range(25):
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3]), pick(rng, [300, 4000]))
        data, flip, min_valid = draw_marked(rng, shape), bool(rng.random() < 0.5), pick(rng, SHARES)
        axes = [int(axis) for axis in rng.permutation(len(shape))[: pick(rng, [1, 2, 2, 3])]]
        # SciPy's own reflection goes wrong for a kernel several times longer than its axis.
        sizes = [min(pick(rng, [1, 2, 3, 4, 7]), 3 * shape[axis]) for axis in axes]
        # The weights are whole numbers, so that no share is just a rounding error from the minimum.
        kernel = rng.integers(pick(rng, [0, 0, 1, 1, -2]), 6, sizes).astype(pick(rng, ["f4", "f8", "i2"]))
        full = np.moveaxis(kernel.reshape(sizes + [1] * (len(shape) - len(axes))), range(len(axes)), axes).astype("f8")

        def filtered(values, weights=full, outside=0, flip=flip):
            oracle = ndimage.convolve if flip else ndimage.correlate
            return oracle(values.astype("f8"), weights, mode=border.replace("zero", "constant"), cval=outside)

        missing = np.isnan(data.values)
        filled = np.where(missing, 0, data.values)
        want, scale = filtered(data.values), filtered(abs(filled), abs(full))
        if kernel.min() >= 0 and kernel.any():
            share = filtered(~missing, outside=1) / full.sum()
            want = np.where(missing | (share < (min_valid or 0)), np.nan, filtered(filled) / share)
            scale /= share

        settings = {"axes": axes, "flip": flip, "min_valid": min_valid, "memory": tiny_or_default(rng, data.values)}
        got = tensorcli.filter(data.data, kernel, border=border, **settings, **data.settings)
        context = (described(data.data), kernel.tolist(), settings, [*data.settings])
        assert (got.shape, got.dtype) == (shape, result_type("mean", data.values.dtype)), context
        assert_close(got, want, scale * 64 * np.finfo(got.dtype).eps, context)


@pytest.mark.parametrize(("dtype", "weight"), [("f4", 2e38), ("f4", 1e39), ("f4", 1e-50), ("f8", 1e308)])
def test_filter_refuses_to_share_out_a_weight_beyond_its_range(dtype, weight):
    with pytest.raises(tensorcli.TensorError, match="scale the kernel"):
        tensorcli.filter(np.array([0, 1, 0], dtype), np.full(3, weight), missing=1)


@pytest.mark.parametrize("op", ["sum", "mean", "std"])
def test_a_plain_nan_spreads_beside_missing_weights(op):
    weights = np.ma.MaskedArray([1.0, 2, 3, 4], [False, True, False, False])
    assert np.isnan(tensorcli.reduce(np.array([1, 2, np.nan, 4]), op, weights=weights))
    assert np.isfinite(tensorcli.reduce(np.array([1, np.nan, 3, 4]), op, weights=weights))
