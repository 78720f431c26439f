"""-o x.nc, as netCDF4 and xarray read it, and `convert` as a faithful copy."""

import os

import h5py
import netCDF4
import numpy as np
import pytest
from cli.labels.fields import assert_alike, contents, field, load, result_of, saved, write
from cli.running import refusal, succeeds
from drawing import TYPES

import tensorcli


def model_run(path):
    """A little of everything that such files have."""
    letters = np.array([b"day one", b"day two"]).view("S1").reshape(2, 7)
    packing = {"scale_factor": np.float32(0.5), "add_offset": 9.0, "_FillValue": np.int16(-1), "valid_min": np.int16(0)}
    described = {"grid_mapping": "crs", "coordinates": "height", "ancillary_variables": "flag", "note": "æ [b]\n"}
    write(
        path,
        {"time": None, "lev": 2, "n": 2, "letters": 7, "unused": 3},
        {
            "time": ("time", [0.5, 1.5], {"units": "days since 2000-01-01", "calendar": "noleap", "bounds": "edges"}),
            "edges": ("time n", [[0.0, 1], [1, 2]], {}),
            "lev": ("lev", np.float32([0.9, 0.1]), {"formula_terms": "sigma: lev ps: ps ptop: top"}),
            "ps": ("time", np.float32([1e5, 9e4]), {}),
            "top": ("", 100.0, {"units": "Pa"}),
            "height": ("", 2.0, {}),
            "crs": ("", np.int32(0), {"grid_mapping_name": "latitude_longitude"}),
            "unused": ("unused", np.int8([1, 2, 3]), {}),
            "written": ("time letters", letters, {}),
            "names": ("lev", ["low", "høy"], {}),
            "flag": ("time lev", np.uint8([[0, 1], [255, 0]]), {"flag_values": np.uint8([0, 1])}),
            "t": ("time lev", np.int16([[1, -1], [3, 4]]), packing | described),
            "count": ("time", np.int64([2**62 + 1, 5]), {}),
        },
        title="run",
        levels=[1.5, 2.5],
        empty="",
        time_coverage_end="2000-01-03",
    )
    with netCDF4.Dataset(path, "a") as file:
        file.createGroup("settings").step = 60
        file.createGroup("ice").createVariable("area", "f4", ("time",))[:] = [5, 6]


@pytest.mark.parametrize("options", ["", "--compress gzip:9", "--chunks time=1 --memory 8B"])
def test_a_file_converts_whole(options):
    model_run("in.nc")
    assert succeeds(f"convert in.nc -o out.nc -q {options}").err == ""
    assert contents("out.nc") == contents("in.nc")


def test_and_keeps_its_meaning_through_hdf5():
    model_run("in.nc")
    succeeds("convert in.nc -o middle.h5")
    succeeds("convert middle.h5 -o out.nc")
    succeeds("compare in.nc out.nc")
    assert load("out.nc").title == "run"


def test_text_follows_a_selection_and_is_named_when_it_cannot():
    model_run("in.nc")
    got = result_of("convert in.nc --sel time=2000-01-02")
    assert (got.written.values.tolist(), "time_coverage_end" in got.attrs) == ([b"day two"], False)
    assert "cannot follow its axes: written" in succeeds("reduce max in.nc --axes time -o out.nc").err


def test_one_variable_brings_what_describes_it():
    model_run("in.nc")
    got = result_of("convert in.nc:t")
    assert set(got.variables) == {"t", "time", "edges", "lev", "ps", "top", "height", "crs", "flag"}
    got = result_of("reduce mean in.nc:t --axes time")
    assert "formula_terms" not in got.lev.attrs and "ancillary_variables" not in got.t.attrs


