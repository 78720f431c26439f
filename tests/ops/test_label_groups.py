"""`group_by=` with arrays of labels, beside a reduction of each label's own cells."""

import gc

import numpy as np
import oracles
import pytest
from drawing import in_some_layout, pick

import tensorcli
from tensorcli import TensorError

LABEL_TYPES = ["i1", "i2", "i4", ">i4", "i8", "f2", "f4", "f8"]


def drawn(rng):
    """Data, labels that broadcast to it and leave no number out, and the axes that they span."""
    shape = tuple(rng.integers(2, 7, rng.integers(1, 5)).tolist())
    spanned = tuple(sorted(rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()))
    labels = rng.integers(-1, 4, [length if axis in spanned else 1 for axis, length in enumerate(shape)])
    labels.flat[0] = 0
    labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    data = rng.uniform(0.5, 2, shape).astype(pick(rng, ["f4", "f8"]))
    return data, labels.reshape(labels.shape[rng.integers(spanned[0] + 1) :]), spanned


def by_label(function, data, labels, spanned, axes):
    """`function` takes a row for each result, with the positions that its cells have among those of the axes."""
    kept = [axis for axis in range(data.ndim) if axis not in axes]
    rows = oracles.as_groups(data, axes)
    line = oracles.as_groups(np.broadcast_to(labels, data.shape), axes)[0]
    places = [np.flatnonzero(line == label) for label in range(int(labels.max()) + 1)]
    results = [function(rows[:, each], each).reshape([data.shape[axis] for axis in kept]) for each in places]
    return np.stack(results, sum(axis < spanned[0] for axis in kept))


def oracle(op):
    def function(rows, places):
        if op in ("median", "p90"):
            return np.percentile(rows.astype("f8"), 50 if op == "median" else 90, axis=1)
        values = oracles.expected(op, rows)[0]
        return places[values] if op.startswith("arg") else values

    return function


@pytest.mark.parametrize("op", [*oracles.OPS, "median", "p90"])
def test_every_op(op, seed):
    rng = np.random.default_rng([seed, *op.encode()])
    for _ in range(12):
        data, labels, spanned = drawn(rng)
        more = [axis for axis in range(data.ndim) if rng.random() < 0.25]
        want = by_label(oracle(op), data, labels, spanned, sorted({*spanned, *more}))
        given = in_some_layout(rng, labels.astype(pick(rng, LABEL_TYPES)))
        got = tensorcli.reduce(in_some_layout(rng, data), op, more, group_by=given, memory=pick(rng, [None, 200, 3000]))
        assert got.shape == want.shape
        np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), rtol=2e-6, atol=1e-6)


def test_looking_up_gives_each_cell_its_label_s_value(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        data, labels, spanned = drawn(rng)
        means = by_label(oracle("mean"), data, labels, spanned, spanned).astype("f8")
        want = np.full(data.shape, np.nan)
        for label in range(labels.max() + 1):
            mean = np.expand_dims(means.take(label, spanned[0]), spanned)
            want = np.where(labels == label, data - mean, want)
        try:
            got = tensorcli.calc("x - m", data, let={"m": means}, group_by=labels, memory=pick(rng, [None, 300]))
        except TensorError as error:
            assert "both as it is" in str(error)
            np.broadcast_to(means, data.shape)
            continue
        np.testing.assert_allclose(got, want)


def test_a_table_larger_than_any_block(monkeypatch, seed):
    monkeypatch.setattr("tensorcli.formats.read.gathering.SMALL_BYTES", 0)
    rng = np.random.default_rng(seed)
    table = rng.random((3, 500))
    labels = rng.integers(0, 500, (20, 30))
    labels[0, 0] = 499
    got = tensorcli.calc("x + t", np.zeros((3, 20, 30)), let={"t": table}, group_by=labels, memory=500)
    np.testing.assert_array_equal(got, table[:, labels])


@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "u4", "u8"])
def test_unsigned_labels_and_bools(dtype):
    assert tensorcli.reduce([1, 2, 4], "sum", group_by=np.array([1, 0, 1], dtype)).tolist() == [2, 5]


def test_missing_labels_are_left_out():
    for labels in np.ma.masked_equal([1, 7, 0, 1], 7), [1, np.nan, 0, 1], [1, -np.inf, 0, 1], [1, -(2**62), 0, 1]:
        assert tensorcli.reduce([1, 2, 4, 8], "sum", group_by=labels).tolist() == [4, 9]


