"""`output=` and `info()`."""

import csv
import inspect
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.running import succeeds

import tensorcli
from tensorcli import TensorError

CUBE = np.arange(24, dtype="f4").reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", CUBE)
    np.savez("m.npz", w=CUBE, b=[1, np.nan], text="words")


@pytest.mark.parametrize(
    ("ending", "keywords", "flags"),
    [
        ("npy", {}, ""),
        ("csv", {"labels": True}, "--labels"),
        ("png", {"range": (0, 30), "log": True}, "--range 0:30 --log"),
    ],
)
def test_a_file_is_that_of_the_command_line(ending, keywords, flags):
    succeeds(f"reduce max a.npy --axes 0 -o theirs.{ending} {flags}")
    for _ in range(2):
        assert tensorcli.reduce(CUBE, "max", 0, output=Path(f"ours.{ending}"), **keywords) is None
        assert Path(f"ours.{ending}").read_bytes() == Path(f"theirs.{ending}").read_bytes()
        os.remove(f"ours.{ending}")


def test_storage_batches_and_tables():
    tensorcli.convert(CUBE, output="out.h5:x", chunks=(1, -1, 2), compress="gzip:4")
    with h5py.File("out.h5") as file:
        assert (file["x"].chunks, file["x"].compression_opts) == ((1, 3, 2), 4)
    with pytest.warns(UserWarning, match="text"):
        tensorcli.reduce("m.npz", "max", output="whole.npz")
    assert sorted(np.load("whole.npz")) == ["b", "w"]
    tensorcli.reduce([Path("a.npy"), "out.h5"], "min,max", output="{stem}_{op}.npy")
    assert np.load("out_max.npy") == np.load("a_max.npy") == 23
    tensorcli.histogram(CUBE, 2, range=(0, 24), output="bins.csv")
    succeeds("histogram a.npy --bins 2 --range 0:24 -o theirs.csv")
    assert Path("bins.csv").read_text() == Path("theirs.csv").read_text()


def test_guards():
    with pytest.raises(TensorError, match="overwrite an input"):
        tensorcli.reduce("a.npy", "max", output="a.npy")
    with pytest.raises(TensorError, match="does not fit"):
        tensorcli.convert(CUBE * 99, dtype="u1", output="a.npy")
    for keywords in ({"compress": "gzip"}, {"range": (0, 1)}, {"labels": True}, {"output": "x.npy", "chunks": 1}):
        with pytest.raises(TensorError):
            tensorcli.convert(CUBE, **keywords)
    assert sorted(os.listdir()) == ["a.npy", "m.npz"] and np.array_equal(np.load("a.npy"), CUBE)
    tensorcli.reduce("a.npy", "max", output="a.npy", force=True)
    assert np.load("a.npy") == 23 == tensorcli.reduce(CUBE, "max", output=None)
    assert "output" in inspect.signature(tensorcli.pool).parameters


def test_info():
    w, b, text = tensorcli.info(Path("m.npz"), stats=True, output="table.csv")
    assert (w.name, w.shape, w.dtype, w.max, w.mean, b.nan_count) == ("w", (2, 3, 4), "float32", 23, 11.5, 1)
    assert "string" in text.problem and text.mean is None
    assert set(w._fields) == set(succeeds("info m.npz --stats --json").objects[0])
    assert [row["name"] for row in csv.DictReader(Path("table.csv").read_text().splitlines())] == ["w", "b", "text"]
    assert [(each.input, each.min) for each in tensorcli.info(["*.npy", "m.npz:w"])] == [
        ("a.npy", None),
        ("m.npz", None),
    ]
    for bad in ("gone.npy", CUBE):
        with pytest.raises(TensorError):
            tensorcli.info(bad)


def test_compare_writes_its_table():
    assert not tensorcli.compare("m.npz", {"w": CUBE}, only_failures=True, output="failed.csv")
    assert len(Path("failed.csv").read_text().splitlines()) == 3
