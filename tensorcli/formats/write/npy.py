"""Writing the .npy format, to a file or to a stream."""

import os
from collections.abc import Callable

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.standard_streams import write_waiting
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.destinations import STDOUT
from tensorcli.formats.write.file_sink import DraftSink, FileSink, stored_bytes
from tensorcli.formats.write.files import write_at
from tensorcli.formats.write.ordering import InCOrder


def _in_fortran_order(result: Result) -> bool:
    """Whether to store the result in Fortran order, because its tiles arrive that way and then need no reordering."""
    long_axes = [axis for axis in result.order if result.shape[axis] > 1]
    return len(long_axes) > 1 and long_axes == sorted(long_axes, reverse=True)


def npy_header(result: Result) -> bytes:
    """A version 1.0 header, padded with spaces so that the values start at a multiple of 64 bytes."""
    magic_and_version = b"\x93NUMPY\x01\x00"
    length_size = 2
    text = repr({"descr": result.dtype.descr, "fortran_order": _in_fortran_order(result), "shape": result.shape})
    unpadded_size = len(magic_and_version) + length_size + len(text) + len("\n")
    text += " " * (-unpadded_size % 64) + "\n"
    return magic_and_version + len(text).to_bytes(length_size, "little") + text.encode()


class NpyValues(Sink):
    """Writes the values that follow `npy_header`, in the order that it declares.

    `make_writer` makes a sink that stores a result in C order. For Fortran order it is given the transposed result.
    """

    def __init__(self, result: Result, make_writer: Callable[[Result], Sink]) -> None:
        self._transposed = _in_fortran_order(result)
        if self._transposed:
            order = tuple(len(result.shape) - 1 - axis for axis in result.order)
            result = result._replace(shape=result.shape[::-1], cuts=result.cuts[::-1], order=order)
        self._writer = make_writer(result)

    @property
    def can_write_behind(self) -> bool:
        return self._writer.can_write_behind

    def write(self, name: str, box: Box, values: Strided) -> None:
        if self._transposed:
            box = box[::-1]
            values = values.transpose(range(len(box))[::-1])
        self._writer.write(name, box, values)

    def close(self) -> None:
        self._writer.close()


def start_npy_file(result: Result, descriptor: int, folder: str, memory: int) -> Sink:
    """Writes the header to an empty file, and returns the sink for the values."""
    header = npy_header(result)
    write_at(descriptor, header, 0)
    return NpyValues(result, lambda stored: contiguous_writer(stored, descriptor, len(header), folder, memory))


class NpySink(DraftSink):
    def open(self) -> None:
        super().open()
        result = self.deliveries[0].result
        self.draft.reserve(len(npy_header(result)) + stored_bytes(result))
        self.route(result, start_npy_file(result, self.draft.descriptor, self.draft.folder, self.settings.memory))


class NpyStreamSink(FileSink):
    """Writes a .npy to stdout, a pipe or a device.

    A stream cannot be taken back, so its last byte is held until `commit`. A failed run leaves a truncated stream,
    which no reader will accept.
    """

    def open(self) -> None:
        self._descriptor = os.dup(1) if self.path == STDOUT else os.open(self.path, os.O_WRONLY | os.O_NOCTTY)
        self.resources.callback(os.close, self._descriptor)
        if os.isatty(self._descriptor):
            raise TensorError(
                f"-o {self.label}: a .npy stream is binary and this is a terminal; "
                "redirect it, or leave out -o to print the values"
            )
        result = self.deliveries[0].result
        # The bytes that are due but not yet written: first the header, and later the last byte so far.
        self._held = npy_header(result)
        self.route(result, NpyValues(result, lambda stored: InCOrder(stored, self._append)))

    def commit(self) -> None:
        write_waiting(self._descriptor, self._held)

    def _append(self, values: Strided) -> None:
        data = values.bytes()
        write_waiting(self._descriptor, self._held)
        write_waiting(self._descriptor, data[:-1])
        self._held = bytes(data[-1:])
