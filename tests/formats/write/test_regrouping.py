"""Tiles of one grid become cells of another, through memory, a temporary file, and grids in between."""

from contextlib import closing
from tempfile import gettempdir
from unittest import mock

import numpy as np
from formats.write.driving import describe, feed
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorcli.arrays import index
from tensorcli.formats.sink import Sink
from tensorcli.formats.write import regrouping
from tensorcli.formats.write.regrouping import cell_extents, regrouped, regular_cuts


class Collector(Sink):
    def __init__(self, like):
        self.array = np.zeros_like(like)
        self.boxes = []

    def write(self, name, box, values):
        self.array[index(box)] += values.numpy()
        self.boxes.append(box)


@settings(max_examples=150)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.sampled_from([0, 400, 10**6]), st.data())
def test_every_cell_arrives_once_and_whole(shape, memory, data):
    array = np.arange(1, np.prod(shape) + 1).reshape(shape)
    cuts = tuple(sorted({0, length} | data.draw(st.sets(st.integers(0, length)))) for length in shape)
    extents = tuple(data.draw(st.integers(1, length)) for length in shape)
    result = describe("x", array, cuts, data.draw(st.permutations(range(len(shape)))))
    collector = Collector(array)
    with (
        mock.patch.multiple(regrouping, LEAST_BYTES=0, MAX_PIECES=2),
        closing(regrouped(result, extents, collector, gettempdir(), memory)) as sink,
    ):
        feed(sink, [result], [array])
    assert np.array_equal(collector.array, array)
    assert len(collector.boxes) == np.prod([len(each) - 1 for each in regular_cuts(array.shape, extents)])


def test_the_writes_grow_with_the_data_and_not_with_its_square():
    def writes_for(length):
        array = np.ones((length, length), "u1")
        result = describe("x", array, regular_cuts(array.shape, (1, length)))
        with (
            mock.patch.multiple(regrouping, LEAST_BYTES=0, MAX_PIECES=4),
            mock.patch.object(regrouping, "write_at", wraps=regrouping.write_at) as write_at,
            closing(regrouped(result, cell_extents(result, (length, 1), 0), Collector(array), gettempdir(), 0)) as sink,
        ):
            feed(sink, [result], [array])
        return write_at.call_count

    # Each tile straight to each cell would take `length` times as many writes as there are tiles.
    assert writes_for(256) < 256 * 256 / 10
