"""The plan that window ops share: tiles of the result, each read with the halo of input around it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from tensorcli.arrays import Box, Cuts, DType, ceil_div, slab_shape, widest_gap
from tensorcli.engine.windows import HaloAxis, WindowAxis, fit_windows
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.cuts import every
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Window
from tensorcli.run.grid import MAX_BLOCK_FLOPS, BlockLayout, Grid, block_bytes, cut, tile_bytes
from tensorcli.run.plan import Plan, Tiling
from tensorcli.run.rereading import MAX_DECODINGS

# Reaching one more stretch of storage costs about as much as reading this many bytes.
_BYTES_LOST_PER_RUN = 2**16


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HaloPlan(Plan):
    """Each tile has one block: all the input that its windows cover."""

    # One for each axis of the input.
    windows: tuple[Window, ...]
    # Those that the kernel's axes slide along, in the kernel's order.
    axes: tuple[int, ...]
    border: str = "zero"
    # The data is `Periodic`.
    reads_past_ends: bool = False
    counts_padding: bool = False

    def input_box(self, tile: Box) -> Box:
        spans = zip(self.windows, tile, strict=True)
        return tuple(window.needed(span, self.border, self.reads_past_ends) for window, span in spans)

    def reads(self, tile: Box, block: int) -> tuple[Box, ...]:
        return (self.input_box(tile),)

    def engine_axes(self, tile: Box) -> tuple[WindowAxis, ...]:
        """Where the tile's windows lie in its block, for each axis in storage order."""
        return _engine_axes(self.windows, self.tiles.order, self.counts_padding, tile, self.input_box(tile))

    def window_facts(self) -> dict[str, Any]:
        slid = {axis: self.windows[axis] for axis in self.axes}
        return {
            "axes": list(slid),
            "window": [window.kernel for window in slid.values()],
            "stride": [window.stride for window in slid.values()],
            "dilation": [window.dilation for window in slid.values()],
            "pad": [[window.before, window.after] for window in slid.values()],
        }


@lru_cache(maxsize=64)
def _engine_axes(
    windows: tuple[Window, ...], order: tuple[int, ...], counts_padding: bool, tile: Box, block: Box
) -> tuple[WindowAxis, ...]:
    axes = []
    for axis in order:
        window = windows[axis]
        axes.append(
            WindowAxis(
                kernel=window.kernel,
                stride=window.stride,
                dilation=window.dilation,
                first_tap=tile[axis].start * window.stride - window.before,
                block_start=block[axis].start,
                input_length=window.length,
                counted_start=-window.before if counts_padding else 0,
                counted_end=window.length + window.after if counts_padding else window.length,
            )
        )
    return tuple(axes)


def _cuts_on_results(positions: Sequence[int], window: Window) -> Sequence[int]:
    """For each of these positions of the input, the first result whose window starts there or later."""
    if window.is_identity:
        return positions
    count = window.count
    # With chunks no longer than the stride, or with mostly padding, no cut is better than another.
    if widest_gap(positions) <= window.stride or window.before + window.after > window.length:
        return range(count + 1)
    inner = (min(ceil_div(position + window.before, window.stride), count) for position in positions[1:-1])
    return sorted({0, count, *inner})


def _stored_reach(window: Window) -> int:
    """A block holds no more than the whole axis, however long the window is."""
    return min(window.reach, max(window.length, 1))


def _tile_extents(
    source: Source, stored: Cuts, windows: Sequence[Window], allowed: Cuts, max_inputs: float
) -> list[int]:
    """How many windows a tile has along each axis, if its block may hold `max_inputs` elements.

    The engine's fitting counts in units: along each axis, the fewest windows that split no stored chunk.
    """
    units = [max(widest_gap(positions), 1) for positions in allowed]
    halos = []
    run_bytes = source.dtype.itemsize
    for axis in reversed(source.order):
        window = windows[axis]
        unit = units[axis]
        # A cut costs the rest of a chunk if the windows overlap, and in any case a jump to another stretch of storage.
        chunk_overhead = widest_gap(stored[axis]) - 1 if window.reach > window.stride else 0
        overhead = chunk_overhead + _BYTES_LOST_PER_RUN // max(run_bytes, 1)
        halos.append(
            HaloAxis(
                length=ceil_div(window.count, unit),
                stride=unit * window.stride,
                span=(unit - 1) * window.stride + _stored_reach(window),
                overhead=max(overhead, 0),
            )
        )
        run_bytes *= window.length
    fitted = dict(zip(source.order, fit_windows(halos[::-1], max_inputs), strict=True))
    return [fitted[axis] * unit for axis, unit in enumerate(units)]


