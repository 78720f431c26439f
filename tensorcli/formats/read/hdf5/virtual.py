"""Virtual data sets. libhdf5 fills in silently for a source that it cannot open, so each is opened here first."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NamedTuple

import h5py
import numpy as np

from tensorcli.arrays import Box, Shape, box_shape, index, whole
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read import cuts
from tensorcli.formats.read.hdf5.chunked import fill_value
from tensorcli.formats.read.hdf5.library import LibrarySource
from tensorcli.formats.read.hdf5.links import Navigator, Node
from tensorcli.formats.read.joining import OpenParts
from tensorcli.formats.read.layout import Scratch, overlap
from tensorcli.formats.read.slicing import sliced
from tensorcli.formats.source import Source


class _Tile(NamedTuple):
    """A source in the shape of `place`, which has steps of 1."""

    place: Box
    source: Source


class _Mosaic(Source):
    """Reads each tile through its own source, so their chunks are decoded in parallel and few files are open."""

    def __init__(self, label: str, node: Node, tiles: list[_Tile]) -> None:
        super().__init__(label, node.item.shape, tiles[0].source.dtype)
        self._tiles, self._fill = tiles, fill_value(node.item)
        self._starts = np.array([[span.start for span in tile.place] for tile in tiles])
        self._stops = np.array([[span.stop for span in tile.place] for tile in tiles])
        self._open, self._block = OpenParts(), Scratch()
        self.cuts = tuple(map(self._axis_cuts, range(len(self.shape))))
        self.seams = {
            axis: seams
            for axis, length in enumerate(self.shape)
            if len(seams := sorted({0, length, *self._starts[:, axis].tolist(), *self._stops[:, axis].tolist()})) > 2
        }
        self.storage = "virtual: " + "; ".join(dict.fromkeys(tile.source.storage for tile in tiles))

    def _axis_cuts(self, axis: int) -> Any:
        """Where no tile lies, any position will do."""
        parts, end = [], 0
        for tile in sorted(self._tiles, key=lambda tile: tile.place[axis].start):
            span = tile.place[axis]
            parts += [(end, range(span.start - end)), (span.start, tile.source.cuts[axis])]
            end = max(end, span.stop)
        return cuts.placed([*parts, (end, range(self.shape[axis] - end))], self.shape[axis])

    def read(self, box: Box, threads: int) -> Strided:
        shape = box_shape(box)
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        near = (self._starts <= [span[-1] for span in box]) & (self._stops > [span[0] for span in box])
        shares = []
        for number in np.flatnonzero(near.all(axis=1)):
            place, source = self._tiles[number]
            members = tuple(overlap(span, at.start, at.stop) for span, at in zip(box, place, strict=True))
            if all(members):
                local = tuple(
                    range(span[part[0]] - at.start, span[part[-1]] - at.start + 1, span.step)
                    for span, part, at in zip(box, members, place, strict=True)
                )
                shares.append((source, local, members))
        self._open.keep_only([source for source, _, _ in shares])
        if len(shares) == 1 and shares[0][2] == whole(shape):
            self._block.release()
            return shares[0][0].read(shares[0][1], threads)
        block = self._block.array(shape, self.dtype)
        block[...] = self._fill
        for source, local, members in shares:
            block[index(members)] = source.read(local, threads)
            self._open.done_with(source)
        return Strided.of(block)

    def verify(self) -> None:
        self._open.verify()

    def close(self) -> None:
        self._open.keep_only([])
        self._block.release()


def assembled(node: Node, label: str, navigator: Navigator, open_part: Callable[[Node], Source]) -> Source:
    """A mosaic if every mapping places a box of the same type; anything else is left to libhdf5."""
    dataset = node.item
    properties = dataset.id.get_create_plist()
    parts: dict[tuple[str, str], Source] = {}
    tiles: list[_Tile | None] = []
    for number in range(properties.get_virtual_count()):
        patterns = properties.get_virtual_filename(number), properties.get_virtual_dsetname(number)
        space = properties.get_virtual_vspace(number)
        for names in _source_names(patterns, space, dataset.shape):
            if names not in parts:
                parts[names] = open_part(_find_part(node, *names, label, navigator))
        place = _selected(space, dataset.shape)
        if place is None or all(place):
            taken = _selected(properties.get_virtual_srcspace(number), parts[names].shape)
            tiles.append(_tile(place, parts[names], taken, dataset.shape, label))
    usable = [tile for tile in tiles if tile and tile.source.dtype == dataset.dtype.newbyteorder("=")]
    source: Source
    if dataset.shape and usable and len(usable) == len(tiles):
        source = _Mosaic(label, node, usable)
    else:
        source = _ThroughLibrary(label, node, list(parts.values()))
    source.origins = tuple(origin for part in parts.values() for origin in part.origins)
    return source


class _ThroughLibrary(LibrarySource):
    def __init__(self, label: str, node: Node, parts: list[Source]) -> None:
        super().__init__(label, node, plugins=True)
        self._parts = parts

    def verify(self) -> None:
        super().verify()
        for part in self._parts:
            part.verify()


def _source_names(patterns: tuple[str, str], space: Any, shape: Shape) -> Iterator[tuple[str, str]]:
    """A mapping's file and data set. With `%b` in either, there is a pair for each block along the unlimited axis."""
    blocks = 1
    if any("%b" in pattern.replace("%%", "") for pattern in patterns):
        starts, strides, counts, _ = space.get_regular_hyperslab()
        axis = counts.index(h5py.h5s.UNLIMITED)
        blocks = max(1, len(range(starts[axis], shape[axis], strides[axis])))
    for block in range(blocks):
        file_name, name = ("%".join(text.replace("%b", str(block)) for text in each.split("%%")) for each in patterns)
        yield file_name, name


