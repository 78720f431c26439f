"""`cosine --center` against a long-double oracle."""

import numpy as np
import pytest
from drawing import draw_shape, draw_type, draw_values, in_some_layout, pick, same_bits
from oracles import WIDE, assert_close, result_type

import tensorcli

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# Rows, short rows, columns, a few deep columns, and one long vector.
SHAPES = [((37, 1500), 1), ((3000, 3), 1), ((700, 90), 0), ((9000, 3), 0), ((70_000,), 0)]


def wide_correlation(a, b, axis, eps=0, is_kept=True):
    a, b, is_kept = np.broadcast_arrays(a.astype(WIDE), b.astype(WIDE), is_kept)

    def deviations(values):
        # Subtracting one of the values first is exact where they lie close together.
        values = values - np.take_along_axis(values, is_kept.argmax(axis, keepdims=True), axis)
        values = np.where(is_kept, values, 0)
        return np.where(is_kept, values - values.sum(axis, keepdims=True) / is_kept.sum(axis, keepdims=True), 0)

    a, b = deviations(a), deviations(b)
    norms = (a * a).sum(axis) * (b * b).sum(axis)
    correlation = np.where(norms == 0, 0, (a * b).sum(axis) / np.sqrt(norms + eps))
    return np.where(is_kept.any(axis), correlation, np.nan)


def test_random_jobs(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(250):
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3, 4]), pick(rng, [2000, 60_000]))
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
        memory = pick(rng, [None, max(a.nbytes // 25, b.nbytes // 25, 2048)])
        got = tensorcli.cosine(
            in_some_layout(rng, a), in_some_layout(rng, b), axis, center=True, eps=eps, memory=memory
        )
        common = np.result_type(a, b)
        assert got.dtype == result_type("mean", common)
        assert not (abs(got) > 1).any()
        want = wide_correlation(a.astype(common), b.astype(common), axis, eps)
        assert_close(got, want, 1e-13 if got.dtype == "f8" else 1e-9, (a.dtype, b.dtype, a.shape, b.shape, axis, eps))


@pytest.mark.parametrize(
    ("dtype", "center"), [("f8", 1e9), ("f8", 4e15), ("f4", 1e7), ("u2", 65000), ("i4", -(2**30)), ("i8", 2**62 + 500)]
)
def test_far_from_zero(instruction_set, dtype, center):
    rng = np.random.default_rng(0)
    for shape, axis in SHAPES:
        noise = rng.standard_normal((2, *shape)) * 3
        a, b = (each.astype("i8" if dtype[0] != "f" else dtype) + center for each in (noise[0], noise.sum(0)))
        a, b = a.astype(dtype), b.astype(dtype)
        for memory in (None, "16K"):
            got = tensorcli.cosine(a, b, axis, center=True, dtype="f8", memory=memory)
            assert_close(got, wide_correlation(a, b, axis), 1e-13, (shape, memory))


@pytest.mark.parametrize("constant", [np.float64(0.1), np.float64(-1e300), np.float32(7.3), np.uint64(2**64 - 77)])
def test_a_constant_vector_gives_zero(instruction_set, constant):
    rng = np.random.default_rng(0)
    for shape, axis in SHAPES:
        other = rng.integers(0, 100, shape).astype(constant.dtype)
        for memory in (None, "16K"):
            assert not tensorcli.cosine(np.full(shape, constant), other, axis, center=True, memory=memory).any()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_missing_cells_take_their_partners_along(instruction_set, dtype):
    rng = np.random.default_rng(0)
    for shape, axis in SHAPES:
        a, b = (rng.standard_normal((2, *shape)) * 5 + 20_000).astype(dtype)
        masks = rng.random((2, *shape)) < 0.2
        is_kept = ~masks.any(0)
        want = wide_correlation(a, b, axis, is_kept=is_kept)
        masked = np.ma.array(a, mask=masks[0]), np.ma.array(b, mask=masks[1])
        for memory, least in ((None, 0), ("16K", 0), (None, 0.64)):
            got = tensorcli.cosine(*masked, axis, center=True, dtype="f8", memory=memory, min_valid=least)
            assert_close(np.ma.filled(got, np.nan), np.where(is_kept.mean(axis) < least, np.nan, want), 1e-10)


def test_an_infinity_is_not_skipped(instruction_set):
    a = 1e9 + np.array([[1, np.inf, -np.inf, 4, np.nan], [1, np.inf, 3, 4, np.nan], [1, 2, 3, 4, np.nan]])
    got = tensorcli.cosine(a, np.arange(5.0), 1, center=True, skip_nan=True)
    np.testing.assert_array_equal(got, [np.nan, np.nan, 1])


def test_bits_do_not_depend_on_threads(instruction_set):
    a, b = np.random.default_rng(0).standard_normal((2, 400_000)) + 3
    assert same_bits(*(np.asarray(tensorcli.cosine(a, b, center=True, threads=threads)) for threads in (1, 5)))
