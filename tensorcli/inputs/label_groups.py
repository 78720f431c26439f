"""Makes groups of the labels that `--group-by` is given, which may be of any type and as large as the data."""

from array import array
from math import prod

from tensorcli.arrays import INT32, INT64, UINT64, Box, float_holding, holds_all, whole
from tensorcli.engine.elementwise import in_c_order
from tensorcli.engine.formula import Builder, Fault
from tensorcli.engine.reduction import Reduction
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.read.computed import Computed, Stored
from tensorcli.formats.read.views import Rearranged, View, described
from tensorcli.formats.source import Source
from tensorcli.inputs.broadcasting import within
from tensorcli.inputs.groups import Groups
from tensorcli.ops.elementwise import plan_convert
from tensorcli.ops.groups import Labels
from tensorcli.ops.histogram import plan_histogram
from tensorcli.ops.reduce import plan_reduction
from tensorcli.run.executor import ArraySink, Executor
from tensorcli.run.monitor import Monitor
from tensorcli.run.plan import Plan

AXIS_NAME = "label"
MAX_LABEL = 2**24 - 1
# Labels along one axis are held in memory up to this many.
_MAX_LINE = 1 << 22


def laid_over(data: Source, labels: Source, checks_coordinates: bool) -> Source:
    """A view of the labels that broadcasts to the data. The axes that they span, and only those, have a name.

    Names follow their axes through slicing, so an axis that is cut down to one position still counts as spanned.
    """
    view = within(data, labels, checks_coordinates)
    rank = len(view.shape)
    spanned = [axis for axis in range(rank) if view.shape[axis] != 1]
    if not spanned:
        # A single label spans those of its own axes on which the data has a single position too.
        named = [axis for axis in range(rank) if view.dims[axis]]
        spanned = [axis for axis in named or range(rank - len(labels.shape), rank) if data.shape[axis] == 1]
    dims = tuple(AXIS_NAME if axis in spanned else None for axis in range(rank))
    return described(view, view.metadata._replace(dims=dims, coordinates=()))


def label_groups(given: Source, threads: int, memory: int) -> Groups:
    """Reads and counts labels that `laid_over` gave, and that may since have been sliced."""
    axes = tuple(axis for axis, name in enumerate(given.dims) if name)
    if not axes:
        raise TensorError(f"{given.label}: the labels of --group-by span no axis of the data")
    values = _as_int32(read.spooled(given) if given.forward_only else given, memory)
    counter = _Counter(values, threads, memory)
    largest = counter.largest() if prod(values.shape) else -1
    if largest < 0:
        raise TensorError(f"{given.label}: --group-by has no label of 0 or more, so every cell would be left out")
    if largest > MAX_LABEL:
        raise TensorError(_too_large(given))
    sizes = counter.sizes(largest + 1)
    line = None
    if len(axes) == 1 and prod(values.shape) <= _MAX_LINE:
        line = _as_sequence(values.read(whole(values.shape), threads))
    return Groups(values, Labels(axes, AXIS_NAME, sizes, line, marks_gaps=False))


def _too_large(labels: Source) -> str:
    return f"{labels.label}: --group-by takes labels up to {MAX_LABEL:,}; number the groups from 0"


def _as_int32(labels: Source, memory: int) -> Source:
    """Labels that take no more room than a block are computed once, since each frame of the data needs them."""
    is_small = prod(labels.shape) * INT32.itemsize <= memory // 4
    if labels.dtype == INT32 and (labels.in_memory or not is_small):
        return labels
    return _Held(_converted(labels), memory) if is_small else Stored(_converted(labels))


def _converted(labels: Source) -> Source:
    """Missing labels become negative. Reading a value that is no label is an error."""
    builder = Builder()
    values = builder.operand(0, labels.dtype)
    if labels.dtype.kind == "f":
        values = builder.cast(values, float_holding(labels.dtype))
        values = builder.replace_where(builder.is_nan(values), -1, values)
        message = f"{labels.label}: the labels of --group-by must be integers; floor() or round() makes those"
        builder.check(builder.apply("not_equal", values, builder.apply("floor", values)), Fault(message, TensorError))
    if not holds_all(INT32, labels.dtype):
        if labels.dtype.kind == "u":
            values = builder.cast(builder.against("minimum", builder.cast(values, UINT64), MAX_LABEL + 1), INT64)
        limit = builder.constant(MAX_LABEL, builder.type_of(values))
        builder.check(builder.apply("less", limit, values), Fault(_too_large(labels), TensorError))
        values = builder.against("maximum", values, -1)
    converted = Computed(builder.finish(builder.cast(values, INT32)), [labels])
    converted.marks_missing = False
    return converted


def _as_sequence(values: Strided) -> array[int]:
    sequence = array("i")
    # The bytes are valid only while this view lives.
    dense = in_c_order(values, INT32)
    sequence.frombytes(dense.bytes())
    return sequence


class _Held(View):
    """Is computed whole at its first read, and stays in memory until it is closed."""

    def __init__(self, inner: Source, memory: int) -> None:
        super().__init__(inner, inner.shape, inner.dtype)
        self._plan = plan_convert(inner, dtype=inner.dtype, saturates=False, in_c_order=False, memory=memory)
        self._values: Strided | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_values": None}

    def cell_bytes(self, is_deferred: bool = False) -> int:
        return 0

    def read(self, box: Box, threads: int) -> Strided:
        if self._values is None:
            self._values = _result_of(self._plan, self.inner, threads)
        return self._values.part(box)

    def close(self) -> None:
        self._values = None


class _KeptOpen(Rearranged):
    """An executor closes its sources, and held labels would then be computed again for each pass."""

    def close(self) -> None:
        pass


class _Counter:
    """Passes over the labels, block by block."""

    def __init__(self, labels: Source, threads: int, memory: int) -> None:
        self._labels = _KeptOpen(labels, labels.shape, labels.dtype)
        self._axes = range(len(labels.shape))
        self._threads = threads
        self._memory = memory

    def largest(self) -> int:
        reduction = Reduction(("max",), INT32, (INT32,), prod(self._labels.shape), refuse_overflow=False)
        plan = plan_reduction([self._labels], self._axes, reduction, keepdims=False, memory=self._memory)
        return _as_sequence(_result_of(plan, self._labels, self._threads))[0]

    def sizes(self, count: int) -> array[int]:
        """A bin for each label. Negative ones lie outside the range."""
        plan = plan_histogram(self._labels, self._axes, count, (0, count), dtype=None, memory=self._memory)
        sizes = array("q", [0]) * count
        _result_of(plan, self._labels, self._threads, Strided.over(memoryview(sizes).cast("B"), (count,), INT64))
        return sizes


def _result_of(plan: Plan, source: Source, threads: int, into: Strided | None = None) -> Strided:
    """The plan's first, in memory."""
    sink = ArraySink(plan.results)
    if into is not None:
        sink.arrays[plan.results[0].name] = into
    Executor(threads).run(plan, [source], sink, Monitor())
    return sink.arrays[plan.results[0].name]
