"""Jobs whose blocks do not suit their input's chunks: how often those are decoded, and how much is held."""

import shutil
from collections import Counter
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from cli.running import succeeds
from scipy import ndimage

from tensorcli.formats.read.hdf5 import chunked

VALUES = np.random.default_rng(0).integers(0, 999, (60, 48, 64)).astype("f4")
MEMORY = 96 << 10


def save(name, chunks, compression="gzip"):
    with h5py.File(name, "w") as file:
        file.create_dataset("x", data=VALUES, chunks=chunks, compression=compression)


@pytest.fixture
def decodings(monkeypatch):
    """By each chunk's file and offset."""
    counts = Counter()
    decode = chunked.ChunkedSource._decode

    def counting(self, places, *rest):
        counts.update((self.label, offset) for _, offset, _, _ in places)
        return decode(self, places, *rest)

    monkeypatch.setattr(chunked.ChunkedSource, "_decode", counting)
    return counts


def running_mean(values):
    return np.lib.stride_tricks.sliding_window_view(values.astype("f8"), 31, 0).mean(-1)


JOBS = [
    ("pool avg x.h5 --kernel 31 --axes 0 --stride 1", (1, 48, 64), running_mean),
    (
        "filter x.h5 --median 9 --axes 0 --border wrap",
        (1, 48, 64),
        lambda x: ndimage.median_filter(x, (9, 1, 1), mode="wrap"),
    ),
    ("reduce std x.h5 --axes 0", (1, 48, 64), lambda x: x.astype("f8").std(0)),
    ("reduce max x.h5 --axes 1", VALUES.shape, lambda x: x.max(1)),
    ("convert x.h5", VALUES.shape, lambda x: x),
    ("calc x*2 x.h5", (30, 48, 64), lambda x: x * 2),
    ("pool max x.h5 --kernel 2,2", VALUES.shape, lambda x: x.reshape(60, 24, 2, 32, 2).max((2, 4))),
]


@pytest.mark.parametrize("line, chunks, oracle", JOBS)
def test_the_budget_holds_and_no_chunk_is_decoded_over_and_over(line, chunks, oracle, decodings):
    save("x.h5", chunks)
    [plan] = succeeds(f"{line} --memory {MEMORY} --explain --json").objects
    assert plan["working_bytes"] <= MEMORY + 4 * np.prod(chunks)
    succeeds(f"{line} --memory {MEMORY} -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), oracle(VALUES), rtol=1e-6)
    assert decodings.total() <= 2.5 * len(decodings)


@pytest.mark.parametrize("order", ["maps.h5 series.h5", "series.h5 maps.h5"])
def test_comparing_maps_with_series(order, decodings):
    save("maps.h5", (1, 48, 64))
    save("series.h5", (60, 4, 4))
    assert succeeds(f"compare {order} --memory {MEMORY} --explain --json").objects[0]["temporary_copy"]
    succeeds(f"compare {order} --memory {MEMORY}")
    assert set(decodings.values()) == {1}


def test_without_room_for_a_copy_the_job_is_only_slower(decodings, monkeypatch):
    save("x.h5", (1, 48, 64))
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=VALUES.nbytes))
    succeeds(f"pool avg x.h5 --kernel 31 --axes 0 --stride 1 --memory {MEMORY} -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), running_mean(VALUES), rtol=1e-6)
    assert max(decodings.values()) > 2


@pytest.mark.parametrize("part", ["7", "::7, 3:40:5, 60:", "25:55"])
def test_part_of_a_large_uncompressed_chunk_is_read_by_itself(part, decodings, monkeypatch):
    monkeypatch.setattr(chunked, "_MAPPED_BYTES", 1)
    monkeypatch.setattr(chunked, "_TASK_BYTES", 1)
    save("x.h5", (50, 30, 64), compression=None)
    succeeds(f"convert x.h5 --slice '{part}' --memory {MEMORY} -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), eval(f"VALUES[{part}]"))
    assert not decodings
