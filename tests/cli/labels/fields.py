"""Labelled files for the tests, written by xarray and netCDF4, which are also the oracles."""

import netCDF4
import numpy as np
import xarray as xr
from cli.running import succeeds

CALENDARS = ["standard", "noleap", "360_day", "all_leap", "julian"]
DATES = xr.coders.CFDatetimeCoder(use_cftime=True)


def field(time=6, lat=(60, 40, 20, 0, -20), lon=(0, 60, 120, 180, 240, 300), calendar="standard", freq="MS", seed=0):
    """`tas` and `sst` with a missing cell in each map, and a fixed `orog`."""
    dates = xr.date_range("2000-01-01", periods=time, freq=freq, calendar=calendar, use_cftime=True)
    tas = np.random.default_rng(seed).normal(280, 10, (time, len(lat), len(lon))).astype("f4")
    sst = tas + 1
    sst[:, 0, 0] = np.nan
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "tas": (dims, tas, {"units": "K", "long_name": "air", "standard_name": "air_temperature"}),
            "sst": (dims, sst, {"units": "K"}),
            "orog": (dims[1:], np.add.outer(lat, lon).astype("f4"), {"units": "m"}),
        },
        {
            "time": dates,
            "lat": ("lat", np.array(lat, float), {"units": "degrees_north"}),
            "lon": ("lon", np.array(lon, float), {"units": "degrees_east"}),
        },
        {"title": "trial"},
    )


def saved(data, path="in.nc", **options):
    data.to_netcdf(path, engine="netcdf4", **options)
    return data


def load(path, **options):
    return xr.load_dataset(path, engine="netcdf4", **{"decode_times": DATES, **options})


def result_of(line, path="out.nc", **options):
    assert "Exception" not in succeeds(f"{line} -o {path}").err
    return load(path, **options)


def assert_alike(got, want, rtol=2e-6):
    """In dimensions, values, and the coordinates that `want` has."""
    assert got.dims == want.dims
    np.testing.assert_allclose(got.values, want.values, rtol=rtol, atol=1e-30)
    for name, coordinate in want.coords.items():
        if coordinate.dtype.kind == "f":
            np.testing.assert_allclose(got[name].values, coordinate.values, rtol=1e-12)
        else:
            assert got[name].values.tolist() == coordinate.values.tolist()


def write(path, dims, variables, **attributes):
    """`dims` are lengths by name, None for unlimited. A variable is its dimensions, stored values and attributes."""
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attributes)
        for name, length in dims.items():
            file.createDimension(name, length)
        for name, (own_dims, values, own) in variables.items():
            values = np.asarray(values)
            kind = str if values.dtype.kind in "UO" else values.dtype
            variable = file.createVariable(name, kind, own_dims.split(), fill_value=own.get("_FillValue"))
            variable.set_auto_maskandscale(False)
            variable[...] = values.astype(object) if kind is str else values
            variable.setncatts({key: value for key, value in own.items() if key != "_FillValue"})


def contents(path):
    """All that netCDF4 finds in a file but its history, as plain data."""

    def attributes(item):
        return {name: repr(item.getncattr(name)) for name in item.ncattrs() if name not in ("history", "Conventions")}

    def of_group(group):
        found = {"": attributes(group)} | {name: of_group(each) for name, each in group.groups.items()}
        for name, variable in group.variables.items():
            variable.set_auto_maskandscale(False)
            is_unlimited = [dim.isunlimited() for dim in variable.get_dims()]
            values = repr(np.asarray(variable[...]).tolist())
            found[name] = variable.dimensions, is_unlimited, str(variable.dtype), values, attributes(variable)
        return found

    with netCDF4.Dataset(path) as file:
        return of_group(file)
