"""Random contrast, cosine and compare jobs against long-double oracles."""

import numpy as np
import pytest
from drawing import draw_shape, draw_type, draw_values, in_some_layout, pick, same_bits, tiny_or_default
from oracles import EPS, WIDE, assert_close, result_type, wide_cosine

import tensorcli

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_contrast(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        shape = draw_shape(rng, pick(rng, [3, 4, 4, 5]), pick(rng, [2000, 60_000]))
        values, channel_axis, per_image = (
            draw_values(rng, shape, draw_type(rng)),
            int(rng.integers(len(shape))),
            rng.random() < 0.5,
        )
        factor_shape = [pick(rng, [1, length]) for length in shape][rng.integers(len(shape)) :]
        factor = pick(rng, [0.0, 1.5, -3.25, rng.uniform(-1, 3, factor_shape).astype(pick(rng, ["f4", "f8", "i2"]))])
        others = [axis for axis in range(len(shape)) if axis != channel_axis]
        wide = values.astype(WIDE)
        mean = wide.mean(tuple(others[-2:] if per_image else others), keepdims=True)
        want = np.where(factor == 1, wide, (wide - mean) * factor + mean)
        error = np.nanmax(np.abs(wide), initial=0, where=np.isfinite(wide)) * 32 * EPS

        values = in_some_layout(rng, values)
        settings = {"channel_axis": channel_axis, "per_image": per_image, "memory": tiny_or_default(rng, values)}
        got = tensorcli.contrast(values, factor, **settings)
        assert (got.shape, got.dtype.name) == (shape, values.dtype.name)
        if got.dtype.kind == "f":
            assert_close(got, want, error, (values.dtype, shape, settings))
        else:
            low, high = (0, 1) if got.dtype == bool else (np.iinfo(got.dtype).min, np.iinfo(got.dtype).max)
            assert np.abs(got - np.clip(want, WIDE(low), WIDE(high))).max() <= 0.5 + error
        np.testing.assert_array_equal(tensorcli.contrast(values, 1, **settings), values)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_contrast_of_bytes_rounds_as_the_formula_does(instruction_set, seed, dtype):
    rng = np.random.default_rng(seed)
    limits = np.iinfo(dtype)
    for _ in range(60):
        channels = pick(rng, [1, 3, 4, 71])
        values = rng.integers(limits.min, limits.max, (1, 1 << 12, channels), dtype, endpoint=True)
        values = np.tile(values, (int(rng.integers(1, 6)), 1, 1))
        mean = values.mean((0, 1))
        # These factors put one level of each channel on a tie, or just beside it.
        level = np.floor(mean) + rng.integers(20, 100, channels)
        tie = rng.integers(limits.min, limits.max, channels) + 0.5 + pick(rng, [0, 1e-9, -1e-6, 1e-5, -1e-4])
        factor = pick(rng, [(tie - mean) / (level - mean), rng.uniform(-9, 9), 1.5])
        want = np.rint((values - mean) * factor + mean).clip(limits.min, limits.max)
        np.testing.assert_array_equal(tensorcli.contrast(values, factor, channel_axis=2), want)


@pytest.mark.parametrize("per_image", [False, True])
def test_contrast_larger_than_the_caches(per_image):
    image = np.random.default_rng(0).integers(256, size=(509, 523, 3)).astype("f4")
    gains = np.arange(1, 18, dtype="f4").reshape(-1, 1, 1, 1)
    values = image * gains
    mean = values.mean((1, 2) if per_image else (0, 1, 2), dtype="f8", keepdims=True)
    want = ((values - mean) * 1.5 + mean).astype("f4")
    assert np.abs(tensorcli.contrast(values, 1.5, per_image=per_image) - want).max() < 1e-3


def test_cosine(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3, 4]), pick(rng, [2000, 90_000]))
        other = pick(rng, [shape, shape, [pick(rng, [1, length]) for length in shape][rng.integers(len(shape)) :]])
        a = draw_values(rng, shape, draw_type(rng))
        b = draw_values(rng, other, pick(rng, [a.dtype, a.dtype, draw_type(rng)]))
        if a.dtype == b.dtype == "f8":
            a, b = (
                np.ldexp(array, rng.choice([-1000, -500, 0, 500, 1000], array.shape[:1] + (1,) * (array.ndim - 1)))
                for array in (a, b)
            )
        a, b = pick(rng, [(a, b), (b, a)])
        axis, eps = int(rng.integers(len(shape))), pick(rng, [0, 0, 1e-8])
        got = tensorcli.cosine(
            in_some_layout(rng, a),
            in_some_layout(rng, b),
            axis,
            eps=eps,
            memory=tiny_or_default(rng, max(a, b, key=np.size)),
        )
        assert got.dtype == result_type("mean", np.result_type(a, b))
        assert not (abs(got) > 1).any()
        assert_close(
            got,
            wide_cosine(a, b, axis, eps),
            1e-14 if got.dtype == "f8" else 1e-11,
            (a.dtype, b.dtype, a.shape, b.shape, axis, eps),
        )


