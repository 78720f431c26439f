"""Joining several sources into one, for `--concat` and `--stack`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import Box, Dims, Shape, box_shape, dims_text, promoted, whole
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read import cuts
from tensorcli.formats.read.layout import Scratch, check_shape, shares_of
from tensorcli.formats.read.stream import spooled
from tensorcli.formats.read.views import Fetch, Rearranged, copy_exactly
from tensorcli.formats.source import Source

if TYPE_CHECKING:
    from tensorcli.engine.program import Values

# This many parts stay open from one read to the next. Reopening one means listing its chunks or inflating it again.
_MAX_OPEN = 16


class _OpenParts:
    """Tracks which parts of a join stay open, so that joining thousands of files takes few descriptors."""

    def __init__(self) -> None:
        self._open: list[Source] = []

    def keep_only(self, parts: Sequence[Source]) -> None:
        """Closes the open parts that the coming read, which uses `parts`, does not keep."""
        kept = list(parts[:_MAX_OPEN])
        for part in self._open:
            if part not in kept:
                part.close()
        self._open = kept

    def done_with(self, part: Source) -> None:
        """Call it once a part's values have been copied. It closes the part unless that is one of those kept open."""
        part.verify()
        if part not in self._open:
            part.close()

    def verify(self) -> None:
        for part in self._open:
            part.verify()


class _Joined(Source):
    """Sources laid end to end along `axis`."""

    def __init__(self, parts: Sequence[Source], axis: int, dims: Dims) -> None:
        first = parts[0]
        # Where each part starts on the joined axis, and then where the last one ends.
        self._starts = [0, *accumulate(part.shape[axis] for part in parts)]
        shape = (*first.shape[:axis], self._starts[-1], *first.shape[axis + 1 :])
        label = f"{first.label} and {len(parts) - 1} more" if len(parts) > 1 else first.label
        super().__init__(label, shape, promoted(*(part.dtype for part in parts)))
        check_shape(shape, label)
        self._parts = parts
        self._axis = axis
        self._open = _OpenParts()
        self._block = Scratch()
        self.metadata = _joined_metadata(parts, axis, dims)
        self.order = first.order
        self.cuts = tuple(map(self._cuts_on, range(len(shape))))
        self.seams = {**first.seams, axis: self._seams_on_joined_axis()}
        self._merged = first.merged(parts, shape) if axis == 0 else None
        if self._merged is not None:
            self.seams = {}
        self.origins = tuple(origin for part in parts for origin in part.origins)
        self.marks_missing = any(part.marks_missing for part in parts)
        if any(part.has_missing_marker for part in parts):
            from tensorcli.formats.read.missing import among_markers, markers_as_nan

            self._parts = list(map(among_markers if self.has_missing_marker else markers_as_nan, parts))
        if len({part.value_type for part in parts}) == 1:
            self.value_type = first.value_type
        self.forward_only = any(part.forward_only for part in parts)
        kinds = "; ".join(dict.fromkeys(part.storage for part in parts))
        self.storage = f"{len(parts)} joined on axis {axis}: {kinds}"

    def _cuts_on(self, axis: int) -> Sequence[int]:
        of_parts = [part.cuts[axis] for part in self._parts]
        if axis == self._axis:
            return cuts.placed(zip(self._starts, of_parts, strict=False), self.shape[axis])
        # The parts may disagree. The one with the largest chunks has the most to lose from a cut in the wrong place.
        return min(of_parts, key=len)

    def _seams_on_joined_axis(self) -> Sequence[int]:
        if not any(self._axis in part.seams for part in self._parts):
            return sorted(set(self._starts))
        return cuts.Postponed(self._seams_with_inner_ones)

    def _seams_with_inner_ones(self) -> Sequence[int]:
        inner = [part.seams.get(self._axis, (0,)) for part in self._parts]
        return cuts.placed(zip(self._starts, inner, strict=False), self.shape[self._axis])

    def cell_bytes(self, is_deferred: bool = False) -> int:
        return max(self.dtype.itemsize, self._parts[0].cell_bytes())

    def stored_bytes(self) -> int:
        return sum(part.stored_bytes() for part in self._parts)

    def steps(self) -> Iterator[str]:
        return self._parts[0].steps()

    def read(self, box: Box, threads: int) -> Strided:
        return self._values(box, threads, is_deferred=False)

    def defer(self, box: Box, threads: int) -> Values:
        return self._values(box, threads, is_deferred=True)

    def _values(self, box: Box, threads: int, is_deferred: bool) -> Any:
        shape = box_shape(box)
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        if self._merged is not None:
            return self._merged.read(box, threads)
        axis = self._axis
        shares = list(shares_of(box[axis], self._starts))
        parts = [self._parts[share.part] for share in shares]
        self._open.keep_only(parts)
        before = box[:axis]
        after = box[axis + 1 :]
        if len(parts) == 1 and parts[0].dtype == self.dtype:
            # One part has the whole box in the right type, so no copy is needed.
            self._block.release()
            fetch = parts[0].defer if is_deferred else parts[0].read
            return fetch((*before, shares[0].in_part, *after), threads)
        block = self._block.values(shape, self.dtype, self.order)
        for part, (_, in_part, in_box) in zip(parts, shares, strict=True):
            values = part.read((*before, in_part, *after), threads)
            target = block.part((*whole(shape[:axis]), in_box, *whole(shape[axis + 1 :])))
            copy_exactly(target, values, part.label, "Convert the files to one type before joining")
            self._open.done_with(part)
        return block

    def verify(self) -> None:
        (self._merged or self._open).verify()

    def close(self) -> None:
        self._open = _OpenParts()
        self._block.release()
        for part in self._parts:
            part.close()
        if self._merged is not None:
            self._merged.close()


