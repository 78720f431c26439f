import io
import os
import pickle
import selectors
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from formats.read.reading import assert_refused, assert_same, load, numbered, save_npy, values

from tensorcli.arrays import index
from tensorcli.errors import TensorError
from tensorcli.formats.read import concatenated, open_source, sliced, spooled

ARRAY = numbered((200, 500))


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture
def piped(monkeypatch):
    def open_piped(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return open_source("-")

    return open_piped


def test_overlapping_and_skipping_boxes(piped):
    source = piped(npy_bytes(ARRAY))
    assert source.forward_only
    for rows, columns in [
        (range(10), range(300)),
        (range(10), range(290, 500)),
        (range(8, 30), range(500)),
        (range(150, 200, 7), range(3)),
    ]:
        assert_same(values(source, (rows, columns)), ARRAY[index((rows, columns))])
    with pytest.raises(TensorError, match="only once"):
        values(source)


def test_thin_boxes_and_slices_take_fixed_memory(piped):
    array = numbered((4000, 2500), "i4")
    data = npy_bytes(array)
    tracemalloc.start()
    try:
        source = piped(data)
        for box in [(range(5, 4000), range(2)), (range(5, 4000), range(2, 4))]:
            assert_same(values(source, box), array[index(box)])
        source = sliced(piped(data), (slice(None, None, 100),))
        for rows in [range(30), range(28, 40)]:
            assert_same(values(source, (rows, range(2500))), array[::100][rows])
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("array", [ARRAY, ARRAY.T.astype(">f4"), np.array(2.0), np.zeros((0, 3))], ids=np.shape)
def test_spooled(piped, array):
    source = spooled(piped(npy_bytes(array)))
    assert not source.forward_only
    assert_same(values(source), array)
    source.close()
    assert_same(values(source), array)


def test_joined_with_a_file(piped, tmp_path):
    source = concatenated([piped(npy_bytes(ARRAY)), open_source(save_npy(tmp_path / "a", -ARRAY))], 1)
    for columns in [range(500, 1000), range(500), range(600, 700), range(400, 600)]:
        assert_same(values(source, (range(200), columns)), np.hstack([ARRAY, -ARRAY])[:, columns])


@pytest.mark.parametrize("selection", [(), (0,)])
def test_truncation_is_found_even_beyond_a_slice(piped, selection):
    with pytest.raises(TensorError, match=r"standard input: truncated"):
        values(sliced(piped(npy_bytes(ARRAY)[:-1]), selection))


@pytest.mark.parametrize(
    ("data", "word"), [(b"", "empty"), (b"\x89HDF\r\n\x1a\n0000", "by name"), (npy_bytes(ARRAY)[:50], "truncated")]
)
def test_other_streams(piped, data, word):
    with pytest.raises(TensorError, match=word):
        piped(data)


def test_cannot_be_pickled(piped):
    with pytest.raises(TensorError, match="another process"):
        pickle.dumps(spooled(piped(npy_bytes(ARRAY))))


def test_fifo_is_drained_so_that_its_writer_finishes(tmp_path):
    fifo, array = tmp_path / "fifo", numbered((1000, 1000))
    os.mkfifo(fifo)
    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(fifo.write_bytes, npy_bytes(array))
        source = open_source(str(fifo))
        try:
            first = values(source, (range(1), range(1000)))
        finally:
            source.close()
        assert written.result() > array.nbytes
    assert_same(first, array[:1])


@pytest.mark.parametrize("selection", [(), (0,)])
def test_a_second_array_is_not_ignored(piped, selection):
    source = sliced(piped(npy_bytes(ARRAY) * 2), selection)
    with pytest.raises(TensorError, match="more than one array"):
        values(source)
        source.close()


@pytest.mark.parametrize("second_array", [False, True])
def test_non_blocking_stdin(monkeypatch, second_array):
    """The next few bytes come only once the reader has found the pipe empty and waits."""
    array = numbered((4, 5))
    data = io.BytesIO(npy_bytes(array) * (1 + second_array))
    read_end, write_end = os.pipe()
    os.set_blocking(read_end, False)
    select = selectors.PollSelector.select

    with open(read_end) as stdin, open(write_end, "wb", buffering=0) as writer:

        def feed_and_select(selector):
            assert not os.get_blocking(read_end)
            if not writer.write(data.read(5)):
                writer.close()
            return select(selector)

        monkeypatch.setattr(selectors.PollSelector, "select", feed_and_select)
        monkeypatch.setattr(sys, "stdin", stdin)
        if second_array:
            assert_refused("-", "more than one array")
        else:
            assert_same(load("-"), array)
