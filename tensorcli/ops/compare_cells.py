"""Comparing what the engine does not compute with: text, records, complex numbers, dates and ragged arrays.

The rules are those for real numbers. A record matches if all its fields do, and its error is the largest of theirs.
"""

from collections.abc import Iterator
from contextlib import closing
from math import prod
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, box_shape, number_of, widest_gap
from tensorcli.errors import TensorError
from tensorcli.formats.read.catalog import type_name
from tensorcli.formats.read.cells import Cells
from tensorcli.ops.compare import Figures, Tolerance
from tensorcli.run.grid import BlockLayout, Grid, choose_extents, cut

# A block has many temporaries of this size for each cell, and is quickest when they stay in the cache.
_TEMPORARY_BYTES = 16
_LARGEST_BLOCK_BYTES = 4 << 20
_BLOCKS_IN_BUDGET = 16
_NUMBER_KINDS = "biufc"
_TEXT_KINDS = "SUTO"


class UnlikeTypesError(Exception):
    """The two sides hold things that cannot be equal, such as text and numbers. The message names both."""


def compare_cells(a: Cells, b: Cells, tolerance: Tolerance, memory: int) -> Figures:
    """For two arrays of one shape, which it reads block by block and closes."""
    totals = _Totals()
    mismatches = 0
    is_vector = True
    worst: tuple[bool, bool, float, int] | None = None
    with closing(a), closing(b), np.errstate(all="ignore"):
        for box in _blocks(a, b, memory):
            blocks = a.read(box), b.read(box)
            is_vector &= all(block.dtype.kind in _NUMBER_KINDS for block in blocks)
            fails, errors = _differences(*blocks, len(box), tolerance, totals)
            mismatches += int(fails.sum())
            candidate = _worst_in_block(fails, errors, box, a.shape)
            worst = candidate if worst is None else max(worst, candidate)
    return totals.figures(mismatches, worst_index=-1 if worst is None else -worst[-1])._replace(is_vector=is_vector)