def _find_part(node: Node, file_name: str, name: str, label: str, navigator: Navigator) -> Node:
    owner = node.owner
    if file_name != ".":
        owner = navigator.open_linked(owner, file_name, label, "this virtual data set reads from")
    part = navigator.find(owner.top, name, label)
    if part is None or not isinstance(part.item, h5py.Dataset):
        raise TensorError(f"{label}: this virtual data set reads from {owner.file.label}:{name}, which is missing")
    return part


def _selected(space: Any, shape: Shape) -> Box | None:
    """A selection as a box, if it is one."""
    kind = space.get_select_type()
    if kind == h5py.h5s.SEL_ALL:
        return whole(shape)
    if kind != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return None
    box = []
    for start, stride, count, block in zip(*space.get_regular_hyperslab(), strict=True):
        if h5py.h5s.UNLIMITED in (count, block):
            return None
        if count == 1 or stride == block:
            box.append(range(start, start + count * block))
        elif block == 1:
            box.append(range(start, start + count * stride, stride))
        else:
            return None
    return tuple(box)


def _tile(place: Box | None, part: Source, taken: Box | None, shape: Shape, label: str) -> _Tile | None:
    if place is None or taken is None:
        return None
    too_small = len(taken) != len(part.shape) or any(
        span and span[-1] >= n for span, n in zip(taken, part.shape, strict=True)
    )
    if too_small or prod(box_shape(taken)) != prod(box_shape(place)):
        raise TensorError(
            f"{label}: its source {part.label}, of shape {part.shape}, does not have the values that this virtual "
            "data set expects. Check that it was written to the end"
        )
    long_spans = [span for span in taken if len(span) > 1]
    if [len(span) for span in long_spans] != [len(span) for span in place if len(span) > 1]:
        return None
    if any(span.step > 1 or span.stop > length for span, length in zip(place, shape, strict=True)):
        return None
    # Axes of length 1 may come and go between the two.
    squeezed = sliced(part, tuple(slice(s.start, s.stop, s.step) if len(s) > 1 else s.start for s in taken))
    return _Tile(place, sliced(squeezed, tuple(slice(None) if len(span) > 1 else None for span in place)))
