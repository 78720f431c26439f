"""Joins that order, align and check by coordinates."""

import numpy as np
import pytest
from cli.labels.fields import CALENDARS, assert_alike, field, load, result_of, saved, write
from cli.running import finish, refusal, start, succeeds
from hypothesis import given, settings
from hypothesis import strategies as st

BASES = ["days since 2000-01-01", "hours since 1999-12-01 06:00", "seconds since 1970-01-01"]


@settings(max_examples=40)
@given(st.sampled_from(CALENDARS), st.sets(st.integers(1, 8), min_size=1, max_size=3), st.data())
def test_pieces_in_any_order_base_and_direction(calendar, cuts, data):
    whole = field(time=9, calendar=calendar, freq="36h")
    edges = [0, *sorted(cuts), 9]
    names = []
    for number, span in enumerate(map(slice, edges, edges[1:], strict=False)):
        piece = whole.isel(time=span)
        if number and data.draw(st.booleans()):
            piece = piece.isel(lat=slice(None, None, -1))
        encoding = {"time": {"units": data.draw(st.sampled_from(BASES)), "dtype": "f8"}}
        saved(piece, f"p{number}.nc", encoding=encoding)
        names.append(f"p{number}.nc")
    got = result_of(f"convert {' '.join(data.draw(st.permutations(names)))} --concat time")
    for name in whole.data_vars:
        assert_alike(got[name].sortby("lat", ascending=False), whole[name])
    assert got.time.encoding["units"] == load("p0.nc").time.encoding["units"]


def test_bands_of_a_falling_axis():
    whole = field()
    saved(whole.isel(lat=slice(3, None)), "south.nc")
    saved(whole.isel(lat=slice(2, None, -1)), "north.nc")
    assert_alike(result_of("convert south.nc north.nc --dataset tas --concat lat").tas, whole.tas)


def test_bounds_and_whole_numbers_move_to_the_first_base():
    for name, day in ("a", "03"), ("b", "01"):
        time = ("time", np.int32([0, 1]), {"units": f"days since 2000-01-{day}", "bounds": "edges"})
        edges = ("time n", np.int32([[0, 1], [1, 2]]), {})
        write(f"{name}.nc", {"time": None, "n": 2}, {"time": time, "edges": edges, "v": ("time", [1.0, 2], {})})
    got = result_of("convert a.nc b.nc --concat time", decode_times=False)
    assert (got.time.dtype.kind, got.edges.values.tolist()) == ("i", [[0, 1], [1, 2], [2, 3], [3, 4]])


def test_a_counter_that_restarts_gives_way_to_the_dates_beside_it():
    for number in 1, 10, 2:
        dates = ("step", [float(number)], {"units": "days since 2000-01-01"})
        variables = {"step": ("step", [0.0], {}), "when": dates, "v": ("step", [number], {"coordinates": "when"})}
        write(f"m_{number}.nc", {"step": 1}, variables)
    assert succeeds("convert m_1.nc m_10.nc m_2.nc --concat step").out.split() == ["1.0", "2.0", "10.0"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.assign_coords(lat=data.lat.copy(data=data.lat + 0.5)), "their lat differs: 60 to -20"),
        (lambda data: data.assign(tas=data.tas.assign_attrs(units="degC")), "units 'K' and 'degC'"),
        (lambda data: data.assign_coords(lon=data.lon.assign_attrs(units="km")), "'degrees_east' and 'km'"),
        (lambda data: field(time=12, calendar="noleap").isel(time=slice(6, None)), "calendars"),
        (lambda data: field(time=11).isel(time=slice(5, None)), "overlap in time: 2000-01-01 to 2000-06-01"),
        (lambda data: data.assign_coords(height=10.0), "their height differs"),
    ],
)
def test_parts_that_do_not_belong_together(change, message):
    whole = field(time=12).assign_coords(height=2.0)
    saved(whole.isel(time=slice(6)), "a.nc")
    saved(change(whole.isel(time=slice(6, None))), "b.nc")
    assert message in refusal("reduce mean a.nc b.nc --dataset tas --concat time")
    assert result_of("convert a.nc b.nc --dataset tas --concat time --as-given").sizes["time"] == 12


def test_as_given_leaves_out_what_is_untrue():
    data = saved(field(), "a.nc")
    saved(data.assign_coords(lat=data.lat + 1).assign(tas=data.tas.assign_attrs(units="degC").variable), "b.nc")
    got = result_of("convert a.nc b.nc --dataset tas --stack --as-given")
    assert ("lat" in got.coords, "lon" in got.coords, "units" in got.tas.attrs) == (False, True, False)


def test_spellings_and_rounding_are_not_unlike():
    data = field(lat=[80.1, 0.3])
    saved(data, "a.nc")
    saved(data.assign(tas=data.tas.assign_attrs(units="kelvin")), "b.nc", encoding={"lat": {"dtype": "f4"}})
    assert succeeds("reduce max a.nc b.nc --dataset tas --stack").out == f"{data.tas.values.max()!s}\n"


