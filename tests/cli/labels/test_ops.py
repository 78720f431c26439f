"""What each op makes of coordinates and attributes."""

import numpy as np
import pytest
from cli.labels.fields import assert_alike, field, result_of, saved, write
from cli.running import succeeds
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorcli.formats.conventions.derived import after_op

DIMS = ["time", "lat", "lon"]
quick = settings(max_examples=30)


@quick
@given(
    st.sampled_from(["mean", "max", "min", "std", "var", "count"]),
    st.sets(st.sampled_from(DIMS), min_size=1),
    st.sampled_from(["nc", "h5"]),
)
def test_reductions_of_every_variable(op, axes, ending):
    data = saved(field())
    got = result_of(f"reduce {op} in.nc --axes {','.join(sorted(axes))}", f"{'_'.join(sorted(axes))}.{ending}")
    for name, variable in data.astype("f8").data_vars.items():
        own = axes.intersection(variable.dims)
        assert_alike(got[name], getattr(variable, op)(own) if own else variable, rtol=2e-5)
    for name in axes - {"time"}:
        assert got[got[name].bounds].values.tolist() == [data[name].min(), data[name].max()]


@quick
@given(st.sampled_from(["avg", "max", "sum"]), st.tuples(*[st.integers(1, 4)] * 3), st.booleans())
def test_pooling_is_coarsening(op, sizes, keeps_partial):
    data = saved(field(freq="D"))
    line = f"pool {op} in.nc:tas --kernel {','.join(map(str, sizes))} {'--ceil-mode' * keeps_partial}"
    numbered = data.tas.assign_coords(time=np.arange(6.0))
    coarse = numbered.coarsen(dict(zip(DIMS, sizes, strict=True)), boundary="pad" if keeps_partial else "trim")
    assert_alike(result_of(line, decode_times=False).tas, getattr(coarse, op.replace("avg", "mean"))())


@quick
@given(st.integers(1, 3), st.integers(2, 3), st.integers(1, 2), st.integers(0, 1))
def test_a_window_lies_at_the_mean_of_the_cells_that_it_takes(kernel, stride, dilation, pad):
    places = np.array([0.0, 1, 3, 7, 15, 31, 63])
    write("in.nc", {"x": 7}, {"x": ("x", places, {"units": "m"}), "v": ("x", places, {})})
    pad = min(pad, kernel - 1)
    got = result_of(f"pool avg in.nc --kernel {kernel} --stride {stride} --dilation {dilation} --pad {pad}")
    np.testing.assert_allclose(got.x, got.v, rtol=1e-12)


def test_a_running_mean_and_a_filter_keep_their_coordinates():
    data = saved(field())
    want = data.tas.rolling(time=3, center=True, min_periods=1).mean()
    assert_alike(result_of("pool avg in.nc:tas --axes time --kernel 3 --stride 1 --pad same").tas, want)
    np.save("same.npy", np.float32([[0, 1, 0]]))
    got = result_of("filter in.nc:tas same.npy").tas
    assert_alike(got, data.tas)
    assert got.units == "K"


def test_a_curvilinear_grid_across_the_date_line():
    write(
        "in.nc",
        {"y": 2, "x": 4},
        {
            "lon": ("y x", [[170.0, 174, 178, -176]] * 2, {"units": "degrees_east"}),
            "area": ("y x", np.arange(8.0).reshape(2, 4), {"units": "m2"}),
            "v": ("y x", np.ones((2, 4)), {"coordinates": "lon", "cell_measures": "area: area"}),
        },
    )
    got = result_of("pool avg in.nc --kernel 2,2")
    assert (got.lon.values.tolist(), got.area.values.tolist()) == ([[172, -179]], [[10, 18]])
    assert (got.v.cell_measures, got.v.cell_methods) == ("area: area", "area: mean")
    assert "cell_measures" not in result_of("reduce mean in.nc --axes x").v.attrs


