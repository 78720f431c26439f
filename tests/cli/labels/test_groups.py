"""reduce with --group-by and --resample on labelled files, beside xarray."""

import io
import re
import shutil
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import oracles
import pytest
import xarray as xr
from cli.labels.fields import CALENDARS, assert_alike, contents, field, load, result_of, saved, write
from cli.running import finish, refusal, start, succeeds

import tensorcli
from tensorcli.formats.conventions.times import time_base
from tensorcli.formats.read.hdf5.chunked import ChunkedSource

SEASONS = ["DJF", "MAM", "JJA", "SON"]
RULES = {"hour": "h", "day": "D", "month": "MS", "season": "QS-DEC", "year": "YS"}
DAYS = {"units": "days since 2000-01-01"}


def series(times, attributes=DAYS, bounds=None, path="in.nc", **own):
    """`v` counts the steps from 0."""
    variables = {"time": ("time", times, attributes), "v": ("time", np.arange(len(times), dtype="f8"), own)}
    if bounds is not None:
        variables["time"] = "time", times, attributes | {"bounds": "edges"}
        variables["edges"] = "time two", bounds, {}
    write(path, {"time": len(times), "two": 2}, variables)


def means(**options):
    return tensorcli.reduce("in.nc:v", "mean", **options).tolist()


@pytest.mark.parametrize("calendar", [*CALENDARS, "proleptic_gregorian"])
def test_each_part_of_the_dates(calendar):
    data = saved(field(time=400, freq="53h", calendar=calendar))
    for part in "month", "season", "year", "dayofyear", "hour":
        want = data.sst.astype("f8").groupby(f"time.{part}").mean()
        got = result_of(f"reduce mean in.nc:sst --group-by time.{part} --memory 20K")
        assert_alike(got.sst, want.sel(season=SEASONS) if part == "season" else want)
        assert set(got.variables) == {"sst", part, "lat", "lon"}
        assert got.sst.cell_methods == "time: mean"
        assert got.encoding["unlimited_dims"] == {part}


@pytest.mark.parametrize("calendar", [*CALENDARS, "proleptic_gregorian"])
def test_each_period(calendar):
    for period, rule in RULES.items():
        data = saved(field(time=120, freq={"hour": "25min", "day": "5h"}.get(period, "199h"), calendar=calendar))
        want = data.sst.astype("f8").resample(time=rule).mean()
        got = result_of(f"reduce mean in.nc:sst --resample time={period}")
        assert_alike(got.sst.drop_vars("time"), want.drop_vars("time"))
        starts, ends = got.time_bnds.values.T
        assert starts.tolist() == want.time.values.tolist()
        assert starts[1:].tolist() == ends[:-1].tolist()
        assert got.time.values.tolist() == (starts + (ends - starts) / 2).tolist()


@pytest.mark.parametrize("op", [*oracles.OPS, "median", "p12.5"])
def test_every_op_gives_what_it_does_on_the_group_alone(op):
    data = field(time=30, freq="20D") / 280
    saved(data)
    got = tensorcli.reduce("in.nc:sst", op, "lon", group_by="time.month", memory=2000)
    for month in range(1, 13):
        is_in = (data.time.dt.month == month).values[:, None, None]
        want = tensorcli.reduce("in.nc:sst", op, "time,lon", where=is_in)
        np.testing.assert_allclose(got[month - 1].astype("f8"), want.astype("f8"), rtol=1e-6)


@pytest.mark.parametrize("order", [slice(None, None, -1), np.random.default_rng(0).permutation(50)])
def test_falling_and_unsorted_times(order):
    data = field(time=50, freq="9D")
    saved(data.isel(time=order))
    want = data.tas.resample(time="MS").max()
    np.testing.assert_array_equal(tensorcli.reduce("in.nc:tas", "max", resample={"time": "month"}, memory=900), want)


