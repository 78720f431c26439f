"""Everything that one command writes through -o."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.destinations import STDOUT, Destination, OutputRequest, plan_destinations
from tensorcli.formats.write.file_sink import Delivery, FileSink, Settings
from tensorcli.formats.write.files import explaining_failures
from tensorcli.formats.write.npy import NpySink, NpyStreamSink
from tensorcli.formats.write.overwriting import InputIndex, check_writable, replaces_input

if TYPE_CHECKING:
    from tensorcli.formats.write.hdf5.output import Hdf5Output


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
        force: bool = False,
        threads: int = 1,
        command: str = "",
    ) -> None:
        self._settings = Settings(compress, force, threads, command)
        self._destinations = plan_destinations(template, jobs, compress)
        self._hdf5_outputs: dict[str, Hdf5Output] = {}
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

    def labels(self, job: int) -> dict[str, str]:
        """Where each result of a job goes, by the result's name, as `FILE` or `FILE:NAME`."""
        return {name: str(destination) for name, destination in self._destinations[job].items()}

    def open_sink(self, job: int, results: Sequence[Result]) -> Sink:
        """Opens the sink for job number `job`. The names of `results` must be those of its `OutputRequest`."""
        by_file: dict[str, list[Delivery]] = {}
        for result in results:
            destination = self._destinations[job][result.name]
            if destination.format != "null":
                by_file.setdefault(destination.real_path, []).append(Delivery(result, destination))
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

    def _file_sink(self, deliveries: Sequence[Delivery]) -> FileSink:
        # Each format's libraries load only when it is used.
        destination = deliveries[0].destination
        match destination.format:
            case "npy":
                return NpySink(deliveries, self._settings)
            case "stream":
                return NpyStreamSink(deliveries, self._settings)
            case "npz":
                from tensorcli.formats.write.npz import NpzSink

                return NpzSink(deliveries, self._settings)
            case "csv":
                from tensorcli.formats.write.csv import CsvSink

                return CsvSink(deliveries, self._settings)
            case "png":
                from tensorcli.formats.write.png import PngSink

                return PngSink(deliveries, self._settings)
            case _:
                from tensorcli.formats.write.hdf5.output import Hdf5Sink

                return Hdf5Sink(deliveries, self._settings, self._hdf5_outputs[destination.real_path])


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
