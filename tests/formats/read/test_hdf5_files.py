import os
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
from drawing import TYPES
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

from tensorcli.errors import TensorError
from tensorcli.formats.read import list_arrays, open_source

ARRAY = numbered((4, 6))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


@pytest.mark.parametrize(
    "dtype", [*TYPES, np.dtype(">i2"), np.dtype(">f8"), h5py.enum_dtype({"A": 0, "B": 1}, "u2")], ids=str
)
@pytest.mark.parametrize(("chunks", "storage"), [(None, "memory-mapped"), ((3, 4), "parallel")])
def test_types(path, dtype, chunks, storage):
    source = open_source(save_hdf5(path, ARRAY.astype(dtype), chunks=chunks))
    assert storage in source.storage
    assert_same(values(source), ARRAY.astype(dtype))


@pytest.mark.parametrize(
    "array", [np.array(2.5), np.zeros((4, 0)), np.array([np.nan, np.inf, -0.0], "f2"), numbered((2,) * 8)], ids=np.shape
)
def test_unusual_shapes_and_values(path, array):
    assert_reads_as(open_source(save_hdf5(path, array)), array)


def test_contiguous_behind_a_user_block(path):
    assert_reads_as(open_source(save_hdf5(path, ARRAY, userblock_size=2048)), ARRAY)


@pytest.mark.parametrize("shape", [(), (4, 5)])
def test_never_written_behind_a_user_block(path, shape):
    source = open_source(save_hdf5(path, shape=shape, dtype="f4", fillvalue=3, userblock_size=512))
    assert_reads_as(source, np.full(shape, 3, "f4"))


def narrow_integer():
    stored = h5py.h5t.STD_I32LE.copy()
    stored.set_precision(17)
    return stored


def bfloat16():
    stored = h5py.h5t.IEEE_F32LE.copy()
    stored.set_fields(15, 7, 8, 0, 7)
    stored.set_size(2)
    return stored


@pytest.mark.parametrize("layout", ["contiguous", "chunked", "compact"])
@pytest.mark.parametrize("stored", [narrow_integer(), bfloat16(), h5py.h5t.STD_B8LE, h5py.h5t.STD_I16BE])
def test_stored_types_and_layouts(path, stored, layout):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if layout == "chunked":
        properties.set_chunk((2,))
    elif layout == "compact":
        properties.set_layout(h5py.h5d.COMPACT)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"x", stored, h5py.h5s.create_simple((3,)), properties)
        want = np.array([-5, 1, 2]).astype(file["x"].dtype)
        file["x"][...] = want
    assert_reads_as(open_source(str(path)), want, boxes=2)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("dtype", "offset", "precision"), [("u1", 0, 1), ("u1", 2, 3), ("<u2", 1, 12), (">u2", 3, 9), (">u8", 0, 63)]
)
def test_bit_fields_with_unused_bits(path, dtype, offset, precision, chunked):
    raw = np.frombuffer(np.random.default_rng(0).bytes(64), dtype)
    whole = getattr(h5py.h5t, f"STD_B{8 * raw.itemsize}{'BE' if '>' in dtype else 'LE'}")
    # h5py has no setters for these two, which end the type's encoded form.
    stored = h5py.h5t.decode(whole.encode()[:-4] + struct.pack("<HH", offset, precision))
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if chunked:
        properties.set_chunk((3,))
    with h5py.File(path, "w") as file:
        dataset = h5py.h5d.create(file.id, b"x", stored, h5py.h5s.create_simple(raw.shape), properties)
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, raw.copy(), mtype=stored)
    assert_reads_as(open_source(str(path)), (raw >> offset) & (2**precision - 1), boxes=2)


def test_array_type_adds_axes(path):
    array = numbered((4, 5, 3))
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (4,), np.dtype(("f4", (5, 3))))[...] = array
    assert_reads_as(open_source(str(path)), array)


@pytest.mark.parametrize(
    ("data", "word"),
    [
        (np.zeros(2, "i4,f4"), "compound"),
        (np.zeros(2, complex), "complex"),
        (np.array([b"a"]), "string"),
        ("text", "string"),
        (h5py.Empty("f4"), "null dataspace"),
    ],
)
def test_unusable_types(path, data, word):
    assert_refused(save_hdf5(path, data), word)
    assert word in list_arrays(str(path))[0].problem


def test_quadruple_precision(path):
    stored = h5py.h5t.IEEE_F64LE.copy()
    stored.set_size(16)
    stored.set_precision(128)
    stored.set_fields(127, 112, 15, 0, 112)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"x", stored, h5py.h5s.create_simple((3,)))
    assert_refused(path, "not supported")


def test_choosing_an_array(path):
    with h5py.File(path, "w") as file:
        file["dense/kernel"], file["title"], file["shortcut"] = ARRAY, "text", h5py.SoftLink("/dense/kernel")
        file["type"] = np.dtype("f4")
    assert_same(load(path), ARRAY)
    with h5py.File(path, "a") as file:
        file["light"] = -ARRAY
    assert_refused(path, "2 numeric arrays: dense/kernel, light")
    assert_refused(f"{path}:kernel", "Did you mean 'dense/kernel'")
    assert_refused(f"{path}:light/x", "no array named")
    assert_same(load(f"{path}:/light"), -ARRAY)
    assert_same(load(path, dataset="dense"), ARRAY)


