"""What a batch needs of each way to show its results."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorcli.formats.sink import Result, Sink


class Presenter:
    """This one shows nothing, as suits results that go to files."""

    # Whether a commit writes to stdout.
    prints_each_job = False
    # The figures of `--bench` for the job that is about to be committed.
    bench: dict[str, Any] | None = None

    def sink(self, label: str, results: Sequence[Result]) -> Sink:
        """Takes the results of the job on the input called `label`, when there is no -o."""
        raise NotImplementedError

    def written(self, label: str, results: Sequence[Result], outputs: Mapping[str, str]) -> None:
        """Hears of results that have gone to files."""

    def finish(self) -> None:
        """Shows whatever waited for the end of the batch."""
