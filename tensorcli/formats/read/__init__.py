"""Inputs: files, streams and arrays as sources, and the ways to slice and join them."""

from importlib import import_module
from typing import TYPE_CHECKING

from tensorcli.formats.read.catalog import Entry
from tensorcli.formats.read.memory import MemorySource
from tensorcli.formats.read.opening import list_arrays, list_members, list_names, open_source, split_spec

if TYPE_CHECKING:
    from tensorcli.formats.read.arrays import array_source
    from tensorcli.formats.read.joining import concatenated, joined_dims, stacked
    from tensorcli.formats.read.missing import markers_as_nan, refusing_markers
    from tensorcli.formats.read.slicing import sliced
    from tensorcli.formats.read.stream import spooled
else:
    # These names are imported on first use, because most runs need none of them and start-up time counts.
    _ON_USE = {
        "array_source": "arrays",
        "concatenated": "joining",
        "joined_dims": "joining",
        "stacked": "joining",
        "markers_as_nan": "missing",
        "refusing_markers": "missing",
        "sliced": "slicing",
        "spooled": "stream",
    }

    def __getattr__(name: str) -> object:
        if name not in _ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_ON_USE[name]}"), name)


__all__ = [
    "Entry",
    "MemorySource",
    "array_source",
    "concatenated",
    "joined_dims",
    "list_arrays",
    "list_members",
    "list_names",
    "markers_as_nan",
    "open_source",
    "refusing_markers",
    "sliced",
    "split_spec",
    "spooled",
    "stacked",
]
