import h5py
import numpy as np
import pytest
from formats.read.reading import assert_reads_as, assert_refused, numbered, overwrite

from tensorcli.formats.read import list_arrays, open_source

CUBE = numbered((2, 3, 4), "f8")
USABLE = {"cube": CUBE, "flags": CUBE > 5, "record/count": np.array([[7]], "i2"), "nothing": np.zeros((0, 3), "f4")}
UNUSABLE = {"words": "char", "cells": "cell", "waves": "complex", "thin": "sparse"}


@pytest.fixture
def path(tmp_path):
    """A file laid out as `save -v7.3` does it."""
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:

        def add(name, matlab_class, data, **options):
            dataset = file.create_dataset(name, data=data.T, **options)
            dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
            return dataset

        add("cube", "double", CUBE, chunks=(2, 3, 1), compression="gzip")
        add("flags", "logical", (CUBE > 5).astype("u1"))
        add("record/count", "int16", USABLE["record/count"])
        add("nothing", "single", np.array([0, 3], "u8")).attrs["MATLAB_empty"] = np.uint8(1)
        add("words", "char", np.array([[104, 105]], "u2"))
        add("cells", "cell", np.array([[add("#refs#/a", "double", CUBE).ref]], h5py.ref_dtype))
        add("waves", "double", np.zeros((1, 2), [("real", "f8"), ("imag", "f8")]))
        file["thin/data"] = [1.0]
        file["thin"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(3))
    overwrite(tmp_path / "a.mat", 0, b"MATLAB 7.3 MAT-file")
    return str(tmp_path / "a.mat")


@pytest.mark.parametrize("name", USABLE)
def test_arrays_are_as_matlab_shows_them(path, name):
    assert_reads_as(open_source(f"{path}:{name}"), USABLE[name])


@pytest.mark.parametrize("name", UNUSABLE)
def test_other_classes_are_refused(path, name):
    assert_refused(f"{path}:{name}", UNUSABLE[name])


def test_listing(path):
    entries = {entry.name: entry for entry in list_arrays(path)}
    assert entries.keys() == USABLE.keys() | UNUSABLE.keys()
    assert (entries["cube"].shape, entries["cube"].chunks) == ((2, 3, 4), (1, 3, 2))
    assert (entries["flags"].dtype, entries["nothing"].shape) == ("bool", (0, 3))
    assert_refused(path, "4 numeric arrays")
