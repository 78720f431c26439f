"""Shows each sparse matrix or pandas table of a file as one thing that cannot be used, in place of its parts."""

from collections.abc import Callable, Iterable, Sequence

from tensorcli.errors import TensorError
from tensorcli.formats.conventions.composites import Composite, composites_among
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.catalog import Entry, Kind, Member, listed


class Composites:
    """The arguments are those of `composites_among`. A part that is asked for by name stays an array."""

    def __init__(
        self, names: Iterable[str], top: str = "", attributes_of: Callable[[str], Attributes] = lambda group: {}
    ) -> None:
        self._found = composites_among(names, top, attributes_of)
        self._owners = {part: composite for composite in self._found for part in composite.parts}

    def names(self, names: Iterable[str]) -> list[str]:
        """For a message that says what the file holds."""
        shown = (_name_of(self._owners[name]) if name in self._owners else name for name in names)
        return list(dict.fromkeys(shown))

    def entries(self, entries: Sequence[Entry]) -> list[Entry]:
        by_name = {entry.name: entry for entry in entries}
        shown = []
        for entry in entries:
            owner = self._owners.get(entry.name or "")
            if owner is None:
                shown.append(entry)
            elif entry.name == owner.parts[0]:
                parts = tuple(by_name[part] for part in owner.parts)
                whole = Entry(
                    owner.path or None,
                    dtype=owner.type_name,
                    nbytes=sum(part.nbytes for part in parts),
                    stored_nbytes=sum(part.stored_nbytes for part in parts),
                    problem=owner.problem,
                    parts=parts,
                )
                shown.append(whole)
        return shown

    def members(self, members: Sequence[Member]) -> list[Member]:
        """It counts as broken, since it may be the data, and a command on the whole file must not pass over it."""
        wholes = [Member(_name_of(each), Kind.BROKEN, problem=each.problem, parts=each.parts) for each in self._found]
        hidden = {*self._owners, *(each.path for each in self._found)}
        return [*wholes, *(member for member in members if member.name not in hidden)]

    def refuse_choice(self, file_label: str, numeric: Iterable[str]) -> None:
        """Where the user has named no array, one of these may be what was meant, so no other is chosen."""
        if not self._found:
            return
        first = self._found[0]
        label = f"{file_label}:{first.path}" if first.path else file_label
        others = listed([name for name in numeric if name not in self._owners])
        raise TensorError(f"{label}: {first.problem}" + (f". These can be read by name: {others}" if others else ""))


def _name_of(composite: Composite) -> str:
    """An empty name would stand for `--dataset`."""
    return composite.path or "/"
