import os
import zipfile

import numpy as np
import pytest
from formats.read.reading import (
    assert_reads_as,
    assert_refused,
    assert_same,
    assert_survives_mutation,
    load,
    numbered,
    overwrite,
)

from tensorcli.formats.read import list_arrays, open_source

ARRAY = numbered((30, 40))
both_kinds = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


@both_kinds
def test_members(tmp_path, save):
    arrays = {"c": ARRAY, "fortran": ARRAY.T, "scalar": np.array(3), "empty": np.zeros((0, 2))}
    arrays["large"] = numbered((600, 1000), ">i4")
    save(tmp_path / "a.npz", **arrays)
    for name, array in arrays.items():
        source = open_source(f"{tmp_path}/a.npz:{name}")
        assert source.forward_only == (save is np.savez_compressed)
        assert source.origins == ((f"{tmp_path}/a.npz", name),)
        assert_reads_as(source, array, boxes=3)


@both_kinds
def test_choosing_a_member(tmp_path, save):
    path = tmp_path / "a.npz"
    save(path, x=ARRAY, names=np.array(["a"]), things=np.array([{}], object))
    assert_same(load(path), ARRAY)
    assert_refused(f"{path}:things", "object")
    save(path, dark=ARRAY, light=-ARRAY)
    assert_refused(path, "dark, light")
    assert_refused(path, "Did you mean 'light'", dataset="ligth")
    assert_same(load(path, dataset="light"), -ARRAY)


def test_listing(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((100, 10)))
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("notes.txt", "about the data")
    array, notes = list_arrays(f"{tmp_path}/a.npz")
    assert (array.name, array.shape, array.dtype, array.codec, array.nbytes) == (
        "x",
        (100, 10),
        "float64",
        "deflate",
        8000,
    )
    assert array.stored_nbytes < 200
    assert notes.problem == "it is not a .npy array"


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("size", [1000, 17 << 20])
def test_checksum(tmp_path, compression, size):
    path = tmp_path / "a.npz"
    with zipfile.ZipFile(path, "w", compression, compresslevel=0) as archive, archive.open("x.npy", "w") as member:
        np.save(member, np.ones(size, "u1"))
    assert load(path).all()
    overwrite(path, 500, b"\7")
    assert_refused(path, "CRC-32")


def test_truncated(tmp_path):
    np.savez(tmp_path / "a.npz", ARRAY)
    os.truncate(tmp_path / "a.npz", 1000)
    assert_refused(tmp_path / "a.npz", "truncated")


def test_pytorch_checkpoint(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("archive/data.pkl", "")
    assert_refused(tmp_path / "a", "PyTorch")


@both_kinds
@pytest.mark.filterwarnings("ignore")
def test_mutated_archives_give_values_or_an_error(tmp_path, save):
    save(tmp_path / "a.npz", x=numbered((3, 4)), y=numbered((2,)))
    assert_survives_mutation(tmp_path / "a.npz", [(0, (tmp_path / "a.npz").stat().st_size)], 600)


@pytest.mark.parametrize("name", ["/model/w", "model/w", "model//w.npy", "/model"])
def test_names_with_a_leading_slash(tmp_path, name):
    np.savez(tmp_path / "a.npz", **{"/model/w": [3], "/other": [4], "other": [5]})
    assert load(f"{tmp_path}/a.npz:{name}") == 3
    assert [load(f"{tmp_path}/a.npz:{each}") for each in ("/other", "other")] == [4, 5]