def test_compare(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        a = draw_values(rng, draw_shape(rng, pick(rng, [0, 1, 2, 3]), 50_000), draw_type(rng))
        b = a.astype(pick(rng, [a.dtype, draw_type(rng)]))
        changed = np.asarray(rng.random(a.shape) < pick(rng, [0, 1e-4, 0.01, 0.5]))
        b[changed] = draw_values(rng, a.shape, b.dtype)[changed]
        rtol, atol = pick(rng, [0, 0, 0.25]), pick(rng, [0, 0, 0.75])
        x, y = a.astype(WIDE).ravel(), b.astype(WIDE).ravel()
        same = (x == y) | (np.isnan(x) & np.isnan(y))
        errors = np.where(same, 0, abs(x - y))

        stored = in_some_layout(rng, a), in_some_layout(rng, b)
        [got] = tensorcli.compare(*stored, rtol=rtol, atol=atol, memory=tiny_or_default(rng, a))
        fails = ~(same | (np.isfinite(errors) & (errors <= atol + rtol * abs(y))))
        assert (got.mismatches, got.a_nan_count, got.b_nan_count) == (fails.sum(), np.isnan(x).sum(), np.isnan(y).sum())
        assert got.matching == (a.size - fails.sum()) / a.size
        assert_close(got.max_error, errors.max(), 0)
        assert_close(got.rmse, rmse := np.sqrt((errors**2).mean()), rmse * 1e-13)
        if same.all():
            assert (got.worst_index, got.cosine) == (None, 1)
            continue
        worst = np.ravel_multi_index(got.worst_index, a.shape)
        assert fails[worst] == fails.any()
        assert_close(float(errors[worst]), errors[fails].max() if fails.any() else errors.max(), 0)
        finite = ~same | np.isfinite(x)
        assert_close(got.cosine, wide_cosine(x[finite], y[finite], 0), 1e-13)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("i1", 20), ("f2", 1), ("f4", 1e-30), ("f8", 1), ("f8", 1e-200), ("f8", 1e200), ("i8", 1e17)]
)
@pytest.mark.parametrize("place", [0, 2047, 40_000, 100_002])
def test_one_difference_among_equal_values(instruction_set, dtype, scale, place):
    a = (np.random.default_rng(0).standard_normal(100_003) * scale).astype(dtype)
    a[10_000:20_000] = 0
    b = a.copy()
    b[place] = 6 * scale
    x, y = a.astype(WIDE), b.astype(WIDE)
    [got] = tensorcli.compare(a, b)
    assert (got.mismatches, got.worst_index) == (1, (place,))
    assert_close(got.max_error, abs(x - y).max(), 0)
    assert_close(got.cosine, wide_cosine(x, y, 0), 1e-15)


def test_bits_do_not_depend_on_threads(instruction_set):
    a, b = np.random.default_rng(0).standard_normal((2, 9, 300, 101, 3))
    for run in (
        lambda threads: tensorcli.contrast(a, 1.7, threads=threads),
        lambda threads: tensorcli.cosine(a, b, threads=threads),
        lambda threads: tensorcli.cosine(a.ravel(), b.ravel(), threads=threads),
        lambda threads: tensorcli.nearest(a.reshape(-1, 27)[:40], b.reshape(-1, 27), threads=threads).scores,
    ):
        assert same_bits(run(1), run(6))
