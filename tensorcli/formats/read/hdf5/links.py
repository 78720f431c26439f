"""Finding objects in HDF5 files and following their links.

Links are followed here, not by libhdf5, so that every file on the way is known and checked before it is opened.
"""

import os
import stat
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import h5py

from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.hdf5_bytes import encoded
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5.access import LIBRARY_ERRORS, library_errors, open_afresh, open_patched
from tensorcli.formats.read.hdf5.layout_message import LayoutFinder
from tensorcli.formats.read.hdf5.objects import wrapped
from tensorcli.formats.read.hdf5.watchdog import time_limit
from tensorcli.names import natural_order

# libhdf5's own limit on the links in one path.
_MAX_HOPS = 16
_MAX_OPEN = 4
_MAX_RECENT = 16
# The environment variables that list folders for the files of external links, and for virtual data sets' sources.
LINK_PREFIX = "HDF5_EXT_PREFIX"
VIRTUAL_PREFIX = "HDF5_VDS_PREFIX"
_ORIGIN = "${ORIGIN}"
_MATLAB_INTERNALS = ("#refs#", "#subsystem#")


def text(value: Any) -> str:
    """A name or a string attribute, in any of the forms that h5py gives them; empty for anything else."""
    if value is None:
        return ""
    if getattr(value, "size", 0) == 1:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    return value if isinstance(value, str) else ""


def address(item: Any) -> Any:
    """Identifies an object within its file, whichever name it was reached by."""
    return h5py.h5g.get_objinfo(item.id).objno


def dereferenced(root: h5py.File, reference: Any) -> Any:
    return wrapped(_target(root, reference))


def _target(root: h5py.File, reference: Any) -> Any:
    opened = h5py.h5r.dereference(reference, root.id)
    if opened is None:
        raise ValueError("the reference is empty")
    return opened


def linked_file(origin: InputFile, name: str, variable: str) -> InputFile | None:
    """The regular file that `origin` means by `name`, looked for where libhdf5 looks and in the same order."""
    home = os.path.dirname(origin.path)
    prefixes = [
        f"{home}/{prefix.removeprefix(_ORIGIN)}" if prefix.startswith(_ORIGIN) else prefix
        for prefix in os.environ.get(variable, "").split(os.pathsep)
        if prefix
    ]
    folders = [*prefixes, home, "", os.path.dirname(os.path.realpath(origin.path))]
    if os.path.isabs(name):
        paths = [name, *(os.path.join(folder, os.path.basename(name)) for folder in folders)]
    else:
        paths = [os.path.join(folder, name) for folder in folders]
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            return InputFile.seen(path, status)
    return None


