"""What a plan needs to know of `--group-by` and `--resample`."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple


class Labels(NamedTuple):
    """Describes a plan's last source: int32 labels that have the data's rank and broadcast to it.

    They run from 0 to `len(sizes) - 1`, and a cell with a negative one is left out.
    """

    # The reduced axes that the labels vary along, in rising order. The axis of labels stands where the first did.
    axes: tuple[int, ...]
    # That axis's name.
    name: str
    # How many positions on `axes` have each label, as int64.
    sizes: array[int]
    # The labels themselves, if they lie along one axis and are few enough to hold. A tile then reads only its own.
    line: Sequence[int] | None
    # Whether a label that no position has gives a missing result, as a gap in a series does. Only floats can.
    marks_gaps: bool
