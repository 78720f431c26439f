"""--sel and --slice by name, beside xarray."""

import h5py
import numpy as np
import pytest
import xarray as xr
from cli.labels.fields import CALENDARS, assert_alike, field, load, result_of, saved, write
from cli.running import refusal, succeeds
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorcli

quick = settings(max_examples=40)
ends = st.integers(-100, 100)


@quick
@given(st.lists(st.integers(-90, 90), min_size=1, max_size=9, unique=True), st.booleans(), ends, ends)
def test_a_range_whichever_way_it_or_the_axis_runs(latitudes, falls, first, last):
    data = saved(field(time=2, lat=sorted(latitudes, reverse=falls)))
    want = data.tas.isel(lat=(data.lat >= min(first, last)) & (data.lat <= max(first, last)))
    line = f"convert in.nc:tas --sel lat={first}:{last}"
    if want.size:
        assert_alike(result_of(line).tas, want)
    else:
        assert f"{max(latitudes)} " in refusal(line)


@settings(max_examples=80)
@given(
    st.sampled_from([0, -180, 15, -165]),
    st.booleans(),
    st.integers(-360, 360),
    st.integers(30, 359),
    st.sampled_from([None, (1, 5, 12), (2, 2, 5)]),
    st.sampled_from(["100", "1M"]),
)
def test_longitudes_wrap(origin, falls, west, width, chunks, memory):
    grid = np.arange(origin, origin + 360, 30)
    encoding = {"tas": {"chunksizes": chunks, "zlib": True}} if chunks else {}
    data = saved(field(time=3, lon=grid[::-1] if falls else grid), encoding=encoding)
    numbered = data.tas.assign_coords(lon=(data.lon - west) % 360 + west)
    want = numbered.sortby("lon", ascending=not falls).where(numbered.lon <= west + width, drop=True)
    assert_alike(
        result_of(f"convert in.nc:tas --sel lon={west}:{west + width} --memory {memory}B".replace("MB", "M")).tas, want
    )


@pytest.mark.parametrize(
    ("grid", "typed", "want"),
    [
        (range(0, 360, 60), "300:60", [-60, 0, 60]),
        (range(-180, 180, 60), "120:-120", [120, 180, 240]),
        (range(0, 360, 90), "-180:180", [-180, -90, 0, 90]),
        (range(0, 361, 90), "-90:90", [-90, 0, 90]),
        (range(0, 361, 90), "0:360", [0, 90, 180, 270, 360]),
        (range(0, 50, 10), "30:10", [10, 20, 30]),
        ([160, 170, -180, -170, -160], "170:-170", [170, 180, 190]),
        ([160, 170, -180, -170, -160], "-190:-165", [-190, -180, -170]),
        (range(200, 300, 20), "-140:-100", [-140, -120, -100]),
    ],
)
def test_longitudes_as_people_type_them(grid, typed, want):
    data = saved(field(lon=list(grid)))
    got = result_of(f"convert in.nc:tas --sel lon={typed}").tas
    assert got.lon.values.tolist() == want
    assert np.array_equal(got[..., 0], data.tas.isel(lon=np.flatnonzero((data.lon - want[0]) % 360 == 0)[0]))


def test_bounds_wrap_with_their_longitudes():
    edges = [[-60, 60], [60, 180], [180, 300]]
    lon = ("lon", [0.0, 120, 240], {"units": "degrees_east", "bounds": "edges"})
    write("in.nc", {"lon": 3, "n": 2}, {"lon": lon, "edges": ("lon n", edges, {}), "v": ("lon", [1.0, 2, 3], {})})
    assert result_of("convert in.nc --sel lon=-130:10").edges.values.tolist() == [[-180, -60], [-60, 60]]
    assert succeeds("convert in.nc --sel lon=-59").out == "1.0\n"


@quick
@given(st.sampled_from(CALENDARS), st.sampled_from(["7h", "5D"]), st.data())
def test_dates_are_whole_periods(calendar, freq, data):
    source = saved(field(time=160, lat=[0], lon=[0], calendar=calendar, freq=freq))
    dates = sorted(data.draw(st.sampled_from(source.time.values.tolist())) for _ in range(2))
    first, last = (date.isoformat()[: data.draw(st.sampled_from([4, 7, 10, 13, 16, 19]))] for date in dates)
    assert_alike(result_of(f"convert in.nc:tas --sel time={first}:{last}").tas, source.tas.sel(time=slice(first, last)))
    assert_alike(result_of(f"convert in.nc:tas --sel time={last}").tas, source.tas.sel(time=slice(last, last)))


@quick
@given(st.floats(-29.9, 69.9))
def test_one_value_takes_the_cell_that_holds_it(latitude):
    data = saved(field())
    assert_alike(result_of(f"convert in.nc:tas --sel lat={latitude}").tas, data.tas.sel(lat=latitude, method="nearest"))


def test_ends_that_float32_or_binary_has_rounded():
    lat = ("x", np.float32([0.1, 0.2, 0.3]), {})
    time = ("t", np.float32([1 - 2**-24, 1.5, 2 - 2**-23]), {"units": "days since 2000-01-01"})
    write("in.nc", {"x": 3, "t": 3}, {"x": lat, "t": time, "v": ("x t", np.arange(9.0).reshape(3, 3), {})})
    assert succeeds("convert in.nc --sel x=0.2:0.3,t=2000-01-02").out == "3.0\t4.0\n6.0\t7.0\n"