def _blocks(a: Cells, b: Cells, memory: int) -> Iterator[Box]:
    cell_bytes = a.cell_bytes + b.cell_bytes + _TEMPORARY_BYTES
    block_bytes = min(memory // _BLOCKS_IN_BUDGET, _LARGEST_BLOCK_BYTES)
    # Following the side with the larger chunks decodes the fewest of them twice.
    leader = max(a, b, key=lambda side: prod(map(widest_gap, side.cuts)))
    layout = BlockLayout(a.shape, leader.order, leader.cuts, {}, cell_bytes, block_bytes)
    grid = Grid(cut(layout, choose_extents(layout)), layout.order)
    return map(grid.cell, range(grid.count))


def _worst_in_block(fails: Array, errors: Array, box: Box, shape: tuple[int, ...]) -> tuple[bool, bool, float, int]:
    """A key that is largest for the worst cell: a mismatch, then a NaN error, then the error, then the earliest."""
    ranked = np.where(fails, errors, -1) if fails.any() else errors
    position = np.unravel_index(np.argmax(ranked), box_shape(box))
    index = number_of([span[offset] for span, offset in zip(box, position, strict=True)], shape)
    error = float(errors[position])
    return bool(fails[position]), bool(np.isnan(error)), 0.0 if np.isnan(error) else error, -index


class _Totals:
    """Sums over every number in the cells. They are long doubles, in which squares of float64 do not overflow."""

    def __init__(self) -> None:
        self._count = 0
        self._nans = [0, 0]
        self._max_error = np.float64(0)
        # Of the squared errors, of a times b, of a squared and of b squared.
        self._sums = np.zeros(4, np.longdouble)

    def add(self, a: Array, b: Array, errors: Array, is_same_special: Array) -> None:
        self._count += a.size
        self._max_error = np.maximum(self._max_error, errors.max(initial=0))
        if is_same_special.any() or not np.isfinite(self._max_error):
            self._nans[0] += int(np.isnan(a).sum())
            self._nans[1] += int(np.isnan(b).sum())
            a = np.where(is_same_special, 0, a)
            b = np.where(is_same_special, 0, b)
        for place, (left, right) in enumerate([(errors, errors), (a, b), (a, a), (b, b)]):
            self._sums[place] += _real_dot(left, right)

    def figures(self, mismatches: int, worst_index: int) -> Figures:
        if not self._count:
            return Figures(mismatches, worst_index)
        squared_errors, dot, a_squares, b_squares = self._sums
        with np.errstate(all="ignore"):
            norms = np.sqrt(a_squares) * np.sqrt(b_squares)
            return Figures(
                mismatches=mismatches,
                worst_index=worst_index,
                max_error=float(self._max_error),
                rmse=float(np.sqrt(squared_errors / self._count)),
                cosine=float(np.clip(dot / norms, -1, 1)) if norms else 0.0,
                a_nan_count=self._nans[0],
                b_nan_count=self._nans[1],
            )


def _real_dot(left: Array, right: Array) -> Any:
    """Complex numbers count as vectors of their two parts. Long doubles are slow, so they are for extreme sums only."""
    dot = np.vdot(left, right).real
    if 1e-250 < abs(dot) < 1e250 or not (left.any() and right.any()):
        return dot
    return np.vdot(left.astype(np.clongdouble), right.astype(np.clongdouble)).real


def _differences(a: Array, b: Array, rank: int, tolerance: Tolerance, totals: _Totals) -> tuple[Array, Array]:
    """For each cell, whether it fails to match and its error. Axes after the first `rank` lie within a cell."""
    if a.shape != b.shape:
        raise UnlikeTypesError(f"cells of shapes {a.shape[rank:]} and {b.shape[rank:]}")
    # Scalars would come out of NumPy's functions as numbers, and not as arrays.
    shape = a.shape[:rank]
    a = a.reshape(prod(shape), -1)
    b = b.reshape(prod(shape), -1)
    kinds = a.dtype.kind + b.dtype.kind
    errors = np.zeros(a.shape)
    if a.dtype.names and b.dtype.names:
        fails, errors = _record_differences(a, b, tolerance, totals)
    elif all(kind in _NUMBER_KINDS for kind in kinds):
        fails, errors = _number_differences(a, b, tolerance, totals)
    elif kinds in ("SS", "UU", "TT") or (kinds == "VV" and a.dtype == b.dtype):
        fails = a != b
    elif kinds in ("MM", "mm"):
        fails = (a != b) & ~(np.isnat(a) & np.isnat(b))
    elif all(kind in _TEXT_KINDS for kind in kinds) or "O" in kinds:
        fails, errors = _object_differences(a, b, tolerance, totals)
    else:
        raise UnlikeTypesError(f"types {type_name(a.dtype)} and {type_name(b.dtype)}")
    return fails.any(axis=1).reshape(shape), errors.max(axis=1, initial=0).reshape(shape)


def _record_differences(a: Array, b: Array, tolerance: Tolerance, totals: _Totals) -> tuple[Array, Array]:
    names = a.dtype.names or ()
    other_names = b.dtype.names or ()
    if set(names) != set(other_names):
        raise UnlikeTypesError(f"fields ({', '.join(names)}) and ({', '.join(other_names)})")
    fails = np.zeros(a.shape, bool)
    errors = np.zeros(a.shape)
    for name in names:
        field_fails, field_errors = _differences(a[name], b[name], a.ndim, tolerance, totals)
        fails |= field_fails
        errors = np.maximum(errors, field_errors)
    return fails, errors


def _number_differences(a: Array, b: Array, tolerance: Tolerance, totals: _Totals) -> tuple[Array, Array]:
    # A long double holds more of a 64-bit integer than float64 does, and on x86 and ARM Linux all of it.
    has_wide_integers = any(each.dtype.kind in "iu" and each.itemsize == 8 for each in (a, b))
    wide_type = np.result_type(a, b, np.longdouble if has_wide_integers else np.float64)
    wide_a = a.astype(wide_type)
    wide_b = b.astype(wide_type)
    errors = np.abs(wide_a - wide_b)
    is_equal = (a == b) & (wide_a == wide_b)
    is_same_special = (is_equal & np.isinf(wide_a)) | (np.isnan(wide_a) & np.isnan(wide_b))
    errors[is_same_special] = 0
    # Unequal values whose difference rounds to zero are not within a tolerance of zero.
    limits = tolerance.atol + tolerance.rtol * np.abs(wide_b)
    is_close = np.isfinite(errors) & (errors <= limits) & (limits > 0)
    totals.add(wide_a, wide_b, errors, is_same_special)
    return ~(is_equal | is_same_special | is_close), errors.astype(np.float64)


def _object_differences(a: Array, b: Array, tolerance: Tolerance, totals: _Totals) -> tuple[Array, Array]:
    found = [_object_difference(one, other, tolerance, totals) for one, other in zip(a.flat, b.flat, strict=True)]
    fails = np.array([fails for fails, _ in found], bool)
    errors = np.array([error for _, error in found], np.float64)
    return fails.reshape(a.shape), errors.reshape(a.shape)


def _object_difference(a: Any, b: Any, tolerance: Tolerance, totals: _Totals) -> tuple[bool, float]:
    """For two strings, two rows of a ragged array, or two of MATLAB's cells or structs."""
    if a is None or b is None:
        return a is not b, 0.0
    if isinstance(a, str | bytes) or isinstance(b, str | bytes):
        return not (isinstance(a, str | bytes) and isinstance(b, str | bytes) and _utf8(a) == _utf8(b)), 0.0
    if isinstance(a, dict) or isinstance(b, dict):
        if not (isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys()):
            return True, 0.0
        members = [_object_difference(a[key], b[key], tolerance, totals) for key in a]
        return any(fails for fails, _ in members), float(np.max([error for _, error in members], initial=0))
    arrays = [np.asarray(each) for each in (a, b)]
    for each, array in zip((a, b), arrays, strict=True):
        if array.dtype == object and not isinstance(each, np.ndarray):
            raise TensorError(f"a {type(each).__name__} cannot be compared, only arrays, numbers and text")
    try:
        fails, error = _differences(arrays[0], arrays[1], 0, tolerance, totals)
    except UnlikeTypesError:
        return True, 0.0
    return bool(fails), float(error)


def _utf8(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
