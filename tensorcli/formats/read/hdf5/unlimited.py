"""NetCDF's unlimited dimensions, which are as long as their longest variable. HDF5 stores only what was written."""

from typing import Any

import numpy as np

from tensorcli.arrays import Box, Shape, box_shape, index
from tensorcli.engine.strided import Strided
from tensorcli.formats.read import cuts
from tensorcli.formats.read.hdf5.attributes import attribute
from tensorcli.formats.read.hdf5.dimensions import is_placeholder, scales
from tensorcli.formats.read.hdf5.links import Node, address
from tensorcli.formats.read.hdf5.netcdf import fill_value, is_netcdf
from tensorcli.formats.read.layout import Scratch, check_shape, overlap, within
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Source


class _Padded(View):
    """A source extended to `shape`, with `fill` in the added cells."""

    def __init__(self, inner: Source, shape: Shape, fill: Any) -> None:
        super().__init__(inner, shape, inner.dtype)
        check_shape(shape, inner.label)
        self.cuts = tuple(
            cuts.merged([*cuts.runs_of(stored), range(stored[-1], length + 1)])
            for stored, length in zip(inner.cuts, shape, strict=True)
        )
        self.storage += ", padded with fill"
        self._fill = fill
        self._block = Scratch()

    def read(self, box: Box, threads: int) -> Strided:
        written = tuple(overlap(span, 0, length) for span, length in zip(box, self.inner.shape, strict=True))
        if all(written) and box_shape(written) == box_shape(box):
            self._block.release()
            return self.inner.read(box, threads)
        block = self._block.array(box_shape(box), self.dtype)
        block.fill(self._fill)
        if all(written):
            block[index(written)] = self.inner.read(within(box, written), threads)
        return Strided.of(block)

    def close(self) -> None:
        self._block.release()
        super().close()


def padded(stored: Source, node: Node) -> Source:
    """Pads `stored` with fill to the length of each unlimited dimension. Returns it as it is if it is not short."""
    shape = padded_shape(stored.shape, node)
    return stored if shape == stored.shape else _Padded(stored, shape, fill_value(node.item, np.dtype(stored.dtype)))


def padded_shape(stored: Shape, node: Node) -> Shape:
    limits = node.item.maxshape
    if None not in limits or not is_netcdf(node):
        return stored
    lengths = {axis: _length(node, scale) for axis, scale in scales(node).items() if limits[axis] is None}
    return tuple(max(length, lengths.get(axis, 0)) for axis, length in enumerate(stored))


def _length(node: Node, scale: Any) -> int:
    """The length of an unlimited dimension: the greatest that its scale or any variable has along it."""
    known = node.owner.dimension_lengths
    key = address(scale)
    if key not in known:
        lengths = [0 if is_placeholder(scale) else scale.shape[0]]
        users = attribute(scale, "REFERENCE_LIST")
        for reference, axis in users if isinstance(users, np.ndarray) else ():
            try:
                lengths.append(node.owner.dereferenced(reference).shape[axis])
            except LookupError, ValueError, TypeError, OSError, AttributeError:
                # A variable that was deleted leaves its entry behind.
                continue
        known[key] = max(lengths)
    return known[key]
