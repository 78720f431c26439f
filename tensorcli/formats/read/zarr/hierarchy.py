"""Finds the documents of a store's arrays and groups, with as few requests as it can."""

import json
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tensorcli.errors import TensorError
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.read.zarr.stores import ROOT_DOCUMENTS, DeniedError, Store
from tensorcli.names import natural_order

# Links among folders can make a hierarchy endless.
MAX_DEPTH = 32
_CONSOLIDATED = ".zmetadata"


class Node(NamedTuple):
    """An array or a group."""

    is_array: bool
    # In Zarr 2, with the attributes added as in Zarr 3.
    document: dict[str, Any]
    # Where that is stored.
    key: str

    @property
    def attributes(self) -> dict[str, Any]:
        attributes = self.document.get("attributes")
        return attributes if isinstance(attributes, dict) else {}


class Hierarchy:
    def __init__(self, store: Store) -> None:
        self.store = store
        # By their keys. None stands for one that is absent.
        self._documents: dict[str, dict[str, Any] | None] = {}
        # Whether `_documents` has all that there are.
        self._is_consolidated = False
        self._consolidated_names: dict[str, set[str]] = {}
        self._denials: dict[str, DeniedError] = {}
        # Consolidated metadata can be out of date, so it is used only where requests are slow.
        is_remote = store.requests > 1
        self._fetch([*ROOT_DOCUMENTS, *([_CONSOLIDATED] if is_remote else [])])
        if not any(map(self._documents.get, ROOT_DOCUMENTS)):
            if self._denials:
                raise next(self._denials[key] for key in (*ROOT_DOCUMENTS, _CONSOLIDATED) if key in self._denials)
            raise TensorError(
                f"{store.label}: there is no Zarr store here, as it has no {' or '.join(ROOT_DOCUMENTS)}. "
                "Any other format must be downloaded or mounted first"
            )
        self._is_version_3 = bool(self._documents.get("zarr.json"))
        if is_remote:
            self._take_consolidated()

    def node(self, path: str) -> Node | None:
        if ".." in path.split("/"):
            return None
        keys = self._keys(path)
        self._fetch(keys)
        *own_keys, attributes_key = keys if len(keys) > 1 else [*keys, ""]
        key = next(filter(self._documents.get, own_keys), None)
        # A key that is absent may be denied too, but a denied one must never be taken to be absent.
        for needed in [attributes_key] if key else own_keys:
            if needed in self._denials:
                raise self._denials[needed]
        if key is None:
            return None
        document = self._documents[key] or {}
        if self._is_version_3:
            return Node(document.get("node_type") != "group", document, key)
        return Node(key == keys[0], {**document, "attributes": self._documents.get(attributes_key) or {}}, key)

    def walk(self, group: str = "", depth: int = 0) -> dict[str, Node]:
        """Everything under a group, by its path."""
        if depth > MAX_DEPTH:
            raise TensorError(f"{self.store.label}: its groups form a cycle, or nest more than {MAX_DEPTH} deep")
        paths = [posixpath.join(group, name) for name in sorted(self._names_in(group), key=natural_order)]
        self._fetch(key for path in paths for key in self._keys(path))
        nodes = {}
        for path in paths:
            if node := self.node(path):
                nodes[path] = node
                nodes |= {} if node.is_array else self.walk(path, depth + 1)
        return nodes

    def _keys(self, path: str) -> list[str]:
        names = ["zarr.json"] if self._is_version_3 else [".zarray", ".zgroup", ".zattrs"]
        return [posixpath.join(path, name) for name in names]

    def _names_in(self, group: str) -> Iterable[str]:
        if self._is_consolidated:
            return self._consolidated_names.get(group, ())
        names = self.store.folders(group)
        if names is None:
            raise UnlistedError(
                f"{self.store.label}: a web server cannot list its arrays, and it has no consolidated metadata. "
                f"Name one, as in {self.store.label}:NAME"
            )
        return names

    def _fetch(self, keys: Iterable[str]) -> None:
        def fetch(key: str, _slot: int) -> None:
            try:
                self._documents[key] = self._parsed(key, self.store.get(key))
            except DeniedError as denial:
                self._documents[key] = None
                self._denials[key] = denial

        wanted: Sequence[str] = [] if self._is_consolidated else [key for key in keys if key not in self._documents]
        run_tasks(fetch, wanted, self.store.requests)

    def _parsed(self, key: str, text: bytes | None) -> dict[str, Any] | None:
        if text is None:
            return None
        try:
            document = json.loads(text)
        except ValueError, RecursionError:
            document = None
        if not isinstance(document, dict):
            raise TensorError(f"{self.store.label}/{key} is truncated or damaged: it is not a JSON object")
        return document

    def _take_consolidated(self) -> None:
        if self._is_version_3:
            listing = (self._documents["zarr.json"] or {}).get("consolidated_metadata")
        else:
            listing = self._documents[_CONSOLIDATED]
        documents = listing.get("metadata") if isinstance(listing, dict) else None
        if isinstance(documents, dict) and all(isinstance(each, dict) for each in documents.values()):
            ending = "/zarr.json" if self._is_version_3 else ""
            self._documents |= {key + ending: document for key, document in documents.items()}
            self._is_consolidated = True
            for key in documents:
                group, name = posixpath.split(posixpath.dirname(key + ending))
                self._consolidated_names.setdefault(group, set()).update(filter(None, [name]))
            self._denials.clear()


class UnlistedError(TensorError):
    """An array can be read by its name, but the names cannot be found out."""
