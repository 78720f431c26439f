"""`--labels`: results as a table, with a row for each cell that starts with its coordinates."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from tensorcli.arrays import Box, box_shape, box_size, slabs, whole
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.bins import EDGES, is_histogram
from tensorcli.formats.coordinates import Coordinate
from tensorcli.formats.read.agreement import agree
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.text import format_numbers
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import Delivery, stored_bytes
from tensorcli.formats.write.files import open_scratch, require_space, write_at
from tensorcli.formats.write.ordering import first_cell
from tensorcli.formats.write.table import csv_field
from tensorcli.formats.write.whole_file import WholeFile

_ROWS_AT_ONCE = 1 << 15


class _Stored(NamedTuple):
    result: Result
    header: str
    # In the temporary file.
    offset: int
    # It holds the edges of the bins that the result before it counts.
    holds_edges: bool


class Columns:
    """Results of one shape. They wait in a temporary file, since no row is whole until the last has come.

    A histogram's edges are the exception: they make two columns, with the start and the end of each row's bin.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._scratch = open_scratch(folder)
        self.results: list[_Stored] = []

    def add(self, result: Result, header: str) -> Sink:
        offset = sum(stored_bytes(each.result) for each in self.results)
        holds_edges = bool(self.results) and is_histogram([self.results[-1].result, result])
        if self.results and not holds_edges:
            first = self.results[0]
            if not _has_same_cells(first.result, result):
                raise TensorError(
                    f"{first.header} and {header} cannot share a table, as their axes or coordinates differ; "
                    "write them apart, with {name} or {stem} in the file's name"
                )
        require_space(self._scratch, stored_bytes(result))
        self.results.append(_Stored(result, header, offset, holds_edges))
        return contiguous_writer(result, self._scratch, offset, self._folder)

    def lines(self, separator: str, escape: Callable[[str], str], prefix: str = "") -> Iterator[str]:
        """The header, and then many rows at a time. `escape` makes a field of any text that the input brought."""
        first = self.results[0].result
        labels = _label_columns(first)
        values = self._value_columns()
        headers = [header for header, _ in (*labels, *values)]
        yield prefix + separator.join(map(escape, headers)) + "\n"
        for box in slabs(whole(first.shape), _ROWS_AT_ONCE) if prod(first.shape) else ():
            columns = [_label_texts(label, box, escape) for _, label in labels]
            columns += [texts(box) for _, texts in values]
            yield "".join(f"{prefix}{row}\n" for row in map(separator.join, zip(*columns, strict=True)))

    def close(self) -> None:
        os.close(self._scratch)

    def _value_columns(self) -> list[tuple[str, Callable[[Box], list[str]]]]:
        """Each is a header, and a function that gives the texts of a slab of rows."""
        columns: list[tuple[str, Callable[[Box], list[str]]]] = []
        for stored in self.results:
            if not stored.holds_edges:
                columns.append((stored.header, partial(self._value_texts, stored)))
                continue
            # They go before their counts.
            for shift, end in enumerate(("from", "to")):
                columns.insert(-1, (stored.header.removesuffix(EDGES) + end, partial(self._edge_texts, stored, shift)))
        return columns

    def _value_texts(self, stored: _Stored, slab: Box) -> list[str]:
        dtype = stored.result.dtype
        start = stored.offset + first_cell(slab, stored.result.shape) * dtype.itemsize
        data = os.pread(self._scratch, box_size(slab) * dtype.itemsize, start)
        return format_numbers(Strided.over(data, (box_size(slab),), dtype))

    def _edge_texts(self, edges: _Stored, shift: int, slab: Box) -> list[str]:
        bins = slab[-1]
        return self._value_texts(edges, (range(bins.start + shift, bins.stop + shift),)) * box_size(slab[:-1])


def _label_columns(result: Result) -> list[tuple[str, Coordinate | int]]:
    """Each is a header, and a coordinate or else the axis whose positions it counts."""
    metadata = result.metadata
    columns: list[tuple[str, Coordinate | int]] = []
    for axis, name in enumerate(metadata.dims):
        columns.append((name or f"dim_{axis}", metadata.dimension_coordinate(axis) or axis))
    measured = {axis for axis, (_, label) in enumerate(columns) if not isinstance(label, int) and label.units}
    for coordinate in metadata.coordinates:
        # Where an axis only counts, as on an ocean model's grid or along stations, other coordinates say where.
        if coordinate.gives_places and not coordinate.is_dimension and not measured.issuperset(coordinate.array_axes):
            columns.append((coordinate.leaf, coordinate))
    return columns


def _has_same_cells(one: Result, other: Result) -> bool:
    if one.shape != other.shape or one.dims != other.dims:
        return False
    theirs = dict(_label_columns(other))
    for header, label in _label_columns(one):
        counterpart = theirs.get(header)
        if isinstance(label, Coordinate) and isinstance(counterpart, Coordinate) and not agree(label, counterpart):
            return False
    return True


def _label_texts(label: Coordinate | int, box: Box, escape: Callable[[str], str]) -> list[str]:
    """For each cell of the box, in C order."""
    if isinstance(label, int):
        axes = [label]
        texts = list(map(str, box[label]))
    else:
        axes = label.array_axes
        texts = label.texts(label.values.read(tuple(box[axis] for axis in axes)))
        if not label.is_numeric:
            texts = list(map(escape, texts))
    in_axis_order = (
        np.array(texts, object).reshape([len(box[axis]) for axis in axes]).transpose(np.argsort(axes).tolist())
    )
    lengths = [len(span) if axis in axes else 1 for axis, span in enumerate(box)]
    return np.broadcast_to(in_axis_order.reshape(lengths), box_shape(box)).ravel().tolist()


class LabelledCsv(WholeFile):
    def start(self) -> None:
        self._columns = self.resources.enter_context(closing(Columns(self.draft.folder)))
        self._count_before_job = 0

    def begin(self, deliveries: Sequence[Delivery], resources: ExitStack) -> Sequence[Sink]:
        self._count_before_job = len(self._columns.results)
        writers = (self._columns.add(result, destination.path) for result, destination in deliveries)
        return [resources.enter_context(closing(writer)) for writer in writers]

    def roll_back(self) -> None:
        del self._columns.results[self._count_before_job :]

    def complete(self) -> None:
        size = 0
        for text in self._columns.lines(",", csv_field):
            data = text.encode(errors="backslashreplace")
            write_at(self.draft.descriptor, data, size)
            size += len(data)
