"""Large results reuse the memory of dropped ones, and never of live ones."""

import numpy as np

import tensorcli
from tensorcli.engine.memory import new_pages
from tensorcli.run import results


def test_a_view_keeps_its_result_from_being_reused():
    ones = np.ones((2, 2**21), "f4")
    view = tensorcli.reduce(ones, "sum", 0)[5:]
    later = [tensorcli.reduce(ones, "max", 0) for _ in range(4)]
    assert (view == 2).all()
    assert all((result == 1).all() for result in later)


def test_a_dropped_result_serves_the_next_of_its_size(monkeypatch):
    requests = []
    monkeypatch.setattr(results, "new_pages", lambda size: requests.append(size) or new_pages(size))
    # No other test has a result of these sizes, so none has left pages for them.
    ones = np.ones((2, 11 * 2**19), "f4")
    tensorcli.reduce(ones, "sum", 0)
    again = tensorcli.reduce(ones, "max", 0)
    assert requests == [22 * 2**20]
    assert again.flags.writeable and (again == 1).all()
    del again
    tensorcli.reduce(ones[:, : 9 * 2**19], "max", 0)
    assert requests == [22 * 2**20, 18 * 2**20]
