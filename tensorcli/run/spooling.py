"""An uncompressed temporary copy of a source, for a plan whose blocks cut across its chunks."""

import shutil
import tempfile
from contextlib import closing
from functools import partial
from math import prod

from tensorcli.arrays import inverse
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.stream import temporary_copy
from tensorcli.formats.read.views import transposed
from tensorcli.formats.sink import COPY, Result
from tensorcli.formats.source import Source
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.files import allocate
from tensorcli.run.grid import Grid, choose_extents, cut, layout_of
from tensorcli.run.monitor import Monitor

# Where there is no room for a copy, a job that is this much slower without one still runs.
_BEARABLE_DECODINGS = 64


def unchunked(source: Source, decodings: float, memory: int, threads: int, monitor: Monitor) -> Source:
    """Reads each chunk once. The copy has the values and their order in storage, and no metadata.

    Without it, each chunk would be decoded `decodings` times.
    """
    stored = transposed(source, source.order)
    size = prod(stored.shape) * stored.dtype.itemsize
    if decodings <= _BEARABLE_DECODINGS and size > shutil.disk_usage(tempfile.gettempdir()).free // 2:
        return source
    with closing(stored):
        file = temporary_copy(source.label, size, partial(_write, stored, memory, threads, monitor))
    copy = ContiguousSource(source.label, file, 0, stored.shape, stored.dtype)
    copy.marks_missing = source.marks_missing
    return transposed(copy, inverse(source.order))


def _write(source: Source, memory: int, threads: int, monitor: Monitor, descriptor: int) -> None:
    # Nothing else is in memory yet, and a source may hold twice its block.
    layout = layout_of([source], source.shape, memory)._replace(block_bytes=memory // 2)
    blocks = Grid(cut(layout, choose_extents(layout)), layout.order)
    allocate(descriptor, 0, prod(source.shape) * source.dtype.itemsize)
    monitor.expected += blocks.count
    result = Result(COPY, source.shape, source.dtype, Metadata(source.dims), blocks.cuts, blocks.order)
    with closing(contiguous_writer(result, descriptor, 0, tempfile.gettempdir(), memory)) as writer:
        for box in map(blocks.cell, range(blocks.count)):
            writer.write(COPY, box, source.read(box, threads))
            source.verify()
            monitor.advance(1)
        writer.commit()
