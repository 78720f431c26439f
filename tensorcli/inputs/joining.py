"""`--concat` and `--stack`."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorcli import options
from tensorcli.errors import TensorError
from tensorcli.formats import read
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs.naming import Input, is_file
from tensorcli.inputs.opening import open_input
from tensorcli.inputs.ordering import doubt_about_order


class Join(NamedTuple):
    # The axis to join along; None for a new first one.
    concat: options.Axis | None
    as_given: bool

    @classmethod
    def of(cls, *, concat: options.Axis | None, stack: bool, as_given: bool) -> "Join | None":
        """None if the inputs are not to be joined."""
        if stack and concat is not None:
            raise TensorError("give --concat or --stack, not both")
        return cls(concat, as_given) if stack or concat is not None else None

    def axis_in(self, source: Source) -> int:
        """The joined axis: in the result of the join or, for `--concat`, in any of its parts."""
        return 0 if self.concat is None else options.axis(self.concat, source.dims, source.label)

    def check_order(self, items: Sequence[Input], order_matters: Callable[[], bool] = lambda: True) -> None:
        """Refuses names that look sorted the wrong way, if the result depends on their order."""
        if self.as_given or not all(map(is_file, items)):
            return
        doubt = doubt_about_order([os.fspath(item) for item in items])
        if doubt and order_matters():
            raise TensorError(doubt)


def open_data(items: Sequence[Input], join: Join | None, dataset: str | None, decoding: Decoding) -> Source:
    """The one input, or all of them joined."""
    if not items or (len(items) > 1 and join is None):
        raise not_one_input(len(items))
    labels = ["the input"] if len(items) == 1 else [f"input {number}" for number in range(len(items))]
    sources = [open_input(item, label, dataset, decoding) for item, label in zip(items, labels, strict=True)]
    if join is None:
        return sources[0]
    if join.concat is None:
        return read.stacked(sources)
    return read.concatenated(sources, join.axis_in(sources[0]))


def not_one_input(count: int) -> TensorError:
    return TensorError(f"there are {count} inputs; give one, or join several with --concat or --stack")
