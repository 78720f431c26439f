"""Choosing how to read a data set's stored values."""

from collections.abc import Hashable
from contextlib import suppress
from math import prod
from typing import Any

import h5py
import numpy as np

from tensorcli.arrays import NumpyType, element_type
from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.hdf5 import filters, matlab
from tensorcli.formats.read.hdf5.access import LIBRARY_ERRORS, library_errors
from tensorcli.formats.read.hdf5.chunked import ChunkedSource, can_read_directly
from tensorcli.formats.read.hdf5.library import LibrarySource
from tensorcli.formats.read.hdf5.links import Navigator, Node
from tensorcli.formats.read.hdf5.raw_slabs import RawSlabSource, is_raw_slabs
from tensorcli.formats.read.hdf5.watchdog import time_limit
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.source import Origin, Source

_MAX_VIRTUAL_DEPTH = 8


def shown_type(dataset: h5py.Dataset, label: str) -> NumpyType:
    """The type that listings and errors should name for a data set."""
    try:
        dtype = dataset.dtype.base
    except (TypeError, ValueError) as error:
        raise TensorError(f"{label}: its type is not supported ({error})") from None
    if dtype.kind in "iuf":
        return dtype
    # h5py shows strings as objects, and MATLAB stores complex numbers as compounds.
    if h5py.check_string_dtype(dtype):
        return np.dtype(str)
    return np.dtype(complex) if dtype.names == ("real", "imag") else dtype


def check_numeric(dataset: h5py.Dataset, label: str) -> None:
    element_type(shown_type(dataset, label), label)
    if dataset.shape is None:
        raise TensorError(f"{label}: it has no shape and no values (a null dataspace)")


def holds_real_numbers(node: Node, label: str) -> bool:
    try:
        with library_errors(label, node.owner.file):
            matlab.check_class(node.item, label)
            check_numeric(node.item, label)
    except ShortageError:
        raise
    except TensorError:
        return False
    return True


def is_copyable(item: Any) -> bool:
    """Whether a data set's values would mean the same in another file, as text does and references do not."""
    try:
        dtype = item.dtype
    except AttributeError, TypeError, ValueError:
        return False
    is_plain = not dtype.hasobject and not dtype.shape and not matlab.class_of(item)
    return item.shape is not None and (is_plain or h5py.check_string_dtype(dtype) is not None)


def stored_source(node: Node, label: str, navigator: Navigator) -> Source:
    """A source of the values as h5py would give them, before any NetCDF or MATLAB conventions are applied."""
    return _source(node, label, navigator, depth=0, opened={})


def _source(node: Node, label: str, navigator: Navigator, depth: int, opened: dict[Hashable, Source]) -> Source:
    """`depth` is the number of virtual data sets above this one, and `opened` caches the sources opened for them."""
    dataset = node.item
    check_numeric(dataset, label)
    check_shape(dataset.shape + dataset.dtype.shape, label)
    source: Source
    if dataset.is_virtual:
        from tensorcli.formats.read.hdf5.virtual import VirtualSource
        from tensorcli.formats.read.hdf5.virtual_layout import VirtualLayout

        if depth == _MAX_VIRTUAL_DEPTH:
            raise TensorError(f"{label}: virtual data sets form a cycle, or nest more than {depth} deep")

        def open_part(part: Node) -> Source:
            # Nested virtual data sets can reach one source in exponentially many ways.
            key = part.identity, depth
            if key not in opened:
                opened[key] = _source(part, f"{part.owner.file.label}:{part.path}", navigator, depth + 1, opened)
            return opened[key]

        source = VirtualSource(label, dataset, VirtualLayout(node, label, navigator, open_part))
    else:
        source = _real_source(node, label)
    source.origins = tuple(dict.fromkeys((Origin(node.owner.file.path, node.path), *source.origins)))
    return source


def _real_source(node: Node, label: str) -> Source:
    """The fastest source that can read a data set that is not virtual."""
    dataset = node.item
    properties = dataset.properties
    if properties.get_external_count():
        raise TensorError(
            f"{label}: its values are raw bytes of another file ({dataset.external[0][0]}), which could be any file "
            "on this machine. If you trust it, copy them in with `h5repack -l CONTI IN OUT`"
        )
    pipeline = filters.pipeline(dataset)
    if not dataset.dtype.shape and dataset.is_stored_as_dtype:
        nbytes = prod(dataset.shape) * dataset.dtype.itemsize
        # Before anything is written there is no storage, and the offset means nothing.
        if properties.get_layout() == h5py.h5d.CONTIGUOUS and 0 < nbytes == dataset.id.get_storage_size():
            file = node.owner.file.copy()
            return ContiguousSource(label, file, dataset.id.get_offset(), dataset.shape, dataset.dtype)
        if dataset.chunks and can_read_directly(dataset, pipeline):
            if not pipeline and (offset := _offset_of_only_chunk(node, nbytes)):
                return ContiguousSource(label, node.owner.file.copy(), offset, dataset.shape, dataset.dtype)
            if not pipeline and is_raw_slabs(node):
                return RawSlabSource(label, node)
            return ChunkedSource(label, node, pipeline)
    filters.check_available(pipeline, label)
    return LibrarySource(label, node, filters.need_plugins(pipeline))


def _offset_of_only_chunk(node: Node, nbytes: int) -> int | None:
    """Where the values lie, if they are one whole and sound chunk. Knowing that spares opening the file for a read."""
    dataset = node.item
    file = node.owner.file
    if dataset.chunks == dataset.shape and not file.is_growing:
        with suppress(*LIBRARY_ERRORS), time_limit():
            _, _, offset, size = dataset.id.get_chunk_info_by_coord((0,) * len(dataset.shape))
            if size == nbytes and offset + size <= file.size:
                return offset
    return None
