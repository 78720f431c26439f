"""Makes the files in this folder. All of them are synthetic, and the same on every run."""

from pathlib import Path

import h5netcdf
import h5py
import numpy as np

FOLDER = Path(__file__).parent


def photos(random: np.random.Generator) -> None:
    """Eight sunsets as (image, row, column, RGB), each with its own exposure and position of the sun."""
    down, across = np.mgrid[0:1:48j, 0 : 4 / 3 : 64j]
    sky = np.multiply.outer(1 - down, [60, 90, 170]) + np.multiply.outer(down, [250, 130, 60])
    images = []
    for x, y, exposure in random.uniform([0.2, 0.3, 0.6], [1.1, 0.6, 1.0], (8, 3)):
        sun = np.exp(-((np.hypot(across - x, down - y) / 0.09) ** 4))
        image = sky + np.multiply.outer(sun, [200, 170, 60])
        image[down > 0.8 + 0.06 * np.sin(7 * across + 9 * x)] = 25, 45, 30
        images.append(image * exposure + random.normal(0, 2, image.shape))
    np.save(FOLDER / "photos.npy", np.clip(images, 0, 255).astype(np.uint8))


def scan(random: np.random.Generator) -> None:
    """Photon counts in which a spot goes round once, so that their maximum over frames is a ring."""
    y, x = np.mgrid[-32:32, -32:32]
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)[:, None, None]
    spots = 900 * np.exp(-((x - 20 * np.cos(angles)) ** 2 + (y - 20 * np.sin(angles)) ** 2) / 10)
    counts = random.poisson(spots + 2).astype(np.uint16)
    with h5py.File(FOLDER / "scan.h5", "w") as file:
        frames = file.create_dataset("entry/frames", data=counts, chunks=(1, 64, 64), compression="gzip", shuffle=True)
        for axis, name in zip(frames.dims, ("frame", "y", "x"), strict=True):
            axis.label = name


def weather(random: np.random.Generator) -> None:
    """Two years of monthly temperature in kelvin, packed as in NetCDF, with a few missing cells."""
    axes = {"time": np.arange(24.0), "lat": np.arange(-85.0, 90, 10), "lon": np.arange(5.0, 360, 10)}
    month, latitude, _ = np.meshgrid(*axes.values(), indexing="ij")
    height = np.sin(np.radians(latitude))
    kelvin = 300 - 42 * height**2 - 14 * height * np.cos(np.pi * month / 6) + random.normal(0, 1.5, month.shape)
    packed = np.round((kelvin - 273.15) / 0.01).astype(np.int16)
    packed[random.random(packed.shape) < 0.01] = -32767
    with h5py.File(FOLDER / "weather.h5", "w") as file:
        temperature = file.create_dataset("t2m", data=packed)
        temperature.attrs.update(scale_factor=np.float32(0.01), add_offset=np.float32(273.15), units="K")
        temperature.attrs["_FillValue"] = np.int16(-32767)
        for axis, (name, positions) in zip(temperature.dims, axes.items(), strict=True):
            file.create_dataset(name, data=positions).make_scale(name)
            axis.attach_scale(file[name])


def climate(random: np.random.Generator) -> None:
    """Three years of monthly fields in the CF conventions, with latitudes from the north and longitudes from 0."""
    months = np.arange("2000-01", "2003-02", dtype="datetime64[M]").astype("datetime64[D]")
    edges = {
        "time": (months - months[0]).astype(float),
        "lat": np.arange(90.0, -91, -10),
        "lon": np.arange(-5.0, 356, 10),
    }
    described = {
        "time": {"standard_name": "time", "units": "days since 2000-01-01", "calendar": "standard"},
        "lat": {"standard_name": "latitude", "units": "degrees_north"},
        "lon": {"standard_name": "longitude", "units": "degrees_east"},
        "tas": {"standard_name": "air_temperature", "units": "K", "cell_methods": "time: mean"},
        "pr": {"standard_name": "lwe_precipitation_rate", "units": "mm day-1", "cell_methods": "time: mean"},
        "orog": {"standard_name": "surface_altitude", "units": "m"},
    }
    centres = {name: (each[:-1] + each[1:]) / 2 for name, each in edges.items()}
    day, latitude, longitude = np.meshgrid(*centres.values(), indexing="ij")
    height = np.sin(np.radians(latitude))
    ground = np.maximum(1500 * np.sin(np.radians(2 * longitude[0])) * np.cos(np.radians(latitude[0])), 0)
    kelvin = 300 - 42 * height**2 - 14 * height * np.cos(2 * np.pi * day / 365.25) - 0.0065 * ground
    fields = {
        "tas": kelvin + random.normal(0, 1.5, day.shape),
        "pr": random.gamma(4, 0.2 + np.exp(-((latitude / 15) ** 2))),
        "orog": ground,
    }
    with h5netcdf.File(FOLDER / "climate.nc", "w") as file:
        file.attrs.update(Conventions=np.bytes_("CF-1.8"), title=np.bytes_("Synthetic monthly climate"))
        file.dimensions = {name: len(each) for name, each in centres.items()} | {"bnds": 2}
        for name, each in edges.items():
            file.create_variable(name, (name,), data=centres[name])
            file.create_variable(f"{name}_bnds", (name, "bnds"), data=np.stack([each[:-1], each[1:]], axis=1))
            described[name]["bounds"] = f"{name}_bnds"
        for name, values in fields.items():
            rounded = (np.round(values * 16) / 16).astype(np.float32)
            file.create_variable(name, tuple(edges)[-values.ndim :], data=rounded, compression="gzip", shuffle=True)
        for name, attributes in described.items():
            file[name].attrs.update({key: np.bytes_(text) for key, text in attributes.items()})


def embeddings(random: np.random.Generator) -> None:
    """500 vectors in ten clusters, and noisy copies of rows 7, 123 and 400 to search for."""
    corpus = np.repeat(random.normal(size=(10, 32)), 50, axis=0) + random.normal(0, 0.5, (500, 32))
    np.save(FOLDER / "embeddings.npy", corpus.astype(np.float16))
    np.save(FOLDER / "queries.npy", (corpus[[7, 123, 400]] + random.normal(0, 0.1, (3, 32))).astype(np.float32))


def dumps(random: np.random.Generator) -> None:
    """The activations of one small network, exact and with its weights rounded to int8 from layer 4 on."""
    exact = rounded = random.normal(size=(16, 32))
    with h5py.File(FOLDER / "fp32.h5", "w") as first, h5py.File(FOLDER / "int8.h5", "w") as second:
        for layer in range(1, 12):
            weights = random.normal(0, 0.25, (32, 32))
            step = np.abs(weights).max() / 127
            exact = np.tanh(exact @ weights)
            rounded = np.tanh(rounded @ (weights if layer < 4 else np.round(weights / step) * step))
            first[f"layer{layer}"], second[f"layer{layer}"] = exact.astype(np.float32), rounded.astype(np.float32)


def blur(_: np.random.Generator) -> None:
    """A 5 × 5 binomial kernel that sums to 1."""
    np.save(FOLDER / "blur.npy", np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).astype(np.float32) / 256)


if __name__ == "__main__":
    for make in (photos, scan, weather, climate, embeddings, dumps, blur):
        make(np.random.default_rng(0))
