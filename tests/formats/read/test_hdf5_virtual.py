import h5py
import numpy as np
import pytest
from formats.read.reading import (
    assert_reads_as,
    assert_refused,
    assert_same,
    load,
    numbered,
    open_descriptors,
    save_hdf5,
    values,
)

from tensorcli.formats.read import open_source

PART = numbered((4, 6))
VIEW = h5py.VirtualSource("part.h5", "x", PART.shape)


def save_virtual(path, shape, mappings, dtype="f4"):
    layout = h5py.VirtualLayout(shape, dtype)
    for place, view in mappings:
        layout[place] = view
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=-1)
    return str(path)


@pytest.mark.parametrize(
    ("shape", "mappings", "dtype", "storage"),
    [
        ((10, 6), [(np.s_[:4], VIEW), (np.s_[5:9], VIEW)], "f4", "parallel"),
        ((3, 4, 6), [(0, VIEW), (2, VIEW)], "f4", "parallel"),
        ((5, 5), [(np.s_[1:3, 2:], VIEW[::2, 1:4]), (np.s_[:4, 0], VIEW[:, 5])], "f4", "parallel"),
        ((8, 6), [(np.s_[::2], VIEW), (np.s_[1::2], VIEW)], "f4", "libhdf5"),
        ((24,), [(np.s_[:], VIEW)], "f4", "libhdf5"),
        ((4, 6), [(np.s_[:], VIEW)], "i2", "libhdf5"),
        ((4, 6), [], "f4", "libhdf5"),
    ],
    ids=["gaps", "stacked", "pieces", "interleaved", "reshaped", "converted", "unmapped"],
)
def test_matches_h5py(tmp_path, shape, mappings, dtype, storage):
    save_hdf5(tmp_path / "part.h5", PART, chunks=(2, 3), compression="gzip")
    source = open_source(save_virtual(tmp_path / "a.h5", shape, mappings, dtype))
    assert storage in source.storage
    assert ((f"{tmp_path}/part.h5", "/x") in source.origins) == bool(mappings)
    with h5py.File(tmp_path / "a.h5") as file:
        assert_reads_as(source, file["x"][...])


def test_missing_short_and_circular_sources(tmp_path):
    path = save_virtual(tmp_path / "a.h5", PART.shape, [(np.s_[:], VIEW)])
    assert_refused(path, r"part\.h5, which is missing")
    h5py.File(tmp_path / "part.h5", "w").close()
    assert_refused(path, r"part\.h5:x, which is missing")
    save_hdf5(tmp_path / "part.h5", PART[:3])
    assert_refused(path, r"of shape \(3, 6\), does not have")
    save_virtual(tmp_path / "part.h5", PART.shape, [(np.s_[:], h5py.VirtualSource("a.h5", "x", PART.shape))])
    assert_refused(path, "cycle")


def test_numbered_series(tmp_path):
    space = h5py.h5s.create_simple((0, 6), (h5py.h5s.UNLIMITED, 6))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (4, 1), (4, 6))
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(space, b"part%b.h5", b"x", h5py.h5s.create_simple(PART.shape))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.IEEE_F32LE, space, properties)
    assert_refused(tmp_path / "a.h5", r"part0\.h5, which is missing")
    for number in range(2):
        save_hdf5(tmp_path / f"part{number}.h5", PART + number)
    assert_same(load(tmp_path / "a.h5"), np.vstack([PART, PART + 1]))


def test_many_sources_hold_few_descriptors(tmp_path):
    paths = [save_hdf5(tmp_path / f"{number}.h5", PART + number) for number in range(40)]
    mappings = [(number, h5py.VirtualSource(path, "x", PART.shape)) for number, path in enumerate(paths)]
    before = open_descriptors()
    source = open_source(save_virtual(tmp_path / "a.h5", (40, *PART.shape), mappings))
    assert_same(values(source), PART + numbered((40, 1, 1)))
    assert open_descriptors() <= before + 16
