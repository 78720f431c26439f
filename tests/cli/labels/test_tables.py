"""Coordinates in CSV files, pipes, terminal tables and `info`."""

import csv

import numpy as np
import pytest
from cli.labels.fields import field, saved, write
from cli.running import refusal, succeeds


def rows(path="out.csv"):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("memory", ["64B", "1M"])
def test_a_row_for_each_cell(memory):
    data = saved(field(calendar="360_day"))
    succeeds(f"convert in.nc:tas,sst --transpose lon,time,lat --labels --memory {memory} -o out.csv")
    want = data[["tas", "sst"]].to_dataframe(dim_order=["lon", "time", "lat"]).reset_index()
    header, *body = rows()
    assert header == list(want)
    assert [row[1] for row in body] == [date.isoformat() for date in want["time"]]
    assert np.array_equal(np.float32([row[:1] + row[2:] for row in body]), want.drop(columns="time"), equal_nan=True)


def test_a_pipe_and_bare_axes():
    assert (
        succeeds("reduce min,max a.npy --keep-axes 0 --labels").out == "dim_0\tmin\tmax\n0\t0.0\t11.0\n1\t12.0\t23.0\n"
    )
    assert succeeds("reduce max a.npy --labels").out == "max\n23.0\n"


def test_text_stays_text():
    names = ["=1+1", 'a,"b"\n\x1b[31m[bold]']
    write(
        "in.nc", {"x": 2}, {"name": ("x", names, {}), "v": ("x", [1.0, 2], {"coordinates": "name", "units": names[1]})}
    )
    succeeds("convert in.nc --labels -o out.csv")
    assert rows() == [["x", "name", "v"], ["0", "'=1+1", "1.0"], ["1", names[1], "2.0"]]
    for line in "convert in.nc", "info in.nc":
        shown = succeeds(line, terminal=True).out
        assert "\x1b" not in shown and "[bold]" in shown
    assert "\x1b" not in succeeds("convert in.nc --labels").out


def test_arrays_with_other_cells_cannot_share_a_table():
    saved(field())
    assert "cannot share a table" in refusal("convert in.nc:tas,orog --labels -o out.csv")
    assert "has no labels" in refusal("convert in.nc:tas --labels -o out.npy")


def test_the_terminal_shows_coordinates_and_units():
    saved(field())
    shown = succeeds("reduce mean in.nc:tas --axes lat", terminal=True).out
    for text in "in K", "2000-02-01", " 300 ", "lat -20 to 60 degrees_north":
        assert text in shown


def test_info():
    saved(field(calendar="noleap").assign_coords(height=((), 2.0, {"units": "m"}), run="first"))
    found = {
        line["name"]: (line["units"], line["range"], line["value"]) for line in succeeds("info in.nc --json").objects
    }
    assert found["time"][1] == ["2000-01-01T00:00:00", "2000-06-01T00:00:00"]
    assert found["lat"] == ("degrees_north", ["60.0", "-20.0"], None)
    assert (found["tas"], found["height"], found["run"]) == (
        ("K", None, None),
        ("m", None, "2.0"),
        (None, None, "first"),
    )
    assert "2000-01-01 to 2000-06-01" in succeeds("info in.nc", terminal=True).out
