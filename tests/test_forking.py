"""Helpers save time and change nothing else."""

import os
import signal
from contextlib import closing

import h5py
import pytest

from tensorcli.forking import allowing, made_by_helpers, map_in_processes

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
ITEMS = range(200)


def process_ids():
    return set(map_in_processes(lambda _: os.getpid(), ITEMS, 10))


def test_nothing_forks_unless_that_is_allowed():
    assert process_ids() == {os.getpid()}
    with allowing(3):
        assert len(process_ids()) == 3
        assert map_in_processes(str, ITEMS, 10) == list(map(str, ITEMS))


def test_nothing_forks_while_libhdf5_has_a_file_open(tmp_path):
    with h5py.File(tmp_path / "open.h5", "w"), allowing(3):
        assert process_ids() == {os.getpid()}


def test_the_first_error_is_raised():
    def checked(item):
        if item >= 20:
            raise ValueError(f"item {item}.")
        return item

    with allowing(3), pytest.raises(ValueError, match=r"item 20\."):
        map_in_processes(checked, ITEMS, 10)


@pytest.mark.parametrize("fault", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: lambda: "no pickle"])
def test_what_a_helper_fails_to_deliver_is_done_here(fault):
    parent = os.getpid()
    with allowing(3):
        found = map_in_processes(lambda item: fault() if item > 90 and os.getpid() != parent else item, ITEMS, 10)
    assert found == list(ITEMS)


def test_helpers_end_when_the_caller_stops_early():
    with allowing(2), closing(made_by_helpers(lambda _: (os.getpid(), os.urandom(1 << 16)), ITEMS, 10)) as delivered:
        helper, _ = next(filter(None, delivered))
    with pytest.raises(ChildProcessError):
        os.waitpid(helper, os.WNOHANG)
