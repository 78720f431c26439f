"""The plan that window ops share: tiles of the result, each read with the halo of input around it."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

from tensorcli.arrays import Box, DType
from tensorcli.engine.windows import HaloAxis, WindowAxis, fit_windows
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.ops.geometry import Window
from tensorcli.run.grid import MAX_BLOCK_FLOPS, Grid, Layout, block_bytes, cut, tile_bytes, widest_gap
from tensorcli.run.plan import Plan

# Reaching one more stretch of storage costs about as much as reading this many bytes.
_BYTES_LOST_PER_RUN = 2**16


class HaloPlan(Plan):
    # One for each axis of the input.
    windows: tuple[Window, ...]
    # Those that the kernel's axes slide along, in the kernel's order.
    axes: tuple[int, ...]
    border: str = "zero"
    counts_padding: bool = False

    def input_box(self, tile: Box) -> Box:
        return tuple(window.needed(span, self.border) for window, span in zip(self.windows, tile, strict=True))

    def engine_axes(self, tile: Box) -> tuple[WindowAxis, ...]:
        """In storage order."""
        return _engine_axes(self.windows, self.tiles.order, self.border, self.counts_padding, tile)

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
    windows: tuple[Window, ...], order: tuple[int, ...], border: str, counts_padding: bool, tile: Box
) -> tuple[WindowAxis, ...]:
    axes = []
    for axis in order:
        length, kernel, stride, dilation, before, after, _ = windows[axis]
        counted = (-before, length + after) if counts_padding else (0, length)
        start = windows[axis].needed(tile[axis], border).start
        axes.append(WindowAxis(kernel, stride, dilation, tile[axis].start * stride - before, start, length, *counted))
    return tuple(axes)


def _on_results(positions: Sequence[int], window: Window) -> Sequence[int]:
    """For each position of the input, the first result whose window starts there or later."""
    if window == Window(window.length):
        return positions
    count = window.count
    if widest_gap(positions) <= window.stride or window.before + window.after > window.length:
        return range(count + 1)
    return sorted({0, count, *(min(-(-(at + window.before) // window.stride), count) for at in positions[1:-1])})


def halo_fields(
    source: Source,
    windows: Sequence[Window],
    name: str,
    dtype: DType,
    memory: int,
    *,
    flops: int = 0,
    channel_axis: int | None = None,
    channels_per_window: int = 1,
) -> dict[str, Any]:
    """The fields of a HaloPlan. Each window along `channel_axis` (a group) gives `channels_per_window` results."""
    counts = tuple(window.count for window in windows)
    scales = [channels_per_window if axis == channel_axis else 1 for axis in range(len(windows))]
    allowed = tuple(map(_on_results, source.cuts, windows))
    units = [max(widest_gap(positions), 1) for positions in allowed]

    # The fitting counts in units, the fewest results along each axis that split no stored chunk.
    halos, run_bytes = [], source.dtype.itemsize
    for axis in reversed(source.order):
        window, unit = windows[axis], units[axis]
        chunk = widest_gap(source.cuts[axis])
        overhead = (chunk - 1 if window.reach > window.stride else 0) + _BYTES_LOST_PER_RUN // max(run_bytes, 1)
        span = (unit - 1) * window.stride + window.reach
        halos.append(HaloAxis(-(-counts[axis] // unit), unit * window.stride, span, max(overhead, 0)))
        run_bytes *= window.length
    steps = prod(min(window.stride, max(window.length, 1)) for window in windows)
    results_per_input = channels_per_window / steps
    budget = min(
        block_bytes(memory, [source]) / source.dtype.itemsize,
        tile_bytes(memory, [source]) / max(results_per_input * dtype.itemsize, 1e-18),
        MAX_BLOCK_FLOPS * max(prod(counts), 1) * steps / max(flops, 1),
    )
    fitted = dict(zip(source.order, fit_windows(halos[::-1], budget), strict=True))
    extents = [fitted[axis] * unit for axis, unit in enumerate(units)]

    seams = {axis: at for axis, at in source.seams.items() if windows[axis] == Window(windows[axis].length)}
    cuts = cut(Layout(counts, source.order, allowed, seams, source.dtype.itemsize * steps, 0), extents)
    tiles = Grid(
        tuple([at * scale for at in positions] for positions, scale in zip(cuts, scales, strict=True)), source.order
    )
    shape = tuple(count * scale for count, scale in zip(counts, scales, strict=True))
    inputs = prod(
        len(window.needed(range(min(extent, window.count)), "zero"))
        for window, extent in zip(windows, extents, strict=True)
    )
    return {
        "results": (Result(name, shape, dtype, source.dims, tiles.cuts, tiles.order),),
        "tiles": tiles,
        "working_bytes": inputs * source.dtype.itemsize + prod(tiles.largest) * dtype.itemsize,
        "flops": flops,
    }
