"""Six climate jobs from about 750 MB of NetCDF to a .nc file, beside CDO, NCO, xarray and a script on the chunks."""

from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np

from benchmarks.processes import python
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.suites.climate import DAYS, GRID, XARRAY, netcdf_race, temperatures, write_field
from benchmarks.whole_jobs import Race, by_hand, run_cases

YEAR = 365
MONTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
SCALE = 1 / 128
OFFSET = 273.0
HOT = 298
# The scripts know that no cell is missing, and sum in float32.
START = "tas = Chunks(PATHS[0], 'tas')\ncount = len(tas)\ntimes = tas.file['time'][()]\n"
TIME_MEAN = """
mean = sum(on_threads(lambda days: total(tas.__getitem__, days, {sum_type!r}), range(count)))[0] / count
save_netcdf(PATHS[1], tas, np.float32(mean * {scale} + {offset}), lat=None, lon=None)
"""
BY_PERIOD = """
edges = {edges}
result = np.empty((len(edges) - 1, *tas.shape[1:]), "f4")
def work(periods):
    for period in periods:
        days = range(edges[period], edges[period + 1])
        result[period] = {value}
on_threads(work, range(len(result)))
save_netcdf(PATHS[1], tas, result, time=times[edges[:-1]], lat=None, lon=None)
"""
AREA_MEAN = """
weights = np.diff(np.sin(np.radians(tas.file["lat_bnds"][()].clip(-90, 90)))).repeat(tas.shape[2])
weights = np.float32(weights / weights.sum())
means = np.empty(count, "f4")
def work(days):
    for day in days:
        means[day] = np.dot(tas[day].ravel(), weights)
on_threads(work, range(count))
save_netcdf(PATHS[1], tas, means, time=None)
"""
PERCENTILE = """
maps = [tas[day].ravel() for day in range(count)]
result = np.empty(maps[0].size, "f4")
low, share = divmod(0.95 * (count - 1), 1)
low = int(low)
def work(starts):
    for start in starts:
        band = np.stack([each[start : start + 2048] for each in maps])
        for first in range(0, band.shape[1], 32):
            series = band[:, first : first + 32].T.copy()
            series.partition(low)
            below, above = series[:, low], series[:, low + 1 :].min(1)
            result[start + first : start + first + 32] = below + share * (above - below)
on_threads(work, range(0, result.size, 2048))
save_netcdf(PATHS[1], tas, result.reshape(tas.shape[1:]), lat=None, lon=None)
"""


def run(settings: Settings) -> Iterator[Row]:
    cases = {
        "time mean": _time_mean,
        "time mean of packed int16": _packed_mean,
        "monthly means, gzip": _monthly_means,
        "area mean": _area_mean,
        "hot days per year": _hot_days,
        "95th percentile over time": _percentile,
    }
    return run_cases(cases, settings, 2 * DAYS * GRID[0] * GRID[1] * 4)


