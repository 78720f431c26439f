import threading
import time

import pytest

from tensorcli.errors import ShortageError
from tensorcli.formats.read.parallel import run_tasks


@pytest.mark.parametrize("threads", [1, 4])
def test_each_task_runs_once(threads):
    done = []
    run_tasks(lambda task, worker: done.append(task), iter(range(100)), threads)
    assert sorted(done) == list(range(100))


def test_no_two_running_tasks_share_a_slot():
    locks = [threading.Lock() for _ in range(3)]

    def work(task, slot):
        assert locks[slot].acquire(blocking=False)
        time.sleep(0.001)
        locks[slot].release()

    run_tasks(work, range(60), 3)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_failure_is_raised_and_leaves_no_thread(failure):
    def work(task, slot):
        if task == 10:
            raise failure

    before = threading.active_count()
    with pytest.raises(failure):
        run_tasks(work, range(100), 3)
    assert threading.active_count() == before


def test_a_thread_that_cannot_start_is_named(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(ShortageError, match=r"cannot start a thread.*--threads"):
        run_tasks(lambda task, slot: None, range(100), 4)
