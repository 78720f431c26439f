"""Tiles that are written on a thread of their own, and the tiles of a transposing copy."""

import errno
import os
import threading
import time
from itertools import permutations

import h5py
import numpy as np
import pytest

import tensorcli
from tensorcli.formats.read import open_source
from tensorcli.formats.read.views import transposed
from tensorcli.formats.write import contiguous
from tensorcli.ops.elementwise import plan_convert

ARRAY = np.random.default_rng(0).integers(0, 60_000, (67, 130, 257), "u2")


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "in.npy", ARRAY)
    return tmp_path / "in.npy"


def test_a_slow_disk_gets_each_tile_intact(path, monkeypatch):
    writers = set()
    write_at = contiguous.write_at

    def write_late(*arguments):
        writers.add(threading.current_thread())
        time.sleep(0.002)
        write_at(*arguments)

    monkeypatch.setattr(contiguous, "write_at", write_late)
    tensorcli.calc("x + 1", path, dtype="uint16", output=path.with_name("out.npy"), memory="2M", threads=2)
    np.testing.assert_array_equal(np.load(path.with_name("out.npy")), ARRAY + 1)
    assert writers
    assert threading.main_thread() not in writers
    assert not any(writer.is_alive() for writer in writers)


@pytest.mark.parametrize("share", [0.1, 1])
def test_a_failed_write_is_reported_and_leaves_no_file(path, monkeypatch, share):
    write_at = contiguous.write_at

    def write_until_full(descriptor, data, offset):
        if offset + len(data) > share * ARRAY.nbytes:
            raise OSError(errno.ENOSPC, "")
        write_at(descriptor, data, offset)

    monkeypatch.setattr(contiguous, "write_at", write_until_full)
    with pytest.raises(tensorcli.TensorError, match="no space left"):
        tensorcli.convert(path, output=path.with_name("out.npy"), memory="2M", threads=2)
    assert os.listdir(path.parent) == ["in.npy"]


def test_a_job_runs_without_a_thread_to_spare(path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    tensorcli.convert(path, output=path.with_name("out.npy"), memory="2M", threads=2)
    np.testing.assert_array_equal(np.load(path.with_name("out.npy")), ARRAY)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("chunks", [None, (5, 33, 64)])
def test_transposing_in_many_tiles(path, axes, chunks):
    output = path.with_name("out.h5")
    tensorcli.convert(path, transpose=axes, output=output, chunks=chunks, memory="1M", threads=2)
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["data"], ARRAY.transpose(axes))


def test_tiles_of_a_transposed_matrix_are_long_both_ways(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u2", (40_000, 50_000))
    source = transposed(open_source(str(tmp_path / "a.npy")), (1, 0))
    plan = plan_convert(source, dtype=source.dtype, saturates=False, in_c_order=True, memory=256 << 20)
    assert plan.tiles.largest == (4096, 4096)


def test_room_for_chunks_that_reuse_free_space_is_given_back(path):
    output = path.with_name("out.h5")
    for _ in range(4):
        tensorcli.convert(path, output=output, chunks=(1, 130, 257))
        assert output.stat().st_size < 2.1 * ARRAY.nbytes
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["data"], ARRAY)