def _years(settings: Settings, days: int = DAYS) -> np.ndarray:
    return temperatures(max(days // YEAR // settings.shrink, 2) * YEAR, GRID)


def _race(
    path: Path,
    settings: Settings,
    expected: np.ndarray,
    *,
    ours: list[str],
    script: str,
    xarray: str,
    cdo: list[str],
    nco: list[str] | None = None,
    rtol: float = 1e-4,
) -> Race:
    """`xarray` is an expression of `tas`. The commands get the input and the output at their end."""
    output = str(path.with_name("out.nc"))
    opening = f"import numpy as np\ntas = xr.open_dataset(sys.argv[1], chunks={{'time': {YEAR}}}).tas\n"
    peers = {
        "NumPy on the chunks": by_hand(START + script, settings, path, output),
        "CDO": ["cdo", "-s", "-P", str(settings.threads), *cdo, str(path), output],
        "xarray": python(f"{XARRAY}{opening}({xarray}).to_netcdf(sys.argv[2])", path, output),
    }
    if nco:
        peers["NCO"] = [*nco, "-h", str(path), output]
    return netcdf_race(["reduce", *ours, str(path), "-o", output], peers, output, expected, path.stat().st_size, rtol)


def _time_mean(folder: Path, settings: Settings) -> Race:
    values = _years(settings)
    script = TIME_MEAN.format(sum_type="f4", scale=1, offset=0)
    return _mean_race(write_field(folder / "in.nc", values), settings, values, script)


def _packed_mean(folder: Path, settings: Settings) -> Race:
    values = _years(settings, 2 * DAYS)
    path = write_field(folder / "in.nc", np.int16((values - OFFSET) / SCALE))
    with netCDF4.Dataset(path, "a") as file:
        file["tas"].setncatts({"scale_factor": SCALE, "add_offset": OFFSET})
    return _mean_race(path, settings, values, TIME_MEAN.format(sum_type="i4", scale=SCALE, offset=OFFSET))


def _mean_race(path: Path, settings: Settings, values: np.ndarray, script: str) -> Race:
    return _race(
        path,
        settings,
        values.mean(0, "f8"),
        ours=["mean", "--axes", "time"],
        script=script,
        xarray="tas.mean('time')",
        cdo=["-b", "F32", "timmean"],
        nco=["ncra"],
    )


def _monthly_means(folder: Path, settings: Settings) -> Race:
    values = _years(settings)
    edges = np.cumsum([0, *MONTHS * (len(values) // YEAR)]).tolist()
    return _race(
        write_field(folder / "in.nc", values, compression="zlib", complevel=1, shuffle=True),
        settings,
        np.stack([month.mean(0, "f8") for month in np.split(values, edges[1:-1])]),
        ours=["mean", "--resample", "time=month"],
        script=BY_PERIOD.format(edges=edges, value="total(tas.__getitem__, days, 'f4') / len(days)"),
        xarray="tas.resample(time='MS').mean()",
        cdo=["monmean"],
    )


def _area_mean(folder: Path, settings: Settings) -> Race:
    values = _years(settings)
    latitudes = np.linspace(-90, 90, GRID[0])
    areas = np.diff(np.sin(np.radians(np.add.outer(latitudes, [-0.5, 0.5]).clip(-90, 90))))[:, 0]
    return _race(
        write_field(folder / "in.nc", values),
        settings,
        np.average(values.mean(2, "f8"), 1, areas),
        ours=["mean", "--axes", "lat,lon", "--weights", "area"],
        script=AREA_MEAN,
        xarray="tas.weighted(np.cos(np.radians(tas.lat))).mean(['lat', 'lon'])",
        cdo=["fldmean"],
    )


def _hot_days(folder: Path, settings: Settings) -> Race:
    values = _years(settings)
    edges = list(range(0, len(values) + 1, YEAR))
    return _race(
        write_field(folder / "in.nc", values),
        settings,
        (values > HOT).reshape(-1, YEAR, *GRID).sum(1),
        ours=["sum", "--expr", f"x > {HOT}", "--resample", "time=year"],
        script=BY_PERIOD.format(edges=edges, value=f"total(lambda day: tas[day] > {HOT}, days, 'u2')"),
        xarray=f"(tas > {HOT}).resample(time='YS').sum()",
        cdo=["yearsum", f"-gtc,{HOT}"],
    )


def _percentile(folder: Path, settings: Settings) -> Race:
    values = _years(settings)
    path = write_field(folder / "in.nc", values)
    return _race(
        path,
        settings,
        np.stack([np.percentile(row.T.copy(), 95, 1) for row in values.swapaxes(0, 1)]),
        ours=["p95", "--axes", "time"],
        script=PERCENTILE,
        xarray="tas.load().quantile(0.95, 'time', skipna=False)",
        # CDO estimates it from a histogram between the extremes.
        cdo=["timpctl,95", str(path), "-timmin", str(path), "-timmax"],
        rtol=1e-3,
    )
