"""Inputs: files, streams and arrays as sources, and the ways to slice and join them."""

from tensorcli.formats.read.catalog import Entry
from tensorcli.formats.read.joining import concatenated, stacked
from tensorcli.formats.read.memory import ArraySource
from tensorcli.formats.read.opening import list_arrays, open_source, split_spec
from tensorcli.formats.read.slicing import sliced
from tensorcli.formats.read.stream import spooled

__all__ = [
    "ArraySource",
    "Entry",
    "concatenated",
    "list_arrays",
    "open_source",
    "sliced",
    "split_spec",
    "spooled",
    "stacked",
]
