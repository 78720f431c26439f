"""A virtual data set's shape and mappings, worked out from its layout and from its sources as they are now."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import h5py

from tensorcli.arrays import Shape
from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.read.hdf5 import selections
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.links import VIRTUAL_PREFIX, Navigator, Node, linked_file
from tensorcli.formats.read.hdf5.mappings import Mapping
from tensorcli.formats.read.hdf5.selections import Selection, Stripes
from tensorcli.formats.read.hdf5.stored_mappings import stored_mappings
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.source import Origin, Source

# libhdf5 ends a numbered series at its first missing source. Looking this far past it tells a hole from the end.
_MAX_SERIES_GAP = 100

# The names of a source's file and data set.
_Names = tuple[str, str]


class _Part(NamedTuple):
    """What a mapping's names lead to: a source, or the reason why there is none."""

    source: Source | None
    problem: str = ""
    exists: bool = True


class _OpenEnd(NamedTuple):
    """An unlimited mapping. Its sources supply `length` positions along `axis`, and `problem` says why no more."""

    # The index of its first `Mapping` in `VirtualLayout.mappings`.
    place: int
    target: Selection
    axis: int
    length: int
    problem: str


class VirtualLayout:
    """Works out a virtual data set's `shape`, its `mappings`, and the `origins` of all its sources.

    Later mappings hide earlier ones. A source that is missing, short or unreadable is not an error yet: its cells get a
    mapping with a `problem`, which is raised if they are read.
    """

    def __init__(self, node: Node, label: str, navigator: Navigator, open_source: Callable[[Node], Source]) -> None:
        self._node = node
        self._label = label
        self._navigator = navigator
        self._open_source = open_source
        self._parts: dict[_Names, _Part] = {}
        # The axes of an HDF5 array type, which every mapping takes whole.
        self._cell_shape: Shape = node.item.dtype.shape
        self.origins: dict[Origin, None] = {}
        self.mappings: list[Mapping] = []
        self._open_ends: list[_OpenEnd] = []
        # How long the mappings need each axis to be.
        self._reach = [0] * len(node.item.shape)

        finder = node.owner.layouts
        layout = finder.stored_layout(h5py.h5o.get_info(node.item.id).addr)
        for patterns, taken, target in stored_mappings(layout, finder.length_size):
            if target is None:
                target = selections.everything(node.item.shape)
            axis = selections.unlimited_axis(target)
            if axis is None:
                self._add(target, self._part(_filled_in(patterns, 0)), taken)
            elif taken is None or selections.unlimited_axis(taken) is None:
                self._add_series(patterns, target, axis, taken)
            else:
                self._add_unlimited(self._part(_filled_in(patterns, 0)), target, axis, taken)

        shape = list(node.item.shape)
        for end in self._open_ends:
            shape[end.axis] = self._reach[end.axis]
        self.shape: Shape = (*shape, *self._cell_shape)
        check_shape(self.shape, label)
        self._mark_short_ends()

    def _add(self, target: Selection, part: _Part, taken: Selection | None) -> None:
        """Adds a mapping whose selections are finite. If `taken` is None, it takes the whole source."""
        size = selections.cell_count(target)
        if size == 0:
            return
        self._reach = [max(n, span.stop) for n, span in zip(self._reach, selections.bounds(target), strict=True)]
        if part.source is None:
            self._add_absent(target, part.problem)
            return
        shape = self._shape_of(part.source)
        problem = ""
        if taken is None:
            taken = selections.everything(shape)
            if prod(shape) != size:
                # Mark all the cells as absent, and then lay what a short source does have over them.
                self._add_absent(target, self._too_short(part.source))
                beginning = _beginning(target, shape)
                if beginning is None:
                    return
                target = beginning
        elif selections.cell_count(taken) != size:
            raise ValueError("the two sides of a mapping differ in size")
        elif len(selections.bounds(taken)) != len(shape):
            self._add_absent(target, self._too_short(part.source))
            return
        elif any(span.stop > length for span, length in zip(selections.bounds(taken), shape, strict=True)):
            problem = self._too_short(part.source)
        cell = selections.everything(self._cell_shape)
        self.mappings.append(Mapping(target + cell, part.source, taken + cell, problem))

    def _add_absent(self, target: Selection, problem: str) -> None:
        self.mappings.append(Mapping.absent(target + selections.everything(self._cell_shape), problem))

    def _add_unlimited(self, part: _Part, target: Selection, axis: int, taken: Selection) -> None:
        """Maps as many positions on the unlimited axis as the source has."""
        source_axis = selections.unlimited_axis(taken)
        assert source_axis is not None
        problem = self._too_short(part.source) if part.source else part.problem
        if part.source is None or len(self._shape_of(part.source)) != len(taken):
            # The length is unknown. Claiming one position is enough to make a read of the whole data set fail.
            self._open_ends.append(_OpenEnd(len(self.mappings), target, axis, length=1, problem=problem))
            self._add(selections.first_positions(target, axis, 1), _Part(None, problem), taken=None)
            return
        count = int(taken[source_axis].count_before(part.source.shape[source_axis]))
        self._open_ends.append(_OpenEnd(len(self.mappings), target, axis, count, problem))
        target = selections.first_positions(target, axis, count)
        self._add(target, part, selections.first_positions(taken, source_axis, count))

    def _add_series(self, patterns: _Names, target: Selection, axis: int, taken: Selection | None) -> None:
        """Maps each block on the unlimited axis to the source that has the block's number for `%b` in its names."""
        if _filled_in(patterns, 0) == _filled_in(patterns, 1):
            raise ValueError("an unlimited mapping has one source of fixed size")
        # The series has at least one source, so that it is an error if even the first is missing.
        count = number = 1
        while number <= count + _MAX_SERIES_GAP:
            if self._part(_filled_in(patterns, number)).exists:
                count = number + 1
            number += 1
        stripes = target[axis]
        assert isinstance(stripes, Stripes)
        problem = self._part(_filled_in(patterns, count)).problem
        self._open_ends.append(_OpenEnd(len(self.mappings), target, axis, count * stripes.block, problem))
        for number in range(count):
            block = Stripes(stripes.start + number * stripes.stride, stripes.block)
            self._add(selections.replaced(target, axis, block), self._part(_filled_in(patterns, number)), taken)

    def _mark_short_ends(self) -> None:
        """Marks the cells past the end of a short source as absent, where other sources make an unlimited axis longer.

        The absent mapping covers the whole axis and goes before the real one, so it shows only where that runs out.
        """
        cell = selections.everything(self._cell_shape)
        for place, target, axis, length, problem in reversed(self._open_ends):
            claimed = int(target[axis].count_before(self.shape[axis]))
            if claimed > length:
                absent = Mapping.absent(selections.first_positions(target, axis, claimed) + cell, problem)
                self.mappings.insert(place, absent)

    def _shape_of(self, source: Source) -> Shape:
        return source.shape[: len(source.shape) - len(self._cell_shape)]

    def _too_short(self, source: Source) -> str:
        return (
            f"{self._label}: its source {source.label}, of shape {source.shape}, does not have all the values that "
            "this virtual data set expects. Use --slice to read those that there are"
        )

    def _part(self, names: _Names) -> _Part:
        if names not in self._parts:
            try:
                self._parts[names] = self._open_part(*names)
            except ShortageError:
                raise
            except TensorError as error:
                self._parts[names] = _Part(None, str(error))
        return self._parts[names]

    def _open_part(self, file_name: str, name: str) -> _Part:
        owner = self._node.owner
        reads_from = f"{self._label}: this virtual data set reads from"
        if file_name != ".":
            file = linked_file(owner.file, file_name, VIRTUAL_PREFIX)
            if file is None:
                problem = f"{reads_from} {file_name}, which is missing. Put it beside {owner.file.label}"
                return _Part(None, problem, exists=False)
            # An output must not replace even a source that cannot be read.
            self.origins[Origin(file.path, name)] = None
            owner = self._navigator.open(file)
        label = f"{owner.file.label}:{name}"
        with library_errors(label, owner.file):
            part = self._navigator.find(owner.top, name, label)
            if part is None or not isinstance(part.item, h5py.Dataset):
                return _Part(None, f"{reads_from} {label}, which is missing", exists=False)
            self.origins[Origin(part.owner.file.path, part.path)] = None
            source = self._open_source(part)
            self.origins.update(dict.fromkeys(source.origins))
            if not _can_stand_for(part.item, self._node.item):
                return _Part(None, f"{reads_from} {label}, whose type cannot be converted to its own")
        return _Part(source)


