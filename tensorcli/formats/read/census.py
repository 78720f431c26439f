"""Tells a file's data from the variables that only describe it, in any format."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from tensorcli.formats.conventions import references
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.catalog import Kind, Member


class Census:
    """Takes a group's arrays one by one. It keeps none of them open, as each may be in a file of its own."""

    def __init__(self) -> None:
        # For each array, the names that each of its CF attributes gives.
        self._references: dict[str, dict[str, list[str]]] = {}
        # The first name of each array of real numbers.
        self._numeric: dict[Hashable, str] = {}
        self._scales: set[str] = set()

    def add(self, name: str, attributes: Attributes, is_scale: bool, identity: Hashable | None) -> None:
        """`attributes` are those of `references.DESCRIBING`. A scale is the coordinate of an axis.

        `identity` is the same for all the names of one array, and None unless it holds real numbers.
        """
        self._references[name] = {each: references.names_in(attributes, each) for each in attributes}
        if is_scale:
            self._scales.add(name)
        if identity is not None:
            self._numeric.setdefault(identity, name)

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

    def classified(self, members: Sequence[Member], scales: Mapping[str, Iterable[str]]) -> list[Member]:
        """Gives their kinds to the arrays that were added. `scales` has the names of each one's scales."""
        data = self.data()
        used = self.named_by(data, references.DESCRIBING) | self.named_by(self.names(), references.BOUNDS)
        used.update(scale for name in data for scale in scales[name])
        kinds = dict.fromkeys(self.describing(), Kind.COMPANION)
        kinds |= dict.fromkeys(used, Kind.COORDINATE)
        kinds |= dict.fromkeys(data, Kind.DATA)
        auxiliary = self.named_by(data, ["coordinates"])
        return [
            member
            if member.kind is Kind.FOREIGN
            else member._replace(kind=kinds.get(member.name, member.kind), is_auxiliary=member.name in auxiliary)
            for member in members
        ]
