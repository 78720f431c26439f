"""Works out, for one box of a virtual data set, which cells of a source each mapping puts where.

A mapping has two sides: the target, which is the virtual data set, and the source.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array, Box, Shape, box_size
from tensorcli.errors import TensorError
from tensorcli.formats.read.hdf5 import selections
from tensorcli.formats.read.hdf5.selections import Selection
from tensorcli.formats.read.layout import overlap
from tensorcli.formats.source import Source

# Cells on some neighbouring axes, in C order. It is a box, or an array that has a row of coordinates for each axis.
Cells = Box | Array

# Coordinates take far more memory than values do, so only this many cells are listed at a time.
_MAX_LISTED_CELLS = 1 << 18


class Pairing(NamedTuple):
    """Neighbouring axes of the target and of the source whose cells pair up independently of all other axes.

    Mostly that is one axis on each side. It takes more where the mapping reshapes.
    """

    target: Selection
    source: Selection
    target_bounds: Box
    source_bounds: Box
    # Both sides fill their bounds.
    is_boxes: bool

    @property
    def is_range(self) -> bool:
        """Each side is at most one axis of evenly spaced positions."""
        return self.is_boxes and len(self.target) <= 1 and len(self.source) <= 1

    def needs_listing(self, box: Box) -> bool:
        """Whether the cells in `box` must be listed by coordinates, as they may not form a box on both sides."""
        if self.is_range:
            return False
        return not (self.is_boxes and all(map(_holds, box, self.target_bounds, strict=True)))

    def cells_in(self, box: Box) -> tuple[Cells, Cells] | None:
        """The target's cells in `box` and the source's cells that they show; None if there are none."""
        if self.needs_listing(box):
            ordinals = selections.ordinals_in(self.target, box)
            if not len(ordinals):
                return None
            return selections.cells_at(self.target, ordinals), selections.cells_at(self.source, ordinals)
        if len(box) != 1 or _holds(box[0], self.target_bounds[0]):
            return self.target_bounds, self.source_bounds
        members = _members_in(self.target_bounds[0], box[0])
        target = self.target_bounds[0][members]
        if not target:
            return None
        return (target,), tuple([span[members] for span in self.source_bounds])


class Mapping:
    """Shows the cells `taken` from `source` at the cells `target` of the virtual data set.

    `problem`, if not empty, says why some cells have no values. That is all of them if there is no source, and
    otherwise those that lie outside the source.
    """

    def __init__(self, target: Selection, source: Source | None, taken: Selection, problem: str = "") -> None:
        self.source = source
        self.problem = problem
        self.pairings = list(_pairings(target, taken))
        self.bounds: Box = tuple([span for pairing in self.pairings for span in pairing.target_bounds])

    @classmethod
    def absent(cls, target: Selection, problem: str) -> Mapping:
        return cls(target, source=None, taken=target, problem=problem)

    def _pairings_over(self, box: Box) -> Iterator[tuple[int, Pairing, Box]]:
        """For each pairing: its first axis in the target, the pairing, and the spans of `box` on its axes."""
        axis = 0
        for pairing in self.pairings:
            stop = axis + len(pairing.target_bounds)
            yield axis, pairing, box[axis:stop]
            axis = stop

    def axis_to_halve(self, box: Box) -> int | None:
        """An axis on which to split `box` because `transfer` would list too many cells, or None if it would not."""
        for first_axis, pairing, spans in self._pairings_over(box):
            if pairing.needs_listing(spans) and box_size(spans) > _MAX_LISTED_CELLS:
                return next(axis for axis, span in enumerate(spans, first_axis) if len(span) > 1)
        return None

    def transfer(self, box: Box) -> Transfer | None:
        """The cells that this mapping puts in `box`, or None if there are none."""
        targets = []
        sources = []
        for _, pairing, spans in self._pairings_over(box):
            cells = pairing.cells_in(spans)
            if cells is None:
                return None
            targets.append(cells[0])
            sources.append(cells[1])
        return Transfer(self, targets, sources)


class MappingIndex:
    """Finds the mappings near a box without going through thousands of others."""

    def __init__(self, mappings: list[Mapping], rank: int) -> None:
        self._mappings = mappings
        corners = [[(span.start, span[-1]) for span in mapping.bounds] for mapping in mappings]
        self._firsts, self._lasts = np.array(corners, np.int64).reshape(len(mappings), rank, 2).transpose(2, 0, 1)
        if rank:
            # Sort the mappings along the axis on which they differ most, so that two binary searches find the
            # candidates for a box.
            self._axis = max(range(rank), key=lambda axis: len(set(self._firsts[:, axis].tolist())))
            self._order = self._firsts[:, self._axis].argsort()
            self._sorted_firsts = self._firsts[self._order, self._axis]
            self._furthest_so_far = np.maximum.accumulate(self._lasts[self._order, self._axis])

    def near(self, box: Box) -> list[Mapping]:
        """The mappings whose bounds meet those of `box`, in their original order."""
        if not box:
            return self._mappings
        firsts = [span[0] for span in box]
        lasts = [span[-1] for span in box]
        start = self._furthest_so_far.searchsorted(firsts[self._axis])
        stop = self._sorted_firsts.searchsorted(lasts[self._axis], "right")
        numbers = np.sort(self._order[start:stop])
        meets = ((self._firsts[numbers] <= lasts) & (self._lasts[numbers] >= firsts)).all(axis=1)
        return [self._mappings[number] for number in numbers[meets].tolist()]


class Transfer:
    """Cells to copy from a mapping's source. Each side is the product of its `Cells`, one for each pairing."""

    def __init__(self, mapping: Mapping, targets: list[Cells], sources: list[Cells]) -> None:
        self.mapping = mapping
        self.targets = targets
        self.sources = sources
        self._hulls = list(map(_hull, sources))
        # The smallest box of the source that holds the cells.
        self.hull: Box = tuple([span for hull in self._hulls for span in hull])
        self.size = prod(map(_count, sources))

    def checked_source(self) -> Source:
        """Raises unless there is a source and it has all these cells."""
        source = self.mapping.source
        problem = self.mapping.problem
        if source is None:
            raise TensorError(problem)
        if problem and any(span[-1] >= length for span, length in zip(self.hull, source.shape, strict=True)):
            raise TensorError(problem)
        return source

    def halves(self) -> list[Transfer]:
        """Splits the pairing whose hull has the largest share of unwanted cells. The hull must have some."""
        waste = [box_size(hull) / _count(cells) for hull, cells in zip(self._hulls, self.sources, strict=True)]
        worst = waste.index(max(waste))
        middle = _count(self.sources[worst]) // 2
        halves = []
        for half in slice(middle), slice(middle, None):
            targets = list(self.targets)
            sources = list(self.sources)
            targets[worst] = np.asarray(targets[worst])[:, half]
            sources[worst] = np.asarray(sources[worst])[:, half]
            halves.append(Transfer(self.mapping, targets, sources))
        return halves