class _Layer(Rearranged):
    """A source with a new first axis of length 1. Stacking joins such layers along that axis."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner, (1, *inner.shape), inner.dtype)
        self.metadata = inner.metadata.indexed(whole(inner.shape), [None, *range(len(inner.shape))])
        self.cuts = (range(2), *inner.cuts)
        self.order = (0, *[axis + 1 for axis in inner.order])
        self.seams = {axis + 1: seams for axis, seams in inner.seams.items()}

    def merged(self, parts: Sequence[Source], shape: Shape) -> Source | None:
        return self.inner.merged([part.inner if isinstance(part, _Layer) else part for part in parts], shape)

    def arranged(self, fetch: Fetch, box: Box, threads: int) -> Any:
        return fetch(box[1:], threads).with_unit_axes(box_shape(box))


def concatenated(sources: Sequence[Source], axis: int) -> Source:
    """The sources end to end along `axis`, in NumPy's promoted type."""
    first = sources[0]
    rank = len(first.shape)
    if not -rank <= axis < rank:
        raise TensorError(f"{first.label}: shape {first.shape} has no axis {axis} to join on; --stack adds a new axis")
    axis %= rank
    return _Joined(_reopenable(sources), axis, joined_dims(sources, axis))


def stacked(sources: Sequence[Source]) -> Source:
    """The sources along a new first axis, in NumPy's promoted type."""
    dims = joined_dims(sources, None)
    return _Joined([_Layer(source) for source in _reopenable(sources)], 0, (None, *dims))


def joined_dims(sources: Sequence[Source], axis: int | None) -> Dims:
    """The names of the sources' axes. Raises unless they can be joined along `axis`, or along a new one for None."""
    first = sources[0]
    for source in sources:
        lengths = enumerate(zip(first.shape, source.shape, strict=False))
        if len(source.shape) == len(first.shape) and all(a == b or each == axis for each, (a, b) in lengths):
            continue
        if axis is None:
            raise _mismatch(first, source, "--stack needs equal shapes; --concat lets one axis differ")
        raise _mismatch(first, source, f"they may differ only on axis {axis}")
    return _common_dims(sources, axis)


def _reopenable(sources: Sequence[Source]) -> list[Source]:
    """Replaces each pipe with a temporary copy, because a join closes and reopens its parts."""
    return [spooled(source) if source.is_pipe else source for source in sources]


def _mismatch(first: Source, other: Source, rule: str) -> TensorError:
    return TensorError(
        f"cannot join {first.label}, of shape {first.shape}, and {other.label}, of shape {other.shape}: {rule}"
    )


def _joined_metadata(parts: Sequence[Source], axis: int, dims: Dims) -> Metadata:
    metadata = parts[0].metadata
    if any(part.metadata.attributes or part.metadata.coordinates for part in parts):
        from tensorcli.formats.read.joined_metadata import joined_metadata

        metadata = joined_metadata(parts, axis)
    has_one_name = len({part.metadata.leaf for part in parts}) == 1
    return metadata._replace(dims=dims, name=metadata.name if has_one_name else None, is_whole=False)


def _common_dims(sources: Sequence[Source], free_axis: int | None) -> Dims:
    """An axis takes its name from whichever sources name it, and they must agree on all but `free_axis`."""
    # For each named axis, the first source that names it.
    namers: dict[int, Source] = {}
    for source in sources:
        for axis, name in enumerate(source.dims):
            if name is None:
                continue
            namer = namers.setdefault(axis, source)
            if namer.dims[axis] != name and axis != free_axis:
                raise TensorError(
                    f"cannot join {namer.label}, with dimensions ({dims_text(namer.dims)}), and {source.label}, "
                    f"with dimensions ({dims_text(source.dims)}): the names must agree"
                )
    return tuple(namers[axis].dims[axis] if axis in namers else None for axis in range(len(sources[0].shape)))
