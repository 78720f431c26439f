"""calc with --group-by, beside xarray."""

import numpy as np
import pytest
from cli.labels.fields import CALENDARS, assert_alike, field, result_of, saved
from cli.running import refusal, succeeds

import tensorcli

ANOMALIES = "calc 'x - c' in.nc:sst --let c=normal.nc --group-by time.month"


def climate(part="month", **options):
    """Writes in.nc and normal.nc, and returns the data, its normals and its anomalies."""
    data = saved(field(**{"time": 60, "freq": "11D", **options}))
    groups = data.sst.groupby(f"time.{part}")
    normal = saved(groups.mean(), "normal.nc")
    return data, normal, (groups - normal).drop_vars(part)


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("part", ["month", "season", "year", "dayofyear", "hour"])
def test_each_part(part, calendar):
    """xarray sorts the seasons by name, so only their coordinate can pair them."""
    _, _, want = climate(part, time=300, freq="53h", calendar=calendar)
    assert_alike(result_of(f"{ANOMALIES.replace('month', part)} --memory 20K").sst, want)


@pytest.mark.parametrize("ending", ["nc", "h5", "npy"])
@pytest.mark.parametrize("part", ["month", "season", "year"])
def test_with_what_reduce_gives(part, ending):
    _, _, want = climate(part)
    succeeds(f"reduce mean in.nc:sst --group-by time.{part} -o own.{ending}")
    got = result_of(f"calc 'x - c' in.nc:sst --let c=own.{ending} --group-by time.{part}")
    np.testing.assert_allclose(got.sst, want, atol=1e-4)


def test_a_whole_file():
    data, _, want = climate()
    succeeds("reduce mean in.nc --group-by time.month -o own.nc")
    got = result_of("calc 'x - c' in.nc --let c=own.nc --group-by time.month")
    np.testing.assert_allclose(got.sst, want, atol=1e-4)
    assert_alike(got.orog, data.orog)


@pytest.mark.parametrize("memory", ["300B", "1M"])
@pytest.mark.parametrize("small_bytes", [0, 1 << 20])
def test_any_order_of_axes_groups_and_steps(memory, small_bytes, monkeypatch):
    monkeypatch.setattr("tensorcli.formats.read.gathering.SMALL_BYTES", small_bytes)
    data, normal, want = climate()
    rng = np.random.default_rng(0)
    turned = normal.isel(month=rng.permutation(12), lat=slice(None, None, -1)).transpose("lon", "month", "lat")
    saved(turned, "normal.nc", encoding={"sst": {"zlib": True, "chunksizes": (2, 5, 5)}})
    steps = rng.permutation(60)
    saved(data.isel(time=steps).transpose("lat", "time", "lon"))
    assert_alike(result_of(f"{ANOMALIES} --memory {memory}").sst, want.isel(time=steps).transpose("lat", "time", "lon"))


def test_long_runs_get_blocks_of_their_own():
    _, _, want = climate(time=90, freq="D", lat=range(90), lon=range(120))
    assert_alike(result_of(ANOMALIES).sst, want)
    [plan] = succeeds(f"{ANOMALIES} --explain --json").objects
    assert plan["block_shape"] == [31, 90, 120]


def test_selections():
    _, normal, want = climate()
    assert_alike(result_of(f"{ANOMALIES} --slice time=::-7,lat=1").sst, want.isel(time=slice(None, None, -7), lat=1))
    assert_alike(result_of(f"{ANOMALIES} --slice time=9").sst, want.isel(time=9))
    saved(normal.sel(month=[6, 7], lat=[20, 0]), "normal.nc")
    got = result_of(f"{ANOMALIES} --sel time=2001-06:2001-07,lat=0:20")
    assert_alike(got.sst, want.sel(time=slice("2001-06", "2001-07"), lat=[20, 0]))


def test_a_single_date():
    data, _, want = climate()
    saved(data.isel(time=9))
    assert_alike(result_of(ANOMALIES).sst, want.isel(time=9))


def test_normals_that_keep_an_axis_of_dates():
    _, normal, want = climate()
    saved(normal.rename(month="time").assign_coords(time=field(time=36).time[24:]), "normal.nc")
    assert_alike(result_of(ANOMALIES).sst, want)


def test_several_operands_and_a_condition():
    data, _, anomalies = climate()
    spread = saved(data.sst.groupby("time.month").max(), "spread.nc")
    got = result_of(f"{ANOMALIES.replace('x - c', '(x - c) / s + orog')} --let s=spread.nc --where 'x > c'")
    want = ((anomalies.groupby("time.month") / spread).drop_vars("month") + data.orog).where(anomalies > 0)
    assert_alike(got.sst, want)


def test_arrays_without_names():
    data = saved(field(time=9, freq="20D"))
    months = data.time.dt.month.values
    for table in np.arange(12.0), np.arange(12.0).reshape(12, 1, 1), np.arange(6.0).reshape(6, 1, 1):
        got = tensorcli.calc("x + c", "in.nc:tas", let={"c": table}, group_by="time.month")
        np.testing.assert_array_equal(got, data.tas.values + (months - 1.0)[:, None, None])


def test_labels():
    data = saved(field())
    succeeds("reduce mean in.nc:tas --group-by 'floor(lat / 30)' --axes lon -o bands.nc")
    got = result_of("calc 'x - m' in.nc:tas --let m=bands.nc --group-by 'floor(lat / 30)'")
    bands = data.lat // 30
    for band in range(3):
        part = data.tas.isel(lat=bands == band).astype("f8")
        np.testing.assert_allclose(got.tas.isel(lat=bands == band), part - part.mean(["lat", "lon"]), atol=1e-4)
    assert got.tas.isel(lat=bands < 0).isnull().all()


def test_refusals():
    data, normal, _ = climate()
    assert "nothing to look up" in refusal(ANOMALIES.replace("month", "year").replace("x - c", "x - orog"))
    saved(normal.drop_sel(month=[2, 5]), "normal.nc")
    assert "has no month 2, 5" in refusal(ANOMALIES)
    saved(normal.isel(month=[0, *range(12)]), "normal.nc")
    assert "more than one month 1" in refusal(ANOMALIES)
    saved(normal.isel(month=range(5)).drop_vars("month"), "normal.nc")
    assert "has 5 positions and no coordinate" in refusal(ANOMALIES)
    saved(data.sst.groupby("time.season").mean().drop_vars("season"), "normal.nc")
    assert "has 4 positions and no coordinate" in refusal(ANOMALIES.replace("month", "season"))
    saved(normal.assign_coords(lat=data.lat + 1), "normal.nc")
    assert "lat differs" in refusal(ANOMALIES)
    saved(field(time=18).isel(time=slice(6, None)))
    np.save("normal.npy", normal)
    assert "both as it is and with an axis of groups" in refusal(ANOMALIES.replace("normal.nc", "normal.npy"))