class _Fit(NamedTuple):
    """One way to size the tiles, in windows."""

    allowed: Cuts
    extents: list[int]
    # These two are for the largest tile: its block and its results, and the cells of the chunks that it touches for
    # each cell that it moves past.
    working_bytes: int
    decodings: float


def _finer_cuts(source: Source) -> Iterator[Cuts]:
    """As if its chunks were half as large, then a quarter, and so on."""
    chunk_shape = tuple(max(widest_gap(source.cuts[axis]), 1) for axis in source.order)
    size = prod(chunk_shape)
    while size > 1:
        size = ceil_div(size, 2)
        steps = dict(zip(source.order, slab_shape(chunk_shape, size), strict=True))
        yield tuple(every(steps[axis], length) for axis, length in enumerate(source.shape))


def _best_fit(source: Source, fit: Callable[[Cuts], _Fit], memory: int) -> _Fit:
    """Tiles keep to whole chunks, unless those take too much memory or leave blocks that are mostly halo.

    Chunks are split no further than helps, as there may be no room for the copy that spares decoding them again.
    """
    best = fit(source.cuts)
    if not source.is_chunked or (best.working_bytes <= memory and best.decodings <= MAX_DECODINGS):
        return best
    for finer in map(fit, _finer_cuts(source)):
        is_too_large = best.working_bytes > memory and finer.working_bytes < best.working_bytes
        if is_too_large or (finer.decodings < best.decodings and finer.working_bytes <= memory):
            best = finer
    return best


def tile_windows(
    source: Source,
    windows: Sequence[Window],
    name: str,
    dtype: DType,
    memory: int,
    *,
    flops: int = 0,
    channel_axis: int | None = None,
    channels_per_window: int = 1,
) -> Tiling:
    """Cuts the result, which is called `name`, into tiles that fit the budget together with their halos.

    A window gives one result, except along a convolution's `channel_axis`, where it gives `channels_per_window`.
    """
    cell_bytes = source.cell_bytes() or source.dtype.itemsize
    counts = tuple(window.count for window in windows)
    inputs_per_window = prod(min(window.stride, max(window.length, 1)) for window in windows)
    result_bytes_per_input = channels_per_window * dtype.itemsize / inputs_per_window
    flops_per_input = max(flops, 1) / (max(prod(counts), 1) * inputs_per_window)
    max_inputs = min(
        block_bytes(memory, [source]) / cell_bytes,
        tile_bytes(memory, [source]) / max(result_bytes_per_input, 1e-18),
        # Tiles that are smaller than their windows would spend their time on halos.
        max(MAX_BLOCK_FLOPS / flops_per_input, prod(2 * _stored_reach(window) - 1 for window in windows)),
    )

    def fit(stored: Cuts) -> _Fit:
        allowed = tuple(map(_cuts_on_results, stored, windows, strict=True))
        extents = _tile_extents(source, stored, windows, allowed, max_inputs)
        spans = [range(min(extent, window.count)) for window, extent in zip(windows, extents, strict=True)]
        lengths = [len(window.needed(span, "zero")) for window, span in zip(windows, spans, strict=True)]
        window_count = prod(map(len, spans))
        chunk_shape = (max(widest_gap(positions), 1) for positions in source.cuts)
        decoded = prod(ceil_div(length, step) * step for length, step in zip(lengths, chunk_shape, strict=True))
        working_bytes = prod(lengths) * cell_bytes + window_count * channels_per_window * dtype.itemsize
        return _Fit(allowed, extents, working_bytes, decoded / max(window_count * inputs_per_window, 1))

    allowed, extents, working_bytes, _ = _best_fit(source, fit, memory)
    layout = BlockLayout(
        shape=counts,
        order=source.order,
        cuts=allowed,
        seams={axis: positions for axis, positions in source.seams.items() if windows[axis].is_identity},
        element_bytes=source.dtype.itemsize * inputs_per_window,
        block_bytes=0,
    )

    # Up to here the axes count windows, and from here on results.
    scales = [channels_per_window if axis == channel_axis else 1 for axis in range(len(windows))]
    cuts = zip(cut(layout, extents), scales, strict=True)
    tiles = Grid(tuple([position * scale for position in positions] for positions, scale in cuts), source.order)
    shape = tuple(count * scale for count, scale in zip(counts, scales, strict=True))
    return Tiling(
        results=(Result(name, shape, dtype, Metadata(source.dims), tiles.cuts, tiles.order),),
        tiles=tiles,
        working_bytes=working_bytes,
    )
