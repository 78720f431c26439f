"""Pooling and convolution in the engine. Arrays come with their axes slowest first."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorcli.arrays import Array
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.core import address, check, describe, type_code
from tensorcli.engine.reduction import Reduction, as_struct

BORDERS = {"reflect": lib.TC_REFLECT, "nearest": lib.TC_NEAREST, "zero": lib.TC_CONSTANT}


class WindowAxis(NamedTuple):
    """One axis of a block, as in `struct tc_window_axis`."""

    kernel: int
    stride: int
    dilation: int
    first_tap: int
    block_start: int
    input_length: int
    counted_start: int
    counted_end: int


class HaloAxis(NamedTuple):
    """As in `struct tc_halo_axis`."""

    length: int
    stride: int
    span: int
    overhead: int


def fit_windows(axes: Sequence[HaloAxis], budget: float) -> list[int]:
    """Extents that need at most `budget` input elements, or one result's if that is more, and overlap little."""
    extents = ffi.new("int64_t[]", len(axes))
    lib.tc_fit_windows(ffi.new("struct tc_halo_axis[]", list(axes)), len(axes), budget, budget, extents)
    return list(extents)


@lru_cache(maxsize=64)
def _windows(axes: tuple[WindowAxis, ...], border: str) -> Any:
    return ffi.new("struct tc_windows *", (BORDERS[border], list(axes)))


def pool(to: Array, values: Array, reduction: Reduction, axes: tuple[WindowAxis, ...], threads: int) -> None:
    check(lib.tc_pool(as_struct(reduction), _windows(axes, "zero"), describe(to), describe(values), threads))


def convolve(
    to: Array,
    values: Array,
    weights: Array,
    bias: Array | None,
    axes: tuple[WindowAxis, ...],
    *,
    channel_axis: int,
    groups: int,
    border: str,
    refuse_overflow: bool,
    skips_zeros: bool,
    threads: int,
) -> None:
    """The weights and bias are dense and of the arithmetic's type, float32 or float64."""
    bias_address = ffi.NULL if bias is None else address(bias)
    fields = (
        type_code(weights.dtype),
        channel_axis,
        groups,
        address(weights),
        bias_address,
        refuse_overflow,
        skips_zeros,
    )
    spec = ffi.new("struct tc_convolution *", fields)
    check(lib.tc_convolve(spec, _windows(axes, border), describe(to), describe(values), threads))
