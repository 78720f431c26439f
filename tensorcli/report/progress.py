"""A progress bar on stderr, for runs on a terminal that last long enough to need one."""

import sys
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from tensorcli.report.text import printable

if TYPE_CHECKING:
    import rich.progress

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.1
_LABEL_LENGTH = 28


class Progress:
    """One bar for a whole batch. It first appears after a delay, so a short run never imports rich for it."""

    def __init__(self, quiet: bool) -> None:
        # When the bar is next to be drawn.
        self._due = inf if quiet or not sys.stderr.isatty() else monotonic() + _DELAY_SECONDS
        self._label = ""
        self._job_number = 0
        self._job_count = 1
        self._bar: rich.progress.Progress | None = None

    def begin(self, label: str, number: int, count: int) -> None:
        """Notes the start of job `number`, counted from 0, of `count` jobs."""
        self._label = label
        self._job_number = number
        self._job_count = count
        if number:
            self.on_blocks(done=0, expected=1)

    def on_blocks(self, done: int, expected: int) -> None:
        """Notes how many of the current job's blocks are done, and redraws the bar if that is due."""
        if monotonic() < self._due:
            return
        label = printable(self._label)
        if len(label) > _LABEL_LENGTH:
            label = "..." + label[len("...") - _LABEL_LENGTH :]
        if self._job_count > 1:
            label = f"{label} {self._job_number + 1:,}/{self._job_count:,}"
        if self._bar is None:
            self._bar = _make_bar()
        bar = self._bar
        task = bar.tasks[0]
        fraction = (self._job_number + done / max(expected, 1)) / self._job_count
        if fraction < task.completed:
            bar.reset(task.id)
        bar.update(task.id, description=label, completed=fraction)
        bar.start()
        bar.refresh()
        self._due = monotonic() + _REFRESH_SECONDS

    def make_way(self) -> None:
        """Hides the bar if stdout, which is about to be written to, shares its terminal."""
        if self._bar and sys.stdout.isatty():
            self.hide()

    def hide(self) -> None:
        """Clears the line. The bar comes back with the next progress."""
        if self._bar and self._bar.live.is_started:
            self._bar.live.stop()


def _make_bar() -> rich.progress.Progress:
    from rich import progress

    from tensorcli.report.tables import console

    screen = console(stderr=True)
    # Room for the terminal's echo of Ctrl-C, which would otherwise wrap and leave the bar behind.
    screen.width -= len("^C ")
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=screen,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=1)
    return bar