def test_a_number_that_no_cell_has():
    got = tensorcli.reduce([1.0, 2, 4], "count,sum,mean,median,argmax", group_by=[2, 0, 2])
    np.testing.assert_array_equal(got, [[1, 0, 2], [2, 0, 5], [2, np.nan, 2.5], [2, np.nan, 2.5], [1, -1, 2]])
    got = tensorcli.reduce([1, 2, 4], "sum,max", group_by=[2, 0, 2])
    np.testing.assert_array_equal(got.sum, [2, 0, 5], strict=True)
    np.testing.assert_array_equal(got.max, [2, np.nan, 4])


def test_labels_from_the_data_itself_with_weights_and_a_condition(seed):
    rng = np.random.default_rng(seed)
    data = rng.uniform(0, 5, (30, 40))
    weights = rng.random(40)
    got = tensorcli.reduce(data, "sum", group_by="floor(x)", expr="x * 2", where="x > 0.5", weights=weights, memory=999)
    want = np.bincount(data.astype(int).ravel(), (2 * data * weights * (data > 0.5)).ravel())
    np.testing.assert_allclose(got, want)


def test_a_slice_applies_to_the_labels_and_keeps_the_axes_that_they_span():
    data = np.arange(24.0).reshape(2, 3, 4)
    labels = np.arange(12).reshape(3, 4) // 2
    assert tensorcli.reduce(data, "sum", group_by=labels, slice=":, :1").tolist() == [[1, 5], [25, 29]]
    assert tensorcli.reduce(data, "sum", group_by=labels, slice="1, 0").tolist() == [25, 29]
    assert tensorcli.reduce(data[:, 0, :1], "sum", group_by=[0]).tolist() == [[0], [12]]


def test_kept_axes():
    data = np.ones((2, 3, 4, 5))
    labels = np.arange(15).reshape(3, 1, 5) % 6
    assert tensorcli.reduce(data, "sum", group_by=labels).shape == (2, 6, 4)
    assert tensorcli.reduce(data, "sum", 0, group_by=labels, keepdims=True).shape == (1, 6, 4, 1)
    assert tensorcli.reduce(data, "sum", keep_axes=[2], group_by=labels).shape == (6, 4)


def test_empty_axes_beside_the_labels():
    assert tensorcli.reduce(np.ones((0, 3)), "mean", group_by=[0, 1, 1]).shape == (0, 2)
    assert tensorcli.reduce(np.ones((0, 3)), "sum", 0, group_by=[0, 1, 1]).tolist() == [0, 0]


def test_a_repeated_call_sees_other_labels():
    data = np.arange(4.0)
    labels = np.array([0, 0, 1, 1], "i4")
    assert tensorcli.reduce(data, "mean", group_by=labels).tolist() == [0.5, 2.5]
    labels[1] = 2
    assert tensorcli.reduce(data, "mean", group_by=labels).tolist() == [0, 2.5, 1]


def test_a_percentile_s_field():
    assert tensorcli.reduce(np.arange(1001), "median,p99.9").p99_9 == pytest.approx(999)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0.5, 1], "must be integers"),
        ([0, 1], "does not fit"),
        ([[0, 1, 2]] * 2, "has cells that"),
        ([-1, -2, -1], "no label of 0 or more"),
        ([np.nan] * 3, "no label of 0 or more"),
        (np.array([0, 1, 2**24], "i4"), "up to 16,777,215"),
        (np.array([0, 1, 2**63], "u8"), "up to 16,777,215"),
        ([0, 1, 2**40], "up to 16,777,215"),
        ([0, 1, np.inf], "up to 16,777,215"),
        (["a", "b", "c"], "string data"),
        (0, "an array of labels"),
        ([0], "span no axis"),
        ("time.month", "no coordinate 'time'"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(TensorError, match=message):
        tensorcli.reduce(np.ones(3), "sum", group_by=labels)


def test_an_error_can_be_collected():
    """Its traceback holds the engine's arguments in a cycle."""

    def caught():
        try:
            tensorcli.reduce(np.array([2**62] * 4), "sum", group_by=np.array([0, 0, 0, 1]))
        except TensorError as error:
            kept = error
        return str(kept)

    assert "int64" in caught()
    gc.collect()


def test_many_scattered_labels_in_several_tiles(seed):
    rng = np.random.default_rng(seed)
    values, labels = rng.random(60_000), rng.permutation(60_000) % 20_000
    got = tensorcli.reduce(values, "mean,median", group_by=labels, memory="256K")
    rows = values[np.argsort(labels)].reshape(-1, 3)
    np.testing.assert_allclose(got, [rows.mean(1), np.median(rows, 1)], rtol=1e-14)


def test_a_table_may_have_more_rows_than_there_are_labels():
    labels = np.array([[0, 2], [1, 1]])
    table = np.arange(10.0, 15)
    got = tensorcli.calc("x * t", np.ones((2, 2)), let={"t": table}, group_by=labels)
    np.testing.assert_array_equal(got, table[labels])
