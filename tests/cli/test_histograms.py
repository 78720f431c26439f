"""What `histogram` shows and writes, against `numpy.histogram`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from cli.running import finish, refusal, start, succeeds

VALUES = np.random.default_rng(0).standard_normal((30, 400))
BINS = "--bins 64 --range -2:2"
COUNTS = np.array([np.histogram(row, 64, (-2, 2))[0] for row in VALUES])
EDGES = np.linspace(-2, 2, 65)


@pytest.fixture(autouse=True)
def inputs(folder: Path) -> None:
    np.save("x.npy", np.asfortranarray(VALUES))


@pytest.fixture
def stations() -> None:
    variables = {name: (("station", "step"), VALUES * sign, {"units": "K"}) for name, sign in (("u", 1), ("v", -1))}
    xr.Dataset(variables, {"station": [f"[b]s{number}" for number in range(30)]}).to_netcdf("in.nc")


def screen(line: str) -> list[str]:
    lines = succeeds(f"histogram {line}", terminal=True).out.splitlines()
    assert max(map(len, lines)) <= 80
    return lines


def test_bars_merge_bins_to_fit_the_screen() -> None:
    lines = screen(f"x.npy {BINS}")
    assert len(lines) < 24
    assert "Each bar merges 4 bins." in lines
    starts, stops, counts, bars = zip(*map(str.split, lines[2:18]), strict=True)
    want = COUNTS.sum(0).reshape(16, 4).sum(1)
    assert [*map(float, starts), float(stops[-1])] == EDGES[::4].tolist()
    assert [int(count.replace(",", "")) for count in counts] == want.tolist()
    widths = np.array(list(map(len, bars)))
    assert np.abs(widths - want / want.max() * widths.max()).max() <= 1


def test_a_rare_value_has_a_bar_and_a_logarithm_lengthens_it() -> None:
    np.save("x.npy", np.append(np.zeros(100_000), 1e12))
    for option, lengths in ("", [1]), ("--log", [3, 4]):
        empty, rare = map(str.split, screen(f"x.npy --bins 3 {option}")[3:5])
        assert (empty[2:], rare[2]) == (["0"], "1")
        assert len(rare[3]) in lengths
    assert "ignoring --log" in succeeds("histogram x.npy --log").err


@pytest.mark.parametrize("limits", ["1e9:1000000001", "1e-30:2e-30", "-1e300:1e300", "0:0.001"])
def test_edges_can_be_told_apart(limits: str) -> None:
    starts = [float(line.split()[0]) for line in screen(f"x.npy --bins 13 --range {limits}")[2:15]]
    want = np.linspace(*map(float, limits.split(":")), 14)
    assert np.abs(starts - want[:-1]).max() <= (want[1] - want[0]) / 10


@pytest.mark.usefixtures("stations")
def test_groups_have_their_coordinates() -> None:
    _, header, first, *_ = screen(f"in.nc:u {BINS} --keep-axes station --slice 1:3")
    assert header.split() == ["from", "to", "count", "station", "[b]s1", "count", "station", "[b]s2"]
    assert list(map(int, first.split()[2::2])) == COUNTS[1:3, :4].sum(1).tolist()

    lines = screen(f"in.nc:u {BINS} --keep-axes station --memory 8K")
    assert len(lines) < 24
    totals = {line.split()[0]: int(line.split()[1]) for line in lines if line.startswith("[b]")}
    assert {"[b]s0", "[b]s29"} <= totals.keys()
    assert totals.items() <= {f"[b]s{number}": total for number, total in enumerate(COUNTS.sum(1))}.items()


def test_batches_and_empty_results_on_a_terminal() -> None:
    np.save("empty.npy", np.zeros((0, 3)))
    lines = screen("x.npy empty.npy --keep-axes 0")
    assert [line.split()[2] for line in lines if line.startswith("histogram of")] == ["x.npy:", "empty.npy:"]
    assert lines[-1] == "The result is empty."
    assert len(screen("empty.npy --bins 1")) == 3


def test_a_table_has_a_row_for_each_bin() -> None:
    succeeds(f"histogram x.npy {BINS} --keep-axes 0 --memory 8K -o h.csv")
    header, *rows = csv.reader(io.StringIO(Path("h.csv").read_text()))
    assert header == ["dim_0", "bin", "from", "to", "counts"]
    want = [[group, at, *EDGES[at : at + 2], COUNTS[group, at]] for group, at in np.ndindex(COUNTS.shape)]
    assert np.array(rows, float).tolist() == want
    piped = succeeds(f"histogram x.npy {BINS} --keep-axes 0 --labels").out
    assert piped.replace("\t", ",") == Path("h.csv").read_text()


def test_a_table_of_more_bins_than_are_written_at_once() -> None:
    succeeds("histogram x.npy --bins 70000 -o h.csv")
    counts, edges = np.histogram(VALUES, 70000)
    assert np.array_equal(np.loadtxt("h.csv", delimiter=",", skiprows=1).T[1:], [edges[:-1], edges[1:], counts])


def test_text_and_files_of_their_own() -> None:
    line = f"histogram x.npy {BINS} --keep-axes 0"
    assert [each["values"] for each in succeeds(f"{line} --json").objects] == [COUNTS.tolist(), EDGES.tolist()]
    assert [row.split("\t")[0] for row in succeeds(line).out.splitlines()] == ["counts"] * 30 + ["edges"] * 65
    succeeds(f"{line} -o {{op}}.csv")
    assert np.array_equal(np.loadtxt("counts.csv", delimiter=","), COUNTS)
    assert np.array_equal(np.loadtxt("edges.csv"), EDGES)
    assert "put {op} in the name" in refusal(f"{line} -o h.npy")


def test_a_stream_is_read_twice_for_its_range() -> None:
    ended = finish(start("histogram - --bins 9 --json"), Path("x.npy").read_bytes())
    assert [each["values"] for each in ended.objects] == [each.tolist() for each in np.histogram(VALUES, 9)]


@pytest.mark.usefixtures("stations")
def test_several_arrays() -> None:
    succeeds(f"histogram in.nc {BINS} --keep-axes station --chunks station=2 -o h.nc")
    with xr.open_dataset("h.nc") as written:
        assert (written.u_counts.dims, written.v_edges.units) == (("station", "bin"), "K")
        assert np.array_equal(written.u_counts, COUNTS)
        assert np.array_equal(written.v_counts, COUNTS[:, ::-1])
        assert np.array_equal(written.v_edges, EDGES)
    succeeds(f"histogram in.nc --dataset u,v {BINS} -o h.csv")
    assert Path("h.csv").read_text().startswith("bin,u_from,u_to,u_counts,v_from,v_to,v_counts\n")
    assert "(bin=64, bin_2=256)" in succeeds("histogram h.nc:u_counts --keep-axes bin -o again.nc").err


def test_edges_of_dates_keep_their_calendar() -> None:
    meaning = {"units": "days since 2000-01-01", "calendar": "360_day"}
    xr.Dataset({"onset": ("year", np.arange(9.0), meaning)}).to_netcdf("in.nc")
    succeeds("histogram in.nc -o h.nc")
    with xr.open_dataset("h.nc", decode_times=False) as written:
        assert written.onset_edges.attrs == meaning
