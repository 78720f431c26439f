"""Attributes and dimension scales in -o x.h5, in new files and in old ones."""

import h5py
import numpy as np
from cli.labels.fields import assert_alike, field, load, saved, write
from cli.running import succeeds


def members(path):
    with h5py.File(path) as file:
        return set(file)


def test_xarray_finds_the_axes():
    data = saved(field())
    succeeds("reduce mean,std in.nc:tas --axes time -o out.h5")
    got = load("out.h5")
    assert_alike(got["mean"], data.tas.mean("time"))
    assert (got["std"].units, got.title) == ("K", "trial")


def test_names_alone_add_no_members():
    succeeds("reduce mean named.h5 --axes time -o out.h5")
    assert members("out.h5") == {"mean"}


def test_an_axis_without_a_coordinate_still_has_its_name():
    write("in.nc", {"x": 2, "y": 1}, {"x": ("x", [5.0, 6], {}), "v": ("x y", np.uint16([[1], [65535]]), {})})
    succeeds("convert in.nc -o out.h5")
    got = load("out.h5")["data"]
    assert got.dims == ("x", "y") and np.isnan(got[1, 0])


def test_plain_integers_gain_no_default_fill():
    with h5py.File("in.h5", "w") as file:
        file["v"] = np.uint16([[65535]])
        file["x"] = [1.0]
        file["v"].dims[0].attach_scale(file["x"])
    succeeds("convert in.h5 -o out.h5")
    assert succeeds("reduce max out.h5").out == "65535\n"


def test_results_share_equal_coordinates_and_take_their_own_away():
    data = saved(field())
    succeeds("convert in.nc:orog -o out.h5:all")
    succeeds("convert in.nc:orog --sel lat=0:20 -o out.h5:part")
    assert members("out.h5") == {"all", "part", "lat", "lat_2", "lon"}
    assert succeeds("convert out.h5:part --sel lat=20,lon=60").out == f"{data.orog.sel(lat=20, lon=60).item()}\n"
    succeeds("convert a.npy -o out.h5:part")
    assert members("out.h5") == {"all", "part", "lat", "lon"}
    assert_alike(load("out.h5")["all"], data.orog)


def test_a_rerun_leaves_nothing_of_the_earlier_input():
    saved(field())
    succeeds("reduce mean in.nc:tas --axes time -o out.h5")
    succeeds("reduce mean a.npy -o out.h5")
    with h5py.File("out.h5") as file:
        assert (set(file), set(file.attrs)) == ({"mean"}, set())


def test_a_result_in_its_input_file_uses_the_scales_there():
    with h5py.File("in.h5", "w") as file:
        file.attrs["owner"] = "lab"
        file["v"] = np.ones((2, 3))
        file["x"] = [1.0, 2, 3]
        file["v"].dims[1].attach_scale(file["x"])
    for _ in range(2):
        succeeds("reduce sum in.h5:v --axes 0 -o in.h5")
    with h5py.File("in.h5") as file:
        assert (set(file), dict(file.attrs), file["sum"].dims[0][0].name) == ({"v", "x", "sum"}, {"owner": "lab"}, "/x")


def test_a_whole_file_twice():
    text = ("x", ["a", "b"], {})
    write("in.nc", {"x": 2}, {"u": ("x", [1.0, 2], {}), "v": ("x", [3.0, 4], {}), "names": text})
    for _ in range(2):
        succeeds("convert in.nc -o out.h5")
        assert members("out.h5") == {"u", "v", "names", "x"}
