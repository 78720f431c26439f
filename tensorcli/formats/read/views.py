"""Sources that show another source's values differently."""

from collections.abc import Callable, Iterator
from math import prod
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import Box, DType, Shape, inverse
from tensorcli.engine import elementwise
from tensorcli.engine.strided import Strided
from tensorcli.errors import IntegerFormError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source

if TYPE_CHECKING:
    from tensorcli.engine.program import Values

# `Source.read` or `Source.defer`. What it gives can be viewed in the ways that a `Strided` can.
Fetch = Callable[[Box, int], Any]


class View(Source):
    """The base of sources that wrap another. It inherits every field of `inner` except the shape and the type."""

    def __init__(self, inner: Source, shape: Shape, dtype: DType) -> None:
        super().__init__(inner.label, shape, dtype)
        self.inner = inner
        self.value_type = inner.value_type if dtype == inner.dtype else dtype
        self.metadata = inner.metadata
        self.order = inner.order
        self.cuts = inner.cuts
        # Seams end where their axis does, so a view that changes the shape must work out its own.
        self.seams = inner.seams if shape == inner.shape else {}
        self.origins = inner.origins
        self.storage = inner.storage
        self.marks_missing = inner.marks_missing
        self.forward_only = inner.forward_only
        self.in_memory = inner.in_memory

    @property
    def is_pipe(self) -> bool:
        return self.forward_only and self.inner.is_pipe

    def cell_bytes(self, is_deferred: bool = False) -> int:
        return max(super().cell_bytes(), self.inner.cell_bytes())

    def stored_bytes(self) -> int:
        return self.inner.stored_bytes() * prod(self.shape) // max(prod(self.inner.shape), 1)

    def steps(self) -> Iterator[str]:
        return self.inner.steps()

    def verify(self) -> None:
        self.inner.verify()

    def close(self) -> None:
        self.inner.close()


class Rearranged(View):
    """A view that copies no values, and so can leave them deferred. By itself it shows them as they are."""

    def arranged(self, fetch: Fetch, box: Box, threads: int) -> Any:
        """The values in `box`, from those that `fetch` gives of `inner`."""
        return fetch(box, threads)

    def read(self, box: Box, threads: int) -> Strided:
        return self.arranged(self.inner.read, box, threads)

    def defer(self, box: Box, threads: int) -> Values:
        return self.arranged(self.inner.defer, box, threads)

    def cell_bytes(self, is_deferred: bool = False) -> int:
        return self.inner.cell_bytes(is_deferred)


def described(source: Source, metadata: Metadata) -> Source:
    """The same values with other metadata."""
    view = Rearranged(source, source.shape, source.dtype)
    view.metadata = metadata
    return view


def nan_as_missing(source: Source) -> Source:
    """For `--skip-nan`."""
    if source.marks_missing or source.dtype.kind != "f":
        return source
    view = Rearranged(source, source.shape, source.dtype)
    view.marks_missing = True
    return view


class _Transposed(Rearranged):
    def __init__(self, inner: Source, axes: tuple[int, ...]) -> None:
        super().__init__(inner, tuple(inner.shape[axis] for axis in axes), inner.dtype)
        self._axes = axes
        self._places = inverse(axes)
        self.metadata = inner.metadata.transposed(axes)
        self.cuts = tuple(inner.cuts[axis] for axis in axes)
        self.order = tuple(self._places[axis] for axis in inner.order)
        self.seams = {self._places[axis]: seams for axis, seams in inner.seams.items()}

    def arranged(self, fetch: Fetch, box: Box, threads: int) -> Any:
        return fetch(tuple(box[place] for place in self._places), threads).transpose(self._axes)


def transposed(source: Source, axes: tuple[int, ...]) -> Source:
    """Like `numpy.transpose`: axis `i` of the result is axis `axes[i]` of `source`."""
    return source if axes == tuple(range(len(axes))) else _Transposed(source, axes)


def with_axes_reversed(source: Source) -> Source:
    """Turns an array that was stored in Fortran order, and opened in C order, into the array that its writer saw."""
    return transposed(source, tuple(reversed(range(len(source.shape)))))


def copy_exactly(target: Strided, values: Strided, label: str, fix: str) -> None:
    """Copies `values` to `target`, whose type is a promotion of theirs. Raises IntegerFormError if one changes.

    Only 64-bit integers that become float64 can change. `fix` is the advice that ends the error message.
    """
    elementwise.copy(target, values)
    can_round = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and target.dtype.kind == "f"
    if not can_round or not values.size:
        return
    import numpy as np

    floats = target.numpy()
    integers = values.numpy()
    # float64 holds every integer up to 2^53.
    if max(-int(integers.min()), int(integers.max())) <= 1 << 53:
        return
    with np.errstate(invalid="ignore"):
        # The largest integers round up to a float outside their type, and converting that back may hide the change.
        rounded = (floats.astype(integers.dtype) != integers) | (floats >= float(np.iinfo(integers.dtype).max))
    if rounded.any():
        value = integers[rounded][0]
        raise IntegerFormError(f"{label}: float64 cannot hold the {values.dtype.name} {value}. {fix}")
