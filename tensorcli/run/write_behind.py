"""Writes each tile on a thread of its own while the next is read and computed.

A file takes writes from one thread at a time, so otherwise all cores but one would wait for it.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tensorcli.arrays import Box
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Result, Sink
from tensorcli.run.executor import TileWriter


class WriteBehind(TileWriter):
    """Two sets of buffers take turns. Making one raises RuntimeError if the system has no thread to spare."""

    def __init__(self, results: Sequence[Result], sink: Sink) -> None:
        super().__init__(results, sink)
        self._other_buffers: dict[str, memoryview] = {}
        self._pool = ThreadPoolExecutor(1)
        self._latest = self._pool.submit(lambda: None)

    def write(self, tile: Box, out: Sequence[Strided]) -> None:
        self.flush()
        self._latest = self._pool.submit(super().write, tile, out)
        self._buffers, self._other_buffers = self._other_buffers, self._buffers

    def flush(self) -> None:
        self._latest.result()

    def close(self) -> None:
        self._pool.shutdown()
