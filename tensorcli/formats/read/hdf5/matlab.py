"""MATLAB v7.3: HDF5 with the axes reversed and the type in an attribute."""

from typing import Any

import numpy as np

from tensorcli.arrays import BOOL, BY_NAME, MAX_RANK, Box, whole
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.hdf5.attributes import attribute
from tensorcli.formats.read.hdf5.links import text
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.read.memory import MemorySource
from tensorcli.formats.read.views import View, with_axes_reversed
from tensorcli.formats.source import Source

SPARSE = "a MATLAB sparse matrix is not supported. Save it as full(...)"
_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def class_of(item: Any) -> str:
    return text(attribute(item, "MATLAB_class"))


def is_empty(item: Any) -> bool:
    """Whether MATLAB marked the array as empty. Its data set then holds its shape in place of values."""
    return bool(np.any(attribute(item, "MATLAB_empty")))


def is_sparse(item: Any) -> bool:
    return attribute(item, "MATLAB_sparse") is not None


def type_name(matlab_class: str) -> str:
    return _TYPES.get(matlab_class, matlab_class)


def check_class(item: Any, label: str) -> str:
    """The array's MATLAB class, which must be numeric; empty if MATLAB did not write it."""
    if is_sparse(item):
        raise TensorError(f"{label}: {SPARSE}")
    name = class_of(item)
    if name and name not in _TYPES:
        kind = "char (string)" if name == "char" else name
        raise TensorError(f"{label}: MATLAB {kind} data is not supported, only numeric and logical arrays")
    return name


class _Logical(View):
    def read(self, box: Box, threads: int) -> Strided:
        return Strided.of(self.inner.read(box, threads).numpy().astype(bool))


def as_shown(stored: Source, dataset: Any, matlab_class: str) -> Source:
    """The array as MATLAB shows it: with its axes in MATLAB's order, and logical values as bools."""
    if is_empty(dataset):
        return _empty(stored, matlab_class)
    if matlab_class == "logical":
        stored = _Logical(stored, stored.shape, BOOL)
    return with_axes_reversed(stored)


def _empty(stored: Source, matlab_class: str) -> Source:
    shape: tuple[int, ...] = ()
    if len(stored.shape) == 1 and stored.shape[0] <= MAX_RANK:
        shape = tuple(map(int, stored.read(whole(stored.shape), 1).numpy()))
        stored.close()
    if 0 not in shape:
        raise TensorError(f"{stored.label}: it is marked as empty but has no empty axis. Save it again")
    check_shape(shape, stored.label)
    source = MemorySource(Strided.empty(shape, BY_NAME[_TYPES[matlab_class]]), stored.label)
    source.origins = stored.origins
    return source
