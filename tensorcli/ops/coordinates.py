"""The coordinates of cells that stand for several of the input's: a whole axis, or a window."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensorcli.arrays import Array, Box, box_shape, index, slabs, whole
from tensorcli.errors import TensorError
from tensorcli.formats.coordinates import Coordinate, Role
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.read.agreement import agree
from tensorcli.ops.geometry import Window

_FLOAT64 = np.dtype(np.float64)
_INT32 = np.dtype(np.int32)
# About this many of the input's values are pooled at a time.
_PORTION_SIZE = 1 << 21


def reduced_coordinate(coordinate: Coordinate, axes: Collection[int]) -> Coordinate | None:
    """Along a reduced axis, one cell whose bounds span the axis. Only a coordinate with units has such a cell."""
    if not any(axis in axes for axis in coordinate.array_axes):
        return coordinate
    is_measured = coordinate.gives_places and coordinate.is_numeric and coordinate.units
    if not is_measured or not coordinate.stored.size:
        return None
    coordinate = coordinate._replace(is_reduced=True)
    if len(coordinate.axes) > 1:
        return _if_constant(coordinate, axes)
    # The longitudes of stations have no order, and so neither a span nor a middle.
    if coordinate.is_longitude and not coordinate.is_dimension:
        return None

    @cache
    def span() -> Array:
        edges = (coordinate.bounds or coordinate).values.load().astype(np.float64)
        return np.array([np.fmin.reduce(edges, None), np.fmax.reduce(edges, None)])

    middle = coordinate.with_values(LazyArray.computed((1,), _FLOAT64, lambda: span().mean()))
    return with_bounds(middle, LazyArray.computed((1, 2), _FLOAT64, span))


def _if_constant(coordinate: Coordinate, axes: Collection[int]) -> Coordinate | None:
    """WRF repeats its latitudes for each time. Those of a nest that moves differ between the first, middle and last."""
    lengths = dict(zip(coordinate.axes, coordinate.stored.shape, strict=True))
    reduced = [axis for axis in coordinate.array_axes if axis in axes]
    if len(reduced) != 1:
        return None
    [axis] = reduced
    first, *later = (coordinate.taken({axis: range(at, at + 1)}) for at in (0, lengths[axis] // 2, lengths[axis] - 1))
    with suppress(TensorError):
        if all(agree(first, each) for each in later):
            return first
    return None


def with_bounds(coordinate: Coordinate, edges: LazyArray) -> Coordinate:
    """With these two edges for each cell."""
    old = coordinate.bounds
    if old is None or old.stored.shape[-1] != 2:
        old = Coordinate(f"{coordinate.name}_bnds", Role.ACCESSORY, (*coordinate.axes, "bnds"), edges, {})
    return coordinate._replace(bounds=old.with_values(edges))


def numbering(name: str, count: int) -> Coordinate:
    """For an axis 0 whose positions stand for their own numbers."""
    numbers = LazyArray((count,), _INT32, lambda box: np.arange(box[0].start, box[0].stop, box[0].step, dtype=_INT32))
    return Coordinate(name, Role.DIMENSION, (0,), numbers, {"long_name": name})


def windowed_coordinate(coordinate: Coordinate, windows: Sequence[Window]) -> Coordinate | None:
    """A place is the mean of those in its window, and an area is their sum. Nothing else can be pooled."""
    for own, axis in enumerate(coordinate.axes):
        if isinstance(axis, str) or windows[axis].keeps_places:
            continue
        window = windows[axis]
        if window.kernel == 1 and not window.before and not window.after:
            coordinate = coordinate.taken({axis: range(0, window.length, window.stride)})
            continue
        first, last = _end_taps(window)
        can_be_pooled = coordinate.is_numeric and (coordinate.gives_places or coordinate.is_cell_measure)
        if not can_be_pooled or (first > last).any():
            return None
        pooled = coordinate.with_values(_pooled(coordinate, own, window))._replace(bounds=None)
        if len(coordinate.axes) == 1 and (coordinate.bounds or coordinate.time_base):
            pooled = with_bounds(pooled._replace(bounds=coordinate.bounds), _edges(coordinate, first, last))
        coordinate = pooled
    return coordinate


def _end_taps(window: Window) -> tuple[Array, Array]:
    """The first and the last position of the input that each window takes. They cross if it takes only padding."""
    starts = np.arange(window.count) * window.stride - window.before
    skipped = np.maximum(-(starts // window.dilation), 0)
    reached = np.minimum((window.length - 1 - starts) // window.dilation, window.kernel - 1)
    return starts + skipped * window.dilation, starts + reached * window.dilation


def _edges(coordinate: Coordinate, first: Array, last: Array) -> LazyArray:
    def compute() -> Array:
        cells = (coordinate.bounds or coordinate).values.load().reshape(coordinate.stored.size, -1)
        ends = np.concatenate([cells[first], cells[last]], axis=1)
        edges = np.stack([ends.min(axis=1), ends.max(axis=1)], axis=1)
        # Bounds run the way that their axis does.
        return edges[:, ::-1] if cells[0, 0] > cells[-1, 0] else edges

    return LazyArray.computed((len(first), 2), _FLOAT64, compute)


def _pooled(coordinate: Coordinate, axis: int, window: Window) -> LazyArray:
    values = coordinate.values
    shape = (*values.shape[:axis], window.count, *values.shape[axis + 1 :])
    # A 2-D longitude jumps by 360 degrees where the grid crosses the date line.
    can_jump = coordinate.is_longitude and not coordinate.is_dimension

    def pool(box: Box) -> Array:
        span = box[axis]
        results = range(span[0], span[-1] + 1)
        needed = window.needed(results, "zero")
        block = np.moveaxis(values.read((*box[:axis], needed, *box[axis + 1 :])), axis, -1).astype(np.float64)
        if coordinate.is_cell_measure:
            return np.moveaxis(_window_sums(np.nan_to_num(block), window, results, needed)[..., :: span.step], -1, axis)
        has_jumps = can_jump and np.isfinite(block).all() and (np.abs(np.diff(block)) > 180).any()
        sums = _window_sums(np.unwrap(block, period=360) if has_jumps else block, window, results, needed)
        means = sums / _window_sums(np.ones(len(needed)), window, results, needed)
        if has_jumps:
            west = -180 if block.min() < 0 else 0
            means = (means - west) % 360 + west
        return np.moveaxis(means[..., :: span.step], -1, axis)

    dtype = values.dtype if values.dtype.kind == "f" and not coordinate.time_base else _FLOAT64
    inputs_per_result = window.stride if axis == len(shape) - 1 else max(window.stride, window.reach)

    def read(box: Box) -> Array:
        pooled = np.empty(box_shape(box), dtype)
        for part in slabs(whole(pooled.shape), max(1, _PORTION_SIZE // inputs_per_result)):
            pooled[index(part)] = pool(tuple(span[at.start : at.stop] for span, at in zip(box, part, strict=True)))
        return pooled

    return LazyArray(shape, dtype, read)


def _window_sums(block: Array, window: Window, results: range, needed: range) -> Array:
    """Along the last axis of `block`, which holds the positions `needed` of the input."""
    start = results.start * window.stride - window.before
    stop = start + (len(results) - 1) * window.stride + window.reach
    padded = np.pad(block, [(0, 0)] * (block.ndim - 1) + [(needed.start - start, stop - needed.stop)])
    return sliding_window_view(padded, window.reach, axis=-1)[..., :: window.stride, :: window.dilation].sum(axis=-1)
