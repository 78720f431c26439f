"""The arrays in a Zarr store, with the conventions of xarray and of OME."""

import posixpath
from collections.abc import Iterator
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from tensorcli.arrays import Dims, stored_type
from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats import zarr_attributes
from tensorcli.formats.conventions import ome
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.collection import BrokenArray, Collection, StoredArray
from tensorcli.formats.read.zarr.codecs import as_counts, as_unsigned, codec_names, extension_type, parsed
from tensorcli.formats.read.zarr.hierarchy import Hierarchy, Node, UnlistedError
from tensorcli.formats.read.zarr.layout import Chunks, chunks_of
from tensorcli.formats.read.zarr.source import ZarrSource, read_cells
from tensorcli.formats.read.zarr.stores import DeniedError, FolderStore
from tensorcli.formats.source import Decoding, Source, member_path
from tensorcli.formats.xarray_values import meaning_of
from tensorcli.urls import is_url

# They say nothing of how the values are compressed.
_UNLISTED_CODECS = ("bytes", "crc32c", "vlen-utf8")


class ZarrStore(Collection):
    def __init__(self, path: str, decoding: Decoding) -> None:
        self.hierarchy = _remote_hierarchy(path) if is_url(path) else Hierarchy(FolderStore(path))
        store = self.hierarchy.store
        super().__init__(store.label, store.root if isinstance(store, FolderStore) else store.label, decoding)
        self._arrays: dict[str, StoredArray | None] = {}
        self._root = self.hierarchy.node("")

    def find(self, name: str) -> StoredArray | None:
        if name != member_path(name) or (name and self._root and self._root.is_array):
            return None
        if name not in self._arrays:
            node = self.hierarchy.node(name)
            self._arrays[name] = self._array(name, node) if node and node.is_array else None
        return self._arrays[name]

    def _array(self, name: str, node: Node) -> StoredArray:
        try:
            return _ZarrArray(self, name, node)
        except ShortageError:
            raise
        except TensorError as error:
            return BrokenArray(self, name, error)

    def arrays(self) -> Iterator[StoredArray]:
        names = [""] if self.find("") else self._nodes
        return filter(None, map(self.find, names))

    def groups(self) -> list[str]:
        return [] if self.find("") else [path for path, node in self._nodes.items() if not node.is_array]

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        try:
            return self.hierarchy.walk()
        except UnlistedError:
            group = self._image_group("")
            image = None if group is None else ome.image_of(self._json_attributes(group))
            if group is None or image is None:
                raise
            paths = (posixpath.join(group, level) for level in image.levels)
            return {path: node for path in paths if (node := self.hierarchy.node(path))}

    def group_attributes(self, path: str) -> Attributes:
        found = zarr_attributes.from_json(self._json_attributes(path))
        return found | {name: None for name in ome.LAYOUT_ATTRIBUTES if name in found}

    def _json_attributes(self, group: str) -> dict[str, Any]:
        node = self.hierarchy.node(group)
        return node.attributes if node and not node.is_array else {}

    def signal(self, group: str) -> str | None:
        """An image stands for its full resolution."""
        holder = self._image_group(group)
        image = None if holder is None else ome.image_of(self._json_attributes(holder))
        return member_path(f"{holder}/{image.levels[0]}") if image and image.levels else None

    def _image_group(self, group: str) -> str | None:
        """None if it holds a series of several."""
        if not ome.has_series(self._json_attributes(group)):
            return group
        return None if self.hierarchy.node(posixpath.join(group, "1")) else posixpath.join(group, "0")

    def image_axes(self, name: str) -> tuple[str, ...] | None:
        """None unless the array is a level of an image."""
        group = name
        while group:
            group = posixpath.dirname(group)
            image = ome.image_of(self._json_attributes(group))
            if image and name in (member_path(f"{group}/{level}") for level in image.levels):
                return image.axes
        return None


def _remote_hierarchy(url: str) -> Hierarchy:
    from tensorcli.formats.read.zarr.remote import stores_at

    denials = []
    for store in stores_at(url):
        try:
            return Hierarchy(store)
        except DeniedError as denial:
            denials.append(denial)
        except TensorError:
            # A later way of asking has less to go on than the first.
            if not denials:
                raise
    raise denials[0]


class _ZarrArray(StoredArray):
    def __init__(self, store: ZarrStore, name: str, node: Node) -> None:
        self._store = store.hierarchy.store
        self._extension = extension_type(node.document)
        if self._extension:
            node = node._replace(document=as_unsigned(node.document, self._extension))
        array = parsed(node.document, store.label_of(name))
        if meaning := meaning_of(np.dtype(array.dtype)):
            node = node._replace(document=as_counts(node.document, array.fill_value))
            array = parsed(node.document, store.label_of(name))
        self._node = node
        super().__init__(store, name, array.shape, self._extension or np.dtype(array.dtype))
        self.chunks = array.chunks if array.shape else None
        self.codec = "+".join(each for each in codec_names(node.document) if each not in _UNLISTED_CODECS)
        self.codec = self.codec.replace("sharding_indexed", "sharded")
        attributes = zarr_attributes.from_json(node.attributes) | meaning
        image_axes = store.image_axes(name)
        self._is_image = image_axes is not None
        self.dims = self._dims(image_axes or node.document.get("dimension_names"))
        if zarr_attributes.DIMENSIONS in node.attributes and not any(self.dims):
            self.dims = self._dims(node.attributes[zarr_attributes.DIMENSIONS])
            is_number = self.dtype.kind in "iuf" and not self._extension
            # xarray keeps `_FillValue` there in Zarr 2. For any other writer it is only what unwritten chunks hold.
            if node.document["zarr_format"] == 2 and array.fill_value is not None and is_number:
                attributes.setdefault("_FillValue", array.fill_value)
        self.all_attributes = attributes

    def _dims(self, names: Any) -> Dims:
        if not isinstance(names, list | tuple) or len(names) != len(self.shape):
            return (None,) * len(self.shape)
        return tuple(name if name and isinstance(name, str) else None for name in names)

    def scales(self) -> dict[int, StoredArray]:
        return {} if self._is_image else super().scales()

    def _chunks(self) -> Chunks:
        return chunks_of(self._store, self.name, self._node.document, self.label)

    def open(self) -> Source:
        chunks = self._chunks()
        document = self._store.file(self._node.key)
        dtype = stored_type(chunks.codec.dtype, self.label)
        if self._extension:
            dtype = self._extension.swapped if dtype.is_swapped else self._extension
        source = ZarrSource(self.label, self.shape, dtype, chunks, document)
        how = "memory-mapped" if source.is_mapped else "decoded in parallel"
        if document is None:
            how += f", up to {self._store.requests} requests at once"
        source.storage = f"{'×'.join(map(str, source.chunk_shape)) or 1} chunks, {self.codec or 'uncompressed'}, {how}"
        return source

    def other_values(self) -> LazyArray:
        stored = LazyArray(self.shape, np.dtype(self.dtype), partial(read_cells, self._chunks()))
        return stored.mapped(np.asarray, np.dtype(object)) if self.dtype.kind in "UT" else stored

    def stored_nbytes(self) -> int:
        size = self._store.stored_nbytes(self.name)
        return prod(self.shape) * self.dtype.itemsize if size is None else size