def test_a_period_with_no_step_is_missing():
    times = ("time", [0, 1, 70], DAYS)
    write("in.h5", {"time": 3}, {"time": times, "v": ("time", np.array([1, 2, 4], "i2"), {})})
    got = result_of("reduce sum,max,any,count,argmax,median in.h5:v --raw --resample time=month")
    np.testing.assert_array_equal(
        [got[f"v_{op}"] for op in ("sum", "max", "any", "count", "argmax", "median")],
        [[3, np.nan, 4], [2, np.nan, 4], [1, np.nan, 1], [2, 0, 1], [1, np.nan, 2], [1.5, np.nan, 4]],
    )
    assert "int32 cannot show" in refusal("reduce sum in.h5:v --resample time=month --dtype int32")
    assert tensorcli.reduce("in.h5:v", "sum", raw=True, resample="time=year").dtype == "i8"
    assert tensorcli.reduce("in.h5:v", "sum", raw=True, group_by="time.month").tolist() == [3, 4]


def test_a_step_stamped_at_the_end_of_its_bounds_belongs_to_the_time_before():
    edges = np.array([[0.0, 31], [31, 60], [60, 91]])
    for stamps in edges[:, 0], edges.mean(axis=1), edges[:, 1]:
        series(stamps, bounds=edges)
        assert result_of("reduce mean in.nc:v --group-by time.month").month.values.tolist() == [1, 2, 3]
    series(edges[:, 1], bounds=edges, cell_methods="time: point")
    assert result_of("reduce mean in.nc:v --group-by time.month").month.values.tolist() == [2, 3, 4]
    # As in a climatology of CDO's, which has the dates of the last year and bounds over all years.
    series(edges[:, 1], bounds=edges - [1065, 0])
    assert result_of("reduce mean in.nc:v --group-by time.month").month.values.tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("times", "units"),
    [
        ((40_000 + np.arange(48) / 24).astype("f4"), "days since 1900-01-01"),
        (np.round(np.arange(48) / 24, 7), "days since 2000-01-01"),
        ((1_700_006_400 + np.arange(48) * 3600).astype("f4"), "seconds since 1970-01-01"),
        ((1_700_006_400 + np.arange(48) * 3600) * 10**9, "nanoseconds since 1970-01-01"),
    ],
)
def test_rounded_times_keep_their_hours(times, units):
    series(times, {"units": units})
    assert means(group_by="time.hour") == list(range(12, 36))
    assert means(resample="time=day") == [11.5, 35.5]


def test_the_first_year_of_atomic_time():
    attributes = {"units": "days since 1958-01-01", "calendar": "tai"}
    if time_base(*attributes.values()) is None:
        pytest.skip("this cftime has no TAI")
    series([0, 30, 31], attributes)
    assert means(resample="time=month") == [0.5, 2]


def test_a_million_steps():
    series(np.arange(10**6), {"units": "hours since 1900-01-01", "calendar": "360_day"})
    assert means(resample="time=month")[:2] == [359.5, 1079.5]


def test_dates_beside_a_counter():
    dates = "counter", [10.0, 20, 40], DAYS | {"standard_name": "time"}
    values = "counter", [1.0, 2, 4], {"coordinates": "centered", "cell_methods": "time: mean"}
    write("in.nc", {"counter": None}, {"counter": ("counter", [0.0] * 3, {}), "centered": dates, "v": values})
    for name in "counter", "centered":
        assert means(group_by=f"{name}.month") == [1.5, 4]
        got = result_of(f"reduce max in.nc --resample {name}=month")
        assert set(got.variables) == {"v", "centered", "centered_bnds"}
        assert got.v.cell_methods == "centered: maximum (after mean)"
        assert got.encoding["unlimited_dims"] == {"centered"}
    assert "Its dates are centered" in refusal("reduce mean in.nc:v --group-by day.month")


