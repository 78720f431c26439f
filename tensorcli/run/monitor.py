"""Where a run's time goes, and how far it has come."""

from collections.abc import Callable
from time import perf_counter

STAGES = ("open", "read", "compute", "write")


class Monitor:
    def __init__(self, on_progress: Callable[[int, int], None] | None = None) -> None:
        """`on_progress` is called with the blocks done and the blocks expected."""
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.done = self.expected = 0
        self._on_progress = on_progress
        self._since = perf_counter()

    def lap(self, stage: str) -> None:
        """Charges the time since the last lap to `stage`."""
        now = perf_counter()
        self.seconds[stage] += now - self._since
        self._since = now

    def advance(self, blocks: int) -> None:
        self.done += blocks
        if self._on_progress:
            self._on_progress(self.done, self.expected)
