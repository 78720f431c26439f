"""Tells a file's data from the variables that only describe it."""

from collections.abc import Iterable

from tensorcli.errors import ShortageError, TensorError
from tensorcli.formats.conventions import references
from tensorcli.formats.read.catalog import Kind, Member
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import dimensions, matlab
from tensorcli.formats.read.hdf5.access import library_errors
from tensorcli.formats.read.hdf5.attributes import attributes_of
from tensorcli.formats.read.hdf5.datasets import holds_real_numbers, is_copyable
from tensorcli.formats.read.hdf5.links import Node, holds_arrays


class Census:
    """Takes a group's arrays one by one. It keeps none of them open, as each may be in a file of its own."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        # For each array, the names that each of its CF attributes gives.
        self._references: dict[str, dict[str, list[str]]] = {}
        # The first name of each array of real numbers.
        self._numeric: dict[object, str] = {}
        self._scales: set[str] = set()

    def add(self, name: str, node: Node) -> bool:
        """Returns whether the array holds real numbers."""
        label = f"{self._file.label}:{name}"
        with library_errors(label, self._file):
            attributes = attributes_of(node.item, references.DESCRIBING)
            self._references[name] = {each: references.names_in(attributes, each) for each in attributes}
            if dimensions.is_scale(node.item):
                self._scales.add(name)
            is_numeric = holds_real_numbers(node, label)
            if is_numeric:
                self._numeric.setdefault(node.identity, name)
        return is_numeric

    def names(self) -> list[str]:
        return list(self._references)

    def named_by(self, referrers: Iterable[str], attributes: Iterable[str]) -> set[str]:
        """The arrays that these attributes of these arrays lead to."""
        found: set[str] = set()
        for referrer in referrers:
            for attribute in attributes:
                for name in self._references[referrer].get(attribute, ()):
                    paths = [path for path in references.paths_for(name, referrer) if path in self._references]
                    found.update(path for path in paths[:1] if path != referrer)
        return found

    def coordinates(self) -> set[str]:
        return self._scales | self.named_by(self._references, ["coordinates"])

    def describing(self) -> set[str]:
        return self._scales | self.named_by(self._references, references.DESCRIBING)

    def data(self) -> list[str]:
        """The arrays of real numbers, each under its first name. Coordinates count only if there is nothing else."""
        describing = self.describing()
        return [name for name in self._numeric.values() if name not in describing] or list(self._numeric.values())


def members_of(walk: Iterable[tuple[str, Node | TensorError]], file: InputFile) -> list[Member]:
    census = Census(file)
    members = []
    # The paths of each array's dimension scales.
    scales: dict[str, list[str]] = {}
    for name, node in walk:
        if isinstance(node, ShortageError):
            raise node
        label = f"{file.label}:{name}"
        if isinstance(node, TensorError):
            members.append(Member(name, Kind.BROKEN, problem=str(node).removeprefix(f"{label}: ")))
        elif holds_arrays(node.item):
            members.append(Member(name, Kind.GROUP))
        elif (is_numeric := census.add(name, node)) or is_copyable(node.item):
            with library_errors(label, file):
                rank = len(node.item.shape)
                dims = (None,) * rank if matlab.class_of(node.item) else dimensions.names(node, rank)
                scales[name] = [dimensions.scale_path(node.owner, each) for each in dimensions.scales(node).values()]
            members.append(Member(name, Kind.ALIAS if is_numeric else Kind.COMPANION, dims))
        else:
            members.append(Member(name, Kind.FOREIGN))

    data = census.data()
    used = census.named_by(data, references.DESCRIBING) | census.named_by(census.names(), references.BOUNDS)
    used.update(path.lstrip("/") for name in data for path in scales[name])
    kinds = dict.fromkeys(census.describing(), Kind.COMPANION)
    kinds |= dict.fromkeys(used, Kind.COORDINATE)
    kinds |= dict.fromkeys(data, Kind.DATA)
    auxiliary = census.named_by(data, ["coordinates"])
    return [
        member
        if member.kind is Kind.FOREIGN
        else member._replace(kind=kinds.get(member.name, member.kind), is_auxiliary=member.name in auxiliary)
        for member in members
    ]
