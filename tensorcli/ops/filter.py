"""`filter`: a convolution with one plain kernel that keeps the input's shape."""

from math import prod

from tensorcli import options
from tensorcli.arrays import DType
from tensorcli.engine.windows import BORDERS
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source
from tensorcli.ops.conv import ConvPlan, arithmetic_type
from tensorcli.ops.geometry import place_windows, window_axes
from tensorcli.ops.halos import halo_fields


def plan_filter(
    source: Source,
    kernel: Source,
    *,
    axes: options.Axes | None = None,
    border: str | None = None,
    flip: bool = False,
    dtype: DType | None,
    memory: int,
) -> ConvPlan:
    if 0 in kernel.shape:
        raise TensorError(f"{kernel.label}: the kernel is empty (shape {kernel.shape})")
    given = None if axes is None else options.axes(axes, source.dims, source.label) or None
    slid = window_axes(source.label, source.shape, given, len(kernel.shape))
    # An even kernel's center is the later of its two middle cells, and moves with it when it is flipped.
    pad = "same" if flip else "same-lower"
    windows = place_windows(source.label, source.shape, slid, kernel.shape, stride=1, dilation=1, pad=pad)
    arithmetic = arithmetic_type(source.dtype, dtype)
    flops = 2 * prod(source.shape) * prod(kernel.shape)
    return ConvPlan(
        windows=windows,
        border="reflect" if border is None else options.choice(border, BORDERS, "--border", {"zeros": "zero"}),
        arithmetic=arithmetic,
        refuse_overflow=dtype is not None,
        axes=slid,
        weights_shape=kernel.shape,
        flip=flip,
        **halo_fields(source, windows, "filter", arithmetic if dtype is None else dtype, memory, flops=flops),
    )
