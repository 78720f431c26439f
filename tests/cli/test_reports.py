"""`info`, `--explain`, `--time` and `--bench`."""

import os

import h5py
import numpy as np
import pytest
from cli.running import succeeds, tensorcli

from tensorcli.report.timing import bench_figures


def test_info_lists_what_it_cannot_use_too() -> None:
    with h5py.File("named.h5", "a") as file:
        file["holes"], file["title"] = np.float32([1, np.nan, 3]), "text"
    grid, holes, title = succeeds("info named.h5 --stats --json").objects
    assert grid.items() >= {"shape": [2, 3, 4], "dims": ["time", "lat", "lon"], "chunks": [1, 3, 4]}.items()
    assert (grid["codec"], grid["nbytes"], grid["max"], grid["problem"]) == ("gzip", 96, 23, None)
    assert [holes[name] for name in ("mean", "std", "nan_count", "inf_count")] == [2, 1, 1, 0]
    assert "string" in title["problem"] and title["mean"] is None
    table = succeeds("info named.h5 --stats", terminal=True).out
    assert "time=2" in table and "Cannot use title" in table and "11.5" in table


def test_info_goes_on_after_a_missing_file() -> None:
    ended = tensorcli("info gone.npy a.npy named.h5 --dataset grid")
    header, *rows = (line.split("\t") for line in ended.out.splitlines())
    assert ended.status == 2 and header[:3] == ["input", "name", "shape"]
    assert [row[:3] for row in rows] == [["a.npy", "", "2,3,4"], ["named.h5", "grid/t", "2,3,4"]]


def test_explain_writes_nothing_and_connects_to_nothing() -> None:
    before = sorted(os.listdir())
    [plan] = succeeds("reduce sum named.h5 --axes time -o x.npy --threads 3 --explain --json").objects
    assert (plan["axes"], plan["threads"], plan["blocks"]) == ([0], 3, 1)
    assert plan["results"][0].items() >= {"shape": [3, 4], "dims": ["lat", "lon"], "output": "x.npy"}.items()
    assert succeeds("reduce sum a.npy --scheduler absent.json --explain --json").objects[0]["tasks"] == 1
    assert "kernel\t" in succeeds("compare a.npy b.npy --explain").out
    assert sorted(os.listdir()) == before


def test_time_goes_to_stderr() -> None:
    ended = succeeds("reduce max a.npy --time")
    assert ended.out == "23.0\n"
    assert all(word in ended.err for word in ("open", "read and decode", "compute", "write", "mapped"))


def test_bench_delivers_once() -> None:
    ended = succeeds("reduce max a.npy --bench --repeat 4 --json --threads 1")
    [line] = ended.objects
    assert line["values"] == 23 and len(line["bench"]["samples_s"]) == 4 and line["bench"]["input_bytes"] == 96
    assert all(word in ended.err for word in ("median", "memory bandwidth", "instruction set", "peak memory"))
    assert "bench" in succeeds("compare a.npy a.npy --repeat 1 --json --threads 1").objects[0]


def test_bench_repeats_before_it_replaces_the_input() -> None:
    [line] = succeeds("conv a.npy b.npy --repeat 2 -o a.npy --force --json --threads 1").objects
    assert line["bench"]["gflop_per_s"] > 0 and np.load("a.npy").shape == (2, 2, 1)


@pytest.mark.parametrize(("last", "outliers"), [(1.1, 0), (3.0, 1)])
def test_bench_figures(last: float, outliers: int) -> None:
    runs = [{"read": seconds / 2, "compute": seconds / 2} for seconds in (0.99, 1.0, 1.0, 1.01, last)]
    figures = bench_figures(runs, 10**10, 0, {"memory_gb_per_s": 40})
    assert (figures["median_s"], figures["bandwidth_share"], figures["outliers"]) == (1, 0.25, outliers)


def test_info_names_a_missing_virtual_source() -> None:
    layout = h5py.VirtualLayout((2, 3), "f4")
    layout[0] = h5py.VirtualSource("gone.h5", "x", (3,))
    with h5py.File("scan.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    [listed] = succeeds("info scan.h5 --stats --json").objects
    assert listed["shape"] == [2, 3] and listed["mean"] is None and "gone.h5" in listed["problem"]
