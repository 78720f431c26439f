"""`filter --gaussian`, `--median` and `--border wrap`, and the statistics of `pool`, as people type them."""

import io
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.labels.fields import assert_alike, field, result_of, saved
from cli.running import finish, refusal, start, succeeds
from scipy import ndimage

import tensorcli

VALUES = np.random.default_rng(0).integers(0, 60000, (3, 40, 50), "u2")


@pytest.fixture(autouse=True)
def frames(folder):
    np.save("x.npy", VALUES)


def written(line):
    succeeds(f"{line} -o y.npy --force")
    return np.load("y.npy")


@pytest.mark.parametrize(
    ("words", "sigmas"),
    [
        ("x.npy --gaussian 2", (0, 2, 2)),
        ("--gaussian 1.5 .5 x.npy", (0, 1.5, 0.5)),
        ("x.npy --gaussian 1,0,2.5", (1, 0, 2.5)),
        ("x.npy --gaussian 2 --axes 0,2", (2, 0, 2)),
        ("x.npy --gaussian 3 1 --axes 2 1", (0, 1, 3)),
        ("x.npy --gaussian 0", 0),
        ("x.npy --gaussian 900", (0, 900, 900)),
    ],
)
def test_sigmas_follow_their_axes(words, sigmas):
    got = written(f"filter {words}")
    assert got.dtype == "f4"
    np.testing.assert_allclose(got, ndimage.gaussian_filter(VALUES.astype("f8"), sigmas), rtol=1e-5)


def test_every_word_is_an_input_when_there_is_no_kernel():
    succeeds("filter a.npy x.npy --median 3x2 -o 'out/{stem}.npy'")
    for name in "ax":
        want = ndimage.median_filter(np.load(f"{name}.npy"), (1, 3, 2))
        np.testing.assert_array_equal(np.load(f"out/{name}.npy"), want, strict=True)


@pytest.mark.parametrize("source", ["x.npy", "x.h5", "x.npz", "x.npy --expr x+0", "x.npy --missing 65535"])
def test_wrapping_in_small_blocks(source):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=VALUES, chunks=(1, 7, 9), compression="gzip")
    np.savez_compressed("x.npz", VALUES)
    kernel = np.arange(24.0).reshape(2, 3, 4)
    np.save("k.npy", kernel)
    wanted = {
        "--median 2,3,5": ndimage.median_filter(VALUES, (2, 3, 5), mode="wrap"),
        "--gaussian 1": ndimage.gaussian_filter(VALUES.astype("f8"), (0, 1, 1), mode="wrap"),
        "k.npy": ndimage.correlate(VALUES.astype("f8"), kernel, mode="wrap"),
    }
    for words, want in wanted.items():
        np.testing.assert_allclose(written(f"filter {source} {words} --border wrap --memory 64K"), want, rtol=1e-5)


def test_wrapping_a_pipe():
    process = start("filter - --median 3,3,3 --border wrap --memory 8K -o -")
    ended = finish(process, Path("x.npy").read_bytes())
    got = np.load(io.BytesIO(ended.out.encode("latin-1")))
    np.testing.assert_array_equal(got, ndimage.median_filter(VALUES, 3, mode="wrap"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("filter x.npy", "or --gaussian or --median in place of KERNEL"),
        ("filter --median 3", "Missing argument"),
        ("filter x.npy --gaussian 1 --median 3", "not both"),
        ("filter x.npy --gaussian -1", "at least 0"),
        ("filter x.npy --gaussian nan", "finite"),
        ("filter x.npy --gaussian 1e300", "at most 100,000"),
        ("filter x.npy --gaussian 9000", "the limit is"),
        ("filter x.npy --gaussian 1,1,1,1", "has 4 values"),
        ("filter x.npy --gaussian 1,1 --axes 0", "has 2 values"),
        ("filter x.npy --median 0", "whole numbers"),
        ("filter x.npy --median 2.5", "whole numbers"),
        ("filter x.npy --median 2000", "the limit is"),
        ("filter x.npy --median 3 --dtype uint8", "does not fit"),
        ("filter rgb.npy --median 3", "--axes 0,1"),
        ("filter rgb.npy --gaussian 1", "--axes 0,1"),
        ("pool std x.npy --kernel 2,2 --ddof -1", "at least 0"),
    ],
)
def test_bad_input(line, message):
    np.save("rgb.npy", np.zeros((9, 9, 3)))
    assert message in " ".join(refusal(line).split())


def test_python_needs_exactly_one_filter():
    for settings in {}, {"kernel": np.ones(3), "gaussian": 1}:
        with pytest.raises(tensorcli.TensorError, match="kernel"):
            tensorcli.filter(VALUES, **settings)


@pytest.mark.parametrize("option", ["--gaussian 1,0.5,2", "--median 3,1,3"])
def test_filters_keep_coordinates_units_and_missing_cells(option):
    data = saved(field())
    got = result_of(f"filter in.nc {option} --axes time,lat,lon --border wrap")
    for name, variable in data.data_vars.items():
        assert got[name].units == variable.units
        assert_alike(got[name].isnull(), variable.isnull())
    assert got.tas.standard_name == "air_temperature"
    if "median" in option:
        np.testing.assert_array_equal(got.orog, ndimage.median_filter(data.orog, (1, 3), mode="wrap"))
    else:
        np.testing.assert_allclose(got.orog, ndimage.gaussian_filter(data.orog, (0.5, 2), mode="wrap"), rtol=1e-5)


@pytest.mark.parametrize(("op", "units"), [("median", "K"), ("std", "K"), ("var", "K2"), ("count", "1")])
def test_pooled_statistics_are_those_of_coarsening(op, units):
    data = saved(field())
    got = result_of(f"pool {op} in.nc:sst --kernel 2,3").sst
    assert got.units == units
    assert_alike(got, getattr(data.sst.astype("f8").coarsen(lat=2, lon=3, boundary="trim"), op)(), rtol=1e-5)
    whole = result_of(f"pool {op} in.nc:sst --global --axes lat,lon", "whole.nc").sst
    np.testing.assert_allclose(whole[:, 0, 0], getattr(data.sst.astype("f8"), op)(["lat", "lon"]), rtol=1e-5)