def test_nanoseconds_stay_exact():
    midnight = 946_684_800 * 10**9
    time = ("t", np.int64([midnight - 1, midnight]), {"units": "nanoseconds since 1970-01-01"})
    write("in.nc", {"t": 2}, {"t": time, "v": ("t", [1.0, 2.0], {})})
    assert succeeds("convert in.nc --sel t=1999").out == "1.0\n"


def test_a_range_may_end_on_a_day_that_the_calendar_lacks():
    saved(field(time=40, calendar="360_day", freq="D"))
    assert result_of("convert in.nc:tas --sel time=2000-01-01:2000-01-31").sizes["time"] == 30
    assert "360_day calendar has no 2000-01-31" in refusal("convert in.nc:tas --sel time=2000-01-31")


def test_text_and_dates_beside_a_counter():
    write(
        "in.nc",
        {"step": 2, "station": 2, "letters": 4},
        {
            "step": ("step", [0, 0], {}),
            "when": ("step", [0.5, 31.5], {"units": "days since 2000-01-01"}),
            "town": ("station letters", np.array([b"Oslo", b"Rom"]).view("S1").reshape(2, 4), {}),
            "v": ("step station", [[1.0, 2], [3, 4]], {"coordinates": "when town"}),
        },
    )
    assert succeeds("convert in.nc --sel step=2000-02 town=Rom").out == "4.0\n"
    assert succeeds("convert in.nc --sel station=Oslo").out == "1.0\n3.0\n"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--sel latt=0", "Did you mean 'lat'"),
        ("--sel lat=71", "outside the grid. Its lat is 60 to -20 degrees_north"),
        ("--sel lat=1:2", "no cell lies there"),
        ("--sel lat=north", "write a number"),
        ("--sel lat=30,5", "write a number"),
        ("--sel time=1990", "2000-01-01 to 2000-06-01"),
        ("--sel time=2000-13", "has no 2000-13"),
        ("--sel time=june", "write dates as in"),
        ("--sel lat", "NAME=VALUE"),
        ("--sel lat=0 --sel lat=20", "lat twice"),
        ("--slice tim=0", "Did you mean 'time'"),
        ("--slice time=9", "outside axis 0"),
        ("--slice time=2000:2001", "takes nothing"),
    ],
)
def test_refusals(typed, message):
    saved(field())
    assert message in refusal(f"convert in.nc:tas {typed}")


def test_coordinates_that_cannot_mark_out_a_box():
    saved(field(lat=[0, 20, 10]).assign_coords(depth=(("lat", "lon"), np.ones((3, 6)))))
    assert "not sorted" in refusal("convert in.nc:tas --sel lat=0:10")
    assert result_of("convert in.nc:tas --sel lat=20").lat == 20
    assert "--slice lat=0:10,lon=0:10" in refusal("convert in.nc:tas --sel depth=1")
    assert "has no coordinate" in refusal("convert named.h5 --sel time=0")
    assert "It has none" in refusal("convert a.npy --sel time=0")


def test_an_unreadable_coordinate_fails_only_what_needs_it():
    with h5py.File("in.h5", "w") as file:
        file["v"] = [1.0, 2.0]
        scale = file.create_dataset("x", (2,), "f8", external=[("elsewhere", 0, 16)])
        scale.make_scale()
        file["v"].dims[0].attach_scale(scale)
    assert "2.0" in succeeds("convert in.h5", terminal=True).out
    assert "raw bytes of another file" in refusal("convert in.h5 --sel x=0")
    assert "raw bytes of another file" in refusal("convert in.h5 -o out.nc")


@quick
@given(st.slices(6), st.integers(-5, 4))
def test_slices_by_name(span, row):
    data = saved(field())
    want = data.tas.isel(time=span, lat=row)
    if want.size:
        typed = ":".join("" if end is None else str(end) for end in (span.start, span.stop, span.step))
        assert_alike(result_of(f"convert in.nc:tas --slice lat={row},time={typed}").tas, want)


def test_slice_counts_within_the_selection_on_the_axes_of_the_file():
    data = saved(field())
    want = data.tas.sel(lat=20, time=slice("2000-03", None))[0, 1::2]
    assert_alike(result_of("convert in.nc:tas --sel lat=20,time=2000-03: --slice '0, :, 1::2'").tas, want)


def test_an_input_that_broadcasts_follows_the_selection():
    data = saved(field())
    np.save("pattern.npy", data.orog.values)
    box = data.sel(lat=20, lon=[300, 0, 60]).astype("f8")
    want = xr.dot(box.tas, box.orog, dim="lon") / np.sqrt((box.tas**2).sum("lon") * (box.orog**2).sum())
    assert_alike(result_of("cosine in.nc:tas pattern.npy --axis lon --sel lat=20,lon=-60:60").tas, want)


def test_compare_selects_each_side_by_its_own_coordinates():
    data = saved(field())
    saved(data.isel(time=slice(2, None)), "late.nc")
    succeeds("compare in.nc:tas,orog late.nc:tas,orog --sel time=2000-04")
    assert "no array on either side" in refusal("compare in.nc late.nc --sel tim=2000-04")


def test_python_takes_dictionaries():
    data = saved(field())
    want = data.tas.sel(lat=slice(40, 0), time="2000-02")[..., ::2]
    for sel in {"lat": (0, 40), "time": "2000-02"}, {"lat": slice(40, 0), "time": np.datetime64("2000-02")}:
        assert np.array_equal(tensorcli.convert("in.nc:tas", sel=sel, slice={"lon": slice(None, None, 2)}), want)
    assert load("in.nc").tas.shape == tensorcli.convert("in.nc:tas", sel="lat=:").shape
