"""Sparse matrices and pandas tables are named, and their parts are never taken for them."""

import h5py
import numpy as np
import pytest
import scipy.sparse
import zarr
from cli.running import refusal, succeeds, tensorcli

from tensorcli import TensorError, reduce

MATRIX = scipy.sparse.csr_array(np.eye(3, 4))
PARTS = {"data": MATRIX.data, "indices": MATRIX.indices, "indptr": MATRIX.indptr}
# For each file: what it is, its group, that group's attributes, and all its arrays, as their libraries write them.
LAYOUTS = {
    "anndata": ("sparse", "X", {"encoding-type": "csr_matrix", "shape": [3, 4]}, PARTS),
    "10x": ("sparse", "matrix", {}, {**PARTS, "shape": [3, 4], "barcodes": np.array([b"AC"])}),
    "fixed": ("pandas", "df", {"pandas_type": b"frame"}, {"axis0": np.array([b"a"]), "block0_values": [[1.0]]}),
    "table": ("pandas", "df", {"pandas_type": b"frame_table"}, {"table": np.ones(1, "i8,f8"), "_i_table/sorted": [1]}),
    "matlab": ("sparse", "S", {"MATLAB_sparse": 3, "MATLAB_class": b"double"}, {"data": [1.0], "ir": [0], "jc": [0]}),
}


def write(layout: str) -> tuple[str, str]:
    noun, name, attributes, arrays = LAYOUTS[layout]
    with h5py.File("x.h5", "w") as file:
        group = file.create_group(name)
        group.update(arrays)
        group.attrs.update(attributes)
    return noun, name


def assert_named(noun: str, line: str) -> None:
    ended = tensorcli(line)
    assert (ended.status, ended.out) == (2, "") and noun in ended.err
    assert not any(part in ended.err for part in (":data", "/data", "indptr", "block0", "sorted"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_in_hdf5(layout: str) -> None:
    noun, name = write(layout)
    for words in ("x.h5", f"x.h5:{name}", "'x.h5:*'", "x.h5 -o out.npz", "x.h5 -o out.nc", "x.h5 --dataset '?*'"):
        assert_named(noun, f"reduce max {words}")
    assert tensorcli("compare a.npy x.h5").status == (1 if layout == "matlab" else 2)
    [listed] = [each for each in succeeds("info x.h5 --stats --json").objects if each["name"] == name]
    assert noun in listed["problem"] and listed["mean"] is None
    succeeds("compare x.h5 x.h5")


def test_in_zarr() -> None:
    group = zarr.create_group("x.zarr").create_group("X", attributes={"encoding-type": "csr_matrix"})
    for name, values in PARTS.items():
        group.create_array(name, data=values)
    for words in ("x.zarr", "x.zarr:X", "x.zarr/X", "'x.zarr:*'", "x.zarr -o out.nc"):
        assert_named("sparse", f"reduce max {words}")


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "dia"])
def test_scipy(form: str) -> None:
    matrix = MATRIX.asformat(form)
    scipy.sparse.save_npz("x.npz", matrix)
    for words in ("x.npz", "'x.npz:*'", "x.npz --dataset 'd*'", "x.npz -o out.npz", "x.npz --expr 'data * 2'"):
        assert_named("sparse", f"reduce max {words}")
    [listed] = succeeds("info x.npz --json").objects
    assert listed["dtype"] == "sparse"
    for data in (matrix, scipy.sparse.csr_matrix(matrix), np.load("x.npz")):
        with pytest.raises(TensorError, match="sparse matrix"):
            reduce(data, "max")


def test_other_arrays_are_read_only_by_name() -> None:
    write("anndata")
    with h5py.File("x.h5", "a") as file:
        file["obs/counts"] = [5, 7]
    assert "obs/counts" in refusal("reduce max x.h5") and "X/data" not in refusal("reduce max x.h5:data")
    assert_named("sparse", "reduce max 'x.h5:X/*'")
    assert succeeds("reduce max x.h5:obs").out == "7\n"
    assert succeeds("reduce max x.h5:X/data").out == "1.0\n"


def test_parts_do_not_pass_on_their_cosine() -> None:
    scipy.sparse.save_npz("x.npz", MATRIX)
    scipy.sparse.save_npz("y.npz", scipy.sparse.csr_array(np.eye(3, 4, 1)))
    ended = tensorcli("compare x.npz y.npz --min-cosine 0.9 --only-failures --json")
    [failure] = ended.objects
    assert ended.status == 1 and failure["name"] == "indices" and "sparse" in failure["detail"]
