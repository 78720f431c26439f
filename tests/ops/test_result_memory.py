"""Large results reuse the memory of dropped ones, and never of live ones."""

import numpy as np

import tensorcli


def test_a_view_keeps_its_result_from_being_reused():
    ones = np.ones((2, 2**21), "f4")
    view = tensorcli.reduce(ones, "sum", 0)[5:]
    later = [tensorcli.reduce(ones, "max", 0) for _ in range(4)]
    assert (view == 2).all()
    assert all((result == 1).all() for result in later)


def test_a_dropped_result_serves_the_next():
    ones = np.ones((2, 2**21 + 2**19), "f4")
    address = tensorcli.reduce(ones, "sum", 0).ctypes.data
    again = tensorcli.reduce(ones, "max", 0)
    assert again.ctypes.data == address
    assert again.flags.writeable
    assert (again == 1).all()
