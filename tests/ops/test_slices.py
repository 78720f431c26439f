"""`slice`, on the data and on what broadcasts against it."""

import numpy as np
import pytest
from drawing import pick

import tensorcli

ITEMS = [slice(None), slice(None, None, -1), slice(1, None), slice(None, 2), slice(None, None, 2), 0, -1]


def test_a_broadcast_input_is_sliced_with_the_data(seed):
    """The oracle broadcasts first, so that both sides take the same slice."""
    rng = np.random.default_rng(seed)
    for _ in range(300):
        shape = (3,) * rng.integers(1, 5)
        a = rng.random(shape)
        b = rng.random([pick(rng, [1, 3]) for _ in shape[rng.integers(len(shape)) :]])
        selection = [pick(rng, ITEMS) for _ in shape[:-1]] + [pick(rng, ITEMS[:5])]
        selection.insert(rng.integers(len(shape)), pick(rng, [None, ...]))
        selection = tuple(selection)
        want = tensorcli.cosine(a[selection], np.broadcast_to(b, shape)[selection], -1)
        np.testing.assert_allclose(tensorcli.cosine(a, b, -1, slice=selection), want, rtol=1e-14)


def test_a_factor_follows_the_images():
    rng = np.random.default_rng(0)
    images, factors = rng.random((4, 5, 5, 3)), rng.random((4, 1, 1, 3))
    want = tensorcli.contrast(images, factors, per_image=True)[2:0:-1, ..., ::-1]
    np.testing.assert_allclose(tensorcli.contrast(images, factors, per_image=True, slice="2:0:-1, ..., ::-1"), want)


def test_an_input_that_fits_only_the_slice_is_taken_whole():
    a = np.eye(4)
    assert tensorcli.cosine(a, a[2:], slice="2:").tolist() == [1, 1]


def test_an_axis_that_the_other_input_stretches_stays_in_line():
    a, b = np.eye(3)[:, None], np.eye(3)
    np.testing.assert_array_equal(tensorcli.cosine(a, b, -1, slice=":, 0"), np.eye(3))


@pytest.mark.parametrize("selection", ["5:", "1990:2000", "3:1", ":, 0:0", "0, 1:3:-1"])
def test_a_slice_that_leaves_nothing(selection):
    x = np.ones((5, 4))
    for call in (tensorcli.convert, lambda data, slice: tensorcli.compare(data, 2 * data, slice=slice)):
        with pytest.raises(tensorcli.TensorError, match=f"{selection.split()[-1]} takes nothing"):
            call(x, slice=selection)
    assert tensorcli.convert(np.ones((5, 4, 0)), slice=selection).size == 0
