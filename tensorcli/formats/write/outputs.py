"""Everything that one command writes through -o."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.destinations import STDOUT, Destination, OutputRequest, plan_destinations
from tensorcli.formats.write.file_sink import Delivery, FileSink, Settings
from tensorcli.formats.write.files import explaining_failures
from tensorcli.formats.write.overwriting import InputIndex, check_writable, replaces_input
from tensorcli.options import DEFAULT_MEMORY

if TYPE_CHECKING:
    from tensorcli.formats.write.hdf5.output import Hdf5Output
    from tensorcli.formats.write.levels import Scale, Scaling
    from tensorcli.formats.write.storage import Chunking
    from tensorcli.formats.write.whole_file import WholeOutput


class Outputs:
    """The output files of all the jobs of a command.

    Constructing it writes nothing, and raises for every mistake that can be found before the work starts. Call
    `open_sink` for each job, then `finish`, and `close` in any case.
    """

    def __init__(
        self,
        template: str,
        jobs: Sequence[OutputRequest],
        *,
        compress: str | None = None,
        chunking: Chunking | None = None,
        scaling: Scaling | None = None,
        has_labels: bool = False,
        force: bool = False,
        threads: int = 1,
        memory: int = DEFAULT_MEMORY,
        command: str = "",
    ) -> None:
        compression = None
        if compress is not None:
            from tensorcli.formats.write.storage import Compression

            compression = Compression.of(compress)
        # What the formats could not hold, for the user to be told.
        self.notes: list[str] = []
        # The scale of each picture so far that has one, by its label.
        self.scales: dict[str, Scale] = {}
        self._settings = Settings(
            compression, chunking, scaling, force, threads, memory, command, self.notes, self.scales
        )
        self._destinations = plan_destinations(template, jobs, compression.codec if compression else None, has_labels)
        self._hdf5_outputs: dict[str, Hdf5Output] = {}
        self._whole_files: dict[str, WholeOutput[Any]] = {}
        by_file: dict[str, list[Destination]] = {}
        for destinations in self._destinations:
            for destination in destinations.values():
                by_file.setdefault(destination.real_path, []).append(destination)
        self.uses_stdout = STDOUT in by_file
        self.has_stream = any(sharing[0].format == "stream" for sharing in by_file.values())
        input_index = InputIndex(origin for job in jobs for origin in job.origins)
        for path, sharing in by_file.items():
            first = sharing[0]
            inputs = input_index.members_in(first)
            check_writable(first)
            if first.format == "hdf5":
                from tensorcli.formats.write.hdf5 import output

                with explaining_failures(first.file):
                    self._hdf5_outputs[path] = output.Hdf5Output(sharing, inputs, self._settings)
            elif inputs and not force:
                raise replaces_input(first)
            elif first.abilities.is_whole_file:
                with explaining_failures(first.file):
                    self._whole_files[path] = first.abilities.writer()(sharing, self._settings)

    def labels(self, job: int) -> dict[str, str]:
        """Where each result of a job goes, by the result's name, as `FILE` or `FILE:NAME`."""
        return {name: str(destination) for name, destination in self._destinations[job].items()}

    def would_be_in_vain(self, failed_jobs: Collection[int]) -> set[int]:
        """The jobs whose results all go to files that cannot be whole without those of the failed ones."""
        paths = [{destination.real_path for destination in job.values()} for job in self._destinations]
        doomed = {path for job in failed_jobs for path in paths[job] if path in self._whole_files}
        return {job for job, own in enumerate(paths) if own <= doomed}

    def unwritten(self) -> set[str]:
        """The labels of the results that went, or were to go, to a file that a failed job has kept from appearing."""
        return {str(each) for file in self._whole_files.values() if file.awaited for each in file.destinations}

    def as_stored(self, job: int, results: Sequence[Result]) -> list[Result]:
        """The results of a job, in the types that their files give them."""
        formats = [self._destinations[job][result.name].abilities for result in results]
        return [
            result._replace(dtype=row.stored_type(result.dtype)) for result, row in zip(results, formats, strict=True)
        ]

    def open_sink(self, job: int, results: Sequence[Result]) -> Sink:
        """Opens the sink for job number `job`. The names of `results` must be those of its `OutputRequest`."""
        by_file: dict[str, list[Delivery]] = {}
        for result, stored in zip(results, self.as_stored(job, results), strict=True):
            destination = self._destinations[job][result.name]
            if stored.dtype != result.dtype:
                self.notes.append(f"the output cannot hold {result.dtype}, so it has the same values as {stored.dtype}")
            if destination.format != "null":
                by_file.setdefault(destination.real_path, []).append(Delivery(stored, destination))
        return _JobSink([self._file_sink(deliveries) for deliveries in by_file.values()])

    def finish(self) -> None:
        """Publishes any HDF5 file that is still unpublished because some of the jobs that write to it failed."""
        failures = []
        for output in self._hdf5_outputs.values():
            try:
                with explaining_failures(output.label):
                    output.publish()
            except TensorError as failure:
                failures.append(failure)
        if failures:
            raise TensorError("\n".join(map(str, failures)))

    def close(self) -> None:
        for output in self._hdf5_outputs.values():
            output.close()
        for file in self._whole_files.values():
            file.close()

    def _file_sink(self, deliveries: Sequence[Delivery]) -> FileSink:
        destination = deliveries[0].destination
        if destination.real_path in self._whole_files:
            from tensorcli.formats.write.whole_file import WholeFileSink

            return WholeFileSink(deliveries, self._settings, self._whole_files[destination.real_path])
        if destination.real_path in self._hdf5_outputs:
            return destination.abilities.writer()(deliveries, self._settings, self._hdf5_outputs[destination.real_path])
        return destination.abilities.writer()(deliveries, self._settings)


class _JobSink(Sink):
    """Passes each tile of a job to the right file's sink, and names that file in any failure."""

    def __init__(self, files: Sequence[FileSink]) -> None:
        self._files = files
        self._file_of = {delivery.result.name: file for file in files for delivery in file.deliveries}
        with ExitStack() as opened:
            for file in files:
                with explaining_failures(file.label):
                    opened.enter_context(closing(file)).open()
            self._opened = opened.pop_all()

    @property
    def can_write_behind(self) -> bool:
        return all(file.can_write_behind for file in self._files)

    def write(self, name: str, box: Box, values: Strided) -> None:
        # A result that goes to /dev/null has no file.
        if file := self._file_of.get(name):
            with explaining_failures(file.label):
                file.write(name, box, values)

    def commit(self) -> None:
        for file in self._files:
            with explaining_failures(file.label):
                file.finish()
        for file in self._files:
            with explaining_failures(file.label):
                file.commit()

    def close(self) -> None:
        self._opened.close()
