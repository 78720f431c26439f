"""The arrays of h5py, Zarr, netCDF4 and Dask are read part by part."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array
import h5py
import netCDF4
import numpy as np
import pytest
import zarr

import tensorcli
from tensorcli import TensorError
from tensorcli.formats.read import array_source
from tensorcli.run.cluster.packed_job import packed

CUBE = np.random.default_rng(0).integers(0, 999, (13, 10, 12)).astype(">i2")


@pytest.fixture(params=["open", "core", "file-like", "zarr", "dask"])
def cube(request, tmp_path):
    if request.param == "zarr":
        yield zarr.create_array({}, data=CUBE, chunks=(4, 5, 6), shards=(8, 10, 12))
    elif request.param == "dask":
        yield dask.array.from_array(CUBE, ((1, 7, 5), 4, -1))
    else:
        where = io.BytesIO() if request.param == "file-like" else tmp_path / "a.h5"
        with h5py.File(where, "w", driver="core" if request.param == "core" else None) as file:
            dataset = file.create_dataset("x", data=CUBE, chunks=(4, 5, 6) if request.param == "open" else None)
            dataset.attrs.update(scale_factor=10, _FillValue=CUBE[0, 0, 0])
            yield dataset


def test_the_values_are_numpys(cube):
    np.testing.assert_array_equal(tensorcli.reduce(cube, "sum", 0, memory="64K"), CUBE.sum(0), strict=True)
    np.testing.assert_array_equal(tensorcli.convert(cube, slice="::-5, 3, 1::7"), CUBE[::-5, 3, 1::7])
    assert tensorcli.compare({"x": cube}, {"x": CUBE})
    assert tensorcli.reduce([cube, cube], "sum", concat=0) == 2 * CUBE.sum()
    travelled = pickle.loads(packed(array_source(cube, "cube")))
    assert tensorcli.compare(travelled, CUBE)


def test_reads_stay_within_the_memory():
    sizes = []

    class Ones:
        shape = (4000, 5000)
        dtype = np.dtype("f8")
        chunks = (10, 5000)

        def __getitem__(self, slices):
            part = np.broadcast_to(1.0, self.shape)[slices]
            sizes.append(part.nbytes)
            return part

    assert tensorcli.reduce(Ones(), "sum", memory="4M") == 2e7
    assert max(sizes) <= 1 << 20 and sum(sizes) == 16e7
    with pytest.raises(TensorError, match="too much to send"):
        packed(array_source(Ones(), "ones"))


@pytest.mark.parametrize("always_mask", [True, False])
@pytest.mark.parametrize(("dtype", "scale"), [("i2", 0.5), ("i2", None), ("u8", None), ("f4", None)])
def test_netcdf_variables_keep_their_masks(dtype, scale, always_mask, tmp_path):
    values = np.ma.masked_greater(CUBE.ravel(), 990)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", values.size)
        variable = file.createVariable("v", dtype, "x", fill_value=9999)
        variable.setncatts({"scale_factor": scale} if scale else {})
        variable[:] = values
        variable.set_always_mask(always_mask)
        with ThreadPoolExecutor(4) as pool:
            got = list(pool.map(lambda op: tensorcli.reduce(variable, op), ["max", "count"] * 4))
        assert got == [values.max(), values.count()] * 4
        assert tensorcli.convert(variable).dtype == tensorcli.convert(variable[:]).dtype


def test_dask_keeps_its_masks():
    large = np.ma.array([2**60 + 1, 5, 2**62], mask=[0, 0, 1])
    assert tensorcli.reduce(dask.array.from_array(large, 1), "max") == 2**60 + 1
    lazy = dask.array.arange(5)
    assert tensorcli.reduce(lazy[lazy > 2], "sum") == 7


def test_unusual_data_sets(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(scalar=3, empty=np.ones((0, 2)), text=["a"], plain=[1])
        assert [tensorcli.convert(file[name]).shape for name in ("scalar", "empty")] == [(), (0, 2)]
        assert tensorcli.compare(file, file)
        plain = file["plain"]
    with pytest.raises(TensorError, match="cannot be read"):
        tensorcli.reduce(plain, "sum")


def test_an_output_spares_the_file_behind_an_array(tmp_path):
    stored = zarr.create_array(tmp_path / "a.zarr", data=CUBE)
    with pytest.raises(TensorError, match="overwrite an input"):
        tensorcli.convert(stored, output=tmp_path / "a.zarr")
    tensorcli.convert(CUBE, output=tmp_path / "a.h5:x")
    with h5py.File(tmp_path / "a.h5") as file, pytest.raises(TensorError, match="overwrite an input"):
        tensorcli.convert(file["x"], output=tmp_path / "a.h5:x")
