"""The second call with the same layouts and options skips planning, and must give what a planned one does."""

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
