"""Gaussians, medians and large kernels against SciPy and NumPy, with missing cells and at every border."""

import numpy as np
import pytest
from drawing import TYPES, draw_type, draw_values, in_some_layout, pick, same_bits
from numpy.lib.stride_tricks import sliding_window_view
from oracles import assert_close
from scipy import ndimage

import tensorcli

SIDES = [1, 2, 3, 5, 8, 13, 33, 70, 200, 900]
# Each border with the name that numpy.pad has for it.
PADDINGS = {"reflect": "symmetric", "nearest": "edge", "wrap": "wrap", "zero": "constant"}


def draw_job(rng, max_size, dtype=None, specials=True):
    """Values, some of their axes, and a border."""
    rank = pick(rng, [1, 2, 2, 3, 3, 4])
    while np.prod(shape := tuple(pick(rng, SIDES) for _ in range(rank))) > max_size:
        pass
    axes = [int(axis) for axis in rng.permutation(rank)[: rng.integers(1, min(rank, 3) + 1)]]
    return draw_values(rng, shape, dtype or draw_type(rng), specials=specials), axes, pick(rng, list(PADDINGS))


def draw_memory(rng, values, taps):
    """Sometimes so little that there are dozens of tiles."""
    return pick(rng, [None, values.nbytes // 10 + 16 * taps * values.itemsize])


def windows_of(values, axes, sizes, border):
    """Each cell's window, along new last axes. SciPy's own reflection goes wrong for one much longer than its axis."""
    widths = [(0, 0)] * values.ndim
    for axis, size in zip(axes, sizes, strict=True):
        widths[axis] = size // 2, (size - 1) // 2
    return sliding_window_view(np.pad(values, widths, PADDINGS[border]), sizes, axes)


def arithmetic_type(dtype):
    return np.dtype("f4" if dtype.itemsize <= 2 or dtype.name == "float32" else "f8")


def smoothed(values, axes, sigmas, border, beyond=0.0):
    mode = border.replace("zero", "constant")
    return ndimage.gaussian_filter(values.astype("f8"), sigmas, mode=mode, cval=beyond, axes=axes)


def test_gaussian_agrees_with_scipy(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(120):
        values, axes, border = draw_job(rng, 30_000)
        sigmas = [pick(rng, [0, 0.1, 0.3, 1, 1.5, 2.2, 6, 40 // len(axes)]) for _ in axes]
        want, scale = (smoothed(size(values.astype("f8")), axes, sigmas, border) for size in (np.positive, np.abs))

        memory = draw_memory(rng, values, np.prod(np.multiply(sigmas, 8) + 1, dtype=int))
        got = tensorcli.filter(in_some_layout(rng, values), gaussian=sigmas, axes=axes, border=border, memory=memory)
        assert (got.shape, got.dtype) == (want.shape, arithmetic_type(values.dtype))
        assert_close(got, want, scale * 32 * np.finfo(got.dtype).eps, (values.shape, axes, sigmas, border, memory))


def test_gaussian_shares_the_weight_of_missing_cells(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        values, axes, border = draw_job(rng, 10_000, pick(rng, ["f4", "f8"]), specials=False)
        sigmas = [pick(rng, [0, 0.7, 2, 5]) for _ in axes]
        is_present = rng.random(values.shape) < pick(rng, [0.3, 0.99])
        min_valid = pick(rng, [0, 0.4321])
        share = smoothed(is_present, axes, sigmas, border, beyond=1.0)
        with np.errstate(invalid="ignore"):
            want, scale = (smoothed(each * is_present, axes, sigmas, border) / share for each in (values, abs(values)))
        want[~is_present | (share < min_valid)] = np.nan

        settings = {"axes": axes, "border": border, "min_valid": min_valid}
        memory = draw_memory(rng, values, 8 * np.prod(np.multiply(sigmas, 8) + 1, dtype=int))
        got = tensorcli.filter(np.ma.masked_array(values, ~is_present), gaussian=sigmas, memory=memory, **settings)
        is_clear = abs(share - min_valid) > 1e-4
        error = scale[is_clear] * 64 * np.finfo(got.dtype).eps
        assert_close(np.ma.filled(got, np.nan)[is_clear], want[is_clear], error, (values.shape, sigmas, settings))


def middle_elements(values, axes, sizes, border, skip_nan=False, min_valid=0):
    ordered = np.sort(windows_of(values, axes, sizes, border).reshape(*values.shape, -1))
    numbers = (ordered == ordered).sum(-1)
    middles = np.take_along_axis(ordered, numbers[..., None] // 2, -1)[..., 0]
    if values.dtype.kind == "f":
        taps = ordered.shape[-1]
        middles[np.isnan(values) | (numbers < (min_valid * taps if skip_nan else taps))] = np.nan
    return middles


def draw_sizes(rng, count):
    """Those of the networks come up often, and so do some large enough to be ranked."""
    if rng.random() < 0.5:
        return [pick(rng, [[3, 5, 7, 9], [3, 5, 7], [3]][count - 1])] * count
    return [pick(rng, [1, 2, 3, 4, 6, [500, 31, 9][count - 1], [301, 24, 8][count - 1]]) for _ in range(count)]


@pytest.mark.parametrize("skip_nan", [False, True])
def test_median_is_the_middle_element_of_each_window(skip_nan, instruction_set, seed):
    rng = np.random.default_rng([seed, skip_nan])
    for _ in range(150):
        values, axes, border = draw_job(rng, 12_000, pick(rng, ["f2", "f4", "f8"]) if skip_nan else None)
        sizes = draw_sizes(rng, len(axes))
        min_valid = pick(rng, [0, 0.6789])
        want = middle_elements(values, axes, sizes, border, skip_nan, min_valid)

        settings = {"axes": axes, "border": border, "memory": draw_memory(rng, values, np.prod(sizes))}
        values = in_some_layout(rng, values)
        got = tensorcli.filter(values, median=sizes, skip_nan=skip_nan or None, min_valid=min_valid, **settings)
        np.testing.assert_array_equal(got, want, str((values.shape, values.strides, sizes, settings)), strict=True)


@pytest.mark.parametrize("dtype", [dtype for dtype in TYPES if dtype != "f2"], ids=str)
def test_median_of_long_rows_agrees_with_scipy(dtype, instruction_set, seed):
    rng = np.random.default_rng(seed)
    for size in 3, 5, 7, (1, 5), (3, 1), (2, 4), (19, 22):
        values = draw_values(rng, (rng.integers(20, 30), rng.integers(800, 900)), dtype, specials=False)
        if dtype.kind in "iu" and dtype.itemsize == 8:
            # SciPy takes these through float64.
            values >>= 12
        border = pick(rng, list(PADDINGS))
        want = ndimage.median_filter(values, size, mode=border.replace("zero", "constant"))
        np.testing.assert_array_equal(tensorcli.filter(values, median=size, border=border), want, strict=True)


@pytest.mark.parametrize("width", [4000, 4001])
def test_medians_that_bypass_the_cache_are_those_of_small_blocks(width, instruction_set):
    values = np.random.default_rng(0).integers(0, 60000, (2200, width), "u2")
    assert same_bits(tensorcli.filter(values, median=3), tensorcli.filter(values, median=3, memory="1M"))


def test_medians_of_windows_too_deep_for_strips():
    values = np.random.default_rng(0).integers(0, 60000, 70_020, "u2")
    windows = sliding_window_view(np.pad(values, (35_000, 34_999), "wrap"), 70_000)[::9000]
    filtered = tensorcli.filter(values, median=70_000, border="wrap")
    np.testing.assert_array_equal(filtered[::9000], np.sort(windows)[:, 35_000])
    pooled = tensorcli.pool(values, "median", 70_000, stride=7)
    np.testing.assert_array_equal(pooled, np.median(sliding_window_view(values, 70_000)[::7], 1))


def correlated(values, kernel, axes, border):
    """The sums, and those of the products' magnitudes. A NaN under a zero weight is left out."""
    windows = windows_of(values.astype("f8"), axes, kernel.shape, border)
    sums, magnitudes = np.zeros(values.shape, np.longdouble), np.zeros(values.shape)
    for tap in zip(*np.nonzero(kernel), strict=True):
        products = windows[(..., *tap)] * kernel[tap]
        sums += products
        magnitudes += abs(products)
    return sums, magnitudes


LARGE_KERNELS = [
    ((150, 170), (31, 32), (0, 1)),
    ((9000,), (1500,), (0,)),
    ((700, 20), (900,), (0,)),
    ((90, 80, 3), (33, 29), (0, 1)),
    ((2, 30, 31, 32), (11, 10, 12), (3, 1, 2)),
]


@pytest.mark.parametrize(("shape", "sizes", "axes"), LARGE_KERNELS)
def test_large_kernels_are_accurate_in_every_window(shape, sizes, axes, instruction_set, seed):
    rng = np.random.default_rng([seed, *shape])
    for outlier in None, None, pick(rng, [4e9, -1e30]), pick(rng, [np.nan, np.inf]), "zeros":
        values = draw_values(rng, shape, draw_type(rng) if outlier is None else pick(rng, ["f4", "f8"]), specials=False)
        if outlier == "zeros":
            values[: shape[0] // 2] = 0
        elif outlier:
            values.flat[rng.integers(values.size)] = outlier
        kernel = (rng.standard_normal(sizes) + pick(rng, [0, 9])).astype("f4")
        kernel[rng.random(sizes) < 0.1] = 0
        border = pick(rng, list(PADDINGS))
        with np.errstate(invalid="ignore"):
            want, scale = correlated(values, kernel, axes, border)

        got = tensorcli.filter(in_some_layout(rng, values), kernel, axes=axes, border=border)
        assert_close(got, want, scale * 32 * np.finfo(got.dtype).eps, (values.dtype, outlier, border))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_large_kernels_are_accurate_where_products_cancel(dtype, instruction_set, seed):
    rng = np.random.default_rng(seed)
    kernel = rng.standard_normal((33, 34))
    kernel -= kernel.mean()
    for faint in 1, 0, 1e-20:
        values = np.full((150, 170), 0.7, dtype)
        values[70:120, 90:140] *= faint
        want, scale = correlated(values, kernel, (0, 1), "reflect")
        assert_close(tensorcli.filter(values, kernel), want, scale * 32 * np.finfo(dtype).eps, faint)


@pytest.mark.parametrize(("dtype", "result_type"), [("u1", None), ("i4", None), ("f8", None), ("i2", "int64")])
def test_large_kernels_of_whole_numbers_give_exact_sums(dtype, result_type, instruction_set):
    rng = np.random.default_rng(0)
    values = (rng.integers(0, 100, (160, 150)) * (rng.random((160, 150)) < 0.002)).astype(dtype)
    kernel = rng.integers(-9, 10, (35, 35))
    want = correlated(values, kernel, (0, 1), "reflect")[0]
    np.testing.assert_array_equal(tensorcli.filter(values, kernel, dtype=result_type), want)


@pytest.mark.parametrize(
    "settings",
    [
        {"gaussian": 1.5},
        {"gaussian": (1, 40, 9), "border": "wrap"},
        {"median": 3},
        {"median": (2, 3, 4), "skip_nan": True},
        {"median": 25},
        {"kernel": np.sin(np.arange(1600.0)).reshape(40, 40)},
    ],
)
def test_bits_do_not_depend_on_threads(settings, instruction_set):
    values = np.random.default_rng(0).standard_normal((3, 270, 301)).astype("f4").round(1)
    values[1, 5, 7] = np.nan
    assert same_bits(tensorcli.filter(values, threads=1, **settings), tensorcli.filter(values, threads=5, **settings))