def test_history_grows_from_the_top():
    saved(field())
    succeeds("reduce mean in.nc --axes time -o first.nc")
    newer, older = result_of("reduce max first.nc --axes lat").history.split("\n")
    assert "tensorcli reduce max first.nc" in newer and "tensorcli reduce mean in.nc" in older


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("reduce mean a.npy -o x.nc", {"mean"}),
        ("reduce mean,std a.npy -o x.nc", {"mean", "std"}),
        ("reduce mean,std named.h5 -o x.nc:v", {"v_mean", "v_std"}),
        ("reduce mean named.h5:grid/t -o x.nc", {"t"}),
        ("reduce mean a.npy b.npy -o x.nc:{stem}", {"a", "b"}),
        ("convert a.npy -o x.nc", {"data"}),
    ],
)
def test_names(line, names):
    succeeds(line)
    assert set(load("x.nc").data_vars) == names


def test_unlike_coordinates_get_names_of_their_own():
    data = saved(field(), "one.nc")
    other = saved(field(lat=[1, 2]), "two.nc")
    succeeds("convert one.nc two.nc --dataset tas -o out.nc:{stem}")
    got = load("out.nc")
    assert_alike(got.one, data.tas)
    assert_alike(got.two, other.tas.rename(lat="lat_2"))


def test_an_axis_has_a_better_right_to_its_name_than_a_scalar():
    data = saved(field())
    got = result_of("reduce mean in.nc --keep-axes time")
    assert got.orog.dims == ("lat", "lon") and got.tas.cell_methods == "lat_2: lon_2: mean"
    assert np.array_equal(got.lat, data.lat)


def test_a_coordinate_alone():
    data = saved(field())
    assert np.array_equal(result_of("convert in.nc:lat --sel lat=0:40").lat, data.lat[1:4])


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_and_shape(dtype, shape):
    values = np.ones(shape, dtype)
    np.save("x.npy", values)
    got = result_of("convert x.npy --compress gzip")["data"].values
    np.testing.assert_array_equal(got, values.astype("f4") if dtype == "f2" else values, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "uint32"])
def test_a_value_that_equals_the_default_fill_stays_a_value(dtype):
    limits = np.iinfo(dtype)
    values = np.array([netCDF4.default_fillvals[np.dtype(dtype).str[1:]], limits.min, limits.max, 7], dtype)
    np.save("x.npy", values)
    succeeds("convert x.npy -o out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert file["data"][:].tolist() == values.tolist()
    assert tensorcli.reduce("out.nc", "count") == 4


def test_data_with_no_value_to_spare():
    np.save("x.npy", np.arange(2**16, dtype="u2"))
    assert "--dtype int32" in refusal("convert x.npy -o out.nc")
    assert not os.path.exists("out.nc")


def test_what_netcdf_cannot_name():
    with h5py.File("in.h5", "w") as file:
        file["-x"] = [1.0]
        file["-x"].attrs.update(
            {"a/b": 1, "link": file.ref, "flag": True, "raw": np.bytes_(b"\xff"), "table": np.eye(2)}
        )
    assert "cannot hold the name '-x'" in refusal("convert in.h5 -o out.nc")
    notes = succeeds("convert in.h5 -o out.nc:x").err
    assert "'a/b' of x" in notes and "'link' of x" in notes
    assert set(load("out.nc").x.attrs) == {"flag", "raw", "table"}


def test_a_failed_array_leaves_the_old_file():
    saved(field())
    for name in "out.nc", "out.npz":
        with open(name, "w") as old:
            old.write("old")
        assert "does not fit int16" in refusal(f"convert in.nc --dtype int16 -o {name}")
        with open(name) as old:
            assert old.read() == "old"
    assert "would overwrite an input" in refusal("convert in.nc -o in.nc")


@pytest.mark.parametrize("ending", ["nc", "npz"])
def test_a_job_that_starts_again_on_exact_integers(ending):
    big = np.int64([2**62 + 1, 3])
    write("in.nc", {"x": 2}, {"a": ("x", [1.0, 2], {}), "big": ("x", big, {}), "z": ("x", [5.0, 6], {})})
    succeeds(f"reduce max,min in.nc -o out.{ending}")
    found = {
        name.replace("/", "_"): int(each)
        for name, each in (load if ending == "nc" else np.load)(f"out.{ending}").items()
    }
    assert found == {"a_max": 2, "a_min": 1, "big_max": big[0], "big_min": 3, "z_max": 6, "z_min": 5}


@pytest.mark.parametrize(
    ("options", "chunks"),
    [
        ("--chunks time=-1,lat=2", (6, 2, 6)),
        ("--chunks 1,99,4", (1, 5, 4)),
        ("--chunks lon=1 time=2 --compress zstd:19", (2, 5, 1)),
    ],
)
def test_chunks(options, chunks):
    data = saved(field())
    succeeds(f"convert in.nc {options} -o out.nc")
    with h5py.File("out.nc") as file:
        assert file["tas"].chunks == chunks
    assert np.array_equal(tensorcli.convert("out.nc:tas"), data.tas)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--chunks tim=1 -o x.nc", "Did you mean 'time'"),
        ("--chunks 1,2 -o x.h5", "has 2 lengths"),
        ("--chunks 0,1,1 -o x.h5", "or -1 for a whole axis"),
        ("--chunks 1,1,1 -o x.npy", "has no chunks"),
        ("--chunks 1,1,1", "needs a file"),
        ("--compress gzip:10 -o x.nc", "from 1 to 9"),
        ("--compress bitshuffle -o x.nc", "no bitshuffle compression"),
        ("--transpose lon,lat", "leaves out time"),
    ],
)
def test_refused_options(options, message):
    assert message in refusal(f"convert named.h5 {options}")


