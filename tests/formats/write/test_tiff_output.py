from pathlib import Path

import numpy as np
import pytest
import tifffile
from formats.write.driving import assert_same, save
from PIL import Image, ImageSequence

from tensorcli.cli.program import run
from tensorcli.errors import TensorError
from tensorcli.formats.read import open_source
from tensorcli.formats.write import tiff

pytestmark = pytest.mark.usefixtures("folder")


def noise(shape, dtype="u2"):
    return np.asarray(np.random.default_rng(0).integers(0, 2 if dtype == "?" else 40000, shape)).astype(dtype)


def command(line):
    assert run(line.split()) == 0


def assert_holds(path, want):
    """For tifffile, and for our own reader."""
    assert_same(tifffile.imread(path), want)
    source = open_source(path)
    assert_same(source.read(tuple(map(range, source.shape)), 1).numpy(), want)


@pytest.mark.parametrize("compress", [None, "gzip", "zstd:1"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "i4", "u8", "f2", "f4", "f8"])
def test_every_type_and_rank(dtype, compress, caplog):
    for shape in (), (1,), (11,), (5, 11), (5, 3), (6, 7, 3), (2, 6, 7, 4), (2, 1, 6, 9), (6, 9, 1), (2, 3, 2, 2, 5, 6):
        want = noise(shape, dtype)
        save("a.tif", want, compress=compress)
        assert_holds("a.tif", want)
    assert not caplog.records


@pytest.mark.parametrize("compress", [None, "gzip"])
def test_tiles_in_any_order_give_the_same_bytes(compress):
    want = noise((5, 700, 300))
    save("a.tif", want, compress=compress)
    layout = {"cuts": ([0, 2, 5], [0, 333, 700], [0, 7, 300]), "order": (2, 0, 1)}
    save("b.tiff", want, layout=layout, compress=compress, threads=3, memory=1 << 20)
    assert Path("a.tif").read_bytes() == Path("b.tiff").read_bytes()
    assert_holds("a.tif", want)
    with Image.open("a.tif") as pages:
        assert_same(np.stack([np.array(page) for page in ImageSequence.Iterator(pages)]), want)


@pytest.mark.parametrize(
    ("shape", "dtype", "dims", "axes", "is_imagej"),
    [
        ((2, 5, 2, 6, 7), "u2", tuple("TZCYX"), "TZCYX", True),
        ((2, 6, 7), "f4", ("time", "lat", "lön=\n"), "TYX", True),
        ((2, 5, 6, 7), "i2", (None, "C", "Y", "X"), "TCYX", True),
        ((6, 7), "u1", ("Z", "X"), "YX", True),
        ((2, 6, 7, 3), "u1", tuple("TYXS"), "TYXS", True),
        ((5, 6, 3), "u1", tuple("ZYX"), "ZYX", True),
        ((2, 5, 6, 7), "u2", tuple("CZYX"), "CZYX", False),
        ((2, 6, 7), "f8", ("member", "Y", "X"), "QYX", False),
    ],
)
def test_axes(shape, dtype, dims, axes, is_imagej):
    want = noise(shape, dtype)
    save("a.tif", want, layout={"dims": dims})
    with tifffile.TiffFile("a.tif") as file:
        assert (file.series[0].axes, file.is_imagej) == (axes, is_imagej)
    assert open_source("a.tif").dims == dims
    assert_holds("a.tif", want)


def test_gzip_has_no_predictor_since_imagej_ignores_it():
    save("a.tif", noise((6, 7)), compress="gzip")
    with tifffile.TiffFile("a.tif") as file:
        assert "Predictor" not in file.pages.first.tags


def test_rgb():
    want = noise((6, 7, 3), "u1")
    save("a.tif", want)
    with Image.open("a.tif") as picture:
        assert picture.mode == "RGB"
        assert_same(picture, want)


@pytest.mark.parametrize(
    ("dtype", "compress", "form"),
    [("u2", None, (True, False, 1)), ("u2", "gzip", (False, True, 6)), ("f8", None, (False, True, 6))],
)
def test_beyond_the_reach_of_classic_offsets(dtype, compress, form, monkeypatch):
    monkeypatch.setattr(tiff, "CLASSIC_BYTES", 3000)
    want = noise((6, 20, 30), dtype)
    save("a.tif", want, compress=compress)
    with tifffile.TiffFile("a.tif") as file:
        assert (file.is_imagej, file.is_bigtiff, len(file.pages)) == form
    assert_holds("a.tif", want)


@pytest.mark.parametrize(("shape", "message"), [((0, 5), "cannot be empty"), ((1 << 21, 1, 1), "1,048,576 pages")])
def test_refusals_leave_the_old_file(shape, message):
    Path("a.tif").write_text("old")
    with pytest.raises(TensorError, match=message):
        save("a.tif", np.zeros(shape, "u1"))
    assert Path("a.tif").read_text() == "old"


def calibration(path):
    """The steps in X, Y and Z, and their unit."""
    with tifffile.TiffFile(path) as file:
        x, y = file.pages.first.resolution
        return pytest.approx((1 / x, 1 / y, file.imagej_metadata.get("spacing"), file.imagej_metadata.get("unit")))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZYX", "spacing": 3, "unit": "micron"}},
        {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3}},
    ],
    ids=["imagej", "ome"],
)
def test_the_size_of_a_pixel_stays_true(options):
    tifffile.imwrite("in.tif", noise((6, 12, 16)), **options)
    command("convert in.tif --slice ::2,:,::-4 -o a.tif")
    assert calibration("a.tif") == (1, 0.5, 6, "um")
    command("pool max in.tif --kernel 2,2 -o a.tif")
    assert calibration("a.tif") == (0.5, 1, 3, "um")
    command("reduce max in.tif --axes Y -o a.tif")
    assert calibration("a.tif") == (0.25, 3, None, "um")
    command("convert in.tif in.tif --concat Z -o a.tif")
    assert calibration("a.tif") == (0.25, 0.5, None, "um")
    command("convert in.tif --dtype float64 -o wide.tif")
    with tifffile.TiffFile("wide.tif") as file:
        assert file.pages.first.get_resolution("micrometer") == pytest.approx((4, 2))
    command("convert wide.tif --dtype uint16 -o a.tif")
    assert calibration("a.tif") == (0.25, 0.5, 3, "um")


def test_missing_cells_stay_missing():
    values = np.array([[[1, 9], [3, 9]], [[5, 9], [9, 8]]], "u1")
    tifffile.imwrite("in.tif", values, extratags=[(42113, "s", 0, "9")], photometric="minisblack")
    for op, want in ("mean", 14 / 3), ("argmax", 2 / 3):
        command(f"reduce {op} in.tif --axes 0 -o a.tif")
        command("reduce mean a.tif -o b.npy")
        assert np.load("b.npy") == pytest.approx(want)
