"""Random geometries against a naive oracle and scipy.ndimage."""

from itertools import product

import numpy as np
import pytest
from drawing import draw_type, draw_values, in_some_layout, pick, same_bits
from oracles import assert_close, expected, result_type
from scipy import ndimage

import tensorcli

SIDES = [1, 2, 3, 4, 5, 7, 8, 13, 16, 33, 70, 200]


def draw_sides(rng, rank, max_size):
    while np.prod(shape := tuple(pick(rng, SIDES) for _ in range(rank))) > max_size:
        pass
    return shape


def draw_geometry(rng, lengths):
    """The settings, and for each axis the input position of every window's taps."""
    mode, ceil_mode = pick(rng, [None, None, None, "same", "same-lower", "valid"]), bool(rng.random() < 0.3)
    kernel, stride, dilation, pad, taps = [], [], [], [], []
    for length in lengths:
        while True:
            k = pick(
                rng, [1, 2, 2, 3, 3, 4, 5] + [9, 20, 40] * (len(lengths) == 1 or not any(size > 5 for size in kernel))
            )
            s, d = pick(rng, [1, 1, 2, 2, 3, 4, 6, k]), pick(rng, [1, 1, 1, 2, 3])
            before, after = (0, 0) if mode else (pick(rng, [0, 0, 1, 2, 5]), pick(rng, [0, 0, 1, 3]))
            reach = (k - 1) * d + 1
            if mode in ("same", "same-lower"):
                total = max(0, (int(np.ceil(length / s)) - 1) * s + reach - length)
                before = total // 2 if mode == "same" else (total + 1) // 2
                after = total - before
            if reach <= before + length + after:
                break
        starts = list(range(-before, length + after - reach + 1, s))
        if ceil_mode and not mode and starts[-1] + reach < length + after and starts[-1] + s < length:
            starts.append(starts[-1] + s)
        for values, value in zip((kernel, stride, dilation, pad), (k, s, d, (before, after)), strict=True):
            values.append(value)
        taps.append(np.add.outer(starts, np.arange(k) * d))
    return (
        {"kernel": kernel, "stride": stride, "dilation": dilation, "pad": mode or pad, "ceil_mode": ceil_mode},
        pad,
        taps,
    )


def gather(values, axes, taps, ranges):
    """Each result's taps along a new last axis, zero outside the input, and whether each lies within `ranges`."""
    gathered, inside = [], []
    for tap in product(*(range(positions.shape[1]) for positions in taps)):
        taken, within = values, np.ones((1,) * values.ndim, bool)
        for axis, positions, offset, (low, high) in zip(axes, taps, tap, ranges, strict=True):
            at = positions[:, offset].reshape([-1 if other == axis else 1 for other in range(values.ndim)])
            clipped = np.take(taken, at.ravel(), axis, mode="clip")
            taken = np.where((at >= 0) & (at < values.shape[axis]), clipped, values.dtype.type(0))
            within = within & (at >= low) & (at < high)
        gathered.append(taken)
        inside.append(np.broadcast_to(within, taken.shape))
    return np.stack(gathered, -1), np.stack(inside, -1)


