"""The groups of `--group-by` and `--resample`, as a source of labels."""

from math import prod
from typing import TYPE_CHECKING

from tensorcli.formats.read.views import Rearranged
from tensorcli.formats.source import Source
from tensorcli.ops.groups import Labels

if TYPE_CHECKING:
    from tensorcli.formats.coordinates import Coordinate


class Groups(Rearranged):
    """The int32 labels of an array's cells, as `Labels` describes them."""

    def __init__(self, values: Source, labels: Labels, coordinate: Coordinate | None = None) -> None:
        super().__init__(values, values.shape, values.dtype)
        self.labels = labels
        # What each label stands for, along axis 0. None if it stands for its own number.
        self.coordinate = coordinate

    @property
    def leaves_cells_out(self) -> bool:
        return sum(self.labels.sizes) < prod(self.shape)

    def __getstate__(self) -> dict[str, object]:
        """A worker only reads the values, and has `labels` in its plan."""
        return {**self.__dict__, "labels": None, "coordinate": None}