def _filled_in(patterns: _Names, number: int) -> _Names:
    """`%b` stands for the number, and `%%` for a percent sign."""

    def fill(pattern: str) -> str:
        return "%".join([part.replace("%b", str(number)) for part in pattern.split("%%")])

    return fill(patterns[0]), fill(patterns[1])


def _can_stand_for(source: h5py.Dataset, virtual: h5py.Dataset) -> bool:
    """Whether the source's type converts to the virtual one. Enumerations must agree on what their numbers mean."""
    own = h5py.check_enum_dtype(source.dtype.base)
    wanted = h5py.check_enum_dtype(virtual.dtype.base)
    if own and wanted and not own.items() <= wanted.items():
        return False
    return source.dtype.shape == virtual.dtype.shape


def _beginning(target: Selection, shape: Shape) -> Selection | None:
    """The part of `target` that a source of `shape` fills, if it is short only on its first axis. Otherwise None."""
    long_axes = [axis for axis, factor in enumerate(target) if factor.size > 1]
    if not shape or not long_axes:
        return None
    first, *others = long_axes
    if [target[axis].size for axis in others] != [length for length in shape[1:] if length != 1]:
        return None
    if not isinstance(target[first], Stripes) or not 0 < shape[0] < target[first].size:
        return None
    return selections.first_positions(target, first, shape[0])