class OpenFile:
    """An HDF5 file that is open in libhdf5, with caches of what is slow to find out about it."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        with library_errors(file.label, file):
            self.root = open_afresh(file)
            self._top = h5py.Group(h5py.h5g.open(self.root.id, b"/"))
            self.layouts = LayoutFinder(file, self.root)
        # Virtual data sets are opened through a second handle, which sees these patches and so sees no mappings.
        self._patches: dict[int, bytes] = {}
        self._patched_root: h5py.File | None = None
        # The objects that were opened last, by their paths, and by their addresses if a reference led to them.
        self._recent: dict[Any, Any] = {}
        # Paths of dimension scales by address: libhdf5 searches the whole file for each.
        self.scale_paths: dict[Any, str] = {}
        # The scales of the data sets that were asked about last, by their paths: opening an array asks several times.
        self.recent_scales: dict[str, dict[int, Any]] = {}
        # Lengths of unlimited dimensions by address: finding one opens all its variables.
        self.dimension_lengths: dict[Any, int] = {}

    @cached_property
    def marked_netcdf(self) -> bool:
        return h5py.h5a.exists(self._top.id, b"_NCProperties") or h5py.h5a.exists(self._top.id, b"_nc3_strict")

    @cached_property
    def tracks_order(self) -> bool:
        """Whether the root group records the order in which its members were made."""
        return _tracks_order(self._top)

    @property
    def top(self) -> Node:
        return Node(self, "", self._top)

    def recent_member(self, group: Node, name: str) -> Node | None:
        """What `member` gave, if that was a short while ago."""
        path = f"{group.path}/{name}"
        return Node(self, path, self._recent[path]) if path in self._recent else None

    def member(self, group: Node, name: str, header_address: int) -> Node:
        """Opens the target of a hard link in `group`, or of a path of them.

        A virtual data set comes without mappings, in its stored shape.
        """
        path = f"{group.path}/{name}"
        concealment = self.layouts.concealment(header_address)
        # A header too damaged to be recognised above could still lead libhdf5 into a damaged layout.
        with time_limit():
            if not concealment:
                return Node(self, path, self._remember(path, h5py.h5o.open(group.item.id, encoded(name))))
            # A data set reads its layout only when it is opened, so earlier patches are no longer needed.
            self._patches.clear()
            self._patches.update(concealment)
            if self._patched_root is None:
                self._patched_root = open_patched(self.file, self._patches)
            return Node(self, path, wrapped(h5py.h5o.open(self._patched_root.id, encoded(path))))

    def dereferenced(self, reference: Any) -> Any:
        """An array, its coordinates and their bounds all refer to the same few scales."""
        opened = _target(self.root, reference)
        key = h5py.h5g.get_objinfo(opened).objno
        return self._recent[key] if key in self._recent else self._remember(key, opened)

    def _remember(self, key: Any, opened: Any) -> Any:
        if len(self._recent) >= _MAX_RECENT:
            self._recent.clear()
        item = self._recent[key] = wrapped(opened)
        return item

    def close(self) -> None:
        self.layouts.close()
        if self._patched_root is not None:
            self._patched_root.close()
        self._recent.clear()
        self.recent_scales.clear()
        del self._top
        # h5py's `close` goes through every identifier of the process. With no other left, dropping this one is enough.
        if h5py.h5f.get_obj_count(self.root.id, h5py.h5f.OBJ_ALL | h5py.h5f.OBJ_LOCAL) > 1:
            self.root.close()
        del self.root


class Node(NamedTuple):
    """A group or data set, with a path to it through hard links alone."""

    owner: OpenFile
    path: str
    item: Any

    @property
    def identity(self) -> tuple[str, Any]:
        return self.owner.file.path, address(self.item)

    def is_under(self, group: Node) -> bool:
        return self.owner.file.path == group.owner.file.path and self.path.startswith(f"{group.path}/")


class Place(NamedTuple):
    """A data set that is not open, with a path to it through hard links alone."""

    file: InputFile
    path: str
    header_address: int


class Navigator:
    """Finds objects across files, with few of them open at a time."""

    def __init__(self) -> None:
        self._files: dict[str, OpenFile] = {}
        # Whether it has looked for the file of an external link, so that what it found may depend on other files.
        self.has_looked_elsewhere = False

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def open(self, file: InputFile) -> OpenFile:
        """Keeps the files that were used most recently open. `_files` is in order of use, oldest first."""
        if self._files and (latest := next(reversed(self._files.values()))).file.path == file.path:
            return latest
        key = os.path.realpath(file.path)
        opened = self._files.pop(key, None) or OpenFile(file)
        self._files[key] = opened
        if len(self._files) > _MAX_OPEN:
            # It closes when the last node in it is dropped.
            del self._files[next(iter(self._files))]
        return opened

    def find(self, start: Node, path: str, label: str) -> Node | None:
        """Follows `path` from `start`. Returns None if there is no such name, and raises if a link leads nowhere."""
        node = start.owner.top if path.startswith("/") else start
        # Each name is paired with the link that it came from, if any.
        names = deque([(name, "") for name in path.split("/")])
        hops = 0
        while names:
            name, link = names.popleft()
            if name in ("", "."):
                continue
            if recent := node.owner.recent_member(node, name):
                node = recent
                continue
            key = encoded(name)
            if not isinstance(node.item, h5py.Group) or not node.item.id.links.exists(key):
                if link:
                    raise TensorError(f"{label}: it is a link to {link}, which does not exist")
                return None
            links = node.item.id.links
            link_info = links.get_info(key)
            kind = link_info.type
            if kind == h5py.h5l.TYPE_HARD:
                with library_errors(label, node.owner.file):
                    node = node.owner.member(node, name, link_info.u)
                continue
            hops += 1
            if hops > _MAX_HOPS:
                raise TensorError(f"{label}: its links form a cycle")
            if kind == h5py.h5l.TYPE_SOFT:
                target = text(links.get_val(key))
                link = target
                node = node.owner.top if target.startswith("/") else node
            else:
                file_name, target = map(text, links.get_val(key))
                link = f"{file_name}:{target}"
                node = self._top_of_linked_file(node.owner.file, file_name, label)
            names.extendleft((each, link) for each in reversed(target.split("/")))
        return node

    def _top_of_linked_file(self, origin: InputFile, file_name: str, label: str) -> Node:
        self.has_looked_elsewhere = True
        file = linked_file(origin, file_name, LINK_PREFIX)
        if file is None:
            raise TensorError(f"{label}: it links to {file_name}, which is missing. Put it beside {origin.label}")
        return self.open(file).top

    def node_at(self, place: Place) -> Node:
        """Call it inside `library_errors`."""
        owner = self.open(place.file)
        return owner.member(owner.top, place.path.removeprefix("/"), place.header_address)

    def walk(self, top: Node, prefix: str, file_label: str) -> Iterator[tuple[str, Node | Place | TensorError]]:
        """A group and everything under it, by name, depth first and in the order of `member_names`.

        Each group is entered once, through hard links if they reach it. Most data sets are left for `node_at` to open.
        """
        entered = set()
        # Each item is a full name, the parent group, the name within it, and `starts`. Those are the top and each group
        # above that a soft or external link led to. Hard links reach whatever lies under them, so other links to such a
        # place are not followed.
        pending: list[tuple[str, Node, str, tuple[Node, ...]]] = [(prefix, top, "", ())]
        while pending:
            name, parent, key, starts = pending.pop()
            if key and (place := _place_of(parent, key)):
                yield name, place
                continue
            label = f"{file_label}:{name}" if name else file_label
            try:
                with library_errors(label, parent.owner.file):
                    node = self.find(parent, key, label) if key else parent
                    if node is None:
                        raise KeyError("the group lists a name that it does not have")
                    if not holds_arrays(node.item):
                        if not isinstance(node.item, h5py.Datatype):
                            yield name, node
                        continue
                    if node.identity in entered:
                        continue
                    if not key or parent.item.id.links.get_info(encoded(key)).type != h5py.h5l.TYPE_HARD:
                        if any(node.is_under(start) for start in starts):
                            continue
                        starts = (*starts, node)
                    entered.add(node.identity)
                    yield name, node
                    for child in reversed(member_names(node.item)):
                        if child not in _MATLAB_INTERNALS:
                            pending.append((f"{name}/{child}".lstrip("/"), node, child, starts))
            except ShortageError:
                raise
            except TensorError as error:
                yield name, error


def _place_of(group: Node, name: str) -> Place | None:
    """None unless a hard link of this name leads to a data set. If libhdf5 cannot tell, opening it will show why."""
    try:
        with time_limit():
            found = h5py.h5g.get_objinfo(group.item.id, encoded(name), follow_link=False)
    except LIBRARY_ERRORS:
        return None
    return Place(group.owner.file, f"{group.path}/{name}", found.objno[0]) if found.type == h5py.h5g.DATASET else None


def member_names(group: h5py.Group) -> list[str]:
    """In the order of their creation if the group tracks that, and otherwise in natural order."""
    names: list[bytes] = []
    group.id.links.iterate(names.append)
    if len(names) < 2:
        return list(map(text, names))
    if not _tracks_order(group):
        return sorted(map(text, names), key=natural_order)
    names.clear()
    group.id.links.iterate(names.append, idx_type=h5py.h5.INDEX_CRT_ORDER)
    return list(map(text, names))


def _tracks_order(group: h5py.Group) -> bool:
    return bool(group.id.get_create_plist().get_link_creation_order() & h5py.h5p.CRT_ORDER_TRACKED)


def holds_arrays(item: Any) -> bool:
    """Whether this is a group of arrays. A MATLAB sparse matrix is stored as a group, but is a single array."""
    return isinstance(item, h5py.Group) and not h5py.h5a.exists(item.id, b"MATLAB_sparse")
