"""Pooling and convolution in the engine. Arrays come with their axes slowest first."""

from collections.abc import Sequence
from functools import lru_cache
from math import exp, fsum
from typing import Any, NamedTuple

from tensorcli.arrays import DType
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import Reduction, as_struct
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import type_code

BORDERS = {"reflect": lib.TC_REFLECT, "nearest": lib.TC_NEAREST, "wrap": lib.TC_WRAP, "zero": lib.TC_CONSTANT}
# A Gaussian ends this many sigmas from its center, as in SciPy.
_TRUNCATE = 4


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


def gaussian_size(sigma: float) -> int:
    return 2 * int(_TRUNCATE * sigma + 0.5) + 1


@lru_cache(maxsize=8)
def _gaussian_factors(sigmas: tuple[float, ...]) -> Any:
    factors: list[float] = []
    for sigma in sigmas:
        if radius := gaussian_size(sigma) // 2:
            weights = [exp(-0.5 * (distance / sigma) ** 2) for distance in range(-radius, radius + 1)]
            total = fsum(weights)
            factors += (weight / total for weight in weights)
    return ffi.new("double[]", factors)


def fit_windows(axes: Sequence[HaloAxis], budget: float) -> list[int]:
    """Extents that need at most `budget` input elements, or one result's if that is more, and overlap little."""
    extents = ffi.new("int64_t[]", len(axes))
    lib.tc_fit_windows(ffi.new("struct tc_halo_axis[]", list(axes)), len(axes), budget, budget, extents)
    return list(extents)


def _windows(axes: tuple[WindowAxis, ...], border: str, **fields: Any) -> Any:
    return ffi.new("struct tc_windows *", {"border": BORDERS[border], "axis": list(axes), **fields})


def pool(
    to: Strided, values: Strided, reduction: Reduction, axes: tuple[WindowAxis, ...], border: str, is_filter: bool
) -> Call:
    """The reduction has one op, and the kernel's size as its group size."""
    unusable = f"{reduction.ops[0]} cannot be pooled"
    return Call(
        lib.TC_POOL,
        [values],
        [to],
        if_unusable=unusable,
        reduction=as_struct(reduction),
        windows=_windows(axes, border, is_filter=is_filter),
    )


def convolve(
    to: Strided,
    inputs: Sequence[Strided],
    axes: tuple[WindowAxis, ...],
    *,
    sigmas: tuple[float, ...] | None,
    arithmetic: DType,
    channel_axis: int,
    channel_groups: int,
    border: str,
    refuse_overflow: bool,
    skips_zeros: bool,
) -> Call:
    """The inputs are the values, the weights, and perhaps a bias. With a Gaussian's `sigmas`, just the values."""
    factors = ffi.NULL if sigmas is None else _gaussian_factors(sigmas)
    return Call(
        lib.TC_CONVOLVE,
        inputs,
        [to],
        if_unusable=f"the sums could pass 2^53, so they may not be exact as {to.dtype}; use --dtype float64",
        keeps_alive=factors,
        windows=_windows(axes, border, factors=factors),
        arithmetic=type_code(arithmetic),
        channel_axis=channel_axis,
        channel_groups=channel_groups,
        refuse_overflow=refuse_overflow,
        skips_zeros=skips_zeros,
    )
