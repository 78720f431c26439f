"""`compare` on what is not plain numbers, and on what the numbers mean."""

import h5py
import netCDF4
import numpy as np
import pytest
from cli.running import succeeds, tensorcli

from tensorcli import compare

RECORD = np.dtype([("id", "i8"), ("place", "f4", (2,)), ("name", "S4")])
BIG = 2**60
# Each is an array, and one that differs from it in its last cell alone.
KINDS = {
    "bytes": (np.array([b"a", b"bc"]), np.array([b"a", b"bd"])),
    "unicode": (np.array(["é", "bc"]), np.array(["é", "b"])),
    "complex": (np.array([np.nan, 1 + 2j]), np.array([np.nan, 1 - 2j])),
    "long double": (np.longdouble([np.inf, 1]), np.longdouble([np.inf, 1]) * (1 + np.finfo(np.longdouble).eps)),
    "dates": (np.array(["NaT", "2020-01-01"], "M8[s]"), np.array(["NaT", "2020-01-02"], "M8[D]")),
    "opaque": (np.frombuffer(b"abcd", "V2"), np.frombuffer(b"abce", "V2")),
    "records": (
        np.array([(1, (np.nan, 2), b"x"), (BIG, (3, 4), b"y")], RECORD),
        np.array([(1, (np.nan, 2), b"x"), (BIG + 1, (3, 4), b"y")], RECORD),
    ),
}


def save_hdf5(path, values, **attributes):
    with h5py.File(path, "w") as file:
        file["x"] = values
        file["x"].attrs.update(attributes)
    return path


def stored_as(form, values, stem):
    if form == "memory":
        return values
    if form == "hdf5":
        return save_hdf5(f"{stem}.h5", values)
    if form == "npz":
        np.savez_compressed(stem, x=values)
        return f"{stem}.npz"
    np.save(stem, np.asfortranarray(values))
    return f"{stem}.npy"


