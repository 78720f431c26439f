"""Virtual data sets, put together here from their sources.

libhdf5 gives the fill value wherever it cannot open a source or finds it short, so it is never asked to read one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import prod
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, Cuts, Shape, box_shape, box_size, element_type, index
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read import cuts
from tensorcli.formats.read.hdf5.library import LibrarySource
from tensorcli.formats.read.hdf5.mappings import Mapping, MappingIndex, Pairing, Transfer, common_hull, numpy_index
from tensorcli.formats.read.hdf5.virtual_layout import VirtualLayout
from tensorcli.formats.read.layout import Scratch
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Source

# How many sources keep their files and buffers from one read to the next.
_MAX_OPEN = 4
# Reading this many bytes in vain costs less than another read does.
_SLACK_BYTES = 256 << 10
# The most that is read from a source at once in order to pick cells out of it.
_STAGING_BYTES = 8 << 20


class VirtualSource(Source):
    """Reads each source through its own `Source`, so chunks are decoded in parallel and few files are open."""

    def __init__(self, label: str, dataset: h5py.Dataset, layout: VirtualLayout) -> None:
        super().__init__(label, layout.shape, element_type(dataset.dtype.base, label))
        self.origins = tuple(layout.origins)
        self._index = MappingIndex(layout.mappings, len(self.shape))
        self._fill = _fill_value(dataset)
        self._block = Scratch()
        # The sources of the latest read, and whether each stays open afterwards. Only the first few do.
        self._used: dict[Source, bool] = {}
        sources = dict.fromkeys(mapping.source for mapping in layout.mappings if mapping.source)
        self.storage = "virtual: " + ("; ".join(dict.fromkeys(source.storage for source in sources)) or "no sources")
        problems = [mapping.problem for mapping in layout.mappings if mapping.problem]
        problems += filter(None, map(absent_values, sources))
        self.problem: str | None = problems[0] if problems else None
        self.cuts = _cuts(layout.mappings, self.shape)
        # Where mappings share a source, a seam could run through its chunks.
        if len(sources) == len(layout.mappings):
            self.seams = _seams(layout.mappings, self.shape)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_used": {}}

    def read(self, box: Box, threads: int) -> Strided:
        shape = box_shape(box)
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        mappings = self._index.near(box)
        self._keep_only({mapping.source for mapping in mappings})
        values = self._read_in_place(mappings, box, threads)
        if values is not None:
            self._block.release()
            return values
        block = self._block.array(shape, self.dtype)
        self._assemble(block, mappings, box, threads)
        return Strided.of(block)

    def verify(self) -> None:
        for source, is_open in self._used.items():
            if is_open:
                source.verify()

    def suspend(self) -> None:
        """Releases files and buffers, but lets the sources keep their lists of chunks."""
        self._block.release()
        for source, is_open in self._used.items():
            if is_open:
                _suspend(source)

    def close(self) -> None:
        self._block.release()
        self._keep_only(set())

    def _keep_only(self, wanted: set[Source | None]) -> None:
        for source in list(self._used):
            if source not in wanted:
                source.close()
                del self._used[source]

    def _read_in_place(self, mappings: list[Mapping], box: Box, threads: int) -> Strided | None:
        """Reads `box` with no copy if the last mapping shows all of it from one box of a source of the same type.

        Otherwise it returns None.
        """
        if not mappings or mappings[-1].axis_to_halve(box) is not None:
            return None
        transfer = mappings[-1].transfer(box)
        if transfer is None or not transfer.size == box_size(transfer.hull) == box_size(box):
            return None
        source = transfer.checked_source()
        if source.dtype != self.dtype or _long_lengths(box) != _long_lengths(transfer.hull):
            return None
        self._keep_only({source})
        self._used[source] = True
        return source.read(transfer.hull, threads).with_unit_axes(box_shape(box))

    def _assemble(self, block: Array, mappings: list[Mapping], box: Box, threads: int) -> None:
        """Fills `block` with the values of `box`, from those of `mappings`, the ones near it, that show there."""
        for mapping in mappings:
            axis = mapping.axis_to_halve(box)
            if axis is not None:
                middle = len(box[axis]) // 2
                for half in slice(middle), slice(middle, None):
                    half_box = (*box[:axis], box[axis][half], *box[axis + 1 :])
                    half_block = block[(slice(None),) * axis + (half,)]
                    self._assemble(half_block, self._index.near(half_box), half_box, threads)
                return
        transfers = list(filter(None, (mapping.transfer(box) for mapping in mappings)))
        transfers, has_overlaps, has_gaps = _visible(transfers, box)
        if has_gaps:
            block[...] = self._fill[index(box[len(box) - self._fill.ndim :])]
        for source, batch in _by_source(transfers, keep_order=has_overlaps):
            if source not in self._used:
                self._used[source] = len(self._used) < _MAX_OPEN
            for hull, served in _reads(source, batch):
                self._copy(source, hull, served, block, box, threads)
            if not self._used[source]:
                _suspend(source)

    def _copy(self, source: Source, hull: Box, transfers: list[Transfer], block: Array, box: Box, threads: int) -> None:
        """Reads `hull` from `source`, and copies the cells of `transfers` from it into `block`, which holds `box`."""
        values = source.read(hull, threads).numpy()
        try:
            for transfer in transfers:
                place, shape = numpy_index(transfer.targets, box)
                taken = values[numpy_index(transfer.sources, hull)[0]].reshape(shape)
                block[place] = self._converted(taken, source)
        finally:
            source.verify()

    def _converted(self, values: Array, source: Source) -> Array:
        """The values in this data set's type. A float may be rounded to a narrower one; no other value may change."""
        if _always_fits(values.dtype, np.dtype(self.dtype)):
            return values
        with np.errstate(all="ignore"):
            converted = values.astype(self.dtype)
            if values.dtype.kind == self.dtype.kind == "f":
                changed = np.isinf(converted) & np.isfinite(values)
            else:
                # Comparing the two types catches what wrapped around, and converting back what lost digits.
                changed = (converted != values) | (converted.astype(values.dtype) != values)
                for integers, floats in (values, converted), (converted, values):
                    if integers.dtype.kind in "iu" and floats.dtype.kind == "f":
                        # Both tests miss the float just past the largest integer where conversions saturate.
                        changed |= floats >= np.float64(np.iinfo(integers.dtype).max + 1)
        if changed.any():
            raise TensorError(
                f"{self.label}: its type, {self.dtype}, cannot hold the value {values[changed][0]} of its source "
                f"{source.label}. Read that source itself"
            )
        return converted


