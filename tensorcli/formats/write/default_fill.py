"""Finding out whether a result holds NetCDF's default fill, which other formats and readers treat differently."""

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Sink


class DefaultFillWatch(Sink):
    """Passes tiles on, and notes whether any holds the type's default fill, as a saturated uint16 pixel does."""

    def __init__(self, writer: Sink, default_fill: float) -> None:
        self._writer = writer
        self._default_fill = default_fill
        self.has_seen_it = False

    @property
    def can_write_behind(self) -> bool:
        return self._writer.can_write_behind

    def write(self, name: str, box: Box, values: Strided) -> None:
        self.has_seen_it = self.has_seen_it or bool((values.numpy() == self._default_fill).any())
        self._writer.write(name, box, values)

    def close(self) -> None:
        self._writer.close()
