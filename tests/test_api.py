"""What only Python callers meet."""

import inspect
import pickle

import numpy as np
import pytest

import tensorcli

CUBE = np.arange(24.0).reshape(2, 3, 4)


def test_several_results_survive_pickling():
    results = pickle.loads(pickle.dumps(tensorcli.reduce(CUBE, "min,max")))
    assert (results.min, results.max) == (0, 23)


def test_an_option_that_changes_in_place_is_read_again():
    class Scalar:
        value = 1.0

        def __float__(self):
            return self.value

    coeff = Scalar()
    assert tensorcli.reduce(CUBE, "max", coeff=coeff) == 23
    coeff.value = 2.0
    assert tensorcli.reduce(CUBE, "max", coeff=coeff) == 46


def test_lists_and_iterators_of_files(tmp_path):
    for name in "ab":
        np.save(tmp_path / name, CUBE)
    assert tensorcli.reduce(tmp_path.glob("*.npy"), "sum", concat=0) == 552
    with pytest.raises(tensorcli.TensorError, match="concat"):
        tensorcli.reduce(list(tmp_path.iterdir()), "sum")


def test_the_op_given_first():
    with pytest.raises(TypeError, match="the data and then"):
        tensorcli.reduce("sum", CUBE)


def test_a_view_keeps_a_large_result_from_being_reused():
    ones = np.ones((1100, 1000), np.float32)
    view = tensorcli.convert(ones)[5:7].T
    for _ in range(3):
        tensorcli.convert(ones * 7)
    assert (view == 1).all()


@pytest.mark.parametrize("axes", [(), [], np.array([], int), range(0)])
def test_no_axes_reduce_nothing(axes):
    np.testing.assert_array_equal(tensorcli.reduce(CUBE, "max", axes), CUBE)
    np.testing.assert_array_equal(tensorcli.reduce(CUBE, "sum", axis=axes), CUBE.sum(axis=()))
    np.testing.assert_array_equal(tensorcli.pool(CUBE, "max", axes=axes, global_pool=True), CUBE)
    assert tensorcli.reduce(CUBE, "max", "") == 23


@pytest.mark.parametrize("mask", [np.ma.nomask, [0, 0], [0, 1]])
@pytest.mark.parametrize(("dtype", "result_type"), [("i2", "f8"), ("i8", "f8"), ("?", "f8"), ("f4", "f4")])
def test_a_masked_arrays_result_type_is_that_of_any_mask(mask, dtype, result_type):
    values = np.ma.array([1, 1], dtype, mask=mask)
    assert tensorcli.reduce(values, "max").dtype == tensorcli.convert(values).dtype == result_type


def test_masks_survive_in_lists():
    part = np.ma.array([2, 100], mask=[0, 1])
    for data in ([part, part], ([part, [1, 1]], [[0, 0], part]), [2, np.ma.masked]):
        assert tensorcli.reduce(data, "max") == 2
    assert tensorcli.compare([part], [np.ma.array([2, 7], mask=[0, 1])])


def test_masks_survive_in_lists_of_other_libraries_arrays():
    class Variable:
        def __array__(self, dtype=None, copy=None):
            return np.ma.array([2, 100], mask=[0, 1])

    assert tensorcli.reduce([Variable(), Variable()], "max") == 2


def test_a_nan_counts_in_a_masked_array_with_nothing_masked():
    assert np.isnan(tensorcli.reduce(np.ma.array([1, np.nan]), "sum"))


def test_functions_show_their_parameters_and_pickle():
    assert str(inspect.signature(tensorcli.nearest)).startswith("(queries, corpus, top_k=10, *, dataset=None")
    assert pickle.loads(pickle.dumps(tensorcli.pool)) is tensorcli.pool
    with pytest.raises(TypeError, match="kernal"):
        tensorcli.pool(CUBE, "max", kernal=2)