def _pairings(target: Selection, source: Selection) -> Iterator[Pairing]:
    """Splits two selections into pairings. They must have the same number of cells, and at least one."""
    while target or source:
        target_count, source_count = _factors_in_first_pairing(target, source)
        yield _pairing(target[:target_count], source[:source_count])
        target = target[target_count:]
        source = source[source_count:]


def _factors_in_first_pairing(target: Selection, source: Selection) -> tuple[int, int]:
    """The fewest leading factors of each side that have equally many cells."""
    # A factor with one cell needs no partner.
    target_count = 1 if target and target[0].size == 1 else 0
    source_count = 1 if source and source[0].size == 1 else 0
    if target_count or source_count:
        return target_count, source_count
    target_count = source_count = 1
    while True:
        excess = selections.cell_count(target[:target_count]) - selections.cell_count(source[:source_count])
        if excess == 0:
            return target_count, source_count
        if excess > 0:
            source_count += 1
        else:
            target_count += 1


# Thousands of mappings mostly differ on one axis, and share the pairings of the others.
@lru_cache(maxsize=64)
def _pairing(target: Selection, source: Selection) -> Pairing:
    is_boxes = selections.is_box(target + source)
    return Pairing(target, source, selections.bounds(target), selections.bounds(source), is_boxes)


