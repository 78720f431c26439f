"""Where a run's time goes, and how far it has come."""

from time import perf_counter
from typing import Protocol

STAGES = ("open", "read", "compute", "write")


class Listener(Protocol):
    """Is told of progress, as a progress bar is."""

    def begin(self, label: str, number: int, count: int) -> None:
        """Work starts on the job at position `number` among `count`."""

    def on_blocks(self, done: int, expected: int) -> None: ...


class Monitor:
    def __init__(self, listener: Listener | None = None) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        # Blocks of the current job.
        self.done = 0
        self.expected = 0
        self._listener = listener
        self._since = perf_counter()

    def begin(self, label: str, number: int, count: int) -> None:
        self.done = 0
        self.expected = 0
        if self._listener:
            self._listener.begin(label, number, count)

    def lap(self, stage: str) -> None:
        """Charges the time since the last lap to `stage`."""
        now = perf_counter()
        self.seconds[stage] += now - self._since
        self._since = now

    def skip_lap(self) -> None:
        """Charges the time since the last lap to no stage."""
        self._since = perf_counter()

    def advance(self, blocks: int) -> None:
        self.done += blocks
        if self._listener:
            self._listener.on_blocks(self.done, self.expected)
