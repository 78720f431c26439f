import threading

import pytest

from tensorcli.formats.read.parallel import run_tasks


@pytest.mark.parametrize("threads", [1, 4])
def test_each_task_runs_once(threads):
    done = []
    run_tasks(lambda task, worker: done.append(task), iter(range(100)), threads)
    assert sorted(done) == list(range(100))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_failure_stops_endless_work_and_leaves_no_thread(failure):
    def work(task, worker):
        if task == 10:
            raise failure

    before = threading.active_count()
    with pytest.raises(failure):
        run_tasks(work, range(10**15), 3)
    assert threading.active_count() == before


@pytest.mark.parametrize("allowed", [0, 1])
def test_fewer_threads_do_the_work_when_no_more_can_start(monkeypatch, allowed):
    start, started = threading.Thread.start, []

    def start_if_allowed(thread):
        if len(started) == allowed:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
    done = []
    run_tasks(lambda task, worker: done.append(task), range(100), 4)
    assert sorted(done) == list(range(100))