def test_time_bounds_span_what_was_reduced_or_pooled():
    time = ("time", [0.5, 1.5, 2.5, 3.5], {"units": "days since 2000-01-01", "bounds": "edges"})
    edges = ("time n", [[0.0, 1], [1, 2], [2, 3], [3, 4]], {})
    write("in.nc", {"time": 4, "n": 2}, {"time": time, "edges": edges, "v": ("time", np.ones(4), {})})
    for line, want in (
        ("reduce mean", [0, 4]),
        ("reduce max --keepdims", [[0, 4]]),
        ("pool avg --kernel 2", [[0, 2], [2, 4]]),
    ):
        got = result_of(f"{line} in.nc", decode_times=False)
        assert got.edges.values.tolist() == want and np.array_equal(got.time, np.mean(want, axis=-1))


def test_conv_and_nearest_keep_only_the_axes_that_mean_the_same():
    saved(field())
    np.save("w.npy", np.ones((5, 5, 2), "f4"))
    got = result_of("conv in.nc:tas w.npy --stride 2")
    assert (set(got.coords), got.lon.values.tolist(), got.tas.attrs.get("units")) == (
        {"time", "lon"},
        [30, 150, 270],
        None,
    )
    got = result_of("nearest in.nc:orog in.nc:orog -k 1")
    assert (got.orog_indices.dims, set(got.coords)) == (("lat", "dim_1"), {"lat"})


@pytest.mark.parametrize(
    ("op", "units", "want"),
    [
        ("mean", "K", "K"),
        ("std", "m s-1", "m s-1"),
        ("var", "K", "K2"),
        ("var", "m s-1", "(m s-1)^2"),
        ("count", "K", "1"),
        ("argmax", "K", None),
        ("prod", "K", None),
        ("max", "days since 2000-01-01", "days since 2000-01-01"),
        ("std", "days since 2000-01-01", "days"),
    ],
)
def test_units(op, units, want):
    assert after_op({"units": units}, op).get("units") == want


@pytest.mark.parametrize(
    ("earlier", "op", "want"),
    [
        ("", "mean", "time: mean"),
        ("area: mean where sea", "max", "area: mean where sea time: maximum"),
        ("time: mean (interval: 1 hr)", "mean", "time: mean (interval: 1 hr)"),
        ("area: time: mean", "std", "area: mean time: standard_deviation (after mean)"),
    ],
)
def test_cell_methods_name_each_axis_once(earlier, op, want):
    assert after_op({"cell_methods": earlier}, op, ["time"])["cell_methods"] == want


@pytest.mark.parametrize("options", ["", "--coeff 2", "--raw"])
def test_results_lose_the_packing_and_what_else_is_untrue(options):
    attributes = {"units": "K", "scale_factor": 0.5, "valid_max": np.int16(9), "actual_range": [1, 2], "note": "kept"}
    write("in.nc", {"x": 2}, {"v": ("x", np.int16([8, 8]), attributes)})
    got = result_of(f"reduce sum in.nc {options}", mask_and_scale=False).v
    assert got == (16 if options else 8)
    assert set(got.attrs) - {"_FillValue"} == ({"note"} if options else {"note", "units"})


@pytest.mark.parametrize("middle", ["m.nc", "m.h5"])
def test_a_second_command_skips_the_missing_cells_of_the_first(middle):
    data = saved(field())
    succeeds(f"reduce argmax in.nc:sst --axes time -o {middle}")
    assert succeeds(f"reduce count,min {middle}").out == "count\t29\nmin\t0.0\n"
    np.save("bare.npy", data.sst.values)
    succeeds(f"reduce mean bare.npy --axes 0 --skip-nan -o 2{middle}")
    assert float(succeeds(f"reduce mean 2{middle}").out) == pytest.approx(float(data.sst.mean()))


@pytest.mark.parametrize(("last", "is_kept"), [(50.0, True), (51.0, False)])
def test_latitudes_that_repeat_for_each_time(last, is_kept):
    lat = ("t x", [[50.0, 60], [last, 60]], {"units": "degrees_north"})
    write("in.nc", {"t": 2, "x": 2}, {"lat": lat, "v": ("t x", np.ones((2, 2)), {"coordinates": "lat"})})
    assert ("lat" in result_of("reduce mean in.nc --axes t").coords) == is_kept


def test_cosine_pairs_the_cells_of_a_reversed_grid():
    data = field()
    saved(data)
    saved(data.isel(lat=slice(None, None, -1)), "reversed.nc")
    succeeds("cosine in.nc:tas reversed.nc:tas --axis lat -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), 1, rtol=1e-6)
