"""The base classes of every format's sink."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, closing
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.draft import Draft

if TYPE_CHECKING:
    from tensorcli.formats.write.levels import Scale, Scaling
    from tensorcli.formats.write.storage import Chunking, Compression


class Settings(NamedTuple):
    """The options that apply to all of a command's outputs."""

    compression: Compression | None
    chunking: Chunking | None
    scaling: Scaling | None
    force: bool
    threads: int
    memory: int
    # The command line, for formats that record it.
    command: str
    # What the formats could not hold, for the user to be told.
    notes: list[str]
    # The scale of each picture that has one, by its file's label.
    scales: dict[str, Scale]

    def note_attribute(self, owner: str, name: str) -> None:
        self.notes.append(f"leaving out the attribute {name!r} of {owner or 'the file'}, which the output cannot hold")


class Delivery(NamedTuple):
    """A result and the place where it goes."""

    result: Result
    destination: Destination


def stored_bytes(result: Result) -> int:
    return prod(result.shape) * result.dtype.itemsize


class FileSink(Sink):
    """Writes those results of one job that go to one file.

    The calls come in the order `open`, `write`, `finish`, `commit`, `close`. Register whatever `open` acquires with
    `resources`, so that `close` releases it even if `open` fails halfway.
    """

    def __init__(self, deliveries: Sequence[Delivery], settings: Settings) -> None:
        self.deliveries = deliveries
        self.settings = settings
        self.label = deliveries[0].destination.file
        self.path = deliveries[0].destination.real_path
        self.resources = ExitStack()
        self.writers: dict[str, Sink] = {}

    @abstractmethod
    def open(self) -> None:
        """Checks shapes and disk space, and calls `route` for each result."""

    def route(self, result: Result, writer: Sink) -> None:
        """Sends the tiles of `result` to `writer`, which is closed along with this sink."""
        self.writers[result.name] = self.resources.enter_context(closing(writer))

    @property
    def can_write_behind(self) -> bool:
        """It takes a second set of tiles, which must fit in the sink's part of the budget."""
        tile_bytes = sum(prod(result.tile_shape) * result.dtype.itemsize for result, _ in self.deliveries)
        has_room = tile_bytes <= self.settings.memory // 4
        return has_room and bool(self.writers) and all(writer.can_write_behind for writer in self.writers.values())

    def write(self, name: str, box: Box, values: Strided) -> None:
        self.writers[name].write(name, box, values)

    def finish(self) -> None:
        """Completes the content. A job publishes none of its files until all of them have got this far."""

    def close(self) -> None:
        self.resources.close()


class DraftSink(FileSink):
    """A sink that writes a new file into a draft, and replaces the whole of the old file with it."""

    def open(self) -> None:
        self.draft = self.resources.enter_context(closing(Draft(self.path)))

    def commit(self) -> None:
        self.draft.publish()
