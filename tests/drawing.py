"""Seeded random arrays in every type and memory layout."""

from math import prod

import ml_dtypes
import numpy as np

TYPES = [np.dtype(name) for name in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")]
EXTENSION_TYPES = [np.dtype(each) for each in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)]
LENGTHS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129, 257, 1000, 2049, 5000, 40000]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_type(rng):
    return pick(rng, [*TYPES, np.dtype("f4"), np.dtype("f8")])


def draw_shape(rng, rank, max_size):
    while prod(shape := tuple(pick(rng, LENGTHS) for _ in range(rank))) > max_size:
        pass
    return shape


def draw_values(rng, shape, dtype, *, specials=True):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < pick(rng, [0.001, 0.5, 0.999]))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        ranges = [(limits.min, limits.max), (max(limits.min, -2), 2), (1, 2), (limits.max - 3, limits.max)]
        return rng.integers(*pick(rng, ranges), shape, dtype, endpoint=True)
    values = np.asarray(rng.standard_normal(shape) * pick(rng, [1, 1, 0.01, 30]) + pick(rng, [0, 0, 1, 1000]))
    if specials:
        for special in pick(rng, [[], [], [0], [np.nan], [np.nan, np.inf], [-np.inf], [np.inf, -np.inf]]):
            values[np.asarray(rng.random(shape) < pick(rng, [0.001, 0.3, 0.95]))] = special
    return values.astype(dtype)


def in_some_layout(rng, values):
    """The same values: in any axis order, and perhaps with gaps, reversed, byte-swapped or unaligned."""
    if rng.random() < 0.4:
        return values
    rank = values.ndim
    order = pick(rng, [np.arange(rank), np.arange(rank)[::-1], rng.permutation(rank)])
    steps = [pick(rng, [1, 1, 1, 1, 1, 1, -1, 2, -3]) for _ in order]
    margins = [pick(rng, [0, 0, 1]) for _ in order]
    shape = [values.shape[axis] * abs(step) + margin for axis, step, margin in zip(order, steps, margins, strict=True)]
    dtype = values.dtype.newbyteorder() if rng.random() < 0.2 else values.dtype
    offset = pick(rng, [0, 0, 1])
    # Anything read from the gaps would show: these bytes are NaN, -1 or the largest value.
    stored = np.full(prod(shape) * dtype.itemsize + offset, 255, np.uint8)[offset:].view(dtype).reshape(shape)
    taken = stored[(*(slice(None, None, step) for step in steps), ...)]
    view = taken[(*(slice(values.shape[axis]) for axis in order), ...)].transpose(np.argsort(order))
    view[...] = values
    return view


def same_bits(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def tiny_or_default(rng, values):
    return pick(rng, [None, max(values.nbytes // 25, 16)])