def absent_values(source: Source) -> str | None:
    """Why some cells cannot be read, if `source` is a virtual data set that lacks some, or a view of one."""
    while isinstance(source, View):
        source = source.inner
    return source.problem if isinstance(source, VirtualSource) else None


def _long_lengths(box: Box) -> list[int]:
    """The shape of `box` without its axes of length 1."""
    return [len(span) for span in box if len(span) > 1]


def _chunk_size(source: Source) -> int:
    """The number of cells in the source's first chunk, which is 1 if it has no chunks."""
    return prod(positions[1] for positions in source.cuts)


def _fill_value(dataset: h5py.Dataset) -> Array:
    """The value of unmapped cells. It is a scalar, or one cell's array if the data set has an HDF5 array type."""
    if dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
        return np.asarray(dataset.fillvalue)
    return np.zeros((), dataset.dtype)


def _always_fits(dtype: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    # NumPy calls it safe to take 64-bit integers to float64.
    return np.can_cast(dtype, wanted) and not (dtype.kind in "iu" and dtype.itemsize == 8 and wanted.kind == "f")


def _suspend(source: Source) -> None:
    """Gives back files and buffers, but keeps any list of chunks for the next read."""
    if isinstance(source, LibrarySource | VirtualSource):
        source.suspend()
    else:
        source.close()


def _visible(transfers: list[Transfer], box: Box) -> tuple[list[Transfer], bool, bool]:
    """The transfers that later ones do not hide; whether any of those overlap; and whether they leave gaps in `box`."""
    places = [numpy_index(transfer.targets, box)[0] for transfer in transfers]
    # `covered` marks the cells that are taken. To keep it small, an axis that every transfer spans has one position.
    # The transfers' slices on that axis still select it, since NumPy clips a slice to the axis.
    shape = []
    for axis, length in enumerate(box_shape(box)):
        is_spanned = all(isinstance(place[axis], slice) and place[axis] == slice(0, length, 1) for place in places)
        shape.append(1 if is_spanned else length)
    covered = np.zeros(shape, bool)
    visible = []
    has_overlaps = False
    for transfer, place in zip(reversed(transfers), reversed(places), strict=True):
        hidden = covered[place]
        hidden_count = np.count_nonzero(hidden)
        if hidden_count < hidden.size:
            visible.append(transfer)
            has_overlaps |= bool(hidden_count)
            covered[place] = True
    return visible[::-1], has_overlaps, not covered.all()


def _by_source(transfers: list[Transfer], keep_order: bool) -> list[tuple[Source, list[Transfer]]]:
    """Sorts transfers into batches that each read one source, and raises if any of their values are absent.

    Unless overlaps make the order matter (`keep_order`), each source gets one batch, sorted from its start to its end.
    """
    if keep_order:
        return [(source, list(batch)) for source, batch in groupby(transfers, Transfer.checked_source)]
    batches = defaultdict(list)
    for transfer in transfers:
        batches[transfer.checked_source()].append(transfer)
    for batch in batches.values():
        batch.sort(key=lambda transfer: [span.start for span in transfer.hull])
    return list(batches.items())


def _reads(source: Source, transfers: list[Transfer]) -> Iterator[tuple[Box, list[Transfer]]]:
    """Boxes to read, each with the transfers that it serves, in their order.

    Scattered transfers are split and neighbouring ones share a read, so neither the bytes nor the number of reads grow
    faster than the cells that are wanted.
    """
    # A chunk is decoded whole in any case.
    chunk_size = _chunk_size(source)
    slack = max(_SLACK_BYTES // source.dtype.itemsize, chunk_size)
    most = max(_STAGING_BYTES // source.dtype.itemsize, chunk_size)
    # If the source itself lacks some cells, reading unwanted ones could fail for no good reason.
    must_be_exact = absent_values(source) is not None

    def is_worth_reading(hull: Box, wanted: int) -> bool:
        return not must_be_exact and box_size(hull) <= min(2 * wanted + slack, most)

    hull: Box = ()
    served: list[Transfer] = []
    wanted = 0
    pending = transfers[::-1]
    while pending:
        transfer = pending.pop()
        if box_size(transfer.hull) > transfer.size and not is_worth_reading(transfer.hull, transfer.size):
            pending += reversed(transfer.halves())
            continue
        if served:
            shared = common_hull(hull, transfer.hull)
            if is_worth_reading(shared, wanted + transfer.size):
                hull = shared
                served.append(transfer)
                wanted += transfer.size
                continue
            yield hull, served
        hull = transfer.hull
        served = [transfer]
        wanted = transfer.size
    yield hull, served


def _cuts(mappings: list[Mapping], shape: Shape) -> Cuts:
    """The cuts of a virtual data set: its sources' own where an axis maps to an axis, and every position elsewhere."""
    # For each axis, the cuts within each span that a mapping covers.
    stretches: list[dict[range, Sequence[int]]] = [{} for _ in shape]
    for mapping in mappings:
        if mapping.source is None or mapping.problem:
            continue
        axis = source_axis = 0
        for pairing in mapping.pairings:
            is_axis_to_axis = pairing.is_range and pairing.target and pairing.source
            if is_axis_to_axis and pairing.target_bounds[0] not in stretches[axis]:
                stretches[axis][pairing.target_bounds[0]] = _pairing_cuts(pairing, mapping.source, source_axis)
            axis += len(pairing.target_bounds)
            source_axis += len(pairing.source_bounds)
    return tuple(map(_axis_cuts, stretches, shape, strict=True))


def _axis_cuts(stretches: dict[range, Sequence[int]], length: int) -> Sequence[int]:
    """Joins the cuts of some spans of an axis, with a cut at every position between the spans."""
    parts: list[tuple[int, Sequence[int]]] = []
    end = 0
    for span in sorted(stretches, key=lambda span: span.start):
        if span.stop <= length:
            parts += [(end, range(span.start - end)), (span.start, stretches[span])]
            end = max(end, span.stop)
    return cuts.placed([*parts, (end, range(length - end))], length)


def _pairing_cuts(pairing: Pairing, source: Source, source_axis: int) -> Sequence[int]:
    """The source's cuts as they fall in the target, counted from the pairing's first position there."""
    span = pairing.target_bounds[0]
    length = span.stop - span.start
    if span.step == 1 and length > 1:
        return cuts.taken(source.cuts[source_axis], pairing.source_bounds[0])
    # The sources are interleaved. To take whole chunks a block needs one from each source, which may be too much.
    depth = source.cuts[source_axis][1] // pairing.source_bounds[0].step
    chunk_bytes = _chunk_size(source) * source.dtype.itemsize
    if depth > 1 and span.step * chunk_bytes <= _STAGING_BYTES:
        return cuts.every(depth * span.step, length)
    return range(length + 1)


def _seams(mappings: list[Mapping], shape: Shape) -> dict[int, Sequence[int]]:
    """The positions at which one mapping ends and another begins, for each axis that has any."""
    seams: dict[int, Sequence[int]] = {}
    for axis, length in enumerate(shape):
        ends = {0, length}
        for span in {mapping.bounds[axis] for mapping in mappings}:
            if span.step == 1:
                ends |= {min(span.start, length), min(span.stop, length)}
        if len(ends) > 2:
            seams[axis] = sorted(ends)
    return seams
