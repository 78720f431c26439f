"""An HDF5 output file, which all the jobs of a batch that write to it share."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing

from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.file_sink import Delivery, FileSink, Settings
from tensorcli.formats.write.files import Draft
from tensorcli.formats.write.hdf5 import existing
from tensorcli.formats.write.hdf5.datasets import StoredResult
from tensorcli.formats.write.hdf5.editing import Editor
from tensorcli.formats.write.hdf5.locking import kept_from_editors, sole_publisher
from tensorcli.formats.write.overwriting import replaces_input


class Hdf5Output:
    """Gathers results in a file of their own and publishes them once, so a batch copies an old file once at most.

    Other runs are locked out only while it publishes.
    """

    def __init__(self, destinations: Sequence[Destination], inputs: Collection[str | None], settings: Settings) -> None:
        """Checks `destinations`, all in one file, against what is there. `inputs` are read from that same file."""
        self.label = destinations[0].file
        self._path = destinations[0].real_path
        self._inputs = inputs
        self._settings = settings
        self._awaited = {destination.member for destination in destinations}
        self._staged: dict[Destination, StoredResult] = {}
        self._stage: Editor | None = None
        self._resources = ExitStack()
        if existing.is_hdf5(self._path):
            with kept_from_editors(self._path, self.label), existing.reading(self._path, self.label) as root:
                existing.check_members(root, destinations, inputs, settings.force)
        elif inputs and not settings.force:
            raise replaces_input(destinations[0])

    def stage(self) -> Editor:
        if self._stage is None:
            editor = _new_editor(self._path, self._resources)
            editor.create()
            self._stage = editor
        return self._stage

    def add(self, destination: Destination, stored: StoredResult) -> None:
        """Takes a complete result. With the last one, the file is published."""
        stored.link(str(destination.member))
        self._staged[destination] = stored
        self._awaited.discard(destination.member)
        if not self._awaited:
            self.publish()

    def publish(self) -> None:
        with closing(self), ExitStack() as held:
            if not self._staged:
                return
            editor, durable = self.stage(), bool(self._inputs)
            if not editor.draft.special:
                held.enter_context(sole_publisher(editor.draft))
            if existing.is_hdf5(self._path):
                original = held.enter_context(kept_from_editors(self._path, self.label))
                # Another run may have changed the file since it was first checked.
                with existing.reading(self._path, self.label) as root:
                    replaced = existing.check_members(root, self._staged, self._inputs, self._settings.force)
                    keeps_nothing = existing.holds_only(root, replaced)
                if not keeps_nothing:
                    # What the file held before cannot be computed again after a power cut.
                    editor, durable = self._merged(original, replaced), True
            editor.finish()
            editor.draft.publish(durable)

    def close_if_empty(self) -> None:
        """Keeps the failed jobs of a long batch from holding a descriptor each."""
        if not self._staged:
            self.close()

    def close(self) -> None:
        self._staged.clear()
        self._stage = None
        self._resources.close()

    def _merged(self, original: int, replaced: Sequence[str]) -> Editor:
        editor = _new_editor(self._path, self._resources)
        editor.draft.copy_from(original)
        editor.open()
        # Removing first lets the new data sets take the space of the old.
        for member in replaced:
            with editor.step() as root:
                existing.remove(root, member)
        for destination, stored in self._staged.items():
            stored.copy_to(editor, str(destination.member))
        return editor


def _new_editor(path: str, resources: ExitStack) -> Editor:
    draft = resources.enter_context(closing(Draft(path)))
    return resources.enter_context(closing(Editor(draft)))


class Hdf5Sink(FileSink):
    def __init__(self, deliveries: Sequence[Delivery], settings: Settings, output: Hdf5Output) -> None:
        super().__init__(deliveries, settings)
        self._output = output
        self._stored: dict[Destination, StoredResult] = {}

    def open(self) -> None:
        self.resources.callback(self._output.close_if_empty)
        for result, destination, _ in self.deliveries:
            stored = self._stored[destination] = StoredResult(self._output.stage(), result, self.settings)
            self.resources.callback(stored.release)
            self.route(result, stored.writer())

    def commit(self) -> None:
        for destination, stored in self._stored.items():
            self._output.add(destination, stored)
