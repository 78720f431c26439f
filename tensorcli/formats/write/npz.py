"""The .npz format: a zip archive of .npy files."""

import os
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import IO

from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Sink
from tensorcli.formats.write.file_sink import Delivery, stored_bytes
from tensorcli.formats.write.files import open_scratch, read_buffers, require_space
from tensorcli.formats.write.npy import NpyValues, npy_header, start_npy_file
from tensorcli.formats.write.ordering import InCOrder
from tensorcli.formats.write.whole_file import WholeFile

# zipfile deflates on one thread, and on numbers the higher levels take several times as long to save a few percent.
_DEFLATE_LEVEL = 1


class NpzFile(WholeFile):
    """A zip archive is written one member at a time, while the tiles of a job's results arrive interleaved.

    So the job's largest result goes straight into the archive, and the others wait in temporary files.
    """

    def start(self) -> None:
        compression = self.settings.compression
        self._file = os.fdopen(self.draft.descriptor, "wb", closefd=False)
        self.resources.callback(_abandon, self._file)
        method = zipfile.ZIP_DEFLATED if compression else zipfile.ZIP_STORED
        level = (compression and compression.level) or _DEFLATE_LEVEL
        self._archive = zipfile.ZipFile(self._file, "w", method, compresslevel=level)
        self.resources.callback(_abandon, self._archive)
        # The deliveries of the jobs that have ended, and of the current one.
        self._ended: list[Delivery] = []
        self._current: Sequence[Delivery] = ()

    def begin(self, deliveries: Sequence[Delivery], resources: ExitStack) -> Sequence[Sink]:
        folder = self.draft.folder
        self._current = deliveries
        self._job_resources = resources
        self._job_start = self._archive.start_dir
        *others, largest = sorted(deliveries, key=lambda delivery: stored_bytes(delivery.result))
        waiting_bytes = sum(stored_bytes(result) for result, _ in others)
        archive_bytes = 0 if self.settings.compression else waiting_bytes + stored_bytes(largest.result)
        require_space(self.draft.descriptor, waiting_bytes + archive_bytes)
        self.draft.reserve(self._job_start + archive_bytes)

        self._start_member(largest.destination.path)
        self._member.write(npy_header(largest.result))
        writers: dict[str, Sink] = {}
        writer = NpyValues(largest.result, lambda stored: InCOrder(stored, self._append, folder))
        writers[largest.result.name] = resources.enter_context(closing(writer))
        self._waiting: dict[str, int] = {}
        for result, destination in others:
            scratch = open_scratch(folder)
            resources.callback(os.close, scratch)
            self._waiting[destination.path] = scratch
            writers[result.name] = resources.enter_context(
                closing(start_npy_file(result, scratch, folder, self.settings.memory))
            )
        return [writers[result.name] for result, _ in deliveries]

    def end(self) -> None:
        self._member.close()
        for name, scratch in self._waiting.items():
            self._start_member(name)
            self._member.writelines(read_buffers(scratch))
            self._member.close()
        self._ended += self._current

    def roll_back(self) -> None:
        """zipfile cannot delete a member, but it writes the next one, and its directory, wherever `start_dir` says."""
        for _, destination in self._current:
            if member := self._archive.NameToInfo.pop(f"{destination.path}.npy", None):
                self._archive.filelist.remove(member)
        self._archive.start_dir = self._job_start
        with suppress(OSError):
            self._file.truncate(self._job_start)

    def complete(self) -> None:
        # Readers list members in the order of the archive's directory, so put that in the order of the results.
        places = {f"{destination.path}.npy": place for place, destination in enumerate(self.destinations)}
        self._archive.filelist.sort(key=lambda member: places[member.filename])
        if any(result.metadata.coordinates for result, _ in self._ended):
            self._add_coordinates()
        self._archive.close()
        self._file.close()

    def _add_coordinates(self) -> None:
        """The format has no attributes, so they are unpacked. Only the results of whole files have any."""
        from numpy.lib import format as npy_format

        from tensorcli.formats.write.placing import Namespace

        namespace = Namespace(self.destinations)
        for result, destination in self._ended:
            for variable in namespace.place(destination, result).new_variables:
                values = variable.coordinate.values.load()
                with self._archive.open(f"{variable.path}.npy", "w", force_zip64=True) as member:
                    npy_format.write_array(member, values.astype(str) if values.dtype.hasobject else values)

    def _start_member(self, name: str) -> None:
        self._member = self._archive.open(f"{name}.npy", "w", force_zip64=True)
        self._job_resources.callback(_abandon, self._member)

    def _append(self, values: Strided) -> None:
        self._member.write(values.bytes())


def _abandon(part: IO[bytes] | zipfile.ZipFile) -> None:
    # Closing writes, so it fails again if a full disk is why we are giving up.
    with suppress(OSError):
        part.close()
