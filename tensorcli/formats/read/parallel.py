"""Runs tasks that release the GIL on several threads."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from tensorcli.errors import ShortageError, shortage

Task = TypeVar("Task")


def run_tasks(work: Callable[[Task, int], None], tasks: Iterable[Task], threads: int) -> None:
    """Calls `work(task, slot)` for each task. The slot, from 0 to `threads` - 1, is the task's alone while it runs.

    A failure or Ctrl-C cancels the tasks that have not started. No thread outlives the call, which leaves a fork
    nothing to break.
    """
    tasks = list(tasks)
    if threads == 1 or len(tasks) < 2:
        for task in tasks:
            work(task, 0)
        return

    # These load the logging package, which a small job does without.
    from concurrent.futures import ThreadPoolExecutor
    from queue import SimpleQueue

    free_slots: SimpleQueue[int] = SimpleQueue()
    for slot in range(threads):
        free_slots.put(slot)

    def work_in_a_slot(task: Task) -> None:
        slot = free_slots.get()
        try:
            work(task, slot)
        finally:
            free_slots.put(slot)

    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(work_in_a_slot, tasks))
    except RuntimeError as error:
        if lack := shortage(error):
            raise ShortageError(lack) from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)