@pytest.mark.parametrize("form", ["memory", "npy", "npz", "hdf5"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_matches_itself_and_shows_a_change(kind, form):
    one, other = (np.concatenate([KINDS[kind][0]] * 299 + [last]).reshape(20, 30) for last in KINDS[kind])
    if form == "hdf5" and kind in ("unicode", "dates"):
        pytest.skip("HDF5 has no such type")
    a, b = stored_as(form, one, "one"), stored_as(form, other, "other")
    assert compare(a, a, memory="4K") and compare(a, one)
    [found] = compare(a, b, memory="4K")
    assert (found.status, found.mismatches, found.worst_index) == ("different", 1, (19, 29))
    assert compare(a, b, slice=":-1")
    assert compare(a, b, slice="::-1, None, -1")[0].worst_index == (0, 0)


def test_complex_figures(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 500)) + 1j * rng.random((2, 500))
    [found] = compare(a, b, rtol=0.3, atol=0.1, memory="16K")
    errors = abs(a - b)
    assert found.mismatches == (~np.isclose(a, b, rtol=0.3, atol=0.1)).sum()
    want = errors.max(), np.sqrt(np.mean(errors**2)), np.vdot(a, b).real / np.linalg.norm(a) / np.linalg.norm(b)
    assert (found.max_error, found.rmse, found.cosine) == pytest.approx(want, rel=1e-12)
    assert compare(a.real, a.real + 0j) and not compare(a.real, a)
    assert compare(a * 1e200, b * 1e200)[0].cosine == pytest.approx(want[2])


def test_text_matches_however_it_is_stored():
    variable = save_hdf5("variable.h5", np.array(["é", ""], h5py.string_dtype()))
    fixed = save_hdf5("fixed.h5", np.array(["é".encode(), b""], "S9"))
    assert compare(variable, fixed) and compare(variable, np.array(["é", ""]))
    assert not compare(variable, np.array(["e", ""]), atol=1e9)


def test_unlike_kinds_differ():
    assert compare(np.array(["1"]), [1])[0][1:3] == ("different", "types string and int64")
    [found] = compare(np.zeros(1, "i4,f8"), np.zeros(1, [("f0", "i4"), ("other", "f8")]))
    assert (found.status, found.detail) == ("different", "fields (f0, f1) and (f0, other)")


def test_ragged_rows_references_and_null_dataspaces():
    def save(path, row, target):
        with h5py.File(path, "w") as file:
            file.update({f"padding{path}": 0, "p": 1, "q": 1, "null": h5py.Empty("f4")})
            del file[f"padding{path}"]
            file.create_dataset("ragged", (2,), h5py.vlen_dtype("f8"))[1] = row
            file.create_dataset("reference", (2,), h5py.ref_dtype)[1] = file[target].ref
        return path

    def differing(*other, **tolerance):
        found = compare(save("a.h5", [1, 2], "p"), save("b.h5", *other), **tolerance)
        return [f"{each.name} {each.status}" for each in found if each.status != "equal"]

    assert differing([1, 2], "p") == differing([1, 2.1], "p", atol=0.2) == []
    assert differing([1, 2.1], "p") == differing([1, 2, 3], "p") == ["ragged different"]
    assert differing([1, 2], "q") == ["reference different"]
    with h5py.File("a.h5") as file:
        assert compare({"null": file["null"]}, {"null": h5py.Empty("f4")})


def test_matlab_cells_are_compared_by_content():
    def save(path, made_up_name, value):
        with h5py.File(path, "w") as file:
            content = file.create_dataset(f"#refs#/{made_up_name}", data=[[value]])
            file.create_dataset("cell", data=[[content.ref]], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = "cell"
            file.create_dataset("word", data=np.uint16([[104], [105]])).attrs["MATLAB_class"] = "char"
        return path

    assert compare(save("a.mat", "a", 1.0), save("b.mat", "b", 1.0))
    assert not compare("a.mat", save("b.mat", "a", 2.0))
    assert compare("a.mat:word", np.array([["h", "i"]]))


@pytest.mark.parametrize("values", [["a", "b"], [1j, 2]])
def test_masked_cells_match_only_masked_cells(values):
    masked = np.ma.array(values, mask=[0, 1])
    assert compare(masked, np.ma.array(values[:1] * 2, mask=[0, 1])) and compare(np.ma.array(values), np.array(values))
    assert not compare(masked, np.ma.array(values))


def test_short_netcdf_text_is_padded():
    for path, words in ("short.nc", ["a"]), ("full.nc", ["a", "", ""]):
        with netCDF4.Dataset(path, "w") as file:
            file.createDimension("t", None)
            file.createVariable("t", "f4", "t")[:] = [1, 2, 3]
            file.createVariable("word", str, "t")[: len(words)] = np.array(words, object)
            file.createVariable("letter", "S1", "t")[: len(words)] = np.array(words, "S1")
    assert compare("short.nc", "full.nc", memory="4K")


def test_a_pickle_is_not_compared():
    np.save("objects.npy", np.array([{}], object))
    assert tensorcli("compare objects.npy objects.npy").status == 2


def test_cells_outside_the_valid_range_are_compared_by_value():
    a, b = (save_hdf5(f"{value}.h5", [1, value, -1.0], valid_max=40.0, _FillValue=-1.0) for value in (41, 9e9))
    [found] = compare(a, b)
    assert (found.mismatches, found.worst_index, found.a_nan_count, found.b_nan_count) == (1, (1,), 1, 1)


@pytest.mark.parametrize(
    ("attribute", "one", "other", "status"),
    [
        ("units", "K", "degC", "metadata"),
        ("units", "m", "mm", "metadata"),
        ("units", "ms", "m s", "metadata"),
        ("units", "m/s", "m s-2", "metadata"),
        ("units", "days since 2000-01-01", "days since 2001-01-01", "metadata"),
        ("units", "days since 2000-01-01", "hours since 2000-01-01", "metadata"),
        ("calendar", "standard", "360_day", "metadata"),
        ("units", "Mbar", "mbar", "metadata"),
        ("units", "K", "", "equal"),
        ("units", "mb", "hPa", "equal"),
        ("units", "kg/(m2 s)", "kg m-2 s-1", "equal"),
        ("units", "deg C", "degrees_Celsius", "equal"),
        ("units", "µm", "microns", "equal"),
        ("units", "1e-3", "0.001", "equal"),
        ("units", "K", "Kelvin", "equal"),
        ("units", "kg m**-2 s**-1", "kg/m2/s", "equal"),
        ("units", "days since 2000-1-1", "day since 2000-01-01T00:00:00Z", "equal"),
        ("calendar", "Gregorian", "standard", "equal"),
    ],
)
def test_units_and_calendars(attribute, one, other, status):
    save_hdf5("one.h5", [1], **{attribute: one})
    save_hdf5("other.h5", [1], **{attribute: other})
    ended = tensorcli("compare one.h5 other.h5 --json")
    assert (ended.status, ended.objects[0]["status"]) == (int(status != "equal"), status)


def test_dimension_names():
    def save(path, *names):
        with h5py.File(save_hdf5(path, np.eye(2)), "a") as file:
            for axis, name in zip(file["x"].dims, names, strict=True):
                axis.label = name
        return path

    assert compare(save("one.h5", "lat", "lon"), save("other.h5", "lat", ""))
    ended = tensorcli("compare one.h5", save("other.h5", "lon", "lat"), terminal=True)
    assert ended.status == 1 and "dimensions (lat, lon) and (lon, lat)" in ended.out


def test_the_table_shows_nans_and_the_share_that_matches():
    np.savez("x.npz", zeros=np.zeros(2), w=[np.nan, np.nan, 1000, 0.001], text=["a"])
    np.savez("y.npz", zeros=np.zeros(2), w=[np.nan, np.nan, 1001, 0.002], text=["a"])
    zeros, w, text = tensorcli("compare x.npz y.npz --rtol 0.01 --json").objects
    assert (zeros["cosine"], text["cosine"], text["status"]) == (1, None, "equal")
    assert (w["worst_index"], w["max_error"], w["matching"]) == ([3], 1, 0.75)
    table = tensorcli("compare x.npz y.npz --rtol 0.01", terminal=True).out
    assert "75%" in table and "w: NaN in 2 cells of A and 2 of B" in table
    succeeds("compare x.npz y.npz --rtol 0.5")
