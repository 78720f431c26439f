"""Several sources as one."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from tensorcli.arrays import Box, Dims, box_shape, promoted, whole
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read import cuts
from tensorcli.formats.read.layout import Scratch, check_shape, overlap
from tensorcli.formats.read.stream import spooled
from tensorcli.formats.read.views import View, copy_exactly
from tensorcli.formats.source import Source

# Parts of a box stay open for the next box, as reopening costs a chunk index or a restarted stream.
_MAX_OPEN = 16


class OpenParts:
    """Keeps few of many sources open."""

    def __init__(self) -> None:
        self._open: list[Source] = []

    def keep_only(self, parts: Sequence[Source]) -> None:
        """Closes what the coming read does not use."""
        kept = list(parts[:_MAX_OPEN])
        for part in self._open:
            if part not in kept:
                part.close()
        self._open = kept

    def done_with(self, part: Source) -> None:
        part.verify()
        if part not in self._open:
            part.close()

    def verify(self) -> None:
        for part in self._open:
            part.verify()


class _Joined(Source):
    def __init__(self, parts: Sequence[Source], axis: int, dims: Dims) -> None:
        first = parts[0]
        self._starts = [0, *accumulate(part.shape[axis] for part in parts)]
        shape = (*first.shape[:axis], self._starts[-1], *first.shape[axis + 1 :])
        label = f"{first.label} and {len(parts) - 1} more" if len(parts) > 1 else first.label
        super().__init__(label, shape, promoted(*(part.dtype for part in parts)))
        check_shape(shape, label)
        self._parts, self._axis = parts, axis
        self._open, self._block = OpenParts(), Scratch()
        self.dims, self.order = dims, first.order
        self.cuts = tuple(
            cuts.placed(zip(self._starts, (part.cuts[axis] for part in parts), strict=False), shape[axis])
            if other == axis
            else min((part.cuts[other] for part in parts), key=len)
            for other in range(len(shape))
        )
        self.seams = {**first.seams, axis: sorted(set(self._starts))}
        self.origins = tuple(origin for part in parts for origin in part.origins)
        self.meaning = _meaning_of_all(parts)
        self.marks_missing = any(part.marks_missing for part in parts)
        self.forward_only = any(part.forward_only for part in parts)
        kinds = "; ".join(dict.fromkeys(part.storage for part in parts))
        self.storage = f"{len(parts)} joined on axis {axis}: {kinds}"

    def read(self, box: Box, threads: int) -> Strided:
        shape, axis = box_shape(box), self._axis
        if 0 in shape:
            return Strided.empty(shape, self.dtype)
        shares = self._shares(box[axis])
        self._open.keep_only([part for part, _, _ in shares])
        before, after = box[:axis], box[axis + 1 :]
        part, span, _ = shares[0]
        if len(shares) == 1 and part.dtype == self.dtype:
            self._block.release()
            return part.read((*before, span, *after), threads)
        block = self._block.values(shape, self.dtype, self.order)
        for part, span, place in shares:
            values = part.read((*before, span, *after), threads)
            target = block.part((*whole(shape[:axis]), place, *whole(shape[axis + 1 :])))
            copy_exactly(target, values, part.label, "Convert the files to one type before joining")
            self._open.done_with(part)
        return block

    def _shares(self, span: range) -> list[tuple[Source, range, range]]:
        """Each part that `span` touches, the positions taken in it, and which members of `span` those are."""
        shares, done = [], 0
        while done < len(span):
            number = bisect_right(self._starts, span[done]) - 1
            start = self._starts[number]
            end = overlap(span, start, self._starts[number + 1]).stop
            local = range(span[done] - start, span[end - 1] - start + 1, span.step)
            shares.append((self._parts[number], local, range(done, end)))
            done = end
        return shares

    def verify(self) -> None:
        self._open.verify()

    def close(self) -> None:
        self._open, self._block = OpenParts(), Scratch()
        for part in self._parts:
            part.close()


class _Layer(View):
    """A source under a new first axis of length 1."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner, (1, *inner.shape), inner.dtype)
        self.dims, self.cuts = (None, *inner.dims), (range(2), *inner.cuts)
        self.order = (0, *[axis + 1 for axis in inner.order])
        self.seams = {axis + 1: seams for axis, seams in inner.seams.items()}

    def read(self, box: Box, threads: int) -> Strided:
        return self.inner.read(box[1:], threads).with_unit_axes(box_shape(box))


def concatenated(sources: Sequence[Source], axis: int) -> Source:
    """The sources end to end along `axis`, in NumPy's promoted type."""
    first = sources[0]
    rank = len(first.shape)
    if not -rank <= axis < rank:
        raise TensorError(f"{first.label}: shape {first.shape} has no axis {axis} to join on; --stack adds a new axis")
    axis %= rank
    for source in sources:
        shape = source.shape
        if len(shape) != rank or shape[:axis] != first.shape[:axis] or shape[axis + 1 :] != first.shape[axis + 1 :]:
            raise _mismatch(first, source, f"they may differ only on axis {axis}")
    return _Joined(_reopenable(sources), axis, _common_dims(sources))


def stacked(sources: Sequence[Source]) -> Source:
    """The sources along a new first axis, in NumPy's promoted type."""
    for source in sources:
        if source.shape != sources[0].shape:
            raise _mismatch(sources[0], source, "--stack needs equal shapes; --concat lets one axis differ")
    return _Joined([_Layer(source) for source in _reopenable(sources)], 0, (None, *_common_dims(sources)))


def _meaning_of_all(parts: Sequence[Source]) -> dict[str, str]:
    """Where the parts disagree, the whole has all their values, which equal no single one."""
    values: dict[str, dict[str, None]] = {}
    for part in parts:
        for name, value in part.meaning.items():
            values.setdefault(name, {})[value] = None
    return {name: " and ".join(distinct) for name, distinct in values.items()}


def _reopenable(sources: Sequence[Source]) -> list[Source]:
    """A join closes and reopens its parts, which a pipe does not survive."""
    return [spooled(source) if source.forward_only and not source.origins else source for source in sources]


def _mismatch(first: Source, other: Source, rule: str) -> TensorError:
    return TensorError(
        f"cannot join {first.label}, of shape {first.shape}, and {other.label}, of shape {other.shape}: {rule}"
    )


def _common_dims(sources: Sequence[Source]) -> Dims:
    """An axis takes its name from whichever sources name it, and they must agree."""
    namers: dict[int, Source] = {}
    for source in sources:
        for axis, name in enumerate(source.dims):
            if name is not None and (namer := namers.setdefault(axis, source)).dims[axis] != name:
                first, other = (", ".join(name or "-" for name in each.dims) for each in (namer, source))
                raise TensorError(
                    f"cannot join {namer.label}, with dimensions ({first}), and {source.label}, with dimensions "
                    f"({other}): the names must agree"
                )
    return tuple(namers[axis].dims[axis] if axis in namers else None for axis in range(len(sources[0].shape)))
