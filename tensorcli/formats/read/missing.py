"""How a missing cell is held: as NaN, or as the engine's marker among integers that must stay exact."""

import numpy as np

from tensorcli.arrays import BY_NAME, FLOAT64, INT64, UINT64, Array, Box, DType, box_shape
from tensorcli.engine.reduction import missing_marker
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.views import View, copy_exactly
from tensorcli.formats.source import Decoding, IntegerFormError, Source


def type_with_missing(dtype: DType, decoding: Decoding) -> DType:
    """The type that holds values of `dtype` and missing cells too."""
    if dtype.kind == "f":
        return dtype
    if not decoding.exact_integers:
        return FLOAT64
    return UINT64 if dtype.kind == "u" else INT64


def copy_marking_missing(target: Array, values: Array, missing: Array | None, label: str, fix: str) -> None:
    """Copies `values` to `target`, and marks the cells where `missing` is true.

    The type of `target` is what `type_with_missing` gives for that of `values`. `fix` is the advice that ends the error
    message if a value cannot be held exactly.
    """
    if values.dtype.kind == "f" or values.itemsize < 8:
        np.copyto(target, values)
    else:
        # What lies under a missing cell may be any value, so it must not be checked.
        present = values if missing is None else np.where(missing, 0, values)
        copy_exactly(Strided.of(target), Strided.of(present), label, fix)
    marker: float = np.nan
    if target.dtype.kind != "f":
        marker = missing_marker(BY_NAME[target.dtype.name])
        _refuse_marker_value(target, label, fix)
    if missing is not None:
        np.copyto(target, marker, where=missing)


def _refuse_marker_value(values: Array, label: str, fix: str) -> None:
    marker = missing_marker(BY_NAME[values.dtype.name])
    if (values == marker).any():
        raise TensorError(f"{label}: it holds {marker}, which is reserved for missing cells. {fix}")


class _MarkerFree(View):
    """Passes 64-bit integers through, and raises on reading one that would be mistaken for a missing cell."""

    def read(self, box: Box, threads: int) -> Strided:
        values = self.inner.read(box, threads)
        _refuse_marker_value(values.numpy(), self.label, "Use --raw for the stored integers")
        return values


class _MarkersAsNan(View):
    def read(self, box: Box, threads: int) -> Strided:
        values = self.inner.read(box, threads).numpy()
        block = Strided.empty(box_shape(box), FLOAT64, self.order)
        missing = values == missing_marker(self.inner.dtype)
        copy_marking_missing(block.numpy(), values, missing, self.label, "Convert the files to one type first")
        return block


def markers_as_nan(source: Source) -> Source:
    """`source` as float64 if it has a missing marker, for use beside floats. A value that would round is an error."""
    return _MarkersAsNan(source, source.shape, FLOAT64) if source.has_missing_marker else source


def among_markers(source: Source) -> Source:
    """Makes `source` safe to join or compare with one that has a missing marker."""
    if source.marks_missing or source.dtype.kind == "f" or source.dtype.itemsize < 8:
        return source
    return _MarkerFree(source, source.shape, source.dtype)


class _Complete(View):
    """Passes values through, and raises on reading a missing cell."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner, inner.shape, inner.dtype)
        self.marks_missing = False

    def read(self, box: Box, threads: int) -> Strided:
        values = self.inner.read(box, threads)
        if (values.numpy() == missing_marker(self.dtype)).any():
            raise IntegerFormError(
                f"{self.label}: it has missing cells, which this job cannot hold as integers. "
                "Slice them away, or use --raw for the stored integers"
            )
        return values


def refusing_markers(source: Source) -> Source:
    """Makes it an error to read a missing marker. It is for jobs that would mistake the marker for a number."""
    return _Complete(source) if source.has_missing_marker else source
