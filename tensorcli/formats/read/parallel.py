"""Runs tasks that release the GIL on several threads."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from tensorcli.errors import ShortageError, shortage

Task = TypeVar("Task")


def run_tasks(work: Callable[[Task, int], None], tasks: Iterable[Task], threads: int) -> None:
    """Calls `work(task, slot)` for each task, on up to `threads` threads.

    `slot` is a number below `threads` that no other running task has, so it can select a scratch buffer. A failure or
    Ctrl-C cancels the tasks that have not started. No thread outlives the call, so it is safe to fork afterwards.
    """
    tasks = list(tasks)
    if threads == 1 or len(tasks) < 2:
        for task in tasks:
            work(task, 0)
        return

    # Imported here because the thread pool loads the logging package, which would slow the start of small jobs.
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
