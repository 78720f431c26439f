import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from drawing import TYPES
from formats.read.reading import (
    assert_reads_as,
    assert_refused,
    assert_same,
    assert_survives_mutation,
    load,
    numbered,
    save_npy,
    values,
)

from tensorcli.arrays import index, whole
from tensorcli.errors import TensorError
from tensorcli.formats.read import list_arrays, open_source


def with_header(path, text, payload=b""):
    path.write_bytes(b"\x93NUMPY\1\0" + (len(text) + 1).to_bytes(2, "little") + text.encode() + b"\n" + payload)
    return path


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize(("byte_order", "order"), ["<C", ">F"])
def test_types_and_orders(tmp_path, dtype, byte_order, order):
    array = np.asarray(numbered((3, 4, 5), dtype.newbyteorder(byte_order)), order=order)
    source = open_source(save_npy(tmp_path / "a", array))
    assert source.order == ((0, 1, 2) if order == "C" else (2, 1, 0))
    assert_reads_as(source, array)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 31 + (2,)])
def test_unusual_shapes(tmp_path, shape):
    assert_reads_as(open_source(save_npy(tmp_path / "a", numbered(shape))), numbered(shape))


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions(tmp_path, version):
    with (tmp_path / "a").open("wb") as file:
        np.lib.format.write_array(file, numbered((5,)), version)
    assert_same(load(tmp_path / "a"), numbered((5,)))


def test_long_unaligned_header_from_python_2(tmp_path):
    text = "{'descr': '<f4', 'fortran_order': False, 'shape': (5L,), }".ljust(1000)
    assert_same(load(with_header(tmp_path / "a", text, numbered((5,)).tobytes())), numbered((5,)))


def test_any_non_zero_byte_is_true(tmp_path):
    got = load(save_npy(tmp_path / "a", np.array([0, 1, 97], "u1").view(bool)))
    assert got.tolist() == [False, True, True]


@pytest.mark.parametrize(
    "box",
    [
        (range(2, 9), range(100), range(3000)),
        (range(10), range(100), range(5, 9)),
        (range(10), range(0, 100, 7), range(3000)),
        (range(1, 10, 2), range(0, 100, 9), range(1, 3000, 50)),
        (range(0, 10, 4), range(100), range(3000)),
        (range(10), range(3, 4), range(7, 8)),
    ],
    ids=["mapped", "strip", "rows", "strided rows", "slabs", "points"],
)
def test_wide_boxes(tmp_path, box):
    array = numbered((10, 100, 3000), "i4")
    block = open_source(save_npy(tmp_path / "a", array)).read(box, 2).numpy()
    assert_same(block, array[index(box)])
    lowest, highest = np.lib.array_utils.byte_bounds(block)
    assert highest - lowest == block.nbytes
    assert block.flags.writeable == (box[0] != range(2, 9))


@pytest.mark.parametrize(
    ("array", "word"),
    [
        (np.array([{}, 1], object), "object"),
        (np.zeros(2, ">c8"), "complex"),
        (np.array(["a"]), "string"),
        (np.zeros(2, "i4,f4"), "compound"),
        (np.zeros(2, "M8[s]"), "datetime"),
        (np.zeros((1,) * 33), "rank 33"),
    ],
)
def test_unusable_arrays_are_refused_and_listed(tmp_path, array, word):
    path = save_npy(tmp_path / "a", array)
    assert_refused(path, word)
    (entry,) = list_arrays(path)
    assert (entry.shape, entry.source) == (array.shape, None)
    assert word in entry.problem


@pytest.mark.parametrize(
    ("shape", "word"),
    [("(9999999999999,)", "truncated"), ("(-1,)", "damaged"), ("(2**3,)", "damaged"), (f"(0, {2**62})", "limit")],
)
def test_impossible_shapes(tmp_path, shape, word):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"
    assert_refused(with_header(tmp_path / "a", text), word)


def test_huge_header(tmp_path):
    (tmp_path / "a").write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\xff")
    assert_refused(tmp_path / "a", "limit")


@pytest.mark.parametrize("size", [8, 60, 500])
def test_truncated(tmp_path, size):
    path = save_npy(tmp_path / "a", np.ones(100))
    os.truncate(path, size)
    assert_refused(path, "truncated")


def test_file_that_shrinks_under_a_mapping(tmp_path):
    source = open_source(save_npy(tmp_path / "a", np.ones(1 << 18)))
    block = source.read(whole(source.shape), 1).numpy()
    os.truncate(tmp_path / "a", 1000)
    block.sum()
    with pytest.raises(TensorError, match="shrank"):
        source.verify()


def test_pickles_are_small_and_refuse_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_npy(tmp_path / "a", np.ones(1 << 18))
    source = open_source("a")
    values(source)
    pickled = pickle.dumps(source)
    assert len(pickled) < 2000
    monkeypatch.chdir("/")
    assert values(pickle.loads(pickled)).all()
    os.utime(tmp_path / "a", (0, 0))
    with pytest.raises(TensorError, match="changed"):
        values(pickle.loads(pickled))
    os.remove(tmp_path / "a")
    with pytest.raises(TensorError, match="No such file"):
        values(pickle.loads(pickled))


def test_opening_imports_nothing_slow(tmp_path):
    script = (
        "import sys, numpy; before = set(sys.modules); from tensorcli.formats.read import open_source;"
        "open_source(sys.argv[1]).read((range(1),), 2); print(*set(sys.modules) - before)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script, save_npy(tmp_path / "a", np.ones(2))], text=True)
    slow = {"h5py", "hdf5plugin", "imagecodecs", "zipfile", "tempfile", "concurrent", "dataclasses", "numpy.ma"}
    assert not slow & set(imported.split())


@pytest.mark.filterwarnings("ignore")
def test_mutated_headers_give_values_or_an_error(tmp_path):
    assert_survives_mutation(save_npy(tmp_path / "a", numbered((3, 4))), [(0, 12), (10, 64)], 1000)