@pytest.mark.parametrize("op", ["max", "min", "avg", "sum", "l2"])
def test_pool_agrees_with_reducing_each_window(op, instruction_set, seed):
    rng = np.random.default_rng([seed, len(op), ord(op[1])])
    reduce_op = "mean" if op == "avg" else op
    for _ in range(70):
        rank = pick(rng, [1, 2, 2, 3, 4, 4, 5])
        values = draw_values(rng, draw_sides(rng, rank, pick(rng, [500, 500, 6000])), draw_type(rng))
        axes = [int(axis) for axis in rng.permutation(rank)[: rng.integers(1, min(rank, 3) + 1)]]
        settings, pad, taps = draw_geometry(rng, [values.shape[axis] for axis in axes])
        count_pad = bool(rng.random() < 0.5)
        padded = count_pad and op == "avg"
        ranges = [
            (-before * padded, values.shape[axis] + after * padded)
            for axis, (before, after) in zip(axes, pad, strict=True)
        ]
        windows, counted = gather(values, axes, taps, ranges)
        rows, counted = windows.reshape(-1, windows.shape[-1]), counted.reshape(-1, windows.shape[-1])
        sizes = counted.sum(axis=1)
        wanted = {
            size: expected(reduce_op, rows[sizes == size][counted[sizes == size]].reshape((sizes == size).sum(), size))
            for size in set(sizes)
        }

        settings |= {
            "axes": axes,
            "count_pad": count_pad,
            "memory": pick(rng, [None, None, max(values.nbytes // 20, 16)]),
        }
        values = in_some_layout(rng, values)
        if any(want is None for want in wanted.values()):
            with pytest.raises(tensorcli.TensorError, match="float64"):
                tensorcli.pool(values, op, **settings)
            continue
        got = tensorcli.pool(values, op, **settings)
        assert (got.shape, got.dtype) == (windows.shape[:-1], result_type(reduce_op, values.dtype))
        for size, want in wanted.items():
            assert_close(got.ravel()[sizes == size], *want, (values.dtype, values.shape, values.strides, settings))


def expected_statistic(op, rows, skip_nan, ddof):
    if op != "median":
        return expected(op, rows, skip_nan, ddof)
    ordered = np.sort(np.c_[rows.astype(np.longdouble), np.full(len(rows), np.nan)])
    numbers = (ordered == ordered).sum(axis=1)
    low, high = (ordered[range(len(rows)), rank] for rank in ((numbers - 1) // 2, numbers // 2))
    with np.errstate(invalid="ignore"):
        medians = np.where(skip_nan | (numbers == rows.shape[1]), (low + high) / 2, np.nan)
    return medians, (abs(low) + abs(high)) * np.finfo("f8").eps


@pytest.mark.parametrize("op", ["median", "std", "var", "count"])
def test_pooled_statistics_leave_out_padding_and_missing_cells(op, instruction_set, seed):
    rng = np.random.default_rng([seed, len(op), ord(op[1])])
    for _ in range(70):
        rank = pick(rng, [1, 2, 2, 3, 4])
        values = draw_values(rng, draw_sides(rng, rank, pick(rng, [500, 500, 4000])), draw_type(rng))
        axes = [int(axis) for axis in rng.permutation(rank)[: rng.integers(1, min(rank, 3) + 1)]]
        settings, _, taps = draw_geometry(rng, [values.shape[axis] for axis in axes])
        windows, inside = gather(values, axes, taps, [(0, values.shape[axis]) for axis in axes])
        skip_nan, ddof, min_valid = bool(rng.random() < 0.5), pick(rng, [0, 1]), pick(rng, [0, 0.6789])
        settings |= {"axes": axes, "skip_nan": skip_nan or None, "ddof": ddof, "min_valid": min_valid}

        memory = pick(rng, [None, None, max(values.nbytes // 20, 16)])
        got = tensorcli.pool(in_some_layout(rng, values), op, memory=memory, **settings)
        assert (got.shape, got.dtype) == (windows.shape[:-1], result_type(op, values.dtype))
        sizes = inside.sum(axis=-1)
        for size in np.unique(sizes):
            rows = windows[sizes == size][inside[sizes == size]].reshape((sizes == size).sum(), size)
            want, error = expected_statistic(op, rows, skip_nan, ddof)
            if op != "count":
                want = np.where((rows == rows).sum(axis=1) < min_valid * size, np.nan, want)
            assert_close(got[sizes == size], want, error, (values.dtype, values.shape, settings))


@pytest.mark.parametrize("op", ["max", "min", "avg", "sum", "l2", "std", "count", "median"])
def test_long_windows_over_wide_planes(op, instruction_set, seed):
    rng = np.random.default_rng([seed, len(op), ord(op[1])])
    reduce_op = "mean" if op == "avg" else op
    for _ in range(4):
        dtype = pick(rng, ["u1", "i2", "f2", "f4", "f8"])
        values = draw_values(rng, (2, rng.integers(30, 130), rng.integers(1030, 1100)), dtype)
        kernel = int(rng.integers(18, 30)), pick(rng, [1, 2, 19, 32])
        stride = pick(rng, [(1, 1), (1, 1), (2, 3)])
        skip_nan = bool(rng.random() < 0.3)
        pad = [(size // 2, size // 3) for size in kernel]
        got = tensorcli.pool(in_some_layout(rng, values), op, kernel, stride=stride, pad=pad, skip_nan=skip_nan or None)
        for _ in range(60):
            place = [pick(rng, [0, length - 1, *rng.integers(length, size=4)]) for length in got.shape]
            starts = [at * step - before for at, step, (before, _) in zip(place[1:], stride, pad, strict=True)]
            spans = [slice(max(start, 0), start + size) for start, size in zip(starts, kernel, strict=True)]
            want = expected_statistic(reduce_op, values[place[0], *spans].reshape(1, -1), skip_nan, 0)
            assert_close(got[*place], *want, (dtype, values.shape, kernel, stride, place))


def box_sums(values, kernel, pad):
    """Over the second and third axes, with zeros for the padding."""
    sums = np.pad(values.astype("f8"), [(0, 0), *pad, (0, 0)])
    for axis, size in enumerate(kernel, 1):
        sums = np.lib.stride_tricks.sliding_window_view(sums, size, axis).sum(-1)
    return sums


@pytest.mark.parametrize("op", ["sum", "avg"])
def test_sums_of_large_boxes_are_accurate_in_every_window(op, instruction_set, seed):
    rng = np.random.default_rng([seed, ord(op[0])])
    for _ in range(30):
        dtype = np.dtype(pick(rng, ["f4", "f4", "f4", "f2", "u1", "i2", "?"]))
        shape = pick(rng, [(2, 150, 37, 1), (1, 45, 2301, 1), (1, 70, 64, 3), (2, 33, 130, 1)])
        values = draw_values(rng, shape, dtype)
        if dtype == "f4":
            values.flat[rng.integers(values.size)] = 1e30
        kernel = pick(rng, [9, 10, 16, 17, 42]), pick(rng, [3, 9, 10, 32, 75])
        pad = [(pick(rng, [0, size // 2, size + 40]), pick(rng, [0, size // 2, size + 40])) for size in kernel]
        if any(length + sum(ends) < size for length, ends, size in zip(shape[1:], pad, kernel, strict=False)):
            continue
        count_pad = bool(rng.random() < 0.3)
        with np.errstate(invalid="ignore"):
            want, scale = (box_sums(size(values.astype("f8")), kernel, pad) for size in (np.positive, np.abs))
            if op == "avg":
                sizes = np.prod(kernel) if count_pad else box_sums(np.ones(shape), kernel, pad)
                want, scale = want / sizes, scale / sizes

        settings = {
            "axes": (1, 2),
            "stride": 1,
            "pad": pad,
            "count_pad": count_pad,
            "memory": pick(rng, [None, "256K"]),
        }
        got = tensorcli.pool(pick(rng, [values, in_some_layout(rng, values)]), op, kernel, **settings)
        assert got.dtype == result_type("mean" if op == "avg" else op, dtype)
        error = scale * 64 * np.finfo("f8").eps
        assert_close(got, want, error, (dtype, shape, kernel, settings))


def arithmetic_type(dtype):
    return np.dtype("f4" if dtype.itemsize <= 2 or dtype.name == "float32" else "f8")


def test_conv_agrees_with_summing_each_window(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        groups, per_group, filters = (
            pick(rng, [1, 1, 2, 3, 19]),
            pick(rng, [1, 1, 2, 3, 8, 33]),
            pick(rng, [1, 1, 2, 5, 8, 17, 70]),
        )
        sides = draw_sides(rng, pick(rng, [1, 2, 2, 3]), max(4000 // (groups * per_group), 8))
        values = draw_values(rng, (pick(rng, [1, 2, 3]), groups * per_group, *sides), draw_type(rng), specials=False)
        settings, _, taps = draw_geometry(rng, sides)
        if settings.pop("ceil_mode") or np.prod(settings["kernel"]) > 100:
            continue
        weights = draw_values(
            rng, (groups * filters, per_group, *settings.pop("kernel")), pick(rng, ["f4", "f2", "i1"]), specials=False
        )
        bias = pick(rng, [None, rng.standard_normal(groups * filters).astype("f4")])
        windows = gather(values.astype("f8"), range(2, values.ndim), taps, [(0, 0)] * len(sides))[0]
        shape = (len(values), groups * filters, *windows.shape[2:-1])
        windows = windows.reshape(len(values), groups, per_group, -1, windows.shape[-1])
        grouped = weights.astype("f8").reshape(groups, filters, per_group, -1)
        offsets = 0 if bias is None else bias.reshape(-1, *[1] * len(sides))
        want, scale = (
            np.einsum("ngcpt,gmct->ngmp", size(windows), size(grouped), optimize=True).reshape(shape) + size(offsets)
            for size in (np.positive, np.abs)
        )

        if channels_last := bool(rng.random() < 0.4):
            values, want, scale = (np.ascontiguousarray(np.moveaxis(array, 1, -1)) for array in (values, want, scale))
        settings |= {
            "groups": groups,
            "channels_last": channels_last,
            "memory": pick(rng, [None, max(values.nbytes // 10, 16)]),
        }
        values = in_some_layout(rng, values)
        got = tensorcli.conv(values, in_some_layout(rng, weights), bias, **settings)
        assert (got.shape, got.dtype) == (want.shape, arithmetic_type(values.dtype))
        assert_close(
            got, want, scale * 64 * np.finfo(got.dtype).eps, (values.dtype, values.shape, weights.shape, settings)
        )


def test_filter_agrees_with_scipy(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        rank = pick(rng, [1, 2, 2, 3, 4])
        values = draw_values(rng, draw_sides(rng, rank, 20_000), draw_type(rng))
        axes = [int(axis) for axis in rng.permutation(rank)[: rng.integers(1, min(rank, 3) + 1)]]
        # SciPy's own reflection goes wrong for a kernel several times longer than its axis.
        kernel = rng.standard_normal(
            [min(pick(rng, [1, 2, 3, 4, 7, 13]), 3 * values.shape[axis]) for axis in axes]
        ).astype("f4")
        kernel[rng.random(kernel.shape) < pick(rng, [0, 0.4])] = 0
        border, flip = pick(rng, ["reflect", "nearest", "wrap", "zero"]), bool(rng.random() < 0.5)
        full = np.moveaxis(kernel.reshape(kernel.shape + (1,) * (rank - len(axes))), range(len(axes)), axes).astype(
            "f8"
        )
        oracle, mode = ndimage.convolve if flip else ndimage.correlate, border.replace("zero", "constant")
        want, scale = (oracle(size(values.astype("f8")), size(full), mode=mode) for size in (np.positive, np.abs))

        values, memory = in_some_layout(rng, values), pick(rng, [None, max(values.nbytes // 30, 16)])
        got = tensorcli.filter(values, kernel, axes=axes, border=border, flip=flip, memory=memory)
        assert (got.shape, got.dtype) == (want.shape, arithmetic_type(values.dtype))
        assert_close(
            got, want, scale * 64 * np.finfo(got.dtype).eps, (values.shape, kernel.shape, axes, border, flip, memory)
        )


@pytest.mark.parametrize(
    "run",
    [
        lambda x, **common: tensorcli.pool(x, "avg", 3, stride=2, pad=1, **common),
        lambda x, **common: tensorcli.pool(x, "max", (3, 5, 5), stride=1, pad="same", **common),
        lambda x, **common: tensorcli.conv(x, x[:, :, :3, :3].repeat(12, 0), pad=1, **common),
        lambda x, **common: tensorcli.conv(x, x[0, :, None, :3, :3], groups=6, stride=2, **common),
        lambda x, **common: tensorcli.filter(x, x[0, 0, :7, :6], **common),
    ],
)
def test_bits_do_not_depend_on_threads_or_blocks(run, instruction_set):
    values = np.random.default_rng(0).standard_normal((2, 6, 170, 301)).astype("f4")
    alone = run(values, threads=1)
    assert same_bits(alone, run(values, threads=5))
    assert same_bits(alone, run(values, memory="16K"))


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i2"])
def test_extremes_of_windows_that_overlap_along_three_axes(instruction_set, seed, dtype):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        values = draw_values(rng, (2, *rng.integers(7, 40, 2), rng.integers(7, 200)), np.dtype(dtype))
        kernel, stride, pad = rng.integers(5, 8, 3), rng.integers(1, 3, 3), rng.integers(0, 9, 3)
        lowest = -np.inf if values.dtype.kind == "f" else np.iinfo(dtype).min
        want = np.pad(values, [(0, 0), *zip(pad, pad, strict=True)], constant_values=lowest)
        for axis in (1, 2, 3):
            windows = np.lib.stride_tricks.sliding_window_view(want, kernel[axis - 1], axis).max(-1)
            want = windows.take(range(0, windows.shape[axis], stride[axis - 1]), axis)
        got = tensorcli.pool(values, "max", kernel, stride=stride, pad=pad, memory=pick(rng, [None, "64K"]))
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("op", ["sum", "avg"])
def test_results_that_bypass_the_cache_are_those_of_small_blocks(op, instruction_set):
    values = np.random.default_rng(0).integers(0, 60000, (5, 901, 1003), "u2")
    settings = {"stride": 1, "pad": 1}
    whole = tensorcli.pool(values, op, (3, 3), memory="1G", **settings)
    assert same_bits(whole, tensorcli.pool(values, op, (3, 3), memory="4M", **settings))
