"""Random ops, types, axes and layouts against the wide oracle."""

import numpy as np
import pytest
from drawing import draw_shape, draw_type, draw_values, in_some_layout, pick, same_bits
from oracles import OPS, as_groups, assert_close, expected, result_type

import tensorcli


def draw_job(rng, max_size):
    rank = pick(rng, [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6])
    values = draw_values(rng, draw_shape(rng, rank, max_size), draw_type(rng))
    axes = tuple(int(axis) for axis in rng.permutation(rank) if rng.random() < 0.5)
    return in_some_layout(rng, values), axes, {"skip_nan": rng.random() < 0.4, "ddof": pick(rng, [0, 0, 1])}


def check(values, ops, axes, settings, **common):
    groups = as_groups(values, axes)
    wanted = [expected(op, groups, **settings) for op in ops]
    context = (ops, values.dtype, values.shape, values.strides, axes, settings, common)
    if any(want is None for want in wanted):
        with pytest.raises(tensorcli.TensorError, match="--dtype float64"):
            tensorcli.reduce(values, ops, axes, noop_with_empty_axes=True, **settings, **common)
        return
    results = tensorcli.reduce(values, ops, axes, noop_with_empty_axes=True, **settings, **common)
    for op, got, want in zip(ops, results if len(ops) > 1 else [results], wanted, strict=True):
        assert got.dtype == result_type(op, values.dtype)
        assert got.shape == tuple(np.delete(values.shape, axes))
        assert_close(got, *want, (op, context))


@pytest.mark.parametrize("op", OPS)
def test_each_op_agrees_with_the_oracle(op, instruction_set, seed):
    rng = np.random.default_rng([seed, OPS.index(op)])
    for _ in range(90):
        values, axes, settings = draw_job(rng, pick(rng, [300, 5000, 5000, 90_000]))
        check(values, [op], axes, settings)


def test_several_ops_in_tiny_blocks_agree_with_the_oracle(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        values, axes, settings = draw_job(rng, 3000)
        ops = list(rng.choice(OPS, 3, replace=False))
        check(values, ops, axes, settings, memory=max(16, values.nbytes // pick(rng, [8, 30, 100])))


def test_bits_do_not_depend_on_threads(instruction_set, seed):
    rng = np.random.default_rng(seed)
    shapes = [(700_001,), (3000, 301), (200_000, 3), (5, 150_000), (40, 7, 50, 61), (90, 9000)]
    for shape in shapes * 4:
        values = in_some_layout(rng, draw_values(rng, shape, pick(rng, ["f8", "f8", "f4", "i4"]), specials=False))
        axes = [axis for axis in range(len(shape)) if rng.random() < 0.6] or None
        ops = ["mean", "std", "l2", "log_sum_exp", "argmax"]
        alone, *shared = (tensorcli.reduce(values, ops, axes, threads=threads) for threads in (1, 2, 7))
        assert all(same_bits(a, b) for results in shared for a, b in zip(alone, results, strict=True))
        groups = as_groups(values, axes or range(len(shape)))
        assert_close(alone.mean, *expected("mean", groups))
        assert_close(alone.argmax, *expected("argmax", groups))


@pytest.mark.parametrize("op", ["sum", "mean", "l1", "l2", "sum_square", "var", "std", "log_sum", "prod"])
def test_float64_at_the_ends_of_its_range(op, instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        shape = draw_shape(rng, pick(rng, [1, 2, 3]), 20_000)
        exponents = rng.choice(
            [-1060, -700, -450, -390, 0, 390, 450, 700, 1020], [pick(rng, [1, length]) for length in shape]
        )
        values = np.ldexp(rng.random(shape) * (rng.random(shape) < pick(rng, [0.01, 1])), exponents)
        axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.6)
        check(in_some_layout(rng, values), [op], axes, {}, memory=pick(rng, [None, max(16, values.nbytes // 40)]))


@pytest.mark.parametrize("op", [op for op in OPS if not op.startswith("arg")])
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "i8", "f2", "f4", "f8"])
def test_empty_groups_and_no_groups(op, dtype):
    for shape, axes in [((0,), (0,)), ((3000, 0), (1,)), ((0, 3), (1,)), ((2, 0, 5), (0, 1))]:
        for skip_nan in (False, True):
            check(np.zeros(shape, dtype), [op], axes, {"skip_nan": skip_nan})


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_absmax_of_the_lowest_integer(dtype, instruction_set):
    limits = np.iinfo(dtype)
    values = np.full((3, 200), limits.max, dtype)
    values[1, 77] = limits.min
    assert tensorcli.reduce(values, "absmax", 1).tolist() == [limits.max, -limits.min, limits.max]
    assert tensorcli.reduce(values, "absmax", 0)[76:79].tolist() == [limits.max, -limits.min, limits.max]


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4"])
def test_count_alone_across_many_blocks(dtype, tmp_path):
    np.save(tmp_path / "ones.npy", np.ones((300, 40), dtype))
    assert tensorcli.reduce(tmp_path / "ones.npy", "count", 0, memory=1000).tolist() == [300] * 40


def test_squares_of_every_float16_are_exact(instruction_set):
    values = np.arange(1 << 16, dtype="u2").view("f2")
    # Each row has one value that is not zero, at every place in a vector in turn.
    rows = np.zeros((values.size, 131), "f2")
    rows[np.arange(values.size), np.arange(values.size) % 131] = values
    with np.errstate(invalid="ignore"):
        want = values.astype("f8") ** 2
    np.testing.assert_array_equal(tensorcli.reduce(rows, op="sum_square", axes=1, dtype="float64"), want)


@pytest.mark.parametrize("op", ["sum", "max"])
def test_columns_of_a_block_large_enough_for_wide_pieces(op):
    values = np.random.default_rng(0).integers(1000, size=(1901, 9001), dtype="i4").astype("f4")
    np.testing.assert_array_equal(tensorcli.reduce(values, op=op, axes=0), getattr(values, op)(0))
