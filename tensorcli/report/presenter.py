"""The interface of the ways to print results: plain text, JSON, and previews on a terminal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tensorcli.formats.sink import Result, Sink
from tensorcli.report.printing import is_held


class Presenter(ABC):
    """Prints the results of a batch of jobs. Ask it for a sink for each job, and call `finish` at the end."""

    # Whether committing the latest sink writes to stdout.
    prints_on_commit = True
    # The figures of `--bench` for the job that is about to be committed.
    bench: dict[str, Any] | None = None

    @abstractmethod
    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        """The sink that prints the results of the job on the input called `label`."""

    def holds_back(self, results: Sequence[Result]) -> bool:
        """Whether the sink for these results prints nothing before its commit."""
        return is_held(results)

    def finish(self) -> None:  # noqa: B027
        """Shows whatever waited for the end of the batch."""
