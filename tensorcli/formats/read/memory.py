"""Values in memory as a source."""

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.layout import check_shape
from tensorcli.formats.source import Source


class MemorySource(Source):
    def __init__(self, values: Strided, label: str) -> None:
        super().__init__(label, values.shape, values.dtype.native)
        check_shape(values.shape, label)
        self.storage = "in memory"
        self.in_memory = True
        self._values = values
        if not values.is_dense():
            self.order = tuple(sorted(self.order, key=lambda axis: -abs(values.strides[axis])))

    def read(self, box: Box, threads: int) -> Strided:
        return self._values.part(box)
