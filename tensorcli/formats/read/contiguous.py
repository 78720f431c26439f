"""Reading uncompressed values that lie in one stretch of a file: .npy, stored .npz members and contiguous HDF5."""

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

# Up to this size, reading bytes into a buffer costs less than setting up a mapping.
_MAX_COPIED_BYTES = 256 << 10
# How much one thread maps or stages at a time while it gathers a sparse box.
_WINDOW_BYTES = 4 << 20
# From this size on, it costs less to skip a gap with a new read call than to map it.
_MIN_SKIPPED_BYTES = 32 << 10
_MIN_SHARED_RUN_BYTES = 16 << 10


class ContiguousSource(Source):
    """An array that is stored in C order from `offset` on: densely, unless it has `strides`, which must fall.

    A box's span is the stretch of the file from its first value to its last. A small span is read, a span that the box
    mostly fills is memory-mapped, and from any other the values are gathered into a buffer.
    """

    def __init__(
        self,
        label: str,
        file: InputFile,
        offset: int,
        shape: Shape,
        dtype: DType | NumpyType,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__(label, shape, element_type(dtype, label))
        self.storage = "contiguous, memory-mapped"
        self._file = file
        self._stored_type = stored_type(dtype, label)
        self._layout = ByteLayout.dense(shape, dtype.itemsize, offset)
        if strides is not None:
            self._layout = self._layout._replace(strides=strides)
        self._block = Scratch()
        # Watches the mapping behind the latest read, and trips if one of its pages could not be loaded.
        self._guard: MappingGuard | None = None
        if 0 not in shape and offset + self._layout.span > file.size:
            raise truncated(label, offset + self._layout.span, file.size)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_guard": None}

    def read(self, box: Box, threads: int) -> Strided:
        self._unmap()
        layout = self._layout.part(box)
        if 0 in layout.shape:
            return Strided.empty(layout.shape, self.dtype)
        if layout.span <= _MAX_COPIED_BYTES:
            return self._read_span(layout, self._block)
        if layout.span <= 2 * layout.nbytes:
            values, self._guard = self._map_span(layout, self._block)
            return values
        return self._gather(layout, self._block.values(layout.shape, self.dtype), threads)

    def read_into(self, target: Strided, box: Box) -> None:
        """Fills `target`, which is dense in C order and not empty, on this thread. It holds a few MB at most."""
        self._gather(self._layout.part(box), target, threads=1)

    def verify(self) -> None:
        self._file.verify()
        self._check(self._guard)

    def close(self) -> None:
        self._guard = None
        self._block.release()
        self._file.close()

    def _unmap(self) -> None:
        """Lets go of the previous read's mapping, and raises if any of it could not be loaded."""
        guard = self._guard
        self._guard = None
        self._check(guard)

    def _check(self, guard: MappingGuard | None) -> None:
        if guard is not None and guard.tripped:
            raise self._file.changed("shrank or became unreadable")

    def _read_span(self, layout: ByteLayout, scratch: Scratch) -> Strided:
        stretch = scratch.bytes(layout.span)
        self._file.read_into(stretch, layout.offset)
        return layout.view(stretch, 0, self._stored_type)

    def _map_span(self, layout: ByteLayout, scratch: Scratch) -> tuple[Strided, MappingGuard | None]:
        """Maps the span. If the file cannot be mapped, it reads the span into `scratch` and returns no guard."""
        mapped = self._file.map(layout.offset, layout.span)
        if mapped is None:
            return self._read_span(layout, scratch), None
        scratch.release()
        mapping, start = mapped
        return layout.view(mapping, start, self._stored_type), MappingGuard(mapping)

    def _gather(self, layout: ByteLayout, block: Strided, threads: int) -> Strided:
        """Copies a box into `block`, and returns that. Mapping its whole span would keep too many pages in memory."""
        self._file.open()
        outer_rank, run = _far_apart_runs(layout)
        if outer_rank and run.span <= _MAX_COPIED_BYTES:

            def read_runs(portion: Box, _slot: int) -> None:
                self._read_runs(layout.part(portion), outer_rank, block.part(portion))

            # With short runs, threads would mostly wait for each other's turn in the interpreter.
            readers = threads if run.span >= _MIN_SHARED_RUN_BYTES else 1
            run_tasks(read_runs, _without_gaps(layout, outer_rank).portions(_WINDOW_BYTES), readers)
            return block

        windows = [Scratch() for _ in range(threads)]

        def copy_window(portion: Box, slot: int) -> None:
            values, guard = self._map_span(layout.part(portion), windows[slot])
            elementwise.copy(block.part(portion), values)
            self._check(guard)

        run_tasks(copy_window, layout.portions(_WINDOW_BYTES), threads)
        return block

    def _read_runs(self, layout: ByteLayout, outer_rank: int, target: Strided) -> None:
        """Fills `target` with one read call for each position on the first `outer_rank` axes."""
        run = _run_layout(layout, outer_rank)
        size = run.span
        offsets = [layout.offset]
        for length, stride in zip(layout.shape[:outer_rank], layout.strides, strict=False):
            offsets = [offset + step for offset in offsets for step in range(0, length * stride, stride)]
        # Runs that have no holes and need no byte swap can be read straight into the target.
        is_direct = size == run.nbytes and not self._stored_type.is_swapped
        staging = target.bytes() if is_direct else new_bytes(len(offsets) * size)
        for start, offset in zip(range(0, len(staging), size), offsets, strict=True):
            self._file.read_into(staging[start : start + size], offset)
        if not is_direct:
            elementwise.copy(target, _without_gaps(layout, outer_rank).view(staging, 0, self._stored_type))


def _run_layout(layout: ByteLayout, outer_rank: int) -> ByteLayout:
    """The layout of one run: the values at a single position on the first `outer_rank` axes."""
    return ByteLayout(0, layout.shape[outer_rank:], layout.strides[outer_rank:], layout.itemsize)


def _without_gaps(layout: ByteLayout, outer_rank: int) -> ByteLayout:
    """The layout that the values have once their runs have been read into a buffer, one right after another."""
    run = _run_layout(layout, outer_rank)
    run_starts = ByteLayout.dense(layout.shape[:outer_rank], run.span)
    return layout._replace(strides=run_starts.strides + run.strides)


def _far_apart_runs(layout: ByteLayout) -> tuple[int, ByteLayout]:
    """Splits the axes after the last one whose positions have gaps between them that are worth skipping.

    Returns the number of axes before the split, which is 0 if there are no such gaps, and the layout of one run.
    """
    for outer_rank in range(len(layout.shape), 0, -1):
        run = _run_layout(layout, outer_rank)
        gap = layout.strides[outer_rank - 1] - run.span
        if layout.shape[outer_rank - 1] > 1 and gap >= _MIN_SKIPPED_BYTES:
            return outer_rank, run
    return 0, layout
