"""Uncompressed chunks of whole frames, wherever their writer put them."""

import os

import h5py
import netCDF4
import numpy as np
import pytest
from formats.read.reading import assert_reads_as, assert_same, numbered, save_hdf5

import tensorcli
from tensorcli.errors import TensorError
from tensorcli.formats.read import concatenated, open_source

FRAME = (90, 101)
ROWS = 150
ORDERS = {
    "in order": list,
    "backwards": lambda starts: starts[::-1],
    "shuffled": lambda starts: np.random.default_rng(0).permutation(starts),
    "with holes": lambda starts: [start for start in starts if start % 40 < 30],
    "never written": lambda starts: [],
}


def write_frames(path, order=list, thickness=1, neighbours=0, dtype="f4"):
    """Returns the values as h5py reads them. Each neighbour's chunks alternate with those of x."""
    array = numbered((ROWS, *FRAME), dtype)
    with h5py.File(path, "w", rdcc_nbytes=0) as file:
        layout = {"shape": array.shape, "dtype": dtype, "chunks": (thickness, *FRAME), "fillvalue": 7}
        datasets = [file.create_dataset(name, **layout) for name in ["x", *"abc"[:neighbours]]]
        for start in order(range(0, ROWS, thickness)):
            for sign, dataset in zip([1, -1, -1, -1], datasets, strict=False):
                dataset[start : start + thickness] = sign * array[start : start + thickness]
        return file["x"][...]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("thickness", "neighbours", "dtype"), [(1, 0, "f4"), (1, 3, ">i4"), (4, 0, "f8"), (7, 1, "f4")]
)
def test_any_placement_reads_as_h5py_does(tmp_path, order, thickness, neighbours, dtype):
    want = write_frames(tmp_path / "a", ORDERS[order], thickness, neighbours, dtype)
    source = open_source(f"{tmp_path / 'a'}:x")
    assert "mapped" in source.storage
    assert_reads_as(source, want)
    assert_same(tensorcli.reduce(f"{tmp_path / 'a'}:x", "max", axes=0, memory="4M"), want.max(0))
    assert_same(tensorcli.reduce(f"{tmp_path / 'a'}:x", "min", axes=(1, 2), slice="::-3"), want[::-3].min((1, 2)))


def test_a_join_keeps_the_seams_within_its_files(tmp_path):
    want = write_frames(tmp_path / "a")
    own = list(open_source(f"{tmp_path / 'a'}:x").seams[0])
    joined = concatenated([open_source(f"{tmp_path / 'a'}:x") for _ in range(2)], 0)
    assert len(own) > 2
    assert list(joined.seams[0]) == own + [ROWS + position for position in own[1:]]
    assert_reads_as(joined, np.concatenate([want, want]))


def test_a_variable_that_ends_before_its_time_axis(tmp_path):
    want = numbered((ROWS, *FRAME))
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name, length in zip(("time", "y", "x"), (None, *FRAME), strict=True):
            file.createDimension(name, length)
        file.createVariable("time", "f8", "time")[:] = np.arange(ROWS + 1)
        file.createVariable("v", "f4", ("time", "y", "x"))[:ROWS] = want
    assert_same(tensorcli.reduce(tmp_path / "a.nc", "max", axes="time"), want.max(0))
    assert_same(tensorcli.convert(tmp_path / "a.nc"), np.concatenate([want, np.full((1, *FRAME), np.nan, "f4")]))


def test_a_file_that_shrinks_under_its_mapping_is_an_error(tmp_path):
    path = save_hdf5(tmp_path / "a", numbered((20, *FRAME)), chunks=(1, *FRAME))
    source = open_source(path)
    block = source.read((range(20), range(FRAME[0]), range(FRAME[1])), 2)
    os.truncate(path, 4096)
    block.numpy().sum()
    with pytest.raises(TensorError, match="shrank"):
        source.verify()
