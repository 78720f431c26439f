"""Whole jobs on NetCDF files, beside xarray and, where they are installed, CDO, NCO and nccopy."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import netCDF4
import numpy as np

from benchmarks.processes import python
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.whole_jobs import Race, run_cases

FILES = 1000
SMALL_GRID = (45, 90)
GRID = (181, 360)
DAYS = 2920
XARRAY = "import sys, warnings, xarray as xr\nwarnings.simplefilter('ignore')\n"
# The options that xarray's manual gives for speed. The coordinates of the axes are still checked.
FEWEST_CHECKS = "combine='nested', concat_dim='time', data_vars='minimal', coords='minimal', compat='override'"


def run(settings: Settings) -> Iterator[Row]:
    cases = {
        f"open and check {FILES} files": _open_many,
        f"time mean of {FILES} files": _mean_of_many,
        "time mean of a box and dates, gzip": _box_mean,
        "compress with gzip": _compress,
        "maps into time series": _rechunk,
    }
    return run_cases(cases, settings, 4 * DAYS * GRID[0] * GRID[1] * 4)


def netcdf_race(
    ours: list[str], peers: dict[str, list[str]], output: str, expected: np.ndarray, nbytes: int, rtol: float = 1e-4
) -> Race:
    """`expected` is what `tas` in the output must hold."""

    def is_right() -> bool:
        with netCDF4.Dataset(output) as file:
            found = np.squeeze(file["tas"][:].filled(np.nan))
        return found.shape == expected.shape and np.allclose(found, expected, rtol=rtol, equal_nan=True)

    return Race(ours, peers, Path(output), is_right, nbytes)


def temperatures(days: int, grid: Sequence[int]) -> np.ndarray:
    """Smooth fields with noise in their last digits, which compress about as well as model output does."""
    latitudes = np.radians(np.linspace(-90, 90, grid[0], dtype="f4"))
    values = np.random.default_rng(0).standard_normal((days, *grid), "f4")
    values += 250 + 50 * np.cos(latitudes)[:, None]
    return np.round(values * 128) / 128


def write_field(path: Path, values: np.ndarray, first_day: int = 0, **storage: object) -> Path:
    """As a model writes it: an unlimited time, coordinates with bounds, and a few dozen attributes."""
    axes = {
        "time": (first_day + 0.5 + np.arange(len(values)), "days since 2000-01-01"),
        "lat": (np.linspace(-90, 90, values.shape[1]), "degrees_north"),
        "lon": (np.linspace(0, 360, values.shape[2], endpoint=False), "degrees_east"),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({f"note_{number}": "a line about the experiment" for number in range(30)})
        file.createDimension("bnds", 2)
        for name, (places, units) in axes.items():
            file.createDimension(name, None if name == "time" else len(places))
            coordinate = file.createVariable(name, "f8", name)
            coordinate.setncatts({"units": units, "long_name": name, "bounds": f"{name}_bnds"})
            coordinate[:] = places
            file.createVariable(f"{name}_bnds", "f8", (name, "bnds"))[:] = np.add.outer(places, [-0.5, 0.5])
        file["time"].calendar = "noleap"
        fill = 1e20 if values.dtype.kind == "f" else np.iinfo(values.dtype).min
        tas = file.createVariable(
            "tas", values.dtype, tuple(axes), fill_value=fill, chunksizes=(1, *values.shape[1:]), **storage
        )
        tas.setncatts({"units": "K", "standard_name": "air_temperature", "cell_methods": "time: mean"})
        tas[:] = values
    return path


def _daily_files(folder: Path, settings: Settings) -> tuple[list[str], np.ndarray]:
    values = temperatures(FILES // settings.shrink, SMALL_GRID)
    paths = [write_field(folder / f"day{day:04}.nc", values[day : day + 1], day) for day in range(len(values))]
    return list(map(str, paths)), values


def _open_many(folder: Path, settings: Settings) -> Race:
    paths, values = _daily_files(folder, settings)
    forms = {
        "open_mfdataset": "",
        "open_mfdataset, fewest checks": f"{FEWEST_CHECKS}, join='exact', decode_times=False",
    }
    peers = {
        name: python(f"{XARRAY}xr.open_mfdataset(sys.argv[1:], {options})", *paths) for name, options in forms.items()
    }
    ours = ["convert", *paths, "--concat", "time", "--explain"]
    # The job writes nothing.
    return Race(ours, peers, folder / "out.nc", lambda: True, values.nbytes, in_mean=False)


def _mean_of_many(folder: Path, settings: Settings) -> Race:
    paths, values = _daily_files(folder, settings)
    output = str(folder / "out.nc")
    script = f"xr.open_mfdataset(sys.argv[2:], {FEWEST_CHECKS}).tas.mean('time').to_netcdf(sys.argv[1])"
    peers = {
        "xarray": python(XARRAY + script, output, *paths),
        "CDO": ["cdo", "-s", "timmean", "-cat", "[", *paths, "]", output],
        "NCO": ["ncra", "-h", *paths, output],
    }
    ours = ["reduce", "mean", *paths, "--concat", "time", "--axes", "time", "-o", output]
    return netcdf_race(ours, peers, output, values.mean(0, "f8"), values.nbytes)


def _box_mean(folder: Path, settings: Settings) -> Race:
    values = temperatures(max(DAYS // settings.shrink, 800), GRID)
    path = str(write_field(folder / "in.nc", values, compression="zlib", complevel=1, shuffle=True))
    output = str(folder / "out.nc")
    script = (
        "x = xr.open_dataset(sys.argv[1]).tas.sel(time=slice('2001', '2006'), lat=slice(30, 60)).load()\n"
        "x.sel(lon=[*range(350, 360), *range(41)]).mean('time').to_netcdf(sys.argv[2])"
    )
    box = ["-d", "lat,30.0,60.0", "-d", "lon,350.0,359.0", "-d", "lon,0.0,40.0", "--msa_usr_rdr"]
    peers = {
        "xarray": python(XARRAY + script, path, output),
        "CDO": ["cdo", "-s", "timmean", "-sellonlatbox,-10,40,30,60", "-selyear,2001/2006", path, output],
        "NCO": ["ncra", "-h", "-d", "time,365.0,2555.0", *box, path, output],
    }
    ours = ["reduce", "mean", path, "--sel", "lat=30:60,lon=-10:40,time=2001:2006", "--axes", "time", "-o", output]
    expected = np.roll(values[365:2555, 120:151], 10, axis=2)[..., :51].mean(0, "f8")
    return netcdf_race(ours, peers, output, expected, values[365:2555].nbytes)


def _compress(folder: Path, settings: Settings) -> Race:
    values = temperatures(DAYS // settings.shrink, GRID)
    path = str(write_field(folder / "in.nc", values))
    output = str(folder / "out.nc")
    peers = {
        "nccopy": ["nccopy", "-d", "1", "-s", path, output],
        "NCO": ["ncks", "-h", "-L", "1", path, output],
    }
    return netcdf_race(["convert", path, "--compress", "gzip:1", "-o", output], peers, output, values, values.nbytes)


def _rechunk(folder: Path, settings: Settings) -> Race:
    values = temperatures(DAYS // settings.shrink, GRID)
    path = str(write_field(folder / "in.nc", values))
    output = str(folder / "out.nc")
    script = (
        "x = xr.load_dataset(sys.argv[1], decode_cf=False)\n"
        f"x.to_netcdf(sys.argv[2], encoding={{'tas': {{'chunksizes': ({len(values)}, 16, 16)}}}})"
    )
    # Both peers may hold the whole array in memory.
    caches = ["-m", "1G", "-h", "2G", "-e", "9973"]
    peers = {
        "xarray": python(XARRAY + script, path, output),
        "nccopy": ["nccopy", *caches, "-c", f"time/{len(values)},lat/16,lon/16", path, output],
    }
    ours = ["convert", path, "--chunks", "time=-1,lat=16,lon=16", "-o", output]
    return netcdf_race(ours, peers, output, values, values.nbytes)
