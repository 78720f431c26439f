"""Runs tasks that release the GIL on several threads."""

from collections import deque
from collections.abc import Callable, Iterable

from tensorcli.errors import ShortageError, shortage


def run_tasks[Task](work: Callable[[Task, int], None], tasks: Iterable[Task], threads: int) -> None:
    """Calls `work(task, slot)` for each task, on up to `threads` threads.

    `slot` is a number below `threads` that no other running task has, so it can select a scratch buffer. A failure or
    Ctrl-C cancels the tasks that have not started. No thread outlives the call, so it is safe to fork afterwards.
    """
    pending = deque(tasks)

    def take_tasks(slot: int) -> None:
        try:
            while True:
                try:
                    task = pending.popleft()
                except IndexError:
                    return
                work(task, slot)
        finally:
            pending.clear()

    slots = min(threads, len(pending))
    if slots < 2:
        take_tasks(0)
        return

    # Imported here because the thread pool loads the logging package, which would slow the start of small jobs.
    from concurrent.futures import ThreadPoolExecutor

    # There is a future for each slot, not for each task: waking the caller after every task takes a core from the work.
    with ThreadPoolExecutor(slots - 1) as pool:
        try:
            others = [pool.submit(take_tasks, slot) for slot in range(1, slots)]
            take_tasks(0)
        except RuntimeError as error:
            if lack := shortage(error):
                raise ShortageError(lack) from None
            raise
        finally:
            pending.clear()
        for other in others:
            other.result()
