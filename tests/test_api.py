"""What only Python callers meet."""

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
