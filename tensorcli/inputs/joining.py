"""`--concat` and `--stack`."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorcli import options
from tensorcli.arrays import dims_text
from tensorcli.errors import TensorError
from tensorcli.forking import FEWEST_FILES, map_in_processes
from tensorcli.formats import read
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs.naming import Input, is_file, suits_helpers
from tensorcli.inputs.opening import open_input
from tensorcli.inputs.ordering import doubt_about_order


class Join(NamedTuple):
    # The axis to join along; None for a new first one.
    concat: options.Axis | None
    as_given: bool

    @classmethod
    def of(cls, *, concat: options.Axis | None, stack: bool, as_given: bool) -> Join | None:
        """None if the inputs are not to be joined."""
        if stack and concat is not None:
            raise TensorError("give --concat or --stack, not both")
        return cls(concat, as_given) if stack or concat is not None else None

    def axis_in(self, source: Source) -> int:
        """The joined axis: in the result of the join or, for `--concat`, in any of its parts."""
        return 0 if self.concat is None else options.axis(self.concat, source.dims, source.label)

    def lacks_axis(self, source: Source) -> bool:
        if self.concat is None:
            return False
        return not source.shape or (options.is_name(self.concat) and self.concat not in source.dims)

    def check_order(self, items: Sequence[Input], joined: Source, order_matters: Callable[[], bool]) -> None:
        """Refuses names that look sorted the wrong way, if the result depends on their order."""
        if self.as_given or self.lacks_axis(joined) or not all(map(is_file, items)):
            return
        doubt = doubt_about_order([os.fspath(item) for item in items])
        if doubt and not self._is_ordered_by_coordinate(joined) and order_matters():
            raise TensorError(doubt)

    def _is_ordered_by_coordinate(self, joined: Source) -> bool:
        if self.concat is None or not joined.metadata.coordinates:
            return False
        from tensorcli.inputs.aligning import ordering_coordinate

        return ordering_coordinate(joined.metadata, self.axis_in(joined)) is not None


def open_parts(items: Sequence[Input], join: Join | None, dataset: str | None, decoding: Decoding) -> list[Source]:
    """The one input, or all of them with what a join must check."""
    if not items or (len(items) > 1 and join is None):
        raise not_one_input(len(items))
    if join is None:
        return [open_input(items[0], "the input", dataset, decoding)]
    decoding = decoding._replace(labelled=decoding.labelled or not join.as_given)
    first = open_input(items[0], "input 0" if len(items) > 1 else "the input", dataset, decoding)
    if first.metadata.attributes or first.metadata.coordinates:
        is_existing_axis = join.concat is not None and not join.lacks_axis(first)
        decoding = decoding._replace(follows_along=(join.axis_in(first),) if is_existing_axis else ())

    def open_part(number: int) -> Source:
        return open_input(items[number], f"input {number}", dataset, decoding)

    if len(items) > 1 and len(first.origins) > 1:
        _refuse_one_set(first, open_part(1))
    if not all(map(suits_helpers, items)):
        return [first, *map(open_part, range(1, len(items)))]
    return [first, *map_in_processes(open_part, range(1, len(items)), FEWEST_FILES)]


def _refuse_one_set(first: Source, second: Source) -> None:
    """Each file of an OME-TIFF set stands for the whole set, so a pattern of them would repeat that many times."""
    ours, theirs = ([os.path.realpath(origin.path) for origin in each.origins] for each in (first, second))
    if ours[0] != theirs[0] and set(ours) == set(theirs) and first.metadata.name == second.metadata.name:
        raise TensorError(
            f"{first.label} and {second.label} each stand for one array that spans the same files. Give only one of "
            "them, or join each file's own pages with --dataset pages"
        )


def joined(parts: Sequence[Source], join: Join | None, is_lenient: bool = False) -> Source:
    """With `is_lenient`, an array that lacks the named axis is taken once."""
    if join is None:
        return parts[0]
    if any(part.metadata.coordinates for part in parts) and isinstance(join.concat, str):
        from tensorcli.inputs.aligning import with_scalar_as_axis

        parts = [with_scalar_as_axis(part, join.concat) for part in parts]
    if is_lenient and join.lacks_axis(parts[0]):
        from tensorcli.inputs.aligning import only_one_of

        read.joined_dims(parts, None)
        return parts[0] if join.as_given else only_one_of(parts, join.concat)

    axis = None if join.concat is None else join.axis_in(parts[0])
    if axis is not None and options.is_name(join.concat):
        for part in parts:
            if part.dims[axis : axis + 1] not in ((join.concat,), (None,), ()):
                raise TensorError(
                    f"cannot join {parts[0].label} and {part.label} along {join.concat}: the latter has the dimensions "
                    f"({dims_text(part.dims)}). If only the name differs, give --concat {axis}"
                )
    if not join.as_given and any(part.metadata.attributes or part.metadata.coordinates for part in parts):
        from tensorcli.inputs.aligning import aligned

        read.joined_dims(parts, axis)
        parts = aligned(parts, axis)
    return read.stacked(parts) if axis is None else read.concatenated(parts, axis)


def not_one_input(count: int) -> TensorError:
    return TensorError(f"there are {count} inputs; give one, or join several with --concat or --stack")
