import h5py
import netCDF4
import numpy as np
import pytest
from formats.read.reading import assert_reads_as, assert_refused, assert_same, load, numbered, save_hdf5

from tensorcli.formats.read import list_arrays, open_source
from tensorcli.formats.source import Decoding

f4, f8, i2, nan = np.float32, np.float64, np.int16, np.nan
ATTRIBUTES = [
    {},
    {"_FillValue": 3},
    {"_FillValue": False},
    {"missing_value": np.array([1, 100], "i1")},
    {"missing_value": 2.5},
    {"missing_value": "none"},
    {"valid_range": np.array([2, 100], "i1"), "valid_min": 50},
    {"valid_min": 2},
    {"valid_max": 3.0},
    {"scale_factor": f4(0.1), "add_offset": f4(273.15), "_FillValue": 3},
    {"scale_factor": f8(0.1), "add_offset": f8(273.15), "valid_max": 3},
    {"scale_factor": f4(0.1), "add_offset": f8(273.15)},
    {"scale_factor": f4(0.1)},
    {"add_offset": f8(0.1)},
    {"scale_factor": f8(1), "add_offset": f8(0)},
    {"_Unsigned": "true"},
    {"_Unsigned": "false"},
    {"_Unsigned": "True", "_FillValue": 3, "scale_factor": f8(2), "valid_min": 1},
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i2", "u2", "i4", "u4", "f4", "f8"])
def test_matches_netcdf4(tmp_path, dtype):
    path, dtype = tmp_path / "a.nc", np.dtype(dtype)
    stored = np.append(
        np.array([0, 1, 2, 3, 100, 127, -2]).astype(dtype), dtype.type(netCDF4.default_fillvals[dtype.str[1:]])
    )
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", stored.size)
        for number, attributes in enumerate(map(dict, ATTRIBUTES)):
            options = {
                "zlib": number % 2 == 1,
                "fletcher32": number % 4 == 1,
                "fill_value": attributes.pop("_FillValue", None),
            }
            variable = file.createVariable(
                f"v{number}", dtype, "n", endian="big" if dtype == ">i2" else "native", **options
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[:] = stored
    with netCDF4.Dataset(path) as file:
        for name, variable in file.variables.items():
            want, got = variable[:], load(f"{path}:{name}")
            np.testing.assert_array_equal(got, want.astype("f8").filled(np.nan), err_msg=name)
            assert want.dtype.kind != "f" or got.dtype == want.dtype, name
            assert_same(load(f"{path}:{name}", decoding=Decoding(raw=True)), stored)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize(
    "attributes", [{"_FillValue": f4(7)}, {"_FillValue": f4(-1)}, {"_FillValue": f4(7), "scale_factor": f4(2)}]
)
def test_large_blocks(tmp_path, options, attributes):
    stored = np.arange(600_000, dtype="f4").reshape(600, 1000) % 1001
    source = open_source(save_hdf5(tmp_path / "a", stored, attributes, **options))
    assert source.marks_missing
    want = np.where(stored == attributes["_FillValue"], np.nan, stored * attributes.get("scale_factor", 1))
    assert_reads_as(source, want, boxes=1)


def test_default_fill_applies_to_netcdf_files_only(tmp_path):
    stored = np.array([1, -32767], "i2")
    assert_same(load(save_hdf5(tmp_path / "a", stored)), stored)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("x", "i2", "n")[0] = 1
    with h5py.File(tmp_path / "a.nc", "a") as file:
        del file.attrs["_NCProperties"]
    assert_same(load(tmp_path / "a.nc"), np.array([1, np.nan]))


def test_integer_factors_do_not_wrap(tmp_path):
    assert_same(load(save_hdf5(tmp_path / "a", np.array([30000], "i2"), {"scale_factor": i2(10)})), np.array([3e5]))


def test_64_bit_integers_are_never_rounded(tmp_path):
    fill = {"_FillValue": np.int64(2**63 - 1)}
    assert_same(load(save_hdf5(tmp_path / "a", np.array([5, 2**63 - 1]), fill)), np.array([5, np.nan]))
    assert_refused(save_hdf5(tmp_path / "a", np.array([2**53 + 1]), fill), "--raw")


def test_dimensions_and_coordinates(tmp_path):
    path = str(tmp_path / "a.nc")
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"time": None, "lat": 3, "ends": 2}.items():
            file.createDimension(name, length)
        file.createVariable("lat", "f4", "lat").bounds = "lat_bounds"
        file.createVariable("lat_bounds", "f4", ("lat", "ends"))
        file.createVariable("height", "f4")[...] = 2
        file.createVariable("ends", "f4", "lat")[:] = [1, 2, 3]
        file.createVariable("t2m", "f4", ("time", "lat")).coordinates = "height ends"
    assert {entry.name: entry.dims for entry in list_arrays(path)} == {
        "lat": ("lat",),
        "lat_bounds": ("lat", "ends"),
        "height": (),
        "ends": ("lat",),
        "t2m": ("time", "lat"),
    }
    assert load(path).shape == (0, 3)
    assert load(f"{path}:height") == 2
    assert load(f"{path}:ends").tolist() == [1, 2, 3]
    assert_refused(f"{path}:time", "no array named")


@pytest.mark.parametrize(("dtype", "fill"), [("f4", None), ("i2", 7), ("i2", False), ("i1", 9)])
def test_short_variables_are_padded(tmp_path, dtype, fill):
    path = tmp_path / "a.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 3)
        file.createVariable("time", "f8", "time")[:2] = [1, 2]
        file.createVariable("short", dtype, ("time", "x"), fill_value=fill, chunksizes=(2, 2))[:3] = numbered((3, 3))
        file.createVariable("unwritten", dtype, ("time", "x"), fill_value=fill)
        file.createGroup("inner").createVariable("long", "f4", "time")[:6] = 1
    with netCDF4.Dataset(path) as file:
        for name, variable in file.variables.items():
            assert len(variable) == 6
            np.testing.assert_array_equal(load(f"{path}:{name}"), variable[:].astype("f8").filled(np.nan))
            assert_reads_as(open_source(f"{path}:{name}", decoding=Decoding(raw=True)), variable[:].data)


@pytest.mark.parametrize(
    ("stored", "attributes", "want"),
    [
        # A range of the factors' type, if that is wider than the stored one, is in unpacked units.
        (i2([-501, -500, 4000, 4001]), {"scale_factor": f4(0.01), "valid_range": f4([-5, 40])}, [nan, -5, 40, nan]),
        (i2([-401, -400, 50, 51]), {"scale_factor": f8(-0.1), "valid_range": f8([-5, 40])}, [nan, 40, -5, nan]),
        (np.int32([1, 500]), {"scale_factor": f4(0.1), "valid_max": f4(40)}, [0.1, nan]),
        (i2([-32768, -32648]), {"add_offset": np.int32(32768), "valid_min": np.int32(1)}, [nan, 120]),
        (
            i2([-32767, -32766, -7766, -7765]),
            {"scale_factor": f4(0.01), "add_offset": f4(477.66), "valid_range": f4([150, 400])},
            [nan, 150, 400, nan],
        ),
        # Any other range is in stored units.
        (i2([30, 50]), {"scale_factor": f4(0.01), "valid_range": i2([0, 40])}, [0.3, nan]),
        (i2([30, 50]), {"scale_factor": f4(0.01), "valid_range": f8([0, 40])}, [0.3, nan]),
        (f4([30, 50]), {"scale_factor": f4(0.01), "valid_range": f4([0, 40])}, [0.3, nan]),
        (f4([0.1, 0.9, 1]), {"valid_range": f8([0.1, 0.9])}, [0.1, 0.9, nan]),
        (i2([-1, 7]), {"valid_range": f8([0, 1e10])}, [nan, 7]),
        (np.int8([-7, -2]), {"_Unsigned": "true", "valid_range": i2([0, 250])}, [249, nan]),
        (np.uint8([0, 200]), {"valid_range": np.int8([0, -1])}, [0, 200]),
        # Fills.
        (f4([1, 1e20]), {"missing_value": f8(1e20)}, [1, nan]),
        (f8([1, 1e20, f4(1e20)]), {"missing_value": f4(1e20)}, [1, nan, nan]),
        (f4([0, np.inf]), {"missing_value": f8([1e-60, 1e60])}, [0, np.inf]),
        (i2([1, 2, -25536]), {"missing_value": f8([1, 2.5, 40000])}, [nan, 2, -25536]),
        (np.int8([1, -1]), {"_Unsigned": "true", "_FillValue": i2(255)}, [1, nan]),
        # Text that reads as numbers.
        (f4([1, -1e34]), {"missing_value": "-1.e+34f"}, [1, nan]),
        (f8([1, 1e20]), {"_FillValue": np.bytes_(" 1.D20 ")}, [1, nan]),
        (i2([1, -99, -98]), {"missing_value": "-99s, -98"}, [1, nan, nan]),
        (np.int64([2**53 + 1, 2**53]), {"_FillValue": str(2**53 + 1)}, [nan, 2**53]),
        (i2([1000, 3000]), {"scale_factor": "0.0001", "add_offset": "1", "valid_range": "0 2000"}, [1.1, nan]),
        (i2([1, 3000]), {"valid_range": "0 2000", "missing_value": "n/a"}, [1, nan]),
    ],
)
def test_attributes_as_writers_mean_them(tmp_path, stored, attributes, want):
    np.testing.assert_allclose(load(save_hdf5(tmp_path / "a", stored, attributes)), want, rtol=1e-6)


@pytest.mark.parametrize("name", ["scale_factor", "add_offset"])
@pytest.mark.parametrize("value", ["big", f4([1, 2]), np.nan, np.inf, h5py.Empty("f4")])
def test_a_factor_that_cannot_be_applied_is_named(tmp_path, name, value):
    path = save_hdf5(tmp_path / "a", i2([1, 2]), {name: value})
    assert_refused(path, f"its {name}.*--raw")
    assert_same(load(path, decoding=Decoding(raw=True)), i2([1, 2]))


@pytest.mark.parametrize(("dtype", "has_dimension"), [("f4", False), ("i2", False), ("u2", True)])
def test_an_unwritten_scalar_in_a_file_with_no_mark(tmp_path, dtype, has_dimension):
    path = tmp_path / "a.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createGroup("inner").createVariable("height", dtype)
        if has_dimension:
            file.createDimension("n", 2)
    with h5py.File(path, "a") as file:
        del file.attrs["_NCProperties"]
    assert np.isnan(load(f"{path}:inner/height"))


def test_an_ordered_hdf5_file_is_not_taken_for_netcdf(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", track_order=True) as file:
        file.create_dataset("x", (2,), "u2", fillvalue=65535)
    assert_same(load(tmp_path / "a.h5"), np.uint16([65535, 65535]))


def test_a_coordinate_with_two_dimensions(tmp_path):
    path = tmp_path / "a.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("step", None)
        file.createVariable("other", "f4", "step")[:4] = 1
        group = file.createGroup("inner")
        group.createDimension("time", 2)
        group.createVariable("time", "f4", ("time", "step"))[:, :3] = numbered((2, 3))
    source = open_source(f"{path}:inner/time")
    assert (source.dims, source.shape) == (("time", "step"), (2, 4))