def test_transposing_a_whole_file():
    data = saved(field())
    got = result_of("convert in.nc --transpose lon,...,time")
    for name, want in data.transpose("lon", ..., "time").data_vars.items():
        assert_alike(got[name], want)


def test_a_transposed_array_is_stored_so():
    values = np.load("a.npy")
    succeeds("convert a.npy --transpose 2,1,0 -o t.npy")
    for got in np.load("t.npy"), *(tensorcli.convert(values, transpose=(2, 1, 0)) for _ in range(2)):
        assert got.flags.c_contiguous and np.array_equal(got, values.T)


def test_groups_share_the_bounds_that_a_reduction_makes():
    write("in.nc", {"time": 2}, {"time": ("time", [0.0, 1], {"units": "days since 2000-01-01"})})
    with netCDF4.Dataset("in.nc", "a") as file:
        for name in "ab":
            file.createGroup(name).createVariable("v", "f4", ("time",))[:] = [1, 3]
    assert result_of("reduce mean in.nc --axes time", decode_times=False).time_bnds.values.tolist() == [0, 1]
    assert load("out.nc", group="b").v == 2


def test_a_formula_names_only_terms_that_still_mean_the_same():
    model_run("in.nc")
    assert "ps: ps" in result_of("reduce mean in.nc --axes time").lev.formula_terms
    assert "formula_terms" not in result_of("reduce var in.nc --axes time").lev.attrs
    assert "time" not in result_of("reduce mean,std in.nc --axes time").dims


def test_attributes_that_only_look_like_references_are_copied():
    attributes = {"coordinates": "cartesian", "bounds": [0, 1], "grid_mapping": "none"}
    write("in.nc", {"x": 1}, {"v": ("x", [1.0], attributes)})
    succeeds("convert in.nc -o out.nc")
    assert contents("out.nc") == contents("in.nc")


def test_a_float_type_for_a_whole_file_spares_dates_and_identifiers():
    dates = ("x", [2.0**30 + 1], {"units": "seconds since 1970-01-01"})
    write("in.nc", {"x": 1}, {"v": ("x", [0.1], {}), "day": ("x", [20_010_631], {}), "seen": dates})
    got = result_of("convert in.nc --dtype float32", decode_times=False)
    assert (got.v.dtype, got.day.item(), got.seen.item()) == ("f4", 20_010_631, 2**30 + 1)
