"""DataArrays in and out, against xarray's own results."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tensorcli
from tensorcli import TensorError

same = xr.testing.assert_allclose


def field(calendar: str | None = None, unit: str = "ns") -> xr.DataArray:
    time = xr.date_range(
        "1999-11-01T06", periods=90, freq="5D", calendar=calendar or "standard", use_cftime=bool(calendar)
    )
    values = np.random.default_rng(0).normal(280, 5, (90, 4, 6))
    values[3, 1, 2] = np.nan
    coordinates = {
        "time": time if calendar else time.as_unit(unit),
        "lat": ("lat", [-60.0, -20, 20, 60], {"units": "degrees_north"}),
        "lon": ("lon", np.arange(6) * 60.0, {"units": "degrees_east"}),
        "zone": ("lat", ["south", "tropics", "tropics", "north"]),
        "height": ((), 2.0, {"units": "m"}),
    }
    return xr.DataArray(values, coordinates, ("time", "lat", "lon"), "tas", {"units": "K", "model": {"run": 1}})


@pytest.mark.parametrize("op", ["mean", "sum", "std", "max", "median", "count"])
@pytest.mark.parametrize("axes", [["time"], ["lon"], ["lat", "lon"], ["time", "lat", "lon"]])
def test_reductions(op, axes):
    tas = field()
    got = tensorcli.reduce(tas, op, axes)
    same(got, getattr(tas, op)(axes))
    assert got.name == "tas" and got.attrs["model"] == {"run": 1} and "_FillValue" not in got.attrs


def test_attributes_and_several_ops():
    tas = field()
    mean, var = tensorcli.reduce(tas, "mean,var", "time")
    assert (mean.name, mean.units, var.name, var.units) == ("tas_mean", "K", "tas_var", "K2")
    assert mean.cell_methods == "time: mean" and mean.lat.units == "degrees_north"
    same(tensorcli.reduce(tas, "mean", "time", skip_nan=False), tas.mean("time", skipna=False))
    same(tensorcli.reduce(tas, "mean", "time", keepdims=True), tas.mean("time", keepdims=True))


@pytest.mark.parametrize("dates", [{"unit": "ns"}, {"unit": "s"}, {"calendar": "noleap"}, {"calendar": "360_day"}])
def test_dates(dates):
    tas = field(**dates).drop_vars("height")
    part = tensorcli.convert(tas, sel={"time": "2000-02", "lat": tas.lat[2]})
    xr.testing.assert_identical(part, tas.sel(time="2000-02", lat=20))
    assert part.time.dtype == tas.time.dtype
    same(tensorcli.reduce(tas, "mean", resample={"time": "month"}), tas.resample(time="MS").mean())
    normal = tensorcli.reduce(tas, "mean", group_by="time.month")
    same(normal, tas.groupby("time.month").mean())
    anomaly = tensorcli.calc("x - normal", tas, let={"normal": normal}, group_by="time.month")
    same(anomaly, (tas.groupby("time.month") - normal).drop_vars("month"))
    same(tensorcli.pool(tas, "max", 3, axes="time"), tas.coarsen(time=3).max())
    xr.testing.assert_identical(tensorcli.convert([tas[40:], tas[:40]], concat="time"), tas)


def test_weights_and_masks_line_up_by_name():
    tas = field()
    bands = xr.DataArray(np.diff(np.sin(np.radians([-80, -40, 0, 40, 80]))), {"lat": tas.lat})
    want = tas.weighted(bands).mean(["lat", "lon"])
    same(tensorcli.reduce(tas, "mean", "lat,lon", weights="area"), want)
    same(tensorcli.reduce(tas, "mean", "lat,lon", weights=bands[::-1]), want)
    warm = tas[0].T > 280
    same(tensorcli.reduce(tas, "max", "lat,lon", where=warm), tas.where(warm.drop_vars("time")).max(["lat", "lon"]))
    with pytest.raises(TensorError, match="lat differs"):
        tensorcli.reduce(tas, "mean", weights=bands.assign_coords(lat=[1.0, 2, 3, 4]))


def test_operands_line_up_by_name():
    tas = field()
    other = (tas**2).transpose("lon", "time", "lat")[::-1]
    same(tensorcli.cosine(tas, other, "time", center=True), xr.corr(tas, other.sortby("lon"), "time"))
    rows = xr.DataArray(np.eye(3, 4), {"row": list("abc")}, ("row", "feature"))
    queries = xr.DataArray(np.eye(4, 2), {"query": [7, 8]}, ("feature", "query"))
    same(tensorcli.cosine(rows, queries, "feature"), xr.dot(rows, queries))
    line = xr.DataArray([1, 2, 3], dims="column")
    same(tensorcli.calc("x * line", rows, let={"line": line}), rows * line)
    factor = xr.DataArray([0.0, 1, 1, 1], dims="lat")
    same(tensorcli.contrast(tas, factor, channel_axis="lon")[:, 1:], tas[:, 1:])


def test_every_function_gives_data_arrays():
    tas = field().fillna(280)
    kernel = xr.DataArray(np.ones((1, 1)))
    for got in (tensorcli.filter(tas, kernel, axes="lat,lon"), tensorcli.calc("tas * 1", tas)):
        same(got, tas)
    counts, edges = tensorcli.histogram(tas, 5, keep_axes="lat")
    assert counts.dims[0] == "lat" and counts.zone.equals(tas.zone) and edges.units == "K"
    indices, scores = tensorcli.nearest(tas[:3, 0], tas[:, 0], top_k=2)
    assert indices[:, 0].values.tolist() == [0, 1, 2] and scores.time.equals(
        tas[:3, 0].time.drop_vars(["lat", "zone"]).assign_coords(lat=-60.0, zone="south")
    )
    assert tensorcli.conv(tas, np.ones((2, 4, 3))).time.equals(tas.time)
    assert tensorcli.compare(tas.to_dataset(), tas.to_dataset())
    assert tensorcli.compare(tas, tas.assign_attrs(units="degC"))[0].status == "metadata"


@pytest.mark.parametrize(
    "labels",
    [
        pd.to_timedelta([0, 90, 180, 270], "min"),
        pd.to_datetime(["2000-01-01T00:00:00.000000001", None, "1700-01-01T00:00:00.0", "2200-01-01T00:00:00.0"]),
        pd.date_range("2000", periods=4, tz="Europe/Oslo"),
        pd.interval_range(0, 4),
        pd.Categorical(list("abab")),
        np.array([b"a", b"b", b"c", b"d"]),
        np.array([1j, 2j, 3j, 4j]),
        [True, False, True, True],
        np.arange(4) + 2**60,
    ],
)
def test_any_coordinate_survives(labels):
    array = xr.DataArray(np.arange(8.0).reshape(4, 2), {"x": labels}, ("x", "y"), name=("not", "text"))
    xr.testing.assert_identical(tensorcli.convert(array, transpose="y,x"), array.T)
    xr.testing.assert_identical(tensorcli.convert(array, slice="1:3"), array[1:3])


def test_a_multi_index_survives():
    stacked = field().drop_vars("zone").stack(cell=["lat", "lon"])
    same(tensorcli.reduce(stacked, "mean", "time"), stacked.mean("time"))
    xr.testing.assert_identical(tensorcli.convert(stacked, slice={"cell": "2:9"}), stacked[:, 2:9])


def test_nothing_is_decoded_again(tmp_path):
    packed = xr.DataArray(np.float32([1, 2, -9]), attrs={"_FillValue": -9, "scale_factor": 10, "valid_max": 1})
    assert tensorcli.reduce(packed, "sum", missing=1) == -7
    xr.testing.assert_identical(tensorcli.convert(packed), packed)
    tas = xr.DataArray([280.0, 281], name="tas", attrs={"valid_range": np.int16([-9, 9])})
    tas.encoding = {"scale_factor": 1, "add_offset": 280}
    tensorcli.convert(tas, output=tmp_path / "out.nc")
    assert tensorcli.reduce(tmp_path / "out.nc", "count") == 2


@pytest.mark.parametrize("calendar", [None, "noleap"])
@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_an_output_has_the_coordinates(calendar, name, tmp_path):
    tas = field(calendar)
    with pytest.warns(UserWarning, match="model"):
        tensorcli.convert(tas, output=tmp_path / name)
    with xr.open_dataset(tmp_path / name) as written:
        same(written.tas, tas)
        assert "tensorcli.convert(<DataArray>, output=" in written.history


@pytest.mark.parametrize("chunks", [None, {"time": 20}])
def test_a_lazy_array_stays_unloaded(chunks, tmp_path):
    field().drop_attrs().to_netcdf(tmp_path / "in.nc", encoding={"tas": {"chunksizes": (10, 4, 6)}})
    with xr.open_dataset(tmp_path / "in.nc", chunks=chunks) as dataset:
        tas = dataset.tas[5:]
        got = tensorcli.reduce(tas, "mean", "time", memory="64K")
        assert not tas.variable._in_memory
        same(got, tas.mean("time"))
        with pytest.raises(TensorError, match="overwrite an input"):
            tensorcli.convert(tas, output=tmp_path / "in.nc")


def test_xarray_is_not_imported():
    code = "import sys, tensorcli; tensorcli.reduce([1], 'sum'); assert not {'xarray', 'h5py'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
