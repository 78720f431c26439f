"""The .npz format: a zip archive of .npy files."""

import os
import zipfile
from contextlib import suppress
from typing import IO

from tensorcli.engine.strided import Strided
from tensorcli.formats.write.file_sink import DraftSink, stored_bytes
from tensorcli.formats.write.files import open_scratch, read_buffers, require_space
from tensorcli.formats.write.npy import NpyValues, npy_header, start_npy_file
from tensorcli.formats.write.ordering import InCOrder

# zipfile deflates on one thread, and on numbers the higher levels take several times as long to save a few percent.
_DEFLATE_LEVEL = 1


class NpzSink(DraftSink):
    """A zip archive is written one member at a time, while the tiles of all results arrive interleaved.

    So the largest result goes straight into the archive, and the others wait in temporary files.
    """

    def open(self) -> None:
        super().open()
        folder = self.draft.folder
        *others, largest = sorted((delivery.result for delivery in self.deliveries), key=stored_bytes)
        waiting_bytes = sum(map(stored_bytes, others))
        archive_bytes = 0 if self.settings.compress else waiting_bytes + stored_bytes(largest)
        require_space(self.draft.descriptor, waiting_bytes + archive_bytes)
        self.draft.reserve(archive_bytes)

        self._file = os.fdopen(self.draft.descriptor, "wb", closefd=False)
        self.resources.callback(_abandon, self._file)
        method = zipfile.ZIP_DEFLATED if self.settings.compress else zipfile.ZIP_STORED
        self._archive = zipfile.ZipFile(self._file, "w", method, compresslevel=_DEFLATE_LEVEL)
        self.resources.callback(_abandon, self._archive)
        self._start_member(largest.name)
        self._member.write(npy_header(largest))
        self.route(largest, NpyValues(largest, lambda stored: InCOrder(stored, self._append, folder)))

        self._waiting: dict[str, int] = {}
        for result in others:
            scratch = open_scratch(folder)
            self._waiting[result.name] = scratch
            self.resources.callback(os.close, scratch)
            self.route(result, start_npy_file(result, scratch, folder))

    def finish(self) -> None:
        self._member.close()
        for name, scratch in self._waiting.items():
            self._start_member(name)
            self._member.writelines(read_buffers(scratch))
            self._member.close()
        # Readers list members in the order of the archive's directory, so put that in the order of the results.
        listed = [f"{delivery.result.name}.npy" for delivery in self.deliveries]
        self._archive.filelist.sort(key=lambda member: listed.index(member.filename))
        self._archive.close()
        self._file.close()

    def _start_member(self, name: str) -> None:
        self._member = self._archive.open(f"{name}.npy", "w", force_zip64=True)
        self.resources.callback(_abandon, self._member)

    def _append(self, values: Strided) -> None:
        self._member.write(values.bytes())


def _abandon(part: IO[bytes] | zipfile.ZipFile) -> None:
    # Closing writes, so it fails again if a full disk is why we are giving up.
    with suppress(OSError):
        part.close()