def test_joined_and_selected():
    data = field(time=40, freq="20D")
    saved(data.isel(time=slice(25)), "b.nc")
    saved(data.isel(time=slice(25, None)), "a.nc")
    got = result_of(
        "reduce mean a.nc b.nc --concat time --sel time=2000-03:2001-04 --slice lat=1:3 --resample time=season"
    )
    want = data.tas.sel(time=slice("2000-03", "2001-04")).isel(lat=[1, 2]).resample(time="QS-DEC").mean()
    assert_alike(got.tas.drop_vars("time"), want.drop_vars("time"))


def test_each_file_of_a_batch_has_its_own_groups():
    series([0, 1, 40], path="a.nc")
    series([0, 40, 41], path="b.nc")
    succeeds("reduce sum a.nc:v b.nc:v --group-by time.month -o {stem}_sums.npy")
    assert [np.load(f"{name}_sums.npy").tolist() for name in "ab"] == [[1, 2], [0, 3]]


def test_weights_and_other_axes():
    data = saved(field(time=24))
    weights = data.time.dt.days_in_month * np.cos(np.radians(data.lat))
    want = data.sst.groupby("time.year").map(lambda year: year.weighted(weights.sel(time=year.time)).mean())
    for axes in "--axes lat,lon", "--keep-axes time", "--axes time,lat,lon":
        got = result_of(f"reduce mean in.nc:sst --group-by time.year --weights area,time {axes}")
        assert_alike(got.sst, want)
    got = result_of("reduce mean in.nc:sst --resample time=year --axes lon --keepdims")
    assert dict(got.sst.sizes) == {"time": 2, "lat": 5, "lon": 1}


def test_min_valid_is_a_share_of_each_group():
    series([0, 1, 2, 3, 40, 41])
    np.testing.assert_array_equal(means(resample="time=month", where="x > 2", min_valid=0.5), [np.nan, 4.5])


def test_a_whole_file():
    data = field(time=24).assign(co2=("time", np.arange(24.0))).assign_coords(step=("time", np.arange(24)))
    saved(data)
    got = result_of("reduce mean,p99.9 in.nc --group-by time.season")
    results = {f"{name}_{op}" for name in ("tas", "sst", "co2") for op in ("mean", "p99_9")}
    assert set(got.variables) == {*results, "orog", "season", "lat", "lon"}
    assert (got.tas_p99_9.units, got.tas_p99_9.long_name) == ("K", "p99.9 of air")
    assert_alike(got.orog, data.orog)
    got = result_of("reduce median in.nc --resample time=year --axes lon")
    assert (got.tas.dims, got.co2.dims, got.orog.dims) == (("time", "lat"), ("time",), ("lat",))
    assert got.tas.cell_methods == "time: lon: median"
    got = result_of("reduce max in.nc --group-by 'floor(lat / 30)'")
    assert (got.tas.dims, got.co2.dims, got.orog.dims) == (("time", "label", "lon"), ("time",), ("label", "lon"))
    assert "Did you mean 'time'" in refusal("reduce mean in.nc --group-by tme.month -o out.nc")


def test_seasons_survive_a_copy_and_can_be_selected():
    saved(field(time=24))
    normal = result_of("reduce mean in.nc --group-by time.season", "normal.nc")
    # CDO cannot open a file whose axis has strings.
    assert contents("normal.nc")["season"][2] == "|S1"
    succeeds("convert normal.nc -o copy.nc")
    assert contents("copy.nc") == contents("normal.nc")
    assert_alike(result_of("convert normal.nc:tas --sel season=JJA").tas, normal.tas.sel(season="JJA"))
    succeeds("convert normal.nc -o copy.h5")
    assert succeeds("convert copy.h5:tas --slice :,0,0 --labels").out.split()[::2] == ["season", *SEASONS]


