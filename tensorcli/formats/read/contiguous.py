"""Uncompressed values that lie in one stretch of a file: .npy, stored .npz members and contiguous HDF5."""

from typing import Any

from tensorcli.arrays import Box, DType, NumpyType, Shape, element_type, stored_type
from tensorcli.engine import elementwise
from tensorcli.engine.memory import new_bytes
from tensorcli.engine.storage import MappingGuard
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.layout import ByteLayout, Scratch
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.source import Source

# Up to here a copy costs less than setting up a mapping.
_SMALL = 256 << 10
# What one thread maps or stages at a time when it gathers a thin box.
_WINDOW = 4 << 20
# Skipping this much with a new read costs less than mapping it.
_GAP = 32 << 10


class ContiguousSource(Source):
    def __init__(self, label: str, file: InputFile, offset: int, shape: Shape, dtype: "DType | NumpyType") -> None:
        super().__init__(label, shape, element_type(dtype, label))
        self.storage = "contiguous, memory-mapped"
        self._file = file
        self._stored_type = stored_type(dtype, label)
        self._layout = ByteLayout.dense(shape, dtype.itemsize, offset)
        self._block = Scratch()
        self._guard: MappingGuard | None = None
        if offset + self._layout.nbytes > file.size:
            raise truncated(label, offset + self._layout.nbytes, file.size)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_guard": None}

    def read(self, box: Box, threads: int) -> Strided:
        self._unmap()
        layout = self._layout.part(box)
        if 0 in layout.shape:
            return Strided.empty(layout.shape, self.dtype)
        if layout.span <= _SMALL:
            return self._read_span(layout, self._block)
        if layout.span <= 2 * layout.nbytes:
            values, self._guard = self._map_span(layout, self._block)
            return values
        return self._gather(layout, threads)

    def verify(self) -> None:
        self._file.verify()
        self._check(self._guard)

    def close(self) -> None:
        self._guard = None
        self._block.release()
        self._file.close()

    def _unmap(self) -> None:
        guard, self._guard = self._guard, None
        self._check(guard)

    def _check(self, guard: MappingGuard | None) -> None:
        if guard is not None and guard.tripped:
            raise self._file.changed("shrank or became unreadable")

    def _read_span(self, layout: ByteLayout, scratch: Scratch) -> Strided:
        stretch = scratch.bytes(layout.span)
        self._file.read_into(stretch, layout.offset)
        return layout.view(stretch, 0, self._stored_type)

    def _map_span(self, layout: ByteLayout, scratch: Scratch) -> tuple[Strided, MappingGuard | None]:
        """Reads into `scratch` instead where the file cannot be mapped."""
        mapped = self._file.map(layout.offset, layout.span)
        if mapped is None:
            return self._read_span(layout, scratch), None
        scratch.release()
        mapping, start = mapped
        return layout.view(mapping, start, self._stored_type), MappingGuard(mapping)

    def _gather(self, layout: ByteLayout, threads: int) -> Strided:
        """Copies out a box that is thin across a wide span, since every mapped page counts as resident."""
        block = self._block.values(layout.shape, self.dtype)
        self._file.open()
        outer, run = _far_apart_runs(layout)
        if outer and run.span <= _SMALL:
            starts = ByteLayout.dense(layout.shape[:outer], run.span)
            staged = layout._replace(strides=starts.strides + run.strides)
            for piece in staged.pieces(_WINDOW):
                self._read_runs(layout.part(piece), outer, block.part(piece))
            return block

        windows = [Scratch() for _ in range(threads)]

        def copy_window(piece: Box, worker: int) -> None:
            values, guard = self._map_span(layout.part(piece), windows[worker])
            elementwise.copy(block.part(piece), values)
            self._check(guard)

        run_tasks(copy_window, layout.pieces(_WINDOW), threads)
        return block

    def _read_runs(self, layout: ByteLayout, outer: int, target: Strided) -> None:
        """One read for each position on the first `outer` axes."""
        run = _inner(layout, outer)
        size, offsets = run.span, [layout.offset]
        for length, stride in zip(layout.shape[:outer], layout.strides, strict=False):
            offsets = [offset + step for offset in offsets for step in range(0, length * stride, stride)]
        is_direct = size == run.nbytes and not self._stored_type.is_swapped
        staging = target.bytes() if is_direct else new_bytes(len(offsets) * size)
        for at, offset in zip(range(0, len(staging), size), offsets, strict=True):
            self._file.read_into(staging[at : at + size], offset)
        if not is_direct:
            strides = ByteLayout.dense(layout.shape[:outer], size).strides + run.strides
            elementwise.copy(target, layout._replace(strides=strides).view(staging, 0, self._stored_type))


def _inner(layout: ByteLayout, outer: int) -> ByteLayout:
    return ByteLayout(0, layout.shape[outer:], layout.strides[outer:], layout.itemsize)


def _far_apart_runs(layout: ByteLayout) -> tuple[int, ByteLayout]:
    """The longest run of last axes with no wide gap inside it, after the number of axes that come before it."""
    for outer in range(len(layout.shape), 0, -1):
        run = _inner(layout, outer)
        if layout.shape[outer - 1] > 1 and layout.strides[outer - 1] - run.span >= _GAP:
            return outer, run
    return 0, layout
