"""The second call with the same layouts and options skips planning, and must give what a planned one does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorcli
from tensorcli import shortcuts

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


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("command", CALLS)
def test_a_repeated_call_reads_its_own_arrays(command, layout, monkeypatch):
    (call, shapes), rng = CALLS[command], np.random.default_rng(0)
    first, second = ([LAYOUTS[layout](rng.random(shape, "f4")) for shape in shapes] for _ in range(2))
    shortcuts.remembered.clear()
    planned = call(*second)
    shortcuts.remembered.clear()
    call(*first)
    monkeypatch.setattr("tensorcli.api.prepare", None)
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


def test_equal_options_mean_the_same_in_any_order():
    values = np.arange(6.0).reshape(2, 3)
    for axes, coeff in [(1.0, -0.0), (1, 0.0)]:
        shortcuts.remembered.clear()
        assert tensorcli.reduce(values, "sum", axes, coeff=coeff).tobytes() == np.zeros(2).tobytes()
