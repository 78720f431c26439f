"""zarr lays out the store and writes the coordinates. The results' chunks are encoded on all threads."""

import os
import posixpath
import shutil
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from operator import floordiv
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec
from zarr.storage import LocalStore

from tensorcli.arrays import Array, NumpyType, Shape, index
from tensorcli.errors import TensorError
from tensorcli.formats import zarr_attributes
from tensorcli.formats.conventions import references
from tensorcli.formats.conventions.packing import fill_of, numbers, with_default_fill
from tensorcli.formats.conventions.spelling import TEXT_ATTRIBUTES
from tensorcli.formats.metadata import Attributes, without
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.write.chunks import ChunkWriter, StoredChunk
from tensorcli.formats.write.default_fill import DefaultFillWatch
from tensorcli.formats.write.destinations import Destination
from tensorcli.formats.write.file_sink import Delivery, Settings, stored_bytes
from tensorcli.formats.write.folder_draft import FolderDraft
from tensorcli.formats.write.placing import GroupDescriptions, Namespace, Variable
from tensorcli.formats.write.regrouping import cell_extents, regrouped
from tensorcli.formats.write.signals import signals_deferred
from tensorcli.formats.write.storage import Compression, default_chunk_shape
from tensorcli.formats.write.whole_file import WholeOutput
from tensorcli.formats.write.zarr.existing import check_replaceable

# Each chunk is a file, and often a request, so they are larger than in HDF5.
_CHUNK_BYTES = 4 << 20
_BLOSC_LEVEL = 5


class ZarrOutput(WholeOutput[FolderDraft]):
    """Signals wait for each call of zarr, whose own thread would go on writing into a draft that was being removed."""

    def __init__(self, destinations: Sequence[Destination], settings: Settings) -> None:
        super().__init__(destinations, settings)
        for destination in destinations:
            self._check_path(destination.path)
        self._check_replaceable = partial(check_replaceable, destinations, settings.force)
        self._check_replaceable()

    def new_draft(self, path: str) -> FolderDraft:
        return FolderDraft(path, self._check_replaceable)

    def start(self) -> None:
        self._store = LocalStore(self.draft.root)
        self._namespace = Namespace(self.destinations)
        self._groups = GroupDescriptions(self.settings.command)
        self._is_one_array = False
        # The paths of the current job's results.
        self._current: list[str] = []
        self._watches: list[tuple[zarr.Array[Any], Any, DefaultFillWatch]] = []

    def begin(self, deliveries: Sequence[Delivery], resources: ExitStack) -> Sequence[Sink]:
        self._current = []
        self._watches = []
        if not self.settings.compression:
            self.draft.require_space(sum(stored_bytes(result) for result, _ in deliveries))
        return [resources.enter_context(closing(self._add_result(*delivery))) for delivery in deliveries]

    def end(self) -> None:
        for array, fill, watch in self._watches:
            if watch.has_seen_it:
                _declare_fill(array, fill)

    def roll_back(self) -> None:
        for path in self._current:
            shutil.rmtree(os.path.join(self.draft.root, path), ignore_errors=True)

    def complete(self) -> None:
        if not self._is_one_array:
            # zarr warns that the specification lacks this, but xarray warns if a store does.
            with warnings.catch_warnings(action="ignore"):
                zarr.consolidate_metadata(self._store)

    def _add_result(self, result: Result, destination: Destination) -> Sink:
        metadata = result.metadata
        # Only what xarray could open as a variable, or what has company or a given name, needs a group around it.
        is_variable = bool(metadata.coordinates) or (metadata.name is not None and all(result.dims))
        self._is_one_array = len(self.destinations) == 1 and destination.root == "" and not is_variable
        if self._is_one_array:
            path = ""
            dims = result.dims
            attributes = references.renamed(metadata.attributes, {})
        else:
            path = destination.path
            for group, described in self._groups.new_ones(destination, result).items():
                self._check_path(group)
                with signals_deferred():
                    zarr.open_group(self._store, path=group).attrs.update(self._json(group, described, fill=None))
            placement = self._namespace.place(destination, result, may_be_dimension=True)
            for variable in placement.new_variables:
                self._add_coordinate(variable, metadata.is_netcdf)
            dims = tuple(map(posixpath.basename, placement.dims))
            attributes = placement.attributes

        chunking = self.settings.chunking
        chunk_shape = (chunking and chunking.chunk_shape(result)) or _chunk_shape(result.shape, result.dtype.itemsize)
        self._current.append(path)
        array = self._create(path, result.shape, np.dtype(result.dtype), chunk_shape, dims, attributes)
        store = partial(_store_chunks, os.path.join(self.draft.root, path), array)
        writer: Sink = ChunkWriter(result, chunk_shape, self.settings, _encode, store)
        if metadata.has_default_fill and (fill := _default_fill(attributes, array.dtype)) is not None:
            writer = DefaultFillWatch(writer, fill)
            self._watches.append((array, fill, writer))
        if not result.shape or 0 in result.shape:
            return writer
        memory = self.settings.memory
        extents = cell_extents(result, chunk_shape, memory)
        return regrouped(result, extents, writer, self.draft.folder, memory, self.settings.threads)

    def _add_coordinate(self, variable: Variable, is_netcdf: bool) -> None:
        coordinate = variable.coordinate
        # Characters become strings, and so lose their last axis.
        stored = coordinate.values if coordinate.stored.dtype.kind == "S" else coordinate.stored
        if stored.dtype.kind not in "biufcOU":
            raise TensorError(
                f"{self.label}: Zarr has no type for {coordinate.name}, which is {stored.dtype.name}. "
                "Write a .h5 file, or name the other arrays with --dataset"
            )
        dtype = np.dtypes.StringDType() if stored.dtype.kind in "OU" else stored.dtype
        dims = tuple(map(posixpath.basename, variable.dims[: len(stored.shape)]))
        chunk_shape = _chunk_shape(stored.shape, dtype.itemsize)
        attributes = without(variable.attributes, TEXT_ATTRIBUTES)
        array = self._create(variable.path, stored.shape, dtype, chunk_shape, dims, attributes)
        fill = _default_fill(attributes, dtype) if is_netcdf else None
        for box in stored.portions():
            values = np.asarray(stored.read(box), dtype)
            with signals_deferred():
                array[index(box)] = values
            if fill is not None and (values == fill).any():
                _declare_fill(array, fill)

    def _create(
        self,
        path: str,
        shape: Shape,
        dtype: NumpyType,
        chunk_shape: Shape,
        dims: Sequence[str | None],
        attributes: Attributes,
    ) -> zarr.Array[Any]:
        self._check_path(path)
        marks = numbers(attributes.get("missing_value"))
        if marks and np.isnan(marks).all():
            # As text it would mislead xarray, and only `_FillValue` has a form for NaN.
            attributes = {"_FillValue": np.nan, **without(attributes, ["missing_value"])}
        fill = fill_of(attributes, dtype)
        compression = self.settings.compression
        with signals_deferred():
            return zarr.create_array(
                self._store,
                name=path or None,
                shape=shape,
                dtype=dtype,
                chunks=chunk_shape,
                compressors=_codec(compression, dtype.itemsize) if compression else None,
                fill_value=fill,
                dimension_names=dims if any(dims) or path else None,
                attributes=self._json(path, attributes, fill),
                zarr_format=3,
                # Some servers deny a key that is absent.
                config={"write_empty_chunks": True},
            )

    def _json(self, path: str, attributes: Attributes, fill: Any) -> dict[str, Any]:
        stored = zarr_attributes.to_json(attributes, fill)
        for name in attributes.keys() - stored.keys() - {"_FillValue"}:
            self.settings.note_attribute(path, name)
        return stored

    def _check_path(self, path: str) -> None:
        for name in path.split("/") if path else ():
            if not name.strip(".") or name.startswith("__") or name == "zarr.json" or "\\" in name or "\0" in name:
                raise TensorError(
                    f"{self.label}: Zarr cannot hold the name {name!r}. "
                    "Write a .h5 file, or rename an array as in -o x.zarr:NAME"
                )


