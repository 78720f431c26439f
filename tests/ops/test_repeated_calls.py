"""The second call with the same layouts and options skips planning, and must give what a planned one does."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from unittest import mock

import numpy as np
import pytest

import tensorcli
from tensorcli.repeated_calls import RepeatedCalls

LAYOUTS = {
    "c": lambda x: x,
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[..., ::-1],
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "unaligned": lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}
CALLS = {
    "reduce": (lambda x: tensorcli.reduce(x, ["argmax", "std"], [1]), [(5, 6, 7)]),
    "convert": (lambda x: tensorcli.convert(x, dtype="float16"), [(5, 6)]),
    "pool": (lambda x: tensorcli.pool(x, "max", [2, 2], stride=3), [(2, 9, 10)]),
    "conv": (lambda *inputs: tensorcli.conv(*inputs, pad=1), [(2, 3, 6, 7), (4, 3, 3, 2), (4,)]),
    "filter": (lambda x, kernel: tensorcli.filter(x, kernel, flip=True), [(6, 7), (3, 2)]),
    "contrast": (lambda x, factor: tensorcli.contrast(x, factor, per_image=True), [(2, 4, 5, 3), (3,)]),
    "cosine": (tensorcli.cosine, [(4, 5, 6), (5, 1)]),
    "nearest": (lambda queries, corpus: tensorcli.nearest(queries, corpus, 3), [(4, 6), (30, 6)]),
    "calc": (lambda x, dark: tensorcli.calc("(x - d) * k", x, let={"d": dark, "k": 2}), [(3, 4, 5), (4, 5)]),
    "where": (lambda x, y: tensorcli.reduce(x, "mean", 0, where="y > 0.2", let={"y": y}), [(9, 4), (9, 4)]),
    "slice": (lambda x: tensorcli.reduce(x, "max", 0, slice="1:, ::-2", expr="x * x", skip_nan=True), [(5, 6)]),
    "transpose": (lambda x: tensorcli.convert(x, transpose=(1, 0), missing=0.5), [(5, 6)]),
}


def planning_every_call():
    return mock.patch.multiple(RepeatedCalls, run=lambda *_: None, remember=lambda *_: None)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("command", CALLS)
def test_a_repeated_call_reads_its_own_arrays(command, layout, monkeypatch):
    (call, shapes), rng = CALLS[command], np.random.default_rng(0)
    first, second = ([LAYOUTS[layout](rng.random(shape, "f4")) for shape in shapes] for _ in range(2))
    with planning_every_call():
        planned = call(*second)
    call(*first)
    monkeypatch.setattr("tensorcli.api.Batch", None)
    np.testing.assert_array_equal(call(*second), planned, strict=True)


# Each makes something of its arrays' values before the engine's last call, or has several of those.
INDIRECT_CALLS = {
    "hoisted": lambda x, y, labels: tensorcli.calc("x / (y - 2) + y", x, let={"y": y}),
    "weights": lambda x, y, labels: tensorcli.reduce(x, "mean", 1, weights=y),
    "groups": lambda x, y, labels: tensorcli.reduce(x, "mean", 1, group_by=labels),
    "labels as values too": lambda x, y, labels: tensorcli.reduce(labels, "sum", group_by=labels),
    "scalar array": lambda x, y, labels: tensorcli.calc("x + k", x, let={"k": y[0, ...]}),
    "scalar": lambda x, y, labels: tensorcli.calc("x + k", x, let={"k": y[0]}),
    "part of the data": lambda x, y, labels: tensorcli.calc("x - k", x, let={"k": x[labels[0]]}),
    "masked": lambda x, y, labels: tensorcli.calc("x * 2", x, where=y > 0.5),
    "pooled with gaps": lambda x, y, labels: tensorcli.pool(x, "avg", (2, 2), where=y > 0.5),
    "pooled expression": lambda x, y, labels: tensorcli.pool(x, "max", (2, 2), expr="-x"),
    "wrapped": lambda x, y, labels: tensorcli.filter(x, y[:3], border="wrap"),
    "renormalized": lambda x, y, labels: tensorcli.filter(np.where(x > 0.9, np.nan, x), y[:3], skip_nan=True),
    "paired with gaps": lambda x, y, labels: tensorcli.cosine(np.where(x > 0.9, np.nan, x), y, skip_nan=True),
    "stacked": lambda x, y, labels: tensorcli.reduce([y, x[0]], "sum", 0, stack=True),
}


@pytest.mark.parametrize("name", INDIRECT_CALLS)
def test_no_call_sees_the_values_of_an_earlier_one(name):
    rng = np.random.default_rng(0)
    turns = [(rng.random((200, 100), "f4"), rng.random(100, "f4"), rng.integers(0, 9, 100)) for _ in range(3)]
    with planning_every_call():
        planned = [INDIRECT_CALLS[name](*arrays) for arrays in turns]
    for arrays, want in zip(turns, planned, strict=True):
        np.testing.assert_array_equal(INDIRECT_CALLS[name](*arrays), want, strict=True)


def test_gaps_are_heeded_after_an_array_without_any():
    whole = np.arange(6.0)
    gappy = np.where(whole == 2, np.nan, whole)
    calls = [
        lambda x: tensorcli.filter(x, np.ones(3), skip_nan=True),
        lambda x: tensorcli.cosine(x, whole[::-1], skip_nan=True),
        lambda x: tensorcli.pool(x, "avg", 3, axes=0, skip_nan=True),
    ]
    for call in calls:
        with planning_every_call():
            planned = call(gappy)
        call(whole.copy())
        np.testing.assert_array_equal(call(gappy), planned)


def test_the_sign_of_a_zero_in_let_counts():
    results = [tensorcli.calc("x / k", np.ones(1), let={"k": zero})[0] for zero in (0.0, -0.0)]
    assert results == [np.inf, -np.inf]


def test_a_remembered_call_keeps_no_array_alive():
    x, dark = np.ones((2, 7, 11))[0].copy(), np.ones(11)
    tensorcli.calc("x - dark", x, let={"dark": dark})
    references = [weakref.ref(x), weakref.ref(dark)]
    del x, dark
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_repeated_call_that_fails_names_the_cause():
    assert tensorcli.convert(np.array([1.0]), dtype="uint8") == 1
    with pytest.raises(tensorcli.TensorError, match="does not fit uint8"):
        tensorcli.convert(np.array([256.0]), dtype="uint8")
    image = np.ones((2, 2, 3), np.uint8)
    assert (tensorcli.contrast(image, 2.0) == 1).all()
    with pytest.raises(tensorcli.TensorError, match="NaN"):
        tensorcli.contrast(image, np.nan)


def test_a_mask_is_heeded_after_a_plain_array():
    values = np.arange(4.0)
    assert tensorcli.reduce(values, "max") == 3
    assert [tensorcli.reduce(np.ma.masked_greater(values, limit), "max") for limit in (3, 2, 1)] == [3, 2, 1]


def test_threads_share_a_shortcut():
    arrays = [np.full((50, 60), number) for number in range(500)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda array: tensorcli.reduce(array, "mean"), arrays)) == list(range(500))


def test_an_empty_batch_whose_means_take_a_pass_of_their_own():
    assert tensorcli.contrast(np.zeros((0, 300, 300, 3), "f4"), 2, memory="64K").shape == (0, 300, 300, 3)


def outcome(call):
    try:
        result = call()
    except (tensorcli.TensorError, TypeError) as error:
        return str(error)
    return result.dtype, result.shape, result.tobytes()


ONES = [1, 1.0, True, np.int8(1), np.float32(1), np.True_, Fraction(1), 1 + 0j, (1,), [1.0], (np.float32(1),), "1"]
ZEROS = [0, 0.0, -0.0, False, np.array(0), np.array([0])]


@pytest.mark.parametrize("option", ["axes", "keep_axes", "coeff", "ddof", "memory", "threads", "dtype"])
def test_an_earlier_call_never_changes_a_later_one(option):
    values = np.arange(6.0).reshape(2, 3)
    calls = [partial(tensorcli.reduce, values, "var", **{option: value}) for value in (*ONES, *ZEROS, np.array(1))]
    with planning_every_call():
        alone = list(map(outcome, calls))
    assert list(map(outcome, calls)) == alone
    assert list(map(outcome, calls)) == alone


def test_one_array_in_two_roles_and_inputs_by_keyword():
    x, y = np.eye(2)
    assert [tensorcli.cosine(x, x), tensorcli.cosine(x, y)] == [1, 0]
    kernel = np.array([0.0, 2.0])
    for data in (x, y):
        np.testing.assert_array_equal(tensorcli.filter(kernel=kernel, data=data), 2 * data)
