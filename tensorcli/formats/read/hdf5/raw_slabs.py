"""Uncompressed chunks that span all axes but the first, as NetCDF's maps and detectors' frames mostly do.

Writers append such chunks one after another, with a node of the index now and then. Between two nodes they are evenly
spaced, and so are one strided array, which can be mapped or read in part like any contiguous data set.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Box, box_shape, box_size, ceil_div, dense_strides, free_cuts, whole
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.cuts import Postponed
from tensorcli.formats.read.hdf5.chunk_index import ChunkIndex
from tensorcli.formats.read.hdf5.chunked import fill_value
from tensorcli.formats.read.hdf5.library import LibrarySource
from tensorcli.formats.read.hdf5.links import Node
from tensorcli.formats.read.layout import Share, shares_of
from tensorcli.formats.read.parallel import run_tasks

# Chunks may be scattered, and each then costs as much Python as reading this many bytes does.
_SMALLEST_CHUNK_BYTES = 32 << 10
# Even a small slice has all the chunks listed, which takes about 0.1 s for so many.
_MAX_CHUNKS = 1 << 16
# Ending a block early, to spare a copy, does not pay for runs of fewer rows than this on average.
_SHORTEST_MEAN_RUN = 8
# A read that spans several runs is copied in tasks of about this size.
_TASK_BYTES = 4 << 20


def is_raw_slabs(node: Node) -> bool:
    """For a chunked data set that has no filters. A growing file's chunks may lie past the size that was seen."""
    if node.owner.file.is_growing:
        return False
    dataset = node.item
    chunks = dataset.chunks
    shape = dataset.shape
    is_large = prod(chunks) * dataset.dtype.itemsize >= _SMALLEST_CHUNK_BYTES
    return is_large and chunks[1:] == shape[1:] and 0 < ceil_div(shape[0], chunks[0]) <= _MAX_CHUNKS


class _Run(NamedTuple):
    """Rows, which are positions on the first axis, that lie evenly spaced in the file."""

    first_row: int
    # None if they were never written.
    offset: int | None
    row_stride: int


class RawSlabSource(LibrarySource):
    def __init__(self, label: str, node: Node) -> None:
        super().__init__(label, node, plugins=False)
        self.storage = f"{self._description}, memory-mapped"
        self.cuts = free_cuts(self.shape)
        if self.stored_bytes() > _TASK_BYTES:
            self.seams = {0: Postponed(self._seams)}
        self._fill = fill_value(node.item)
        self._strides = dense_strides(self.shape, self.dtype.itemsize)
        # Holds the values of the latest read, if they lay in one run.
        self._latest: ContiguousSource | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": None}

    @cached_property
    def _runs(self) -> list[_Run]:
        rows_per_chunk = self._chunk_shape[0]
        with self._dataset() as dataset:
            offsets = ChunkIndex(dataset, self._file).raw_offsets()
        runs: list[_Run] = []
        for number, offset in enumerate(offsets):
            row = number * rows_per_chunk
            if runs and (longer := self._continued(runs[-1], row, offset)):
                runs[-1] = longer
            else:
                runs.append(_Run(row, offset, self._strides[0]))
        return runs

    def _continued(self, run: _Run, row: int, offset: int | None) -> _Run | None:
        """The run with the chunk that starts at `row`, if that can be part of it."""
        if run.offset is None or offset is None:
            return run if run.offset is offset else None
        rows_before = row - run.first_row
        # The second of two chunks of one row each sets the spacing, which leaves room for other variables' chunks.
        if rows_before == 1 and offset - run.offset >= run.row_stride:
            return run._replace(row_stride=offset - run.offset)
        return run if offset == run.offset + rows_before * run.row_stride else None

    @cached_property
    def _starts(self) -> list[int]:
        return [*(run.first_row for run in self._runs), self.shape[0]]

    def _seams(self) -> Sequence[int]:
        return self._starts if len(self._runs) * _SHORTEST_MEAN_RUN <= self.shape[0] else (0, self.shape[0])

    def read(self, box: Box, threads: int) -> Strided:
        self._close_latest()
        if box_size(box) == 0:
            return super().read(box, threads)
        shares = list(shares_of(box[0], self._starts))
        if len(shares) == 1 and (run := self._open_run(shares[0].part)):
            self._block.release()
            self._latest = run
            return run.read((shares[0].in_part, *box[1:]), threads)
        block = self._block.values(box_shape(box), self.dtype)
        rows_per_task = ceil_div(_TASK_BYTES * len(box[0]), block.nbytes)
        tasks = [task for share in shares for task in share.split(rows_per_task)]
        run_tasks(lambda task, _slot: self._copy(task, box, block), tasks, threads)
        return block

    def _open_run(self, number: int) -> ContiguousSource | None:
        first_row, offset, row_stride = self._runs[number]
        if offset is None:
            return None
        shape = (self._starts[number + 1] - first_row, *self.shape[1:])
        strides = (row_stride, *self._strides[1:])
        return ContiguousSource(self.label, self._file.copy(), offset, shape, self._stored_type, strides)

    def _copy(self, share: Share, box: Box, block: Strided) -> None:
        target = block.part((share.in_box, *whole(block.shape[1:])))
        run = self._open_run(share.part)
        if run is None:
            np.copyto(target.numpy(), self._fill)
            return
        with closing(run):
            run.read_into(target, (share.in_part, *box[1:]))
            run.verify()

    def verify(self) -> None:
        super().verify()
        if self._latest is not None:
            self._latest.verify()

    def suspend(self) -> None:
        self._close_latest()
        super().suspend()

    def _close_latest(self) -> None:
        if self._latest is not None:
            self._latest.close()
            self._latest = None
