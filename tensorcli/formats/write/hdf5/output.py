"""An HDF5 output file, which all the jobs of a batch that write to it share."""

import posixpath
import random
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing, suppress

from tensorcli.errors import TensorError
from tensorcli.formats.coordinates import Role
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.draft import Draft
from tensorcli.formats.write.file_sink import Delivery, FileSink, Settings
from tensorcli.formats.write.files import FileChanged
from tensorcli.formats.write.hdf5 import existing
from tensorcli.formats.write.hdf5.datasets import StoredResult
from tensorcli.formats.write.hdf5.editing import Editor
from tensorcli.formats.write.hdf5.original import Original
from tensorcli.formats.write.hdf5.scales import Labeller
from tensorcli.formats.write.hdf5.turns import taking_turns
from tensorcli.formats.write.overwriting import replaces_input
from tensorcli.formats.write.placing import groups_of

# A program that keeps editing the file in place would keep a run copying it for ever.
_MAX_EDITS_BY_OTHERS = 5
# The longest pause before another attempt, as a multiple of the time that an attempt takes.
_MAX_BACKOFF = 32


class Hdf5Output:
    """Gathers results in a file of their own and publishes them once, so a batch copies an old file once at most.

    Other runs may write to the file meanwhile. The results join whatever it holds when they are published.
    """

    def __init__(self, destinations: Sequence[Destination], inputs: Collection[str | None], settings: Settings) -> None:
        """Checks `destinations`, all in one file, against what is there. `inputs` are read from that same file."""
        self.label = destinations[0].file
        self._path = destinations[0].real_path
        self._destinations = destinations
        self._inputs = inputs
        self._settings = settings
        self._awaited = {destination.member for destination in destinations}
        self._staged: dict[Destination, StoredResult] = {}
        self._stage: Editor | None = None
        self._is_stage_labelled = False
        self._resources = ExitStack()
        # This early check only saves work that would be refused in the end. Publishing checks again, so a change to the
        # file can be ignored here.
        with suppress(FileChanged), Original(self._path, self.label) as original:
            if original.is_hdf5:
                with existing.reading(self._path) as root:
                    existing.check_members(root, destinations, inputs, settings.force)
            elif inputs and not settings.force:
                raise replaces_input(destinations[0])

    def stage(self) -> Editor:
        """The file that collects the results. It is created on first use."""
        if self._stage is None:
            editor = _new_editor(self._path, self._resources)
            # Unless the file records its free space, what a replaced data set gives back is lost to later runs.
            editor.create(fs_strategy="fsm", fs_persist=True)
            self._stage = editor
        return self._stage

    def add(self, destination: Destination, stored: StoredResult) -> None:
        """Takes a result whose values are all written. Adding the last one that is awaited publishes the file."""
        stored.link(str(destination.member))
        self._staged[destination] = stored
        self._awaited.discard(destination.member)
        if not self._awaited:
            self.publish()

    def publish(self) -> None:
        with closing(self):
            if not self._staged:
                return
            with taking_turns(self.stage().draft):
                self._publish_with_retries()

    def close_if_empty(self) -> None:
        """Keeps the failed jobs of a long batch from holding a descriptor each."""
        if not self._staged:
            self.close()

    def close(self) -> None:
        self._staged.clear()
        self._stage = None
        self._resources.close()

    def _publish_with_retries(self) -> None:
        edits_by_others = 0
        backoff = 1
        while edits_by_others < _MAX_EDITS_BY_OTHERS:
            started = time.monotonic()
            try:
                self._try_to_publish()
                return
            except FileChanged as change:
                # Only edits count towards the limit. A replaced file means that a rival run has finished, and there are
                # only so many of those.
                if change.in_place:
                    edits_by_others += 1
            # Without a random pause, all the rivals would copy the file at once again, and all but one in vain.
            time.sleep(random.uniform(0, backoff) * (time.monotonic() - started))
            backoff = min(2 * backoff, _MAX_BACKOFF)
        raise TensorError(
            f"{self.label}: another program changed it each time that it was copied; "
            "run again when that program has finished, or choose another name"
        )

    def _try_to_publish(self) -> None:
        with Original(self._path, self.label) as original, ExitStack() as resources:
            editor = self.stage()
            keeps_nothing = True
            if original.is_hdf5:
                # The file may have changed since it was first checked.
                with existing.reading(self._path) as root:
                    replaced = existing.check_members(root, self._staged, self._inputs, self._settings.force)
                    replaced += existing.ours_among(root, self._companions())
                    keeps_nothing = existing.holds_only(root, replaced)
                if not keeps_nothing:
                    editor = _new_editor(self._path, resources)
                    editor.draft.copy_from(original.descriptor)
                    # A copy of a file that was changing may be torn, and libhdf5 must not see that.
                    original.check_unchanged()
                    self._merge_into(editor, replaced)
            if keeps_nothing and not self._is_stage_labelled:
                self._label(editor, old_groups=None)
                self._is_stage_labelled = True
            editor.finish()
            editor.draft.publish(original.check_unchanged)

    def _merge_into(self, editor: Editor, replaced: Sequence[str]) -> None:
        """Copies the staged results into `editor`, a copy of the old file, in place of the members in `replaced`."""
        # An earlier attempt may have closed the stage, to publish it as it was.
        self.stage().open()
        editor.open()
        # Removing first lets the new data sets take the space of the old.
        for member in replaced:
            with editor.step() as root:
                existing.remove(root, member)
        with editor.step() as root:
            existing.remove_unused_coordinates(root, replaced)
            old_groups = existing.groups_among(root, self._groups_with_attributes())
        for destination, stored in self._staged.items():
            stored.copy_to(editor, str(destination.member))
        self._label(editor, old_groups)

    def _companions(self) -> list[str]:
        """The members that the text and the like of whole files will be."""
        return [
            posixpath.join("/", destination.root or "", coordinate.name)
            for destination, stored in self._staged.items()
            for coordinate in stored.result.metadata.coordinates
            if coordinate.role is Role.COMPANION
        ]

    def _groups_with_attributes(self) -> set[str]:
        return {path for destination, stored in self._staged.items() for path in groups_of(destination, stored.result)}

    def _label(self, editor: Editor, old_groups: Collection[str] | None) -> None:
        """Adds the results' attributes and coordinates. `old_groups` is None if the file holds nothing else."""
        editor.open()
        labeller = Labeller(editor, self._destinations, self._settings, old_groups)
        for destination, stored in self._staged.items():
            labeller.label(destination, stored.result)


def _new_editor(path: str, resources: ExitStack) -> Editor:
    draft = resources.enter_context(closing(Draft(path)))
    return resources.enter_context(closing(Editor(draft)))


class Hdf5Sink(FileSink):
    """One job's share of an `Hdf5Output`. Committing hands its results over, to be published with all the others."""

    def __init__(self, deliveries: Sequence[Delivery], settings: Settings, output: Hdf5Output) -> None:
        super().__init__(deliveries, settings)
        self._output = output
        self._stored: dict[Destination, StoredResult] = {}

    def open(self) -> None:
        self.resources.callback(self._output.close_if_empty)
        for result, destination in self.deliveries:
            stored = StoredResult(self._output.stage(), result, self.settings)
            self._stored[destination] = stored
            self.resources.callback(stored.release)
            self.route(result, stored.writer())

    def commit(self) -> None:
        for destination, stored in self._stored.items():
            self._output.add(destination, stored)