def test_labels_by_name_with_missing_ones():
    data = saved(field())
    regions = xr.DataArray(np.arange(30).reshape(6, 5) % 4 - 1, {"lon": data.lon, "lat": data.lat}, name="region")
    regions.isel(lat=slice(None, None, -1)).to_netcdf("regions.nc", encoding={"region": {"_FillValue": 2}})
    got = result_of("reduce mean in.nc:tas --group-by regions.nc --sel lon=60:240")
    part = data.tas.sel(lon=slice(60, 240))
    want = xr.concat([part.where(regions == label).mean(["lat", "lon"]) for label in (0, 1)], "label")
    assert_alike(got.tas, want.T.assign_coords(label=[0, 1]))
    assert set(got.variables) == {"tas", "time", "label"}
    assert got.tas.cell_methods == "latitude: longitude: mean"
    assert "input" in refusal("reduce mean in.nc:tas --group-by regions.nc -o regions.nc")


def test_tables_and_plans():
    series([0, 1, 100])
    assert succeeds("reduce sum,count in.nc:v --group-by time.season --labels").out.split("\n")[:3] == [
        "season\tsum\tcount",
        "DJF\t1.0\t2",
        "MAM\t2.0\t1",
    ]
    succeeds("reduce sum in.nc:v --resample time=year --labels -o out.csv")
    assert Path("out.csv").read_text() == "time,sum\n2000-07-02T00:00:00,3.0\n"
    assert "MAM" in succeeds("reduce sum in.nc:v --group-by time.season", terminal=True).out
    [plan] = succeeds("reduce sum in.nc:v --group-by time.month --explain --json").objects
    assert plan["results"][0]["dims"] == ["month"]


@pytest.mark.parametrize("words", ["a.npy --group-by -", "- --group-by 'x > 11'"])
def test_streams(words):
    stream = io.BytesIO()
    np.save(stream, np.load("a.npy") if words.startswith("-") else np.load("a.npy") > 11)
    ended = finish(start(f"reduce sum {words} --memory 100B"), stream.getvalue())
    assert (ended.out.split(), ended.err) == (["66.0", "210.0"], "")


def test_labels_in_a_npy_file_need_no_numpy():
    np.save("rings.npy", np.arange(12).reshape(3, 4) // 5)
    setup = "import atexit, sys; atexit.register(lambda: print('numpy' in sys.modules, file=sys.stderr))"
    assert finish(start("reduce mean a.npy --group-by rings.npy -o out.npy -q", setup=setup)).err == "False\n"


@pytest.mark.parametrize("chunks", [(1, 20, 24), (120, 2, 3), (25, 10, 8)])
@pytest.mark.parametrize(
    "line",
    [
        "reduce mean in.nc:tas --group-by time.month",
        "reduce std in.nc:tas --resample time=month",
        "reduce mean in.nc:tas --group-by 'floor(abs(lat) / 3)'",
        "calc 'x - c' in.nc:tas --let c=normal.nc --group-by time.month",
    ],
)
def test_each_chunk_is_decoded_once(line, chunks, monkeypatch):
    data = field(time=120, freq="6D", lat=range(20), lon=range(24))
    saved(data, encoding={"tas": {"chunksizes": chunks, "zlib": True}})
    saved(data.tas.groupby("time.month").mean(), "normal.nc")
    want = result_of(line).tas
    decoded = []
    decode = ChunkedSource._decode

    def recording(self, places, *rest):
        decoded.extend(offset for _, offset, _, _ in places)
        return decode(self, places, *rest)

    monkeypatch.setattr(ChunkedSource, "_decode", recording)
    chunk_count = np.prod(np.ceil(np.divide(data.tas.shape, chunks)))
    # The smaller budget cannot hold every group of a chunk's cells, so its tiles may share chunks.
    for memory, most in ("600K", chunk_count), ("200K", 2 * chunk_count):
        decoded.clear()
        np.testing.assert_allclose(result_of(f"{line} --memory {memory}").tas, want, rtol=1e-6)
        assert chunk_count == len(set(decoded)) <= len(decoded) <= most


@pytest.mark.parametrize(
    "words",
    ["--group-by time.dt.month", "--group-by ' time.Months'", "--resample time=monthly", "--resample 'time = Month'"],
)
def test_other_spellings(words):
    series([0, 1, 40])
    assert succeeds(f"reduce sum in.nc:v {words}").out.split() == ["1.0", "2.0"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--group-by time.mnth", "Did you mean 'month'"),
        ("--group-by time.day", "--resample time=day"),
        ("--group-by time=month", "--resample time=month"),
        ("--group-by month", "time.month"),
        ("--group-by time", "time holds dates"),
        ("--group-by 0", "an array of labels"),
        ("--group-by rings.npy", "no such file"),
        ("--group-by 'lat / 7'", "must be integers"),
        ("--group-by lat.month", "the units 'degrees_north'"),
        ("--group-by time.month --slice time=0", "a single date"),
        ("--group-by time.month --resample time=year", "not both"),
        ("--resample time=mnth", "Did you mean 'month'"),
        ("--resample month", "time=month"),
        ("--resample time=day,lat=day", "one axis"),
    ],
)
def test_bad_keys(words, message):
    saved(field())
    assert message in refusal(f"reduce mean in.nc:tas {words}")


