"""bfloat16 and float8: rounding against exact fractions, and every job against the same one on float32."""

import pickle
from bisect import bisect_left
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from drawing import EXTENSION_TYPES, TYPES, draw_shape, draw_values, in_some_layout, pick, same_bits
from oracles import OPS

import tensorcli
from tensorcli.arrays import BY_NAME, holds_all, promoted
from tensorcli.engine.formula import rounded
from tensorcli.engine.strided import Strided

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_type = pytest.mark.parametrize("dtype", EXTENSION_TYPES, ids=str)


def every_value(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def magnitudes(dtype):
    """The finite ones, rising, so that each one's place is its bits."""
    values = every_value(dtype).astype("f8")
    return values[np.isfinite(values) & ~np.signbit(values)]


def nearest_bits(size, steps):
    above = bisect_left(steps, size)
    return min({max(above - 1, 0), above}, key=lambda bits: (abs(Fraction(steps[bits]) - size), bits % 2))


@each_type
def test_every_value_widens_exactly(dtype, instruction_set):
    values = every_value(dtype)
    for wide in ("f4", "f8"):
        got = tensorcli.convert(values, dtype=wide)
        np.testing.assert_array_equal(got, values.astype(wide), strict=True)
        assert np.array_equal(np.signbit(got), np.signbit(values.astype(wide)))
        np.testing.assert_array_equal(tensorcli.convert(got, dtype=dtype).astype(wide), got)


@each_type
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_ties_and_their_neighbours_round_once(dtype, source, instruction_set):
    steps = magnitudes(dtype)
    ties = ((steps[1:] + steps[:-1]) / 2).astype(source)
    below = np.arange(len(ties))
    cases = [(np.nextafter(ties, -np.inf), below), (ties, below + below % 2), (np.nextafter(ties, np.inf), below + 1)]
    for (values, bits), sign in product(cases, (1, -1)):
        got = tensorcli.convert(sign * values, dtype=dtype)
        assert same_bits(got.astype("f8"), sign * steps[bits])


@each_type
def test_numbers_in_options_round_as_the_engine_does(dtype):
    steps = magnitudes(dtype)
    ties = ((steps[2:] + steps[1:-1]) / 2)[:: len(steps) // 100]
    values = np.concatenate([ties, -np.nextafter(ties, np.inf)])
    want = tensorcli.convert(values, dtype=dtype).astype("f8").tolist()
    assert [rounded(value, BY_NAME[dtype.name]) for value in values.tolist()] == want


@pytest.mark.parametrize("source", ["i8", "u8"])
def test_large_integers_round_once(source, instruction_set):
    steps = magnitudes(EXTENSION_TYPES[0]).tolist()
    sizes = [2**bits + odd * 2 ** (bits - 8) + off for bits in range(8, 63) for odd in (1, 3) for off in (-1, 0, 1)]
    sizes += [0, 2**64 - 1 if source == "u8" else 2**63]
    sign = 1 if source == "u8" else -1
    got = tensorcli.convert(np.array([sign * size for size in sizes], source), dtype="bfloat16")
    assert got.astype("f8").tolist() == [sign * steps[nearest_bits(size, steps)] for size in sizes]


@each_type
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_overflow_is_an_error_unless_it_saturates(dtype, source, instruction_set):
    *_, before, highest = magnitudes(dtype)
    tie = np.array(highest + (highest - before) / 2, source)
    has_infinity = dtype != ml_dtypes.float8_e4m3fn
    last = np.nextafter(tie, -np.inf) if has_infinity else tie
    assert set(tensorcli.convert(np.full(37, last), dtype=dtype).astype("f8")) == {highest}
    beyond = [np.nextafter(last, np.inf), np.finfo(source).max, *([] if has_infinity else [np.inf])]
    for value in beyond:
        values = np.full(37, -value, source)
        with pytest.raises(tensorcli.TensorError, match=f"does not fit {dtype}"):
            tensorcli.convert(values, dtype=dtype)
        assert set(tensorcli.convert(values, dtype=dtype, saturate=True).astype("f8")) == {-highest}
    kept = np.array([np.nan, np.inf if has_infinity else 1], source)
    np.testing.assert_array_equal(tensorcli.convert(kept, dtype=dtype, saturate=True).astype(source), kept)


@pytest.mark.parametrize("dtype", EXTENSION_TYPES[1:], ids=str)
def test_integers_overflow_float8(dtype):
    highest = float(ml_dtypes.finfo(dtype).max)
    for values in np.int64([-(2**63), 3]), np.int32([-(10**6), 3]):
        with pytest.raises(tensorcli.TensorError, match="does not fit"):
            tensorcli.convert(values, dtype=dtype)
        assert tensorcli.convert(values, dtype=dtype, saturate=True).astype("f8").tolist() == [-highest, 3]


def test_promotion_loses_no_value():
    small = [dtype for dtype in (*TYPES, *EXTENSION_TYPES) if dtype.itemsize <= 2]
    for wide, narrow in product(small, small):
        values = np.array([False, True]) if narrow.kind == "b" else every_value(narrow)
        exact = values.astype("f8")
        is_held = np.array_equal(exact.astype(wide).astype("f8"), exact, equal_nan=True)
        assert holds_all(BY_NAME[wide.name], BY_NAME[narrow.name]) == is_held, (wide, narrow)
        joined = tensorcli.convert([values, np.zeros(1, wide)], concat=0)
        np.testing.assert_array_equal(joined[:-1].astype("f8"), exact)
    for one, other in product(TYPES, TYPES):
        assert promoted(BY_NAME[one.name], BY_NAME[other.name]) == np.result_type(one, other).name
    assert promoted(BY_NAME["bfloat16"], BY_NAME["float16"]) == "float32"
    assert promoted(BY_NAME["bfloat16"], BY_NAME["float8_e5m2"]) == "bfloat16"


def draw_jobs(rng, shape):
    rank = len(shape)
    axes = [axis for axis in range(rank) if rng.random() < 0.6]
    gaps = pick(rng, [{}, {}, {"skip_nan": True}, {"missing": 1}, {"where": "x > 0.5"}])
    ops = pick(rng, [OPS, [pick(rng, OPS)]])
    labels = rng.integers(0, 3, shape[:1] + (1,) * (rank - 1))
    weights = rng.random(shape)
    axis = int(rng.integers(rank))
    window = [min(pick(rng, [1, 2, 3, 3, 5, 9, 30]), length) for length in shape]
    pooling = {"stride": pick(rng, [1, 2, None]), "pad": pick(rng, [0, "same"]), "axes": range(rank), **gaps}
    pool_op = pick(rng, ["max", "min", "avg", "sum", "l2", "median"])
    yield lambda x: tensorcli.reduce(x, ops, axes, **gaps)
    yield lambda x: tensorcli.reduce(x, "mean,std", axes, weights=weights, **gaps)
    yield lambda x: tensorcli.reduce(x, "max,std,median", group_by=labels, **gaps)
    yield lambda x: tensorcli.reduce(x, "median,p1", memory="1M", **gaps)
    yield lambda x: tensorcli.histogram(x, 7, range=(-2, 2), axes=axes)
    yield lambda x: tensorcli.pool(x, pool_op, window, **pooling)
    yield lambda x: tensorcli.filter(x, median=[min(size | 1, 7) for size in window], axes=range(rank))
    yield lambda x: tensorcli.filter(x, gaussian=1, axes=axis, dtype="f8")
    yield lambda x: tensorcli.cosine(x, x[::-1], axis)
    yield lambda x: tensorcli.cosine(x, x[::-1], axis, center=True)
    yield lambda x: tensorcli.calc("where(x > 0.5, x * x, -x)", x)
    yield lambda x: tensorcli.nearest(x.reshape(-1, shape[-1])[:3], x.reshape(-1, shape[-1]), 2).scores
    yield lambda x: np.array(tensorcli.compare(x, np.ones(shape))[0].mismatches)


@each_type
def test_jobs_agree_with_float32(dtype, instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(8):
        shape = draw_shape(rng, pick(rng, [1, 2, 2, 3]), 50_000)
        if shape[0] == 1:
            continue
        drawn = draw_values(rng, shape, "f4")
        values = np.where(np.isfinite(drawn), drawn % 400 - 400 * (drawn < 0), drawn).astype(dtype)
        placed = in_some_layout(rng, values.view(f"u{dtype.itemsize}"))
        placed = placed.view(dtype.newbyteorder(placed.dtype.byteorder))
        for job in draw_jobs(rng, shape):
            results, wanted = (
                each if isinstance(each, tuple) else (each,) for each in map(job, (placed, values.astype("f4")))
            )
            for got, want in zip(results, wanted, strict=True):
                assert got.dtype in (want.dtype, dtype)
                np.testing.assert_allclose(got.astype("f8"), want.astype(got.dtype).astype("f8"), rtol=1e-6, atol=1e-6)


@each_type
def test_contrast_rounds_once_to_the_type(dtype, instruction_set):
    values = np.random.default_rng(0).standard_normal((9, 37, 3)).astype(dtype)
    exact = tensorcli.contrast(values.astype("f8"), 1.7, channel_axis=2)
    assert same_bits(tensorcli.contrast(values, 1.7, channel_axis=2), tensorcli.convert(exact, dtype=dtype))


@each_type
def test_a_number_is_compared_in_the_type_of_the_array(dtype):
    values = np.array([0.1, 0.2], dtype)
    assert tensorcli.calc("x == 0.1", values).tolist() == [True, False]
    assert tensorcli.reduce(values, "count", missing=0.1) == 1


@each_type
def test_values_pickle(dtype):
    values = every_value(dtype)[::3]
    assert same_bits(pickle.loads(pickle.dumps(Strided.of(values))).numpy(), values)


def test_other_types_of_ml_dtypes_are_named():
    with pytest.raises(tensorcli.TensorError, match="float8_e4m3fnuz data is not supported"):
        tensorcli.reduce(np.zeros(3, ml_dtypes.float8_e4m3fnuz), "sum")
