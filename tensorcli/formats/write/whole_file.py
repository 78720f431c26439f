"""Output files that several jobs may share, and that appear only once all of them have succeeded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from tensorcli.formats.sink import Sink
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.draft import Draft
from tensorcli.formats.write.file_sink import Delivery, FileSink, Settings
from tensorcli.formats.write.signals import signals_deferred

if TYPE_CHECKING:
    from tensorcli.formats.write.folder_draft import FolderDraft


class WholeOutput[DraftType: (Draft, FolderDraft)](ABC):
    """Jobs take turns. Each calls `begin`, and then either `end` or `roll_back`, after which it may begin again."""

    def __init__(self, destinations: Sequence[Destination], settings: Settings) -> None:
        self.label = destinations[0].file
        self.destinations = destinations
        self.settings = settings
        self.awaited = set(destinations)
        # What lasts as long as the file does.
        self.resources = ExitStack()
        self.is_open = False

    def open(self) -> None:
        """Starts the draft, unless an earlier job has."""
        if not self.is_open:
            with ExitStack() as unless_started:
                unless_started.callback(self.close)
                # A draft may have a name, which nothing would remove if Ctrl-C came between these two steps.
                with signals_deferred():
                    self.draft: DraftType = self.new_draft(self.destinations[0].real_path)
                    self.resources.callback(self.draft.close)
                self.start()
                unless_started.pop_all()
            self.is_open = True

    @abstractmethod
    def new_draft(self, path: str) -> DraftType: ...

    @abstractmethod
    def start(self) -> None:
        """Sets up an empty file in `draft`."""

    @abstractmethod
    def begin(self, deliveries: Sequence[Delivery], resources: ExitStack) -> Sequence[Sink]:
        """A sink for each of one job's results. `resources` last as long as the job, and so must close the sinks."""

    def end(self) -> None:  # noqa: B027
        """All the job's tiles have been written."""

    @abstractmethod
    def roll_back(self) -> None:
        """Takes out whatever the job has added."""

    @abstractmethod
    def complete(self) -> None:
        """Finishes the draft, after the last job."""

    def close(self) -> None:
        self.is_open = False
        self.resources.close()


class WholeFile(WholeOutput[Draft]):
    def new_draft(self, path: str) -> Draft:
        return Draft(path)


class WholeFileSink(FileSink):
    """One job's share of a `WholeOutput`. The last job's commit publishes the file."""

    def __init__(self, deliveries: Sequence[Delivery], settings: Settings, file: WholeOutput[Any]) -> None:
        super().__init__(deliveries, settings)
        self._file = file
        self._own = {delivery.destination for delivery in deliveries}
        self._is_committed = False

    def open(self) -> None:
        self._file.open()
        self.resources.callback(self._take_back)
        for delivery, writer in zip(self.deliveries, self._file.begin(self.deliveries, self.resources), strict=True):
            self.writers[delivery.result.name] = writer

    def finish(self) -> None:
        self._file.end()
        if self._file.awaited == self._own:
            self._file.complete()

    def commit(self) -> None:
        if self._file.awaited == self._own:
            with closing(self._file):
                self._file.draft.publish()
        self._file.awaited -= self._own
        self._is_committed = True

    def _take_back(self) -> None:
        if self._is_committed:
            return
        if len(self._file.awaited) == len(self._file.destinations):
            # It holds nothing else, and a long batch with a file for each job must not keep the failed ones open.
            self._file.close()
        elif self._file.is_open:
            self._file.roll_back()