def _default_fill(attributes: Attributes, dtype: NumpyType) -> Any:
    """The value that NetCDF takes as missing without its being declared. None if there is none."""
    return None if "_FillValue" in attributes else fill_of(with_default_fill({}, dtype), dtype)


def _declare_fill(array: zarr.Array[Any], fill: Any) -> None:
    """Only for an array that holds it, since xarray makes floats of integers that have a fill."""
    with signals_deferred():
        array.attrs.update(zarr_attributes.to_json({}, fill))


def _chunk_shape(shape: Shape, itemsize: int) -> Shape:
    return default_chunk_shape(shape, itemsize, _CHUNK_BYTES)


def _codec(compression: Compression, itemsize: int) -> Any:
    """Declares what `_encode` gives."""
    if compression.codec == "bitshuffle":
        return BloscCodec(cname="lz4", clevel=_BLOSC_LEVEL, shuffle="bitshuffle", typesize=itemsize)
    return (GzipCodec if compression.codec == "gzip" else ZstdCodec)(level=compression.level_or_default)


def _encode(compression: Compression, chunk: Array) -> Any:
    import imagecodecs

    data: Any = chunk.view(np.uint8)
    if compression.codec == "bitshuffle":
        return imagecodecs.blosc_encode(
            data, _BLOSC_LEVEL, compressor="lz4", shuffle="bitshuffle", typesize=chunk.itemsize, numthreads=1
        )
    return compression.encode(data, has_gzip_header=True)


def _store_chunks(folder: str, array: zarr.Array[Any], chunks: Sequence[StoredChunk]) -> None:
    for start, chunk in chunks:
        position = tuple(map(floordiv, start, array.chunks, strict=True))
        path = os.path.join(folder, array.metadata.encode_chunk_key(position))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(chunk)
