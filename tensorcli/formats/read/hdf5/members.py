"""Sorts the things in an HDF5 group by kind."""

from collections.abc import Iterable
from typing import NamedTuple

from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.conventions import references
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.catalog import Kind, Member
from tensorcli.formats.read.census import Census
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import dimensions, matlab
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.attributes import attributes_of
from tensorcli.formats.read.hdf5.datasets import holds_real_numbers, is_copyable
from tensorcli.formats.read.hdf5.links import Node, holds_arrays


class Mentions(NamedTuple):
    """How an array is tied to others, as `Census.add` takes it."""

    attributes: Attributes
    is_scale: bool


def mentions_of(node: Node) -> Mentions:
    return Mentions(attributes_of(node.item, references.DESCRIBING), dimensions.is_scale(node.item))


def count_in(census: Census, name: str, node: Node, file: InputFile) -> bool:
    """Adds an array of `file`, and returns whether it holds real numbers."""
    label = f"{file.label}:{name}"
    with library_errors(label, file):
        mentions = mentions_of(node)
        is_numeric = holds_real_numbers(node, label)
        census.add(name, *mentions, node.identity if is_numeric else None)
    return is_numeric


def members_of(walk: Iterable[tuple[str, Node | TensorError]], file: InputFile) -> list[Member]:
    census = Census()
    members = []
    scales: dict[str, list[str]] = {}
    for name, node in walk:
        if isinstance(node, ShortageError):
            raise node
        label = f"{file.label}:{name}"
        if isinstance(node, TensorError):
            members.append(Member(name, Kind.BROKEN, problem=str(node).removeprefix(f"{label}: ")))
        elif holds_arrays(node.item):
            members.append(Member(name, Kind.GROUP))
        elif matlab.is_sparse(node.item):
            members.append(Member(name, Kind.BROKEN, problem=matlab.SPARSE))
        elif (is_numeric := count_in(census, name, node, file)) or is_copyable(node.item):
            with library_errors(label, file):
                rank = len(node.item.shape)
                dims = (None,) * rank if matlab.class_of(node.item) else dimensions.names(node, rank)
                paths = (dimensions.scale_path(node.owner, each) for each in dimensions.scales(node).values())
                scales[name] = [path.lstrip("/") for path in paths]
            members.append(Member(name, Kind.ALIAS if is_numeric else Kind.COMPANION, dims))
        else:
            members.append(Member(name, Kind.FOREIGN))
    return census.classified(members, scales)
