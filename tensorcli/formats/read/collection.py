"""A file or a store of named arrays, in a format whose library only lists and reads them.

A format's module subclasses the two classes here. Choosing arrays, CF decoding and coordinates then come with it.
"""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

from tensorcli.arrays import UINT8, Dims, DType, NumpyType, Shape, element_type
from tensorcli.errors import TensorError
from tensorcli.formats.conventions import references
from tensorcli.formats.metadata import Attributes, Metadata
from tensorcli.formats.read.catalog import Entry, Kind, Member, no_such_array, only_name, type_name
from tensorcli.formats.read.census import Census
from tensorcli.formats.read.composites import Composites
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.source import Decoding, Origin, Source, member_path

if TYPE_CHECKING:
    from tensorcli.formats.lazy_array import LazyArray
    from tensorcli.formats.read.cells import Cells


class StoredArray(ABC):
    """One array of a collection, and a `Variable`. A subclass sets those of the fields that it knows more about."""

    def __init__(self, collection: Collection, name: str, shape: Shape, dtype: DType | NumpyType) -> None:
        self.collection = collection
        # Its path, with no leading slash. It is empty if the file is this one array.
        self.name = name
        self.label = collection.label_of(name)
        self.shape = shape
        # As it is stored, supported or not.
        self.dtype = dtype
        self.dims: Dims = (None,) * len(shape)
        self.all_attributes: Attributes = {}
        # These two are as in `Entry`.
        self.chunks: Shape | None = None
        self.codec = ""

    @abstractmethod
    def open(self) -> Source:
        """Its stored values, which are real numbers."""

    def other_values(self) -> LazyArray:
        """Its values, if they are not real numbers."""
        raise TensorError(f"{self.label}: its {type_name(self.dtype)} values cannot be read")

    def stored_nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def type_problem(self) -> TensorError | None:
        """Why the engine cannot compute with it."""
        try:
            element_type(self.dtype, self.label)
        except TensorError as error:
            return error
        return None

    @property
    def is_characters(self) -> bool:
        return self.dtype.kind == "S" and self.dtype.itemsize == 1

    @property
    def is_scale(self) -> bool:
        return self.dims == (posixpath.basename(self.name),)

    def attributes(self, wanted: Iterable[str] | None = None) -> dict[str, Any]:
        names = self.all_attributes if wanted is None else wanted
        return {name: self.all_attributes[name] for name in names if name in self.all_attributes}

    def scales(self) -> dict[int, StoredArray]:
        found = {}
        for axis, dim in enumerate(self.dims):
            candidates = map(self.find, references.paths_for(dim, self.name)) if dim and self.name else ()
            scale = next(filter(None, candidates), None)
            if scale and scale.is_scale:
                found[axis] = scale
        return found

    def find(self, path: str) -> StoredArray | None:
        return self.collection.find(path)

    def values(self) -> LazyArray:
        from tensorcli.formats.read.cells import lazy_values

        return self.other_values() if self.type_problem() else lazy_values(self.open())


class BrokenArray(StoredArray):
    """Its description cannot be read. That fails only the jobs that might have needed it."""

    def __init__(self, collection: Collection, name: str, error: TensorError) -> None:
        super().__init__(collection, name, (), UINT8)
        self.error = error

    def open(self) -> Source:
        raise self.error

    def values(self) -> LazyArray:
        raise self.error