def _holds(outer: range, inner: range) -> bool:
    """Whether every position of `inner` is in `outer`."""
    return inner[0] in outer and inner[-1] in outer and (len(inner) == 1 or inner.step % outer.step == 0)


def _members_in(span: range, other: range) -> slice:
    """The slice of `span` that `other` holds too."""
    divisor = gcd(span.step, other.step)
    period = other.step // divisor
    distance, remainder = divmod(other.start - span.start, divisor)
    if remainder:
        return slice(0)
    # Member m lies on the other's grid when m * span.step = other.start - span.start, modulo other.step.
    aligned = distance * pow(span.step // divisor, -1, period)
    near = overlap(span, other.start, other.stop)
    return slice(near.start + (aligned - near.start) % period, near.stop, period)


def _count(cells: Cells) -> int:
    return box_size(cells) if isinstance(cells, tuple) else cells.shape[1]


def _hull(cells: Cells) -> Box:
    """The smallest box that holds the cells."""
    if isinstance(cells, tuple):
        return cells
    spans = []
    for row in cells:
        first = int(row.min())
        # The first few cells mostly settle the step, which spares a slow pass over them all.
        step = int(np.gcd.reduce(row[:16] - first))
        if step != 1:
            step = int(np.gcd.reduce(row - first))
        spans.append(range(first, int(row.max()) + 1, step or 1))
    return tuple(spans)


def common_hull(first: Box, second: Box) -> Box:
    """The smallest box that holds both boxes."""
    spans = []
    for one, other in zip(first, second, strict=True):
        if one == other:
            spans.append(one)
        else:
            steps = [span.step for span in (one, other) if len(span) > 1]
            step = gcd(*steps, one.start - other.start)
            spans.append(range(min(one.start, other.start), max(one[-1], other[-1]) + 1, step))
    return tuple(spans)


def numpy_index(product: Sequence[Cells], box: Box) -> tuple[tuple[Any, ...], Shape]:
    """The NumPy index that takes these cells, in C order, from an array that holds `box`, and the shape it gives."""
    # For each axis of the result: a slice, or else an array of indices for each axis that it stands for.
    takers: list[slice | list[Array]] = []
    shape = []
    spans = iter(box)
    for cells in product:
        if not isinstance(cells, tuple):
            # Listed cells that fill their hull can be taken by slices, which is much faster.
            hull = _hull(cells)
            if box_size(hull) == _count(cells):
                cells = hull
        if isinstance(cells, tuple):
            for wanted, span in zip(cells, spans, strict=False):
                step = wanted.step // span.step if len(wanted) > 1 else 1
                takers.append(slice(span.index(wanted[0]), span.index(wanted[-1]) + 1, step))
                shape.append(len(wanted))
        else:
            takers.append([(row - span.start) // span.step for row, span in zip(cells, spans, strict=False)])
            shape.append(_count(cells))
    return _as_index(takers), tuple(shape)


def _as_index(takers: list[slice | list[Array]]) -> tuple[Any, ...]:
    """An index that gives one axis for each taker, in order."""
    listed = [axis for axis, taker in enumerate(takers) if isinstance(taker, list)]
    if not listed:
        return (*takers, ...)
    # NumPy keeps the axes in order only if no slice stands between two arrays.
    index: list[Any] = takers[: listed[0]]
    for axis in range(listed[0], listed[-1] + 1):
        taker = takers[axis]
        rows = taker if isinstance(taker, list) else [np.arange(taker.start, taker.stop, taker.step)]
        index += [row.reshape(-1, *[1] * (listed[-1] - axis)) for row in rows]
    return (*index, *takers[listed[-1] + 1 :], ...)
