"""Writing safetensors. Its library takes only whole arrays in memory, so the file is laid out here.

The header comes first in the file, but is known only after the last job. Room is therefore left for it, and what it
does not need becomes the spaces that the format allows after the JSON.
"""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from math import prod
from typing import NamedTuple

from tensorcli.arrays import DType, Shape, supported_type
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read import list_names
from tensorcli.formats.safetensors_format import LENGTH_BYTES, MAX_HEADER_BYTES, METADATA, TYPE_CODES
from tensorcli.formats.sink import Sink
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.file_sink import Delivery, Settings
from tensorcli.formats.write.files import COPY_BYTES, open_scratch, require_space, write_at
from tensorcli.formats.write.whole_file import WholeFile

# The largest size of an element. The values start at a multiple of it.
_ALIGNMENT = 8
# What a tensor takes in the header beside its name, with digits enough for terabytes.
_BYTES_PER_TENSOR = 80
_BYTES_PER_AXIS = 8


class _Tensor(NamedTuple):
    name: str
    dtype: DType
    shape: Shape
    # In bytes, from the start of its region.
    offset: int

    @property
    def end(self) -> int:
        return self.offset + prod(self.shape) * self.dtype.itemsize


class _Region:
    """Tensors that lie one after another in a file, from `start` on."""

    def __init__(self, descriptor: int, start: int = 0) -> None:
        self.descriptor = descriptor
        self.start = start
        self.tensors: list[_Tensor] = []

    @property
    def size(self) -> int:
        return self.tensors[-1].end if self.tensors else 0

    def add(self, name: str, dtype: DType, shape: Shape) -> int:
        """Returns the offset in the file at which its values belong."""
        self.tensors.append(_Tensor(name, dtype, shape, self.size))
        return self.start + self.tensors[-1].offset


