"""The arrays in an HDF5 file: listing them, and choosing one."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import h5py

from tensorcli.arrays import Shape
from tensorcli.errors import ShortageError, TensorError
from tensorcli.forking import FEWEST_ARRAYS, map_in_processes
from tensorcli.formats import read
from tensorcli.formats.conventions.composites import MARKS
from tensorcli.formats.conventions.units import MEANING
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, Attributes, Metadata
from tensorcli.formats.read.catalog import Entry, Kind, Member, no_such_array, only_name, type_name
from tensorcli.formats.read.census import Census
from tensorcli.formats.read.composites import Composites
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import dimensions, filters, matlab, netcdf, nexus, twins, unlimited
from tensorcli.formats.read.hdf5.access import LIBRARY_ERRORS, library_errors
from tensorcli.formats.read.hdf5.attributes import attributes_of, group_attributes
from tensorcli.formats.read.hdf5.datasets import holds_real_numbers, shown_type, stored_source
from tensorcli.formats.read.hdf5.links import Navigator, Node, Place, holds_arrays, text
from tensorcli.formats.read.hdf5.members import Mentions, count_in, members_of, mentions_of
from tensorcli.formats.read.hdf5.objects import Dataset
from tensorcli.formats.read.unpacking import unpacked
from tensorcli.formats.source import Decoding, Origin, Source, member_path

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells


class _Listing(NamedTuple):
    """What one thing in a file adds to its listing."""

    entry: Entry | None = None
    mentions: Mentions | None = None


class Hdf5File:
    """An HDF5 file, which may be NetCDF-4 or MATLAB v7.3, as a container of arrays."""

    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        self._file = file
        self._decoding = decoding
        self._navigator = Navigator()
        # For each group that has been walked, the attributes that may make it a sparse matrix or a table.
        self._marks: dict[str, Attributes] = {}
        # An example of each form that `_bare_entry` has met.
        self._bare_entries: dict[Hashable, tuple[Entry, twins.Finding]] = {}

    def source(self, name: str | None) -> Source:
        name = member_path(name)
        if finding := twins.recall(self._file, (name, self._decoding)):
            return unpacked(self._as_in_twin(finding), self._decoding)
        with closing(self._navigator), library_errors(self._label(name), self._file):
            return self._chosen_source(name)

    def _chosen_source(self, given: str) -> Source:
        """Its nodes are gone when it returns, which makes the file quicker to close."""
        name = given
        node = self._find(name)
        if holds_arrays(node.item):
            name = self._only_array(node, name)
            node = self._find(name)
        with library_errors(self._label(name), node.owner.file):
            stored = self._stored(name, node)
            if not self._navigator.has_looked_elsewhere and (finding := self._finding(stored, node)):
                twins.remember(self._file, (given, self._decoding), finding)
            return self._decoded(stored, node)

    def _finding(self, stored: Source, node: Node) -> twins.Finding | None:
        """None unless the source is no more than a stretch of this file with names and attributes."""
        dataset = node.item
        if not isinstance(stored, ContiguousSource) or dataset.layout != h5py.h5d.CONTIGUOUS:
            return None
        has_others = stored.metadata.coordinates or stored.pixel_masks or self._decoding.companions
        if has_others or dimensions.scales(node) or matlab.class_of(dataset):
            return None
        metadata = stored.metadata._replace(group_attributes=dict)
        offset = dataset.id.get_offset()
        return twins.Finding(node.path, offset, stored.stored_bytes(), stored.shape, dataset.dtype, metadata)

    def _as_in_twin(self, finding: twins.Finding) -> Source:
        file = self._file
        name = str(finding.metadata.name)
        source = ContiguousSource(self._label(name), file.copy(), finding.offset, finding.shape, finding.dtype)
        source.origins = tuple(Origin(file.path, path) for path in dict.fromkeys((f"/{name}", finding.path)))
        source.metadata = finding.metadata
        if self._decoding.labelled:
            source.metadata = source.metadata._replace(group_attributes=self._group_reader(_groups_around(name)))
        return source

    def entries(self, name: str | None) -> list[Entry]:
        name = member_path(name)
        with closing(self._navigator), library_errors(self._label(name), self._file):
            # No node is kept, as each may be in a file of its own. What the walk leaves closed, helpers may open.
            found = [
                (each, item if isinstance(item, Place) else self._listing(each, item))
                for each, item in self._navigator.walk(self._find(name), name, self._file.label)
            ]
            places = [(each, item) for each, item in found if isinstance(item, Place)]
            opened = iter(
                map_in_processes(lambda pair: self._listing(*pair), places, FEWEST_ARRAYS, self._navigator.close)
            )
        census = Census()
        entries = []
        for _, item in found:
            entry, mentions = next(opened) if isinstance(item, Place) else item
            if entry:
                entries.append(entry)
                if mentions:
                    census.add(str(entry.name), *mentions, identity=None)
        coordinates = census.coordinates()
        entries = [entry._replace(is_coordinate=True) if entry.name in coordinates else entry for entry in entries]
        return self._composites((str(entry.name) for entry in entries), name).entries(entries)

    def _listing(self, stored_name: str, found: Node | Place | TensorError) -> _Listing:
        name = _known_name(stored_name)
        with library_errors(self._label(stored_name), self._file):
            node = self._visited(stored_name, found)
            if node is None or not _may_be_array(node):
                return _Listing()
            if isinstance(node, Node) and (form := self._bare_form(node)):
                return _Listing(self._bare_entry(name, node, form))
            entry = self._entry(name, node)
            if isinstance(node, Node):
                # The entry has already said what is wrong with it.
                with suppress(TensorError), library_errors(self._label(name), self._file):
                    return _Listing(entry, mentions_of(node))
            return _Listing(entry)

    def members(self, name: str | None) -> list[Member]:
        name = member_path(name)
        with closing(self._navigator), library_errors(self._label(name), self._file):
            group = self._find(name)
            signal = self._signal(group, name) if holds_arrays(group.item) else None
            members = members_of(self._walk(group, name), self._file)
        arrays = (member.name for member in members if member.kind is not Kind.GROUP)
        members = self._composites(arrays, name).members(members)
        return [member._replace(is_signal=member.name == signal) for member in members] if signal else members

    def names(self) -> set[str]:
        found: list[bytes] = []
        with closing(self._navigator), library_errors(self._file.label, self._file):
            self._navigator.open(self._file).root.id.links.visit(found.append)
        return set(map(text, found))

    def _label(self, name: str) -> str:
        return f"{self._file.label}:{name}" if name else self._file.label

    def _find(self, name: str) -> Node:
        top = self._navigator.open(self._file).top
        label = self._label(name)
        node = dimensions.find_variable(self._navigator, top, name, label)
        if node is None or isinstance(node.item, h5py.Datatype):
            names = [each for each, _ in self._arrays(top, "")]
            raise no_such_array(self._file.label, name, self._composites(names, "").names(names))
        return node

    def _composites(self, names: Iterable[str], top: str) -> Composites:
        return Composites(names, top, lambda group: self._marks.get(group, {}))

    def _walk(self, top: Node, prefix: str) -> Iterator[tuple[str, Node | TensorError]]:
        """Each array and group by the name that users know it by, or the error that kept it from being opened."""
        for name, found in self._navigator.walk(top, prefix, self._file.label):
            if (node := self._visited(name, found)) is not None:
                yield _known_name(name), node

    def _visited(self, name: str, found: Node | Place | TensorError) -> Node | TensorError | None:
        """Opens what a walk has come to, and notes a group's marks. None if users do not see it."""
        label = self._label(name)
        try:
            with library_errors(label, found.file if isinstance(found, Place) else self._file):
                node = self._navigator.node_at(found) if isinstance(found, Place) else found
                if isinstance(node, Node) and dimensions.is_placeholder(node.item):
                    return None
                if isinstance(node, Node) and holds_arrays(node.item):
                    self._marks[name] = attributes_of(node.item, MARKS)
        except ShortageError:
            raise
        except TensorError as error:
            return error
        return node

    def _arrays(self, top: Node, prefix: str) -> Iterator[tuple[str, Node | TensorError]]:
        return ((name, node) for name, node in self._walk(top, prefix) if _may_be_array(node))

    def _signal(self, group: Node, group_name: str) -> str | None:
        path = nexus.signal_path(self._navigator, group, self._label(group_name))
        return path and member_path(f"{group_name}/{path}")

    def _only_array(self, group: Node, group_name: str) -> str:
        """The name of a group's NeXus signal, or of its only numeric array. Coordinates count if there is no other."""
        if signal := self._signal(group, group_name):
            return signal
        census = Census()
        for name, node in self._arrays(group, group_name):
            if isinstance(node, ShortageError):
                raise node
            if isinstance(node, TensorError):
                # The unreadable member may be an array too, as in a half-copied scan, so do not choose another.
                raise TensorError(f"{node}. To read another array in {self._label(group_name)}, name it")
            count_in(census, name, node, self._file)
        self._composites(census.names(), group_name).refuse_choice(self._file.label, census.data())
        return only_name(self._label(group_name), self._file.label, census.data(), census.names())

    def _stored(self, name: str, node: Node) -> Source:
        """The array with its metadata, before any unpacking."""
        label = self._label(name)
        matlab_class = matlab.check_class(node.item, label)
        source = stored_source(node, label, self._navigator)
        source.origins = tuple(dict.fromkeys((Origin(self._file.path, f"/{name}"), *source.origins)))
        if matlab_class:
            source = matlab.as_shown(source, node.item, matlab_class)
            source.metadata = source.metadata._replace(name=name)
            return source
        source = unlimited.padded(source, node)
        source.metadata = self._metadata(name, node, source.shape)
        if self._decoding.finds_masks:
            source.pixel_masks = self._pixel_masks(name, node, source.shape)
        return source

    def _decoded(self, stored: Source, node: Node) -> Source:
        return stored if matlab.class_of(node.item) else unpacked(stored, self._decoding)

    def _pixel_masks(self, name: str, node: Node, shape: Shape) -> tuple[Source, ...]:
        if "/" not in name:
            return ()
        top = self._navigator.open(self._file).top
        masks = []
        for mask in nexus.pixel_masks(self._navigator, top, name, node, shape, self._label(name)):
            stored = stored_source(mask, self._label(mask.path.lstrip("/")), self._navigator)
            masks.append(read.sliced(stored, (None,) * (len(shape) - len(stored.shape))))
        return tuple(masks)

    def _metadata(self, name: str, node: Node, shape: Shape) -> Metadata:
        decoding = self._decoding
        is_netcdf = netcdf.is_netcdf(node)
        metadata = Metadata(dimensions.names(node, len(shape)), name, is_netcdf=is_netcdf, has_default_fill=is_netcdf)
        if not decoding.labelled:
            return metadata._replace(attributes=attributes_of(node.item, (*PACKING_ATTRIBUTES, *MEANING)))
        from tensorcli.formats.read.coordinates import ESSENTIAL_ATTRIBUTES, CoordinateFinder
        from tensorcli.formats.read.hdf5.variables import Hdf5Variable

        is_abridged = decoding.follows_along is not None
        limits = node.item.maxshape if is_netcdf else ()
        companions = self._find_all(decoding.companions)
        groups = _groups_around(name)
        groups += [each for each, companion in companions.items() if holds_arrays(companion.item)]
        metadata = metadata._replace(
            attributes=attributes_of(node.item, ESSENTIAL_ATTRIBUTES if is_abridged else None),
            group_attributes=self._group_reader(groups),
            unlimited=frozenset(
                dim for dim, limit in zip(metadata.dims, limits, strict=False) if dim and limit is None
            ),
            is_abridged=is_abridged,
        )
        variable = partial(Hdf5Variable, self._navigator, label=self._label(name))
        finder = CoordinateFinder(variable(node), shape, metadata, decoding.follows_along)
        arrays = [companion for each, companion in companions.items() if each not in groups]
        return finder.described(map(variable, arrays), map(variable, self._find_all(decoding.neighbours).values()))

    def _group_reader(self, groups: Sequence[str]) -> Callable[[], Mapping[str, Attributes]]:
        return partial(group_attributes, self._file, ["", *groups])

    def _find_all(self, names: Sequence[str]) -> dict[str, Node]:
        """Those that the file has. The names may come from another file of a join."""
        if not names:
            return {}
        top = self._navigator.open(self._file).top
        found = {name: dimensions.find_variable(self._navigator, top, name, self._label(name)) for name in names}
        return {name: node for name, node in found.items() if node is not None}

    def _cells(self, name: str) -> Cells:
        from tensorcli.formats.read.hdf5.cells import Hdf5Cells

        with closing(self._navigator), library_errors(self._label(name), self._file):
            return Hdf5Cells(self._label(name), self._find(name))

    def _bare_form(self, node: Node) -> Hashable | None:
        """The `Dataset.bare_form` of an array that nothing else in its file describes."""
        if self._decoding.labelled or not isinstance(node.item, Dataset) or node.owner.file is not self._file:
            return None
        # The entry will say what is wrong with it.
        with suppress(*LIBRARY_ERRORS):
            form = node.item.bare_form
            return form if form and not netcdf.is_netcdf(node) else None
        return None

    def _bare_entry(self, name: str, node: Node, form: Hashable) -> Entry:
        """A model's thousands of layers have few forms. Arrays of one form differ only in their names and offsets."""
        if form in self._bare_entries:
            entry, finding = self._bare_entries[form]
            metadata = finding.metadata._replace(name=name)
            finding = finding._replace(path=node.path, offset=node.item.id.get_offset(), metadata=metadata)
            with suppress(*LIBRARY_ERRORS):
                if not (self._decoding.finds_masks and self._pixel_masks(name, node, finding.shape)):
                    return entry._replace(name=name, source=unpacked(self._as_in_twin(finding), self._decoding))
        entry = self._entry(name, node)
        if entry.source and not entry.problem and (found := self._finding(entry.source, node)):
            self._bare_entries[form] = entry, found
        return entry

    def _entry(self, name: str, node: Node | TensorError) -> Entry:
        entry = Entry(name)
        label = self._label(name)
        if isinstance(node, TensorError):
            return entry.refused(label, node)
        try:
            with library_errors(label, node.owner.file):
                if isinstance(node.item, h5py.Dataset):
                    entry = _described(name, label, node.item)
                source = self._decoded(self._stored(name, node), node)
        except TensorError as error:
            if not holds_real_numbers(node, label):
                # A helper pickles the entry, which must not hold this container's open files.
                unopened = Hdf5File(self._file, b"", self._decoding)
                entry = entry._replace(open_cells=partial(unopened._cells, name))
                if entry.shape and not matlab.class_of(node.item):
                    with suppress(TensorError), library_errors(label, node.owner.file):
                        entry = entry._replace(dims=dimensions.names(node, len(entry.shape)))
            return entry.refused(label, error)
        nbytes = prod(source.shape) * node.item.dtype.base.itemsize
        entry = entry._replace(shape=source.shape, dims=source.dims, nbytes=nbytes, source=source)
        if node.item.is_virtual:
            from tensorcli.formats.read.hdf5.virtual import absent_values

            if problem := absent_values(source):
                return entry.refused(label, TensorError(problem))
        return entry


def _groups_around(name: str) -> list[str]:
    return [name[:end] for end, letter in enumerate(name) if letter == "/"]


def _known_name(stored_name: str) -> str:
    return stored_name.replace(dimensions.NAME_CLASH_PREFIX, "")


def _may_be_array(node: Node | TensorError) -> bool:
    return isinstance(node, TensorError) or not holds_arrays(node.item)


def _described(name: str, label: str, dataset: h5py.Dataset) -> Entry:
    """What can be said about a data set even if it turns out to be unusable."""
    shape = dataset.shape
    chunks = dataset.chunks
    dtype = type_name(shown_type(dataset, label))
    if matlab_class := matlab.class_of(dataset):
        # MATLAB stores its axes in reverse.
        shape = None if shape is None else shape[::-1]
        chunks = None if chunks is None else chunks[::-1]
        dtype = matlab.type_name(matlab_class)
    return Entry(
        name,
        shape=shape,
        dtype=dtype,
        dims=(None,) * len(shape or ()),
        chunks=chunks,
        codec="virtual" if dataset.is_virtual else filters.describe(filters.pipeline(dataset)),
        nbytes=0 if shape is None else prod(shape) * dataset.dtype.itemsize,
        stored_nbytes=dataset.id.get_storage_size(),
    )
