import gzip
import pickle

import h5py
import numpy as np
import pytest
import scipy.io
from formats.read.reading import assert_refused, assert_same, load, numbered, save_hdf5, save_npy

from tensorcli.arrays import index
from tensorcli.errors import TensorError
from tensorcli.formats.read import array_source

FIVE = numbered((5,))


def test_a_path_that_exists_wins_over_a_name(tmp_path):
    save_hdf5(tmp_path / "12:00", FIVE)
    assert_same(load(f"{tmp_path}/12:00:x"), FIVE)
    save_npy(tmp_path / "12:00:x", -FIVE)
    assert_same(load(f"{tmp_path}/12:00:x"), -FIVE)


def test_dataset_applies_only_where_nothing_is_named(tmp_path):
    assert_same(load(save_hdf5(tmp_path / "a", FIVE) + ":x", dataset="other"), FIVE)
    assert_same(load(save_npy(tmp_path / "b", FIVE), dataset="other"), FIVE)
    assert_refused(f"{tmp_path}/b:x", "no name")


@pytest.mark.parametrize(
    ("write", "word"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda path: path.write_bytes(pickle.dumps(FIVE)), "pickle"),
        (lambda path: path.write_bytes(gzip.compress(b"x")), "gzip"),
        (lambda path: path.write_text("1,2,3\n"), "not in a supported format"),
        (lambda path: scipy.io.savemat(path, {"x": FIVE}, appendmat=False), "MATLAB v5"),
        (lambda path: path.symlink_to("gone"), "symbolic link"),
        (lambda path: path.with_name("data.npz").touch(), r"no such file. Did you mean .*data\.npz"),
    ],
)
def test_near_misses_are_named(tmp_path, write, word):
    write(tmp_path / "data.npy")
    assert_refused(tmp_path / "data.npy", word)


def test_arrays_are_read_in_place():
    array = numbered((2, 3, 4)).transpose(1, 2, 0)[::-1]
    source, box = array_source(array, "x"), (range(1, 3), range(0, 4, 2), range(2))
    assert (source.order, source.in_memory) == ((2, 0, 1), True)
    assert np.shares_memory(source.read(box, 1), array)
    assert_same(source.read(box, 1), array[index(box)])


@pytest.mark.parametrize(("dtype", "shown"), [("i2", "f8"), ("i8", "f8"), ("f4", "f4")])
def test_masked_cells_are_missing(dtype, shown):
    source = array_source(np.ma.array([1, 2, 3], dtype, mask=[0, 1, 0]), "x")
    assert source.marks_missing
    assert_same(source.read((range(3),), 1), np.array([1, np.nan, 3], shown))


def test_unusable_array():
    with pytest.raises(TensorError, match="x: complex"):
        array_source(np.zeros(1, complex), "x")


@pytest.mark.parametrize("link", [h5py.ExternalLink("gone.h5", "x"), h5py.SoftLink("/gone")])
def test_a_group_with_a_dangling_link_has_no_only_array(tmp_path, link):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"scan/data_1": [1], "scan/data_2": link, "dark/x": [2]})
    assert_refused(f"{tmp_path}/a.h5:scan", "data_2.*gone")
    assert [load(f"{tmp_path}/a.h5:{name}") for name in ("scan/data_1", "dark")] == [1, 2]
