"""`--sel` and `--slice` together."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorcli import options
from tensorcli.formats.read.slicing import Shaped, spelled_out
from tensorcli.formats.source import Source
from tensorcli.inputs.slicing import slice_together
from tensorcli.options import NamedSelection, Selection


class Subset(NamedTuple):
    """`--sel` comes first, but the axes that it drops go last, so that `--slice` counts the axes of the file."""

    criteria: Mapping[str, str]
    selection: Selection | NamedSelection
    # Whether to pass over the axes that an array lacks, as one of several in a file may.
    is_lenient: bool = False

    @classmethod
    def of(cls, sel: Any, slice: Any) -> Subset:
        return cls(options.criteria(sel), () if slice is None else options.selection(slice))

    def names(self) -> list[str]:
        return [*self.criteria, *(self.selection if isinstance(self.selection, dict) else ())]

    def positional(self, array: Shaped) -> Selection:
        """`--slice` with its items in the order of the array's axes."""
        if not isinstance(self.selection, dict):
            return () if self.is_lenient and not array.shape else self.selection
        names = [name for name in self.selection if name in array.dims or not self.is_lenient]
        axes = options.axes(names, array.dims, array.label)
        by_axis = {axis: self.selection[name] for axis, name in zip(axes, names, strict=True)}
        return tuple(by_axis.get(axis, slice(None)) for axis in range(len(array.shape)))

    def applied(self, data: Source, operands: Sequence[tuple[Source, bool]] = ()) -> list[Source]:
        """The data and then the operands, each of which comes with whether it broadcasts against the data."""
        if not self.criteria:
            return slice_together(data, operands, self.positional(data))
        from tensorcli.inputs.locating import locate
        from tensorcli.inputs.selecting import select_together

        metadata = data.metadata
        names = [name for name in self.criteria if metadata.has_axis_or_coordinate(name) or not self.is_lenient]
        picks = locate(metadata, data.label, {name: self.criteria[name] for name in names})
        data, *selected = select_together(data, operands, picks)
        items = list(spelled_out(data, self.positional(data)))
        places = [place for place, item in enumerate(items) if item is not None]
        for axis, pick in picks.items():
            if pick.drops_axis:
                items[places[axis]] = 0
        operands = [(source, broadcasts) for source, (_, broadcasts) in zip(selected, operands, strict=True)]
        return slice_together(data, operands, tuple(items))
