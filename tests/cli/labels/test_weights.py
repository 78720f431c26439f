"""`--weights`, against xarray's weighted statistics and the geometry of the sphere."""

import numpy as np
import pytest
import xarray as xr
from cli.labels.fields import assert_alike, field, result_of, saved, write
from cli.running import refusal, succeeds

SPHERE = 4 * np.pi * 6_371_000**2
LATITUDES = (75, 45, 15, -15, -45, -75)
NORTH = {"units": "degrees_north"}
EAST = {"units": "degrees_east"}


def cosines(data):
    """On an even grid, they are in proportion to the areas."""
    return np.cos(np.radians(data.lat))


def number(line):
    return float(succeeds(line).out)


@pytest.mark.parametrize("op", ["mean", "var", "std"])
@pytest.mark.parametrize("weights", ["area", "'cos(radians(lat))'"])
def test_statistics_by_area(op, weights):
    data = saved(field(lat=LATITUDES))
    got = result_of(f"reduce {op} in.nc --axes lat,lon --weights {weights}")
    for name, variable in data.astype("f8").data_vars.items():
        assert_alike(got[name], getattr(variable.weighted(cosines(data)), op)(("lat", "lon")), rtol=2e-5)


def test_the_cells_of_a_globe_add_up_to_its_area():
    saved(field(lat=LATITUDES))
    assert number("reduce sum in.nc:orog --expr 1 --weights area") == pytest.approx(SPHERE)
    assert result_of("reduce sum in.nc:orog --weights area").orog.units == "m m2"


def test_selected_cells_keep_their_areas():
    saved(field(lat=LATITUDES))
    got = number("reduce sum in.nc:orog --expr 1 --weights area --sel lat=0:90 --slice lon=::2")
    assert got == pytest.approx(SPHERE / 4)


def test_bounds_come_before_halfway_places():
    variables = {
        "lat": ("lat", [-30.0, 60.0], NORTH | {"bounds": "edges"}),
        "edges": ("lat two", [[-90.0, 30], [30, 90]], {}),
        "v": ("lat", [0.0, 1.0], {}),
    }
    write("in.nc", {"lat": 2, "two": 2}, variables)
    assert number("reduce mean in.nc:v --weights area") == pytest.approx(0.25)


def test_cell_measures_come_first():
    variables = {
        "lat": ("lat", [-30.0, 30.0], NORTH),
        "size": ("lat", [1.0, 9.0], {"units": "m2"}),
        "v": ("lat", [0.0, 1.0], {"cell_measures": "area: size"}),
    }
    write("in.nc", {"lat": 2}, variables)
    assert number("reduce mean in.nc:v --weights area") == pytest.approx(0.9)


def test_a_curvilinear_grid_is_measured_by_its_corners():
    variables = {
        "lat": ("j i", [[30.0]], NORTH | {"bounds": "lat_corners"}),
        "lon": ("j i", [[45.0]], EAST | {"bounds": "lon_corners"}),
        "lat_corners": ("j i corner", [[[0.0, 0, 90, 90]]], {}),
        "lon_corners": ("j i corner", [[[0.0, 90, 90, 0]]], {}),
        "v": ("j i", [[1.0]], {"coordinates": "lat lon"}),
    }
    write("in.nc", {"j": 1, "i": 1, "corner": 4}, variables)
    assert number("reduce sum in.nc:v --weights area") == pytest.approx(SPHERE / 8)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_months_count_by_their_lengths(calendar):
    data = saved(field(calendar=calendar))
    got = result_of("reduce mean in.nc --axes time --weights time")
    assert_alike(got.sst, data.sst.astype("f8").weighted(data.time.dt.days_in_month).mean("time"), rtol=2e-7)
    assert_alike(got.orog, data.orog)


def test_bounds_give_uneven_steps_their_lengths():
    time = ("time", [0.5, 2.5, 4.5], {"units": "days since 2000-01-01"})
    values = ("time", [1.0, 10.0, 100.0], {})
    edges = ("time two", [[0.0, 1], [1, 4], [4, 5]], {})
    write("in.nc", {"time": 3, "two": 2}, {"time": (*time[:2], time[2] | {"bounds": "e"}), "e": edges, "v": values})
    assert number("reduce sum in.nc:v --weights time") == 131 * 86_400

    write("bare.nc", {"time": 3}, {"time": ("time", [0.0, 1.0, 5.0], time[2]), "v": values})
    assert "neither monthly nor evenly spaced" in refusal("reduce sum bare.nc:v --weights time")


def test_a_fixed_map_in_a_whole_file_takes_the_area_alone():
    data = saved(field(lat=LATITUDES))
    got = result_of("reduce mean in.nc --weights area,time")
    assert_alike(got.sst, data.sst.astype("f8").weighted(cosines(data) * data.time.dt.days_in_month).mean())
    assert_alike(got.orog, data.orog.astype("f8").weighted(cosines(data)).mean())


def test_weights_follow_a_join_and_a_mask():
    data = field(lat=LATITUDES)
    saved(data.isel(time=slice(2)), "early.nc")
    saved(data.isel(time=slice(2, None)), "late.nc")
    got = number("reduce mean late.nc:tas early.nc:tas --concat time --weights area,time --where 'orog > 100'")
    want = data.tas.where(data.orog > 100).weighted(cosines(data) * data.time.dt.days_in_month).mean()
    assert got == pytest.approx(want.item(), rel=2e-7)


def test_a_missing_weight_takes_its_cell_with_it():
    data = saved(field())
    weights = xr.where(data.orog > 100, data.orog, np.nan).rename("w")
    saved(weights, "w.nc")
    got = result_of("reduce mean in.nc:tas --axes lat,lon --weights w.nc")
    assert_alike(got.tas, data.tas.astype("f8").weighted(weights.fillna(0)).mean(("lat", "lon")))


def test_the_hint_for_a_line_of_weights_works():
    np.save("w.npy", [1.0, 3.0])
    assert "--let w=FILE --weights 'w[:, None, None]'" in refusal("reduce mean a.npy --axes 0 --weights w.npy")
    succeeds("reduce mean a.npy --axes 0 --let w=w.npy --weights 'w[:, None, None]' -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), np.average(np.load("a.npy"), 0, [1, 3]))


def test_only_a_plain_mean_over_latitudes_gets_a_note():
    saved(field())
    assert "add --weights area" in succeeds("reduce mean in.nc:tas").err
    assert not succeeds("reduce mean in.nc:tas --axes time").err
    assert not succeeds("reduce mean in.nc:tas --weights area").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max a.npy --weights b.npy", "is for sum, mean, var and std"),
        ("std a.npy --weights b.npy --ddof 1", "leave out --ddof or --weights"),
        ("std a.npy --weights=-x", "one is negative"),
        ("mean a.npy --weights area", "needs latitudes or cell_measures"),
        ("mean a.npy --weights time", "needs an axis of dates"),
        ("mean a.npy --weights areas", "give just area, time or area,time"),
    ],
)
def test_mistakes_are_explained(line, message):
    assert message in refusal(f"reduce {line}")
