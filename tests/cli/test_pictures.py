"""The scale and the encoding of PNG outputs, against NumPy's percentiles and Pillow's decoder."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cli.running import refusal, succeeds
from PIL import Image

from tensorcli.arrays import Array


def picture(values: Array, options: str = "") -> tuple[Array, dict]:
    np.save("in.npy", values)
    [written] = succeeds(f"convert in.npy -o out.png --json {options}").objects
    with Image.open("out.png") as image:
        return np.asarray(image), written


def assert_levels(pixels: Array, shares: Array, white: int = 255) -> None:
    assert np.abs(pixels - np.clip(np.nan_to_num(shares), 0, 1) * white).max() <= 0.51


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(7, 9), (130, 110, 3)])
def test_percentiles_set_the_range(dtype: str, shape: tuple[int, ...]) -> None:
    rng = np.random.default_rng(0)
    values = rng.gamma(4, 6, shape).astype(dtype)
    if values.dtype.kind == "f":
        for special in (np.nan, np.inf, -np.inf):
            values[rng.random(shape) < 0.05] = special
    wide = values.astype("f8")
    low, high = np.percentile(wide[np.isfinite(wide)], [0.1, 99.9])
    pixels, written = picture(values)
    assert (written["range"], written["log"]) == (pytest.approx([low, high], rel=1e-12), False)
    assert_levels(pixels, (wide - low) / (high - low))


def test_a_picture_of_several_blocks_and_bands_is_the_same_on_any_threads() -> None:
    values = np.asfortranarray(np.random.default_rng(0).standard_normal((1500, 3000), "f4"))
    low, high = np.percentile(values.astype("f8"), [0.1, 99.9])
    pixels, written = picture(values, "--threads 3 --memory 4M")
    assert written["range"] == pytest.approx([low, high], rel=1e-12)
    assert_levels(pixels, (values - low) / (high - low))
    succeeds("convert in.npy -o one.png --threads 1")
    assert Path("one.png").read_bytes() == Path("out.png").read_bytes()


@pytest.mark.parametrize("shape", [(2, 600_000), (2, 100_000, 3), (300_000, 1), (1, 1)])
def test_bytes_are_unchanged_in_any_shape(shape: tuple[int, ...]) -> None:
    values = np.random.default_rng(0).integers(0, 256, shape, "u1")
    pixels, written = picture(values)
    assert np.array_equal(pixels, values)
    assert "range" not in written


def test_equal_percentiles_give_the_whole_range() -> None:
    values = np.full((100, 100), 3, "i2")
    values[0, :2] = -7, 43
    pixels, written = picture(values)
    assert written["range"] == [-7, 43]
    assert pixels[0, :3].tolist() == [0, 255, 51]


@pytest.mark.parametrize("dtype", ["u1", "i8", "u8", "f4"])
def test_a_given_range(dtype: str) -> None:
    values = np.arange(200).reshape(10, 20).astype(dtype)
    assert_levels(picture(values, "--range -20.5:100")[0], (values + 20.5) / 120.5)
    assert_levels(picture(values, "--range 50.5:300")[0], (values - 50.5) / 249.5)
    assert "range 5:10\n" in succeeds("reduce max in.npy in.npy --stack --axes 0 --range 5:10 -o out.png").err


def test_logarithms_of_positive_values() -> None:
    values = 10 ** np.random.default_rng(0).uniform(-200, 50, (60, 70))
    low, high = np.log(np.percentile(values, [0.1, 99.9]))
    assert_levels(picture(values, "--log")[0], (np.log(values) - low) / (high - low))
    assert_levels(picture(values, "--log --range 1e-3:1e5")[0], (np.log10(values) + 3) / 8)


@pytest.mark.parametrize("unit", [1, 0.001])
def test_a_single_count_stands_out_from_zeros_and_negative_values(unit: float) -> None:
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.01, 1000, 100), (80, 100))
    counts[0] = -2
    high = np.percentile(counts, 99.9)
    pixels, written = picture(counts * unit, "--log")
    assert (written["range"], written["log"]) == (pytest.approx([0, high * unit]), True)
    assert_levels(pixels, np.log1p(np.maximum(counts, 0)) / np.log1p(high))


@pytest.mark.parametrize(("value", "level"), [(-1.0, 0), (-1, 0), (np.nan, 0), (0.0, 128), (5, 128)])
def test_logarithms_of_a_constant(value: float, level: int) -> None:
    assert (picture(np.full((2, 2), value), "--log")[0] == level).all()


def test_sixteen_bits_of_grey() -> None:
    values = np.random.default_rng(0).integers(0, 2**16, (30, 50), "i4")
    assert np.array_equal(picture(values, "--dtype uint16")[0], values)
    assert_levels(picture(values, "--dtype uint16 --range 0:1000")[0], values / 1000, white=65535)
    assert picture(values.astype("u2"))[0].dtype == np.uint8


def test_sixteen_bits_of_colour() -> None:
    """Pillow gives only the high bytes of these."""
    values = np.random.default_rng(0).integers(0, 2**16, (30, 50, 3), "u2")
    assert np.array_equal(picture(values, "--dtype uint16")[0], values >> 8)
    rest = Path("out.png").read_bytes()[8:]
    stream = b""
    while rest:
        size, kind = struct.unpack(">I4s", rest[:8])
        stream += rest[8 : 8 + size] if kind == b"IDAT" else b""
        rest = rest[12 + size :]
    differences = np.frombuffer(zlib.decompress(stream), "u1").reshape(30, -1)[:, 1:].reshape(30, 50, 6)
    assert np.array_equal(differences.cumsum(1, "u1").view(">u2"), values)


def test_a_batch_says_that_its_ranges_differ() -> None:
    for name, factor in ("p", 1.0), ("q", 2.0):
        np.save(f"{name}.npy", np.eye(3) * factor)
    assert "its own range" in succeeds("convert p.npy q.npy -o {stem}.png").err
    assert "its own range" not in succeeds("convert p.npy q.npy -o {stem}.png --range 0:2").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--range 0:1", "--range scales a picture"),
        ("--log -o x.npy", "--log scales a picture"),
        ("--range 3:1 -o x.png", "reversed"),
        ("--range -1:1 --log -o x.png", "must start at 0"),
    ],
)
def test_refusals(options: str, message: str) -> None:
    assert message in refusal(f"convert a.npy {options}")


def test_sixteen_bits_of_floats_in_a_given_range() -> None:
    values = np.linspace(-1, 1, 400, dtype="f4").reshape(20, 20)
    pixels, _ = picture(values, "--dtype uint16 --range -1:1")
    assert_levels(pixels, (values.astype("f8") + 1) / 2, white=65535)