def test_links(path, tmp_path, monkeypatch):
    save_hdf5(tmp_path / "other.h5", ARRAY, compression="gzip")
    os.mkfifo(tmp_path / "fifo")
    with h5py.File(path, "w") as file:
        file["group/external"] = h5py.ExternalLink("other.h5", "/x")
        file["group/relative"] = h5py.SoftLink("external")
        file["group/up"] = file["/"]
        file["moved"] = h5py.ExternalLink(str(tmp_path / "old" / "other.h5"), "/")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["gone"] = h5py.ExternalLink("gone.h5", "/x")
        file["pipe"] = h5py.ExternalLink("fifo", "/x")
        file["loop"] = h5py.ExternalLink("a.h5", "/loop")
    monkeypatch.chdir("/")
    entries = {entry.name: entry for entry in list_arrays(str(path))}
    problems = {"dangling": "/nowhere", "gone": "gone.h5", "pipe": "fifo", "loop": "cycle"}
    assert entries.keys() == {"group/external", "group/relative", "moved/x", *problems}
    for name, entry in entries.items():
        if name in problems:
            assert problems[name] in entry.problem
            assert_refused(f"{path}:{name}", problems[name])
        else:
            assert entry.source.origins == ((str(path), f"/{name}"), (f"{tmp_path}/other.h5", "/x"))
            assert_reads_as(entry.source, ARRAY, boxes=0)
    assert_same(load(f"{path}:group/up/group/relative"), ARRAY)


def test_raw_bytes_of_another_file_are_refused(path, tmp_path):
    (tmp_path / "private").write_bytes(b"1234")
    save_hdf5(path, shape=(4,), dtype="u1", external=[(str(tmp_path / "private"), 0, 4)])
    assert_refused(path, "raw bytes of another file .*private")


def test_listing(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("g/x", data=np.zeros((40, 60)), chunks=(20, 60), compression="gzip", shuffle=True)
        dataset.dims[0].label = "row"
        file["column"] = np.arange(60)
        file["column"].make_scale()
        dataset.dims[1].attach_scale(file["column"])
        stored = dataset.id.get_storage_size()
    (entry,) = list_arrays(f"{path}:g")
    assert entry[:9] == ("g/x", (40, 60), "float64", ("row", "column"), (20, 60), "shuffle+gzip", 19200, stored, None)
    assert [entry.name for entry in list_arrays(f"{path}:/g/x")] == ["g/x"]
    assert load(path).shape == (40, 60)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("count", [3, 30])
def test_members_come_in_creation_or_natural_order(path, libver, count):
    names = [f"n{number * 7}" for number in range(count)]
    with h5py.File(path, "w", libver=libver, track_order=True) as file:
        for group in file.create_group("tracked", track_order=True), file.create_group("plain", track_order=False):
            for name in reversed(names):
                group[name] = ARRAY
    want = [f"tracked/{name}" for name in reversed(names)] + [f"plain/{name}" for name in names]
    assert [entry.name for entry in list_arrays(str(path))] == want


def test_links_keep_their_place_among_the_members(path, tmp_path):
    other = save_hdf5(tmp_path / "other.h5", ARRAY)
    with h5py.File(path, "w") as file:
        file["n1"] = h5py.SoftLink("/n10")
        file["n2"] = h5py.ExternalLink(other, "/")
        file["n3"] = h5py.ExternalLink(other, "/x")
        file["n10/x"] = ARRAY
    assert [entry.name for entry in list_arrays(str(path))] == ["n2/x", "n3", "n10/x"]


def test_listing_holds_no_descriptors(path, tmp_path):
    with h5py.File(path, "w") as file:
        for number in range(40):
            file[f"own{number}"] = ARRAY
            file[f"linked{number}"] = h5py.ExternalLink(save_hdf5(tmp_path / str(number), ARRAY), "x")
    before = open_descriptors()
    entries = list_arrays(str(path))
    assert sum(entry.source is not None for entry in entries) == 80
    assert open_descriptors() <= before


def test_locks_are_neither_taken_nor_needed(path):
    script = "import sys; from tensorcli.formats.read import open_source; print(open_source(sys.argv[1]).shape)"
    with h5py.File(save_hdf5(path, ARRAY, compression="szip"), "a"):
        assert_same(load(path), ARRAY)
        assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "(4, 6)\n"


@pytest.mark.parametrize("compression", [None, "gzip", "szip"])
def test_replaced_after_opening(path, compression):
    source = open_source(save_hdf5(path, ARRAY, compression=compression))
    save_hdf5(path, numbered((40, 60)))
    with pytest.raises(TensorError, match=r"changed|shrank"):
        values(source)
