"""Runs tasks that release the GIL on several threads."""

from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

Task = TypeVar("Task")


def run_tasks(work: Callable[[Task, int], None], tasks: Iterable[Task], threads: int) -> None:
    """Calls `work(task, worker)` for each task, where `worker` numbers the thread from 0.

    The caller is worker 0, so Ctrl-C waits for one task at most. No thread outlives the call, which leaves a fork
    nothing to break.
    """
    tasks = iter(tasks)
    first = list(islice(tasks, threads))
    pending = chain(first, tasks)
    if len(first) < 2:
        for task in pending:
            work(task, 0)
        return

    import threading

    lock = threading.Lock()
    failures: list[BaseException] = []

    def drain(worker: int) -> None:
        try:
            while not failures:
                with lock:
                    taken = list(islice(pending, 1))
                if not taken:
                    return
                work(taken[0], worker)
        except BaseException as failure:
            failures.append(failure)

    helpers = []
    for worker in range(1, len(first)):
        helper = threading.Thread(target=drain, args=(worker,))
        try:
            helper.start()
        except RuntimeError:
            # The system allows no more threads, and those that there are can do all the tasks.
            break
        helpers.append(helper)
    drain(0)
    for helper in helpers:
        helper.join()
    if failures:
        raise next((failure for failure in failures if not isinstance(failure, Exception)), failures[0])