@pytest.mark.parametrize(
    ("times", "attributes", "message"),
    [
        ([0, 1], {}, "has no units"),
        ([0, 1], {"units": "months since 2000-01-01"}, "the units 'months since 2000-01-01'"),
        ([0, 1], DAYS | {"calendar": "none"}, "the calendar 'none'"),
        ([0, np.nan], DAYS, "missing at position 1"),
        ([0, 9.969209968386869e36], DAYS, "missing at position 1"),
        ([-999, 1], DAYS | {"_FillValue": -999}, "missing at position 0"),
        ([0, 50_000], DAYS, "the limit is 1,000,000"),
        ([], DAYS, "is empty"),
    ],
)
def test_bad_times(times, attributes, message):
    series(times, attributes)
    assert message in refusal("reduce mean in.nc:v --resample time=hour")


def test_the_manual_s_examples():
    root = Path(__file__).parents[3]
    shutil.copy(root / "sample_data/climate.nc", ".")
    lines = re.findall(r"^tensorcli (.*)", (root / "docs/coordinates.md").read_text(), re.MULTILINE)
    assert lines
    for line in lines:
        succeeds(line)


def test_quantiles_as_typed():
    assert "commas between ops" in refusal("reduce median p99.9 a.npy")
    assert "--weights is for" in refusal("reduce p95 a.npy --weights b.npy")
    succeeds("reduce median,p99.9 a.npy --axes 0 -o out.nc")
    assert set(load("out.nc").variables) == {"median", "p99_9"}


@pytest.mark.parametrize("chunks", [(1, 40, 50), (30, 20, 10), (7, 20, 25)])
def test_each_chunk_is_decoded_once_for_medians_across_chunks(chunks):
    values = np.random.default_rng(0).integers(0, 999, (30, 40, 50), "u2")
    with h5py.File("x.h5", "w") as file:
        count = file.create_dataset("x", data=values, chunks=chunks, compression="gzip").id.get_num_chunks()
    with mock.patch.object(ChunkedSource, "_decode", autospec=True, side_effect=ChunkedSource._decode) as decode:
        succeeds("reduce median x.h5 --axes 0 --memory 16K -o m.npy")
    np.testing.assert_array_equal(np.load("m.npy"), np.median(values, 0))
    assert decode.call_count == count


def test_cells_that_an_expression_of_labels_leaves_out_are_noted():
    assert "leaves out" in succeeds("reduce sum a.npy --group-by 'floor(x / 5) - 1'").err
    assert not succeeds("reduce sum a.npy --group-by 'floor(x / 5)'").err