def test_scalars_that_differ_label_the_new_axis():
    for member in 3, 7:
        saved(field(seed=member).assign_coords(member=member, height=2.0), f"m{member}.nc")
    got = result_of("convert m7.nc m3.nc --dataset tas --stack")
    assert (got.member.values.tolist(), got.height.dims) == ([7, 3], ())


def test_our_own_means_join_along_their_time():
    data = saved(field(time=24))
    for year in 2001, 2000:
        succeeds(f"reduce mean in.nc --sel time={year} --axes time -o {year}.nc")
    got = result_of("convert 2001.nc 2000.nc --concat time")
    assert got.time.dt.year.values.tolist() == [2000, 2001] and got.time_bnds.shape == (2, 2)
    np.testing.assert_allclose(got.tas, data.tas.groupby("time.year").mean(), rtol=1e-6)


def test_every_array_of_a_file_goes_by_the_dates_that_any_names():
    for name, day in ("a", 2.0), ("b", 0.0):
        dates = ("t", [day, day + 1], {"units": "days since 2000-01-01"})
        variables = {
            "when": dates,
            "u": ("t", [day, day + 1], {"coordinates": "when"}),
            "step": ("t", [day, day + 1], {}),
        }
        write(f"{name}.nc", {"t": 2}, variables)
    got = result_of("convert a.nc b.nc --concat t")
    assert got.u.values.tolist() == got.step.values.tolist() == [0, 1, 2, 3]
    for name in "t", "when":
        got = result_of(f"convert a.nc --sel {name}=2000-01-04")
        assert (got.step.dims, got.step.values.tolist(), got.step.encoding.get("coordinates")) == (("t",), [3], None)


def test_unlike_projections():
    for name, meridian in ("a", 3.0), ("b", 9.0):
        variables = {"crs": ("", 0, {"meridian": meridian}), "v": ("x", [1.0], {"grid_mapping": "crs"})}
        write(f"{name}.nc", {"x": 1}, variables)
    assert "grid mappings differ in meridian" in refusal("convert a.nc b.nc --stack")
    assert "grid_mapping" not in result_of("convert a.nc b.nc --stack --as-given").v.attrs


def test_an_array_that_only_a_later_file_has():
    whole = field()
    saved(whole.isel(time=slice(3)).drop_vars("sst"), "a.nc")
    saved(whole.isel(time=slice(3, None)), "b.nc")
    assert "only the latter has sst" in refusal("convert a.nc b.nc --concat time -o out.nc")


def test_attributes_are_whole_whichever_file_is_the_earliest():
    whole = field()
    whole.time.attrs["axis"] = "T"
    saved(whole.isel(time=slice(3)), "a.nc")
    saved(whole.isel(time=slice(3, None)), "b.nc")
    got = result_of("convert b.nc a.nc --concat time")
    assert (got.tas.long_name, got.time.axis, got.title) == ("air", "T", "trial")


def test_a_fixed_field_must_be_the_same_in_every_file():
    whole = field()
    saved(whole.isel(time=slice(3)), "a.nc")
    saved(whole.isel(time=slice(3, None)).assign(orog=whole.orog + 1), "b.nc")
    assert "a.nc:orog and b.nc:orog differ" in refusal("convert a.nc b.nc --concat time -o out.nc")


def test_an_axis_may_be_renamed_only_if_it_is_joined_by_number():
    whole = field()
    saved(whole.isel(time=slice(3)), "a.nc")
    saved(whole.isel(time=slice(3, None)).rename(time="valid_time"), "b.nc")
    assert "give --concat 0" in refusal("convert a.nc b.nc --dataset tas --concat time")
    assert_alike(result_of("convert b.nc a.nc --dataset tas --concat 0").tas, whole.tas)


@pytest.mark.parametrize(("scale", "stored_type"), [(0.01, "int16"), (0.02, "float64")])
def test_packing_survives_a_join_only_if_it_is_the_same(scale, stored_type):
    for name, factor in ("a", 0.01), ("b", scale):
        write(f"{name}.nc", {"x": 2}, {"v": ("x", np.int16([100, -1]), {"scale_factor": factor, "_FillValue": -1})})
    got = result_of("convert a.nc b.nc --concat x").v
    assert got.encoding["dtype"] == stored_type
    np.testing.assert_array_equal(got, [1, np.nan, 100 * scale, np.nan])


def test_many_files_are_opened_in_several_processes():
    for day in range(60):
        time = ("time", [0.0], {"units": f"days since 2000-{1 + day // 20}-{1 + day % 20}"})
        write(f"d{59 - day:02}.nc", {"time": 1}, {"time": time, "v": ("time", [float(day)], {})})
    line = "convert 'd*.nc' --concat time --threads 2"
    assert finish(start(f"{line} -o out.nc -q")) == (0, "", "")
    assert load("out.nc").v.values.tolist() == list(range(60))
    write("d58.nc", {"time": 1}, {"w": ("time", [0.0], {})})
    status, _, message = finish(start(f"{line} --dataset v"))
    assert (status, message.count("d58.nc has no array named 'v'")) == (2, 1)
