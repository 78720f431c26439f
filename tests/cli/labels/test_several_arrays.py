"""Lists and patterns of arrays, and whole files."""

import os

import h5py
import numpy as np
import pytest
from cli.labels.fields import assert_alike, field, result_of, saved
from cli.running import refusal, succeeds

import tensorcli


@pytest.fixture(autouse=True)
def scan(folder):
    with h5py.File("scan.h5", "w") as file:
        for number in 10, 2, 1:
            file[f"entry/data_{number}"] = np.full((1, 2), number)
        file["entry/data_note"] = "text"
        file["a,b"] = [7]


def test_a_pattern_joins_in_natural_order():
    assert succeeds("convert 'scan.h5:entry/data_*' --concat 0 --slice :,0").out.split() == ["1", "2", "10"]
    assert succeeds("convert scan.h5 --dataset entry/data_10,entry/data_1 --concat 0 --slice :,0").out == "10\n1\n"


def test_each_array_is_a_job():
    assert succeeds("reduce sum 'scan.h5:*_1*'").out == "scan.h5:entry/data_1\t2\nscan.h5:entry/data_10\t20\n"
    succeeds("reduce sum,max 'scan.h5:*_1*' -o out.npz")
    assert list(np.load("out.npz")) == [f"entry/data_{number}/{op}" for number in (1, 10) for op in ("sum", "max")]
    succeeds("reduce sum scan.h5:entry -o 'sums/{name}.npy'")
    assert sorted(os.listdir("sums/entry")) == ["data_1.npy", "data_10.npy", "data_2.npy"]
    assert "put {name} in the name" in refusal("reduce sum 'scan.h5:*_1*' -o out.npy")


def test_an_array_of_that_very_name_wins():
    assert succeeds("convert scan.h5:a,b").out == "7\n"


def test_a_pattern_that_matches_nothing_shows_what_there_is():
    assert "It holds: a,b, entry/data_1" in refusal("convert 'scan.h5:frames_*'")


def test_a_missing_member_of_a_series_is_not_passed_over():
    with h5py.File("scan.h5", "a") as file:
        file["entry/data_3"] = h5py.ExternalLink("gone.h5", "/data")
    assert "gone.h5, which is missing" in refusal("reduce sum 'scan.h5:entry/data_*' --concat 0")
    assert "gone.h5, which is missing" in refusal("reduce sum scan.h5 -o out.h5")


def test_a_name_cannot_lead_out_of_the_folder():
    np.savez("in.npz", **{"../up": [1], "b": [2]})
    assert "would lead out of the folder" in refusal("convert in.npz -o 'out/{name}.npy'")


def test_what_cannot_be_copied_is_never_dropped_silently():
    with h5py.File("scan.h5", "a") as file:
        file["link"] = file["entry"].ref
    assert "cannot be copied: link" in refusal("convert scan.h5 -o out.h5")
    assert "cannot hold: link" in succeeds("reduce sum scan.h5 -o out.h5").err


def test_arrays_are_worked_on_along_the_axes_that_they_have():
    data = saved(field())
    got = result_of("pool max in.nc --axes time,lon --kernel 3,2 --sel time=2000-01:2000-03")
    want = data.isel(time=slice(3)).coarsen(time=3, lon=2).max()
    assert_alike(got.tas.drop_vars("time"), want.tas.drop_vars("time"))
    assert_alike(got.orog, want.orog)


@pytest.mark.parametrize("option", ["--axes tme", "--sel tme=2000", "--slice tme=0", "--concat tme"])
def test_a_name_that_no_array_has(option):
    saved(field())
    assert "no axis 'tme'. Did you mean 'time'?" in refusal(f"reduce mean in.nc {option} -o out.nc")


def test_a_list_is_joined_array_by_array():
    data = field()
    saved(data.isel(time=slice(3)), "a.nc")
    saved(data.isel(time=slice(3, None)), "b.nc")
    got = result_of("reduce max b.nc a.nc --dataset tas,sst,lat --concat time --axes time")
    assert set(got.data_vars) == {"tas", "sst", "time_bnds"}
    assert_alike(got.sst, data.sst.max("time"))


def test_a_whole_file_takes_its_coordinates_into_npz():
    data = saved(field())
    succeeds("convert in.nc -o out.npz")
    got = np.load("out.npz")
    assert set(got) == set(data.variables) and np.array_equal(got["lat"], data.lat)


def test_a_second_input_is_paired_by_name():
    np.savez("one.npz", u=[1.0, 0], v=[0.0, 1])
    np.savez("two.npz", u=[1.0, 0], v=[0.0, -1])
    assert succeeds("cosine one.npz two.npz --dataset '*'").out == "one.npz:u\t1.0\none.npz:v\t-1.0\n"


def test_info_and_compare_take_patterns():
    names = [line["name"] for line in succeeds("info 'scan.h5:*_1*' --json").objects]
    assert names == ["entry/data_1", "entry/data_10"]
    assert [line["name"] for line in succeeds("compare scan.h5 scan.h5 --dataset '*_1*' --json").objects] == names


def test_python_gives_a_dictionary():
    found = tensorcli.reduce("scan.h5:*_1*", "sum,max")
    assert {name: (each.sum, each.max) for name, each in found.items()} == {
        "entry/data_1": (2, 1),
        "entry/data_10": (20, 10),
    }
    assert list(tensorcli.convert("scan.h5", dataset=["entry/data_2"])) == ["entry/data_2"]


def test_a_scalar_of_a_whole_file_is_copied():
    np.savez("in.npz", frames=np.ones((2, 3)), exposure=0.5)
    succeeds("reduce sum in.npz in.npz --concat 0 --slice 1: --axes 0 -o out.npz")
    assert {name: each.tolist() for name, each in np.load("out.npz").items()} == {"frames": [3, 3, 3], "exposure": 0.5}