class Collection(ABC):
    """A `Container`. `path` is what an output must not overwrite."""

    # These two are as in `Metadata`.
    is_netcdf = False
    unlimited: frozenset[str] = frozenset()

    def __init__(self, label: str, path: str, decoding: Decoding) -> None:
        self.label = label
        self._path = path
        self._decoding = decoding

    @abstractmethod
    def find(self, name: str) -> StoredArray | None:
        """The array at exactly this path."""

    @abstractmethod
    def arrays(self) -> Iterable[StoredArray]:
        """All of them, in the order in which to list them."""

    def groups(self) -> Iterable[str]:
        return ()

    def group_attributes(self, path: str) -> Attributes:
        """The path is empty for the file's own."""
        return {}

    def signal(self, group: str) -> str | None:
        """The name of the array that the format says a group, or the whole file, stands for."""
        return None

    def label_of(self, name: str) -> str:
        return f"{self.label}:{name}" if name else self.label

    def source(self, name: str | None) -> Source:
        return self._source(self._named(name) or self._only_array(member_path(name)))

    def entries(self, name: str | None) -> list[Entry]:
        arrays = self._selected(name)
        coordinates = _census(arrays).coordinates()
        entries = [self._entry(array)._replace(is_coordinate=array.name in coordinates) for array in arrays]
        return self._composites(arrays, name).entries(entries)

    def members(self, name: str | None) -> list[Member]:
        arrays = self._selected(name)
        if not all(array.name for array in arrays):
            return []
        group = member_path(name)
        signal = self.signal(group)
        members = [_member(array)._replace(is_signal=array.name == signal) for array in arrays]
        if not self._named(name):
            members += [Member(each, Kind.GROUP) for each in self.groups() if _is_under(each, group)]
        scales = {array.name: [scale.name for scale in array.scales().values()] for array in arrays}
        return self._composites(arrays, name).members(_census(arrays).classified(members, scales))

    def names(self) -> set[str]:
        return {array.name for array in self.arrays()}

    def _named(self, name: str | None) -> StoredArray | None:
        """An exact match wins. Failing that, stray slashes are ignored."""
        return (self.find(name) if name else None) or self.find(member_path(name))

    def _selected(self, name: str | None) -> list[StoredArray]:
        """The array of this name, or else all those under the group of this name."""
        if array := self._named(name):
            return [array]
        group = member_path(name)
        arrays = list(self.arrays())
        selected = [array for array in arrays if _is_under(array.name, group)]
        if not selected and group and group not in self.groups():
            if arrays and not arrays[0].name:
                raise TensorError(f"{self.label} is one array with no name, so leave out ':{name}'")
            raise no_such_array(self.label, group, self._composites(arrays, None).names(each.name for each in arrays))
        return selected

    def _composites(self, arrays: Iterable[StoredArray], top: str | None) -> Composites:
        return Composites((array.name for array in arrays if array.name), member_path(top), self.group_attributes)

    def _only_array(self, group: str) -> StoredArray:
        signal = self.signal(group)
        if array := signal and self.find(signal):
            return array
        arrays = self._selected(group)
        for array in arrays:
            if isinstance(array, BrokenArray):
                raise TensorError(f"{array.error}. To read another array in {self.label_of(group)}, name it")
        census = _census(arrays)
        self._composites(arrays, group).refuse_choice(self.label, census.data())
        name = only_name(self.label_of(group), self.label, census.data(), census.names())
        return next(array for array in arrays if array.name == name)

    def _source(self, array: StoredArray) -> Source:
        if problem := array.type_problem():
            raise problem
        check_shape(array.shape, array.label)
        source = array.open()
        source.origins = (Origin(self._path, array.name or None), *source.origins)
        source.metadata = Metadata(
            array.dims,
            array.name or None,
            array.attributes(),
            unlimited=self.unlimited,
            is_netcdf=self.is_netcdf,
            has_default_fill=self.is_netcdf,
        )
        if self._decoding.labelled:
            source.metadata = self._with_coordinates(array, source.metadata)
        if not source.metadata.attributes and not self.is_netcdf and not self._decoding.missing:
            return source
        from tensorcli.formats.read.unpacking import unpacked

        return unpacked(source, self._decoding)

    def _with_coordinates(self, array: StoredArray, metadata: Metadata) -> Metadata:
        for scale in self._found([posixpath.join(posixpath.dirname(array.name), dim) for dim in array.dims if dim]):
            if isinstance(scale, BrokenArray):
                raise scale.error
        decoding = self._decoding
        companions = list(self._found(decoding.companions))
        groups = [array.name[:end] for end, letter in enumerate(array.name) if letter == "/"]
        groups += set(decoding.companions) - {each.name for each in companions}
        attributes = {path: self.group_attributes(path) for path in ["", *groups]}
        metadata = metadata._replace(
            group_attributes=partial(dict, attributes), is_abridged=decoding.follows_along is not None
        )
        # Nothing else can lead to a coordinate, and the search for them loads NumPy.
        if not (metadata.attributes or companions or decoding.neighbours or array.scales()):
            return metadata
        from tensorcli.formats.read.coordinates import CoordinateFinder

        finder = CoordinateFinder(array, array.shape, metadata, decoding.follows_along)
        return finder.described(companions, self._found(decoding.neighbours))

    def _found(self, names: Sequence[str]) -> Iterator[StoredArray]:
        """Those that it has. The names may come from another file of a join."""
        return filter(None, map(self.find, names))

    def _entry(self, array: StoredArray) -> Entry:
        if isinstance(array, BrokenArray):
            return Entry(array.name or None).refused(array.label, array.error)
        entry = Entry(
            array.name or None,
            shape=array.shape,
            dtype=type_name(array.dtype),
            dims=array.dims,
            chunks=array.chunks,
            codec=array.codec,
            nbytes=prod(array.shape) * array.dtype.itemsize,
            stored_nbytes=array.stored_nbytes(),
        )
        try:
            return entry._replace(source=self._source(array))
        except TensorError as error:
            open_cells = partial(_cells, array) if array.type_problem() else None
            return entry._replace(open_cells=open_cells).refused(array.label, error)


def _cells(array: StoredArray) -> Cells:
    from tensorcli.formats.read.cells import LazyCells

    cells = LazyCells(array.label, array.other_values())
    cells.metadata = Metadata(array.dims, array.name or None)
    return cells


def _is_under(name: str, group: str) -> bool:
    return not group or member_path(name).startswith(f"{group}/")


def _member(array: StoredArray) -> Member:
    """Before the census has its say."""
    if isinstance(array, BrokenArray):
        return Member(array.name, Kind.BROKEN, problem=str(array.error).removeprefix(f"{array.label}: "))
    if array.type_problem() is None:
        return Member(array.name, Kind.DATA, array.dims)
    return Member(array.name, Kind.COMPANION if array.dtype.kind in "SUTOc" else Kind.FOREIGN, array.dims)


def _census(arrays: Iterable[StoredArray]) -> Census:
    census = Census()
    for array in arrays:
        if not isinstance(array, BrokenArray):
            identity = None if array.type_problem() else array.name
            census.add(array.name, array.attributes(references.DESCRIBING), array.is_scale, identity)
    return census
