"""-o x.zarr, read back by zarr and xarray, and what it may replace."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from cli.labels.fields import DATES, assert_alike, field, load, result_of, saved, write
from cli.running import refusal, succeeds

import tensorcli
from tensorcli.formats.write import folder_draft

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not", "ignore:The data type")


def opened(path):
    return xr.load_dataset(path, engine="zarr", consolidated=True, decode_times=DATES)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("storage", ["", "--compress gzip", "--compress zstd:9", "--compress bitshuffle"])
@pytest.mark.parametrize("dtype, shape", [("?", (5,)), ("u2", (7, 9, 4)), ("f2", ()), ("i8", (0, 3)), ("f8", (3, 50))])
def test_a_bare_array_is_the_store_s_root(storage, dtype, shape, seed):
    values = np.asfortranarray(np.random.default_rng(seed).integers(0, 99, shape).astype(dtype)).reshape(shape)
    np.save("in.npy", values)
    chunks = f"--chunks {','.join('2' * len(shape))}" if shape else ""
    succeeds(f"convert in.npy -o out.zarr {storage} {chunks} --memory 1K")
    array = zarr.open_array("out.zarr")
    assert array.dtype == values.dtype
    np.testing.assert_array_equal(array[...], values)
    succeeds("compare in.npy out.zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_a_round_trip_through_netcdf_keeps_everything(version):
    data = field(calendar="noleap").assign_coords(place=("lon", list("abcdeé")), height=2.0)
    data["warm"] = data.tas > 280
    data["edges"] = ("lat", "nv"), np.add.outer(data.lat.values, [10, -10])
    data.lat.attrs["bounds"] = "edges"
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -999}
    data.to_zarr("in.zarr", zarr_format=version, encoding={"sst": packing, "orog": {"_FillValue": np.float32(1e20)}})
    want = opened("in.zarr")
    xr.testing.assert_equal(result_of("convert in.zarr"), want)
    for source in "in.zarr", "out.nc":
        succeeds(f"convert {source} -o out.zarr")
        got = opened("out.zarr")
        xr.testing.assert_equal(got, want)
        assert (got.title, got.tas.attrs, got.sst.encoding["dtype"]) == ("trial", want.tas.attrs, "i2")
        assert f"tensorcli convert {source}" in got.history


def test_several_ops_groups_and_missing_cells():
    data = saved(field(time=24))
    succeeds("reduce mean,p99.9 in.nc:sst --group-by time.season -o out.zarr")
    got = opened("out.zarr")
    assert_alike(got.sst_mean, data.sst.groupby("time.season").mean().sel(season=["DJF", "MAM", "JJA", "SON"]))
    assert set(got.data_vars) == {"sst_mean", "sst_p99_9"}
    assert succeeds("reduce count out.zarr:sst_mean").out.strip() == str(4 * 29)


def test_netcdf_s_default_fill_stays_missing():
    write("in.nc", {"x": 3}, {"v": ("x", np.int16([1, -32767, 3]), {})})
    succeeds("convert in.nc -o out.zarr")
    np.testing.assert_array_equal(opened("out.zarr").v, [1, np.nan, 3])


def test_nested_attributes():
    nested = {"nested": {"a": [1, None]}, "flag": True, "mixed": [1, "x"], "numbers": [1.5, 2]}
    zarr.create_array("in.zarr", data=np.ones(2), attributes=nested)
    succeeds("convert in.zarr -o out.zarr")
    assert dict(zarr.open_array("out.zarr").attrs) == nested
    succeeds("convert in.zarr -o out.nc")
    assert load("out.nc")["data"].attrs["nested"] == '{"a": [1, null]}'


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_store_is_replaced_whole_and_keeps_its_rights(can_exchange, monkeypatch):
    if not can_exchange:
        monkeypatch.setattr(folder_draft, "_RENAME_EXCHANGE", 1 << 20)
    field().to_zarr("out.zarr", zarr_format=2)
    os.chmod("out.zarr", 0o750)
    os.symlink("out.zarr", "link.zarr")
    before = set(os.listdir())
    succeeds("convert a.npy -o link.zarr/")
    assert sorted(os.listdir("out.zarr")) == ["c", "zarr.json"]
    assert (set(os.listdir()), os.stat("out.zarr").st_mode & 0o777) == (before, 0o750)
    assert os.stat("out.zarr/zarr.json").st_mode & 0o007 == 0


@pytest.mark.parametrize("name", ["old.zarr", "new/er/out.zarr"])
def test_a_failure_leaves_things_as_they_were(name):
    np.savez("in.npz", first=np.ones(4), second=np.full(4, 300))
    succeeds("convert a.npy -o old.zarr")
    before = contents("."), set(os.listdir())
    assert "does not fit" in refusal(f"convert in.npz --dtype uint8 -o {name}")
    assert (contents("."), set(os.listdir())) == before


@pytest.mark.parametrize(
    "line, cause",
    [
        ("convert in.zarr -o in.zarr", "overwrite an input"),
        ("convert in.zarr/tas -o ./in.zarr/", "overwrite an input"),
        ("calc x+t a.npy --let t=in.zarr:lat --slice 0,0,0 -o in.zarr", "overwrite an input"),
        ("convert a.npy -o in.zarr:extra", "would delete orog, sst, tas"),
        ("convert a.npy -o notes.zarr --force", "folder is no Zarr store"),
        ("convert a.npy -o file.zarr --force", "file is no Zarr store"),
        ("convert a.npy -o mixed.zarr", "would delete tas/thesis.txt"),
        ("convert a.npy -o new.zarr:../up", "cannot hold the name"),
    ],
)
def test_what_is_not_replaced(line, cause):
    for name in "in.zarr", "mixed.zarr":
        field(time=1).to_zarr(name)
    os.mkdir("notes.zarr")
    for name in "mixed.zarr/tas/thesis.txt", "notes.zarr/thesis.txt", "file.zarr":
        Path(name).write_text("kept")
    before = contents(".")
    assert cause in refusal(line)
    assert contents(".") == before


def test_force_lets_a_store_replace_itself():
    data = field()
    data.to_zarr("in.zarr")
    succeeds("reduce max in.zarr --axes time -o in.zarr --force")
    assert_alike(opened("in.zarr").tas, data.tas.max("time"))
    for _ in range(2):
        succeeds("convert a.npy -o named.zarr:g/x")
    np.testing.assert_array_equal(zarr.open_group("named.zarr")["g/x"], np.load("a.npy"))


def test_attributes_of_every_kind_reach_hdf5_and_netcdf():
    zarr.create_array("in.zarr", data=np.ones(2), attributes={"flag": True, "nested": {"unit": "µm"}})
    for name, path in ("out.h5", "data"), ("out.nc", "data"):
        succeeds(f"convert in.zarr -o {name}")
        with h5py.File(name) as file:
            assert file[path].attrs["nested"] == '{"unit": "µm"}'


def test_a_copy_of_netcdf_means_the_same_in_strict_json():
    variables = {
        "plain": ("x", np.int32([1, 2]), {"grid_mapping": "crs", "limits": [-np.inf, 1]}),
        "gappy": ("x", np.float32([1, np.nan]), {"missing_value": np.float32(np.nan)}),
        "packed": ("x", np.int16([7, 9]), {"scale_factor": np.float32(0.5)}),
        "crs": ("", np.int32(-2147483647), {}),
    }
    write("in.nc", {"x": 2}, variables)
    succeeds("convert in.nc -o out.zarr")
    succeeds("compare in.nc out.zarr --rtol 0 --atol 0")
    json.loads(Path("out.zarr/zarr.json").read_text(), parse_constant=pytest.fail)
    got = opened("out.zarr")
    assert got.plain.dtype == "i4" and got.gappy.count() == 1


@pytest.mark.parametrize("name", ["2024/notes.txt", "2024.01", "tas/c/0/notes.txt"])
def test_files_with_the_names_of_chunks_are_kept(name):
    field(time=1).to_zarr("out.zarr")
    Path("out.zarr", name).parent.mkdir(exist_ok=True)
    Path("out.zarr", name).write_text("kept")
    assert "would delete" in refusal("convert a.npy -o out.zarr")


@pytest.mark.parametrize("chunks", [None, {}])
def test_the_store_behind_a_lazy_array_is_kept(chunks):
    field().to_zarr("in.zarr")
    tas = xr.open_zarr("in.zarr", chunks=chunks).tas
    with pytest.raises(tensorcli.TensorError, match="overwrite an input"):
        tensorcli.reduce(tas, "mean", "time", output="in.zarr")
    tensorcli.reduce(tas, "mean", "time", output="out.zarr")
    assert_alike(opened("out.zarr").tas, tas.mean("time"))