class SafetensorsFile(WholeFile):
    """Readers map the values, so each tensor must be aligned for its type, and yet the format allows no gaps.

    A tensor whose size would misalign the next one therefore waits in a temporary file. Those go last, widest first.
    """

    def __init__(self, destinations: Sequence[Destination], settings: Settings) -> None:
        super().__init__(destinations, settings)
        for destination in destinations:
            if destination.path == METADATA or not _is_unicode(destination.path):
                raise TensorError(f"{self.label}: safetensors allows no tensor named {destination.path!r}")
        is_named = destinations[0].root != ""
        if is_named and destinations[0].status is not None and not settings.force:
            self._refuse_to_lose_tensors()

    def _refuse_to_lose_tensors(self) -> None:
        """`FILE:NAME` adds to an HDF5 file, and users may expect the same here."""
        others: set[str] = set()
        with suppress(TensorError):
            others = list_names(self.destinations[0].real_path) - {each.path for each in self.destinations}
        if others:
            raise TensorError(
                f"{self.label}: a safetensors file is replaced whole, which would lose {min(others)!r}; "
                "choose another name, or add --force"
            )

    def start(self) -> None:
        self._main = _Region(self.draft.descriptor)
        self._waiting = _Region(open_scratch(self.draft.folder))
        self.resources.callback(os.close, self._waiting.descriptor)
        self._attributes: dict[str, str] = {}
        # The deliveries of the jobs that have ended, and of the current one.
        self._ended: list[Delivery] = []
        self._current: Sequence[Delivery] = ()

    def begin(self, deliveries: Sequence[Delivery], resources: ExitStack) -> Sequence[Sink]:
        self._current = deliveries
        if not self._main.start:
            self._take_attributes(deliveries[0])
            self._main.start = self._likely_header_size()
        writers = []
        for result, destination in deliveries:
            is_alone = len(self.destinations) == 1 and not result.metadata.coordinates
            descriptor, offset = self._place(destination.path, result.dtype, result.shape, is_alone)
            writer = contiguous_writer(result, descriptor, offset, self.draft.folder, self.settings.memory)
            writers.append(resources.enter_context(closing(writer)))
        return writers

    def end(self) -> None:
        self._ended += self._current

    def roll_back(self) -> None:
        names = {destination.path for _, destination in self._current}
        for region in self._main, self._waiting:
            while region.tensors and region.tensors[-1].name in names:
                region.tensors.pop()

    def complete(self) -> None:
        if any(result.metadata.coordinates for result, _ in self._ended):
            self._add_coordinates()
        main = self._main
        for tensor in sorted(self._waiting.tensors, key=lambda each: -each.dtype.itemsize):
            offset = main.add(tensor.name, tensor.dtype, tensor.shape)
            _copy(self._waiting.descriptor, tensor.offset, main.descriptor, offset, tensor.end - tensor.offset)

        header = self._header()
        start = max(main.start, _aligned(LENGTH_BYTES + len(header)))
        if start - LENGTH_BYTES > MAX_HEADER_BYTES:
            raise TensorError(f"{self.label}: too many tensors for one safetensors file; write several")
        if start > main.start:
            _copy(main.descriptor, main.start, main.descriptor, start, main.size)
        padded = header.ljust(start - LENGTH_BYTES)
        write_at(main.descriptor, len(padded).to_bytes(LENGTH_BYTES, "little") + padded, 0)
        os.ftruncate(main.descriptor, start + main.size)

    def _take_attributes(self, delivery: Delivery) -> None:
        """Those of the input's file, if this one stands for it."""
        result, destination = delivery
        attributes = result.metadata.file_attributes().get("", {}) if destination.root == "" else {}
        for name, value in attributes.items():
            if isinstance(value, str) and _is_unicode(name + value):
                self._attributes[name] = value
            else:
                self.settings.note_attribute("", name)

    def _likely_header_size(self) -> int:
        names = _as_json([destination.path for destination in self.destinations])
        layouts = sum(_BYTES_PER_TENSOR + _BYTES_PER_AXIS * len(each.dims) for each in self.destinations)
        return _aligned(LENGTH_BYTES + len(_as_json({METADATA: self._attributes})) + len(names) + layouts)

    def _place(self, name: str, dtype: DType, shape: Shape, is_last: bool = False) -> tuple[int, int]:
        """Makes room for a tensor, and returns the descriptor and the offset at which to write its values."""
        size = prod(shape) * dtype.itemsize
        if size % _ALIGNMENT and not is_last:
            require_space(self._waiting.descriptor, 2 * size)
            return self._waiting.descriptor, self._waiting.add(name, dtype, shape)
        offset = self._main.add(name, dtype, shape)
        self.draft.reserve(offset + size)
        return self._main.descriptor, offset

    def _add_coordinates(self) -> None:
        """Tensors have no attributes, so they are unpacked. Only the results of whole files have any."""
        from tensorcli.formats.write.placing import Namespace

        namespace = Namespace(self.destinations)
        for result, destination in self._ended:
            for variable in namespace.place(destination, result).new_variables:
                values = variable.coordinate.values
                dtype = supported_type(values.dtype)
                if dtype is None:
                    self.settings.notes.append(f"leaving out {variable.path}, since safetensors holds only numbers")
                    continue
                descriptor, offset = self._place(variable.path, dtype.native, values.shape)
                for box in values.portions():
                    portion = in_c_order(Strided.of(values.read(box)), dtype.native)
                    write_at(descriptor, portion.bytes(), offset)
                    offset += portion.nbytes

    def _header(self) -> bytes:
        fields: dict[str, object] = {METADATA: self._attributes} if self._attributes else {}
        for tensor in self._main.tensors:
            code = TYPE_CODES[tensor.dtype.name]
            fields[tensor.name] = {"dtype": code, "shape": tensor.shape, "data_offsets": (tensor.offset, tensor.end)}
        return _as_json(fields)


def _as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _is_unicode(text: str) -> bool:
    """False if it has a surrogate, which stands for a byte that was not UTF-8."""
    return not any("\ud800" <= letter <= "\udfff" for letter in text)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _copy(source: int, source_offset: int, target: int, target_offset: int, size: int) -> None:
    """It goes from the end, so that bytes can move further on within one file."""
    for done in reversed(range(0, size, COPY_BYTES)):
        write_at(target, os.pread(source, min(COPY_BYTES, size - done), source_offset + done), target_offset + done)
