"""NetCDF-3 files, written and read back by netCDF4."""

import os
import pickle
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from cli.labels.fields import assert_alike, field, load, result_of, saved
from cli.running import refusal, succeeds
from drawing import pick

import tensorcli
from tensorcli import TensorError
from tensorcli.formats import read
from tensorcli.formats.source import Decoding

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_any(rng, path, kind):
    """Names, attributes and steps of odd lengths, which the format pads."""
    types = ["i1", "i2", "i4", "f4", "f8"] + (["u1", "u2", "u4", "i8", "u8"] if kind.endswith("DATA") else [])
    lengths = {"t": int(rng.integers(0, 4)), "y": 3, "xx": 5, "one": 1}
    written = {}
    with netCDF4.Dataset(path, "w", format=kind) as file:
        file.title = "x" * rng.integers(0, 700)
        for name, length in lengths.items():
            file.createDimension(name, None if name == "t" else length)
        for number in range(rng.integers(1, 5)):
            dims = [name for name in lengths if rng.random() < 0.6]
            variable = file.createVariable("v" * (number + 1), pick(rng, types), dims)
            variable.odd = np.ones(rng.integers(1, 4), pick(rng, types))
            variable[...] = rng.integers(0, 100, [lengths[name] for name in dims])
        for name, variable in file.variables.items():
            written[name] = np.asarray(variable[...])
    return written


@pytest.mark.parametrize("kind", FORMATS)
def test_any_layout_and_its_truncation(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    for _ in range(30):
        written = write_any(rng, "a.nc", kind)
        for name, want in written.items():
            source = pickle.loads(pickle.dumps(read.open_source(f"a.nc:{name}", decoding=Decoding(raw=True))))
            got = tensorcli.convert(source, memory="1K")
            assert got.dtype == want.dtype
            np.testing.assert_array_equal(got, want)
        # Up to three bytes at the end may be padding.
        os.truncate("a.nc", rng.integers(4, os.path.getsize("a.nc") - 3))
        assert "truncated" in refusal("info a.nc")


def test_any_damage_to_the_header_is_a_short_error(seed):
    rng = np.random.default_rng(seed)
    saved(field(time=2), format="NETCDF3_CLASSIC", unlimited_dims=["time"])
    whole = Path("in.nc").read_bytes()
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[rng.integers(4, 700)] = pick(rng, [0, 1, 7, 128, 255])
        Path("bad.nc").write_bytes(damaged)
        try:
            assert tensorcli.reduce("bad.nc:tas", "count") >= 0
        except TensorError as error:
            assert len(str(error)) < 300


@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_whole_file_with_packing_and_characters(unlimited):
    data = field(calendar="360_day").assign_coords(place=("lon", list("abcdef")), height=2.0)
    encoding = {"sst": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -999}}
    saved(data, format="NETCDF3_64BIT", unlimited_dims=unlimited, encoding=encoding)
    want = load("in.nc")
    copy = result_of("convert in.nc")
    xr.testing.assert_equal(copy, want)
    assert (copy.title, copy.sst.encoding["dtype"], copy.encoding["unlimited_dims"]) == ("trial", "i2", set(unlimited))
    got = result_of("reduce mean in.nc --sel lat=0:40,place=b --resample time=year")
    assert_alike(got.sst.squeeze("time", drop=True), want.sst.sel(lat=slice(40, 0), lon=[60]).mean("time").squeeze())
    assert succeeds("compare in.nc in.nc").status == 0


def test_files_join_by_their_dates():
    data = field(time=6)
    for name, part in ("a", slice(4, 6)), ("b", slice(0, 4)):
        saved(data.isel(time=part), f"{name}.nc", format="NETCDF3_CLASSIC", unlimited_dims=["time"])
    xr.testing.assert_equal(result_of("convert a.nc b.nc --concat time"), data)


def test_cells_that_were_never_written_are_missing():
    with netCDF4.Dataset("a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("x", 4)
        file.createVariable("v", "f4", ["x"])[:2] = [1, 2]
    assert tensorcli.reduce("a.nc", "mean") == 1.5
