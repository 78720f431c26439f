"""Files and data sets that are opened from what was found in an earlier one, and those that only look alike."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import tensorcli
from tensorcli.formats import read
from tensorcli.formats.read.hdf5 import links
from tensorcli.formats.source import Decoding, Origin

VALUES = np.arange(12, dtype="i2").reshape(3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, values, name="group/x", **attributes):
    with h5py.File(path, "w") as file:
        file[name] = values
        file[name].attrs.update(attributes)


def test_a_twin_has_its_own_values_and_names_without_libhdf5(monkeypatch):
    write("a.h5", VALUES, scale_factor=2.0)
    write("b.h5", VALUES + 1, scale_factor=2.0)
    decoding = Decoding(labelled=True)
    read.open_source("a.h5", decoding=decoding)
    tensorcli.convert("a.h5")
    with monkeypatch.context() as patch:
        patch.delattr(links, "OpenFile")
        source = read.open_source("b.h5", decoding=decoding)
        np.testing.assert_array_equal(tensorcli.convert("b.h5"), 2 * (VALUES + 1))
    assert source.label == "b.h5:group/x"
    assert source.origins == (Origin(str(Path("b.h5").absolute()), "/group/x"),)
    Path("a.h5").unlink()
    assert set(source.metadata.group_attributes()) == {"", "group"}


def test_files_of_one_size_may_differ_in_anything():
    write("a.h5", VALUES, scale_factor=2.0)
    write("scale.h5", VALUES, scale_factor=3.0)
    write("shape.h5", VALUES.T, scale_factor=2.0)
    write("order.h5", VALUES.astype(">i2"), scale_factor=2.0)
    for name, expected in {"scale": 3 * VALUES, "shape": 2 * VALUES.T, "order": 2 * VALUES}.items():
        assert Path(f"{name}.h5").stat().st_size == Path("a.h5").stat().st_size
        tensorcli.convert("a.h5")
        np.testing.assert_array_equal(tensorcli.convert(f"{name}.h5"), expected)


def test_equal_files_may_link_to_different_ones():
    for place, values in ("one", VALUES), ("two", VALUES.T):
        Path(place).mkdir()
        write(f"{place}/part.h5", values)
    with h5py.File("one/top.h5", "w") as file:
        file["x"] = h5py.ExternalLink("part.h5", "group/x")
    shutil.copy("one/top.h5", "two/top.h5")
    assert [tensorcli.convert(f"{place}/top.h5").shape for place in ("one", "two")] == [(3, 4), (4, 3)]


def test_data_sets_of_one_shape_keep_what_sets_them_apart():
    with h5py.File("a.h5", "w") as file:
        file["a"] = VALUES
        file["b"] = VALUES + 1
        file["c"] = VALUES.astype(">i2")
        file["d"] = VALUES
        file["d"].attrs["scale_factor"] = 2.0
        file.create_dataset("e", VALUES.shape, VALUES.dtype, fillvalue=7)
        file.create_dataset("f", data=VALUES, chunks=VALUES.shape)
        detector = file.create_group("g")
        detector.attrs["NX_class"] = "NXdetector"
        detector["data"] = VALUES
        detector["pixel_mask"] = (VALUES == 11).astype("i2")
    found = {each.name: each.max for each in tensorcli.info("a.h5", stats=True)}
    assert found == {"a": 11, "b": 12, "c": 11, "d": 22, "e": 7, "f": 11, "g/data": 10, "g/pixel_mask": 1}
