import ctypes
import os
import subprocess
import sys
import zlib
from unittest.mock import Mock

import h5py
import hdf5plugin
import numpy as np
import pytest
from formats.read.reading import (
    assert_reads_as,
    assert_refused,
    assert_same,
    assert_survives_mutation,
    load,
    numbered,
    overwrite,
    save_hdf5,
    values,
)

from tensorcli.formats.read import open_source
from tensorcli.formats.read.hdf5 import chunked

# Importing netCDF4 first, as other tests do, offers libhdf5 a Blosc plugin that cannot write for h5py.
hdf5plugin.register(force=True)

ARRAY = np.random.default_rng(0).poisson(5, (9, 50, 70)).astype("u2")
DIRECT = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffle+gzip+fletcher32": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "fletcher32": {"fletcher32": True},
    "shuffle": {"shuffle": True},
    "lzf": {"compression": "lzf"},
    "lz4": hdf5plugin.LZ4(),
    "lz4 blocks": hdf5plugin.LZ4(nbytes=100),
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc(),
    "blosc zstd": hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle lz4": hdf5plugin.Bitshuffle(),
    "bitshuffle lz4 blocks": hdf5plugin.Bitshuffle(nelems=16),
    "bitshuffle zstd": hdf5plugin.Bitshuffle(nelems=64, cname="zstd"),
}
THROUGH_LIBRARY = {
    "szip": {"compression": "szip"},
    "scaleoffset": {"scaleoffset": 0, "compression": "gzip"},
    "bzip2": hdf5plugin.BZip2(),
    "blosc2": hdf5plugin.Blosc2(),
    "zfp": hdf5plugin.Zfp(reversible=True),
}


def assert_matches_h5py(path):
    with h5py.File(path) as file:
        want = file["x"][...]
    assert_reads_as(open_source(str(path)), want)


@pytest.mark.parametrize("codec", DIRECT)
@pytest.mark.parametrize("chunks", [(1, 50, 70), (3, 10, 35), (4, 13, 9)])
def test_direct_filters(tmp_path, codec, chunks):
    source = open_source(save_hdf5(tmp_path / "a", ARRAY, chunks=chunks, **DIRECT[codec]))
    assert "parallel" in source.storage
    assert list(source.cuts[1]) == [*range(0, 50, chunks[1]), 50]
    assert_reads_as(source, ARRAY, boxes=4)


@pytest.mark.parametrize("codec", DIRECT)
@pytest.mark.parametrize(("dtype", "length"), [("u1", 5), (">i4", 3001), ("i8", 2048)])
def test_incompressible_chunks(tmp_path, codec, dtype, length):
    array = np.frombuffer(np.random.default_rng(1).bytes(2 * length * np.dtype(dtype).itemsize), dtype)
    assert_same(load(save_hdf5(tmp_path / "a", array, chunks=(length,), **DIRECT[codec])), array)


def test_bitshuffle_block_that_lz4_leaves_at_its_own_size(tmp_path):
    rng = np.random.default_rng(0)
    array = np.packbits(rng.random((400, 64, 8)) < np.linspace(0, 0.2, 400)[:, None, None]).ravel()
    with h5py.File(save_hdf5(tmp_path / "a", array, chunks=(640,), **hdf5plugin.Bitshuffle(nelems=64))) as file:
        chunks = [file["x"].id.read_direct_chunk((start,))[1] for start in range(0, array.size, 640)]
    assert any(chunk[12:16] == (64).to_bytes(4) for chunk in chunks)
    assert_same(load(tmp_path / "a"), array)


@pytest.mark.parametrize("codec", THROUGH_LIBRARY)
def test_other_filters(tmp_path, codec):
    array = ARRAY.astype("i4")
    source = open_source(save_hdf5(tmp_path / "a", array, chunks=(4, 20, 32), **THROUGH_LIBRARY[codec]))
    assert "libhdf5" in source.storage
    assert_reads_as(source, array, boxes=4)


def test_plugins_are_loaded_only_for_filters_that_need_them(tmp_path):
    script = (
        "import sys; from tensorcli.formats.read import open_source\n"
        "for path in sys.argv[1:]:\n"
        "    print(open_source(path).read((range(9),), 1).numpy().sum(), 'hdf5plugin' in sys.modules)"
    )
    paths = [save_hdf5(tmp_path / name, np.arange(9), **(DIRECT | THROUGH_LIBRARY)[name]) for name in ("zstd", "bzip2")]
    assert subprocess.check_output([sys.executable, "-c", script, *paths]).split() == [b"36", b"False", b"36", b"True"]


@pytest.mark.parametrize("chunks", [(1, 512, 512), (2, 100, 100)])
def test_many_tasks_on_several_threads(tmp_path, chunks):
    array = numbered((6, 512, 512), "i4")
    source = open_source(save_hdf5(tmp_path / "a", array, chunks=chunks, shuffle=True, **hdf5plugin.LZ4()))
    for threads in (1, 5):
        assert_same(values(source, threads=threads), array)


def test_more_chunks_than_are_listed_at_once(tmp_path):
    array = numbered((150, 150), "u1")
    assert_reads_as(open_source(save_hdf5(tmp_path / "a", array, chunks=(1, 1))), array, boxes=1)


@pytest.mark.parametrize("fill_time", [h5py.h5d.FILL_TIME_IFSET, h5py.h5d.FILL_TIME_NEVER])
def test_unwritten_chunks(tmp_path, fill_time):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((4, 4))
    properties.set_deflate(1)
    properties.set_fill_value(np.array(-2, "f4"))
    properties.set_fill_time(fill_time)
    with h5py.File(tmp_path / "a", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.IEEE_F32BE, h5py.h5s.create_simple((10, 10)), properties)
    assert_matches_h5py(tmp_path / "a")
    with h5py.File(tmp_path / "a", "a") as file:
        file["x"][4:8, :4] = 1
    assert_matches_h5py(tmp_path / "a")


def test_filters_skipped_for_one_chunk(tmp_path):
    array = numbered((12,))
    with h5py.File(save_hdf5(tmp_path / "a", array, chunks=(4,), compression="gzip", shuffle=True), "a") as file:
        file["x"].id.write_direct_chunk((4,), array[:4].tobytes(), filter_mask=0b11)
        file["x"].id.write_direct_chunk((8,), zlib.compress(array[:4].tobytes()), filter_mask=0b01)
    assert_same(load(tmp_path / "a"), np.tile(array[:4], 3))


def test_edge_chunks_left_unfiltered(tmp_path):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((4,))
    properties.set_shuffle()
    # h5py does not wrap this option, but its extension modules are linked to the library that has it.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(properties.id), 2) == 0
    with h5py.File(tmp_path / "a", "w", libver="latest") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.IEEE_F32LE, h5py.h5s.create_simple((7,)), properties)
        file["x"][...] = numbered((7,))
    assert_same(load(tmp_path / "a"), numbered((7,)))


@pytest.mark.parametrize("maxshape", [(6, 8), (6, h5py.h5s.UNLIMITED)])
def test_new_chunk_index_under_an_old_object_header(tmp_path, maxshape):
    array = numbered((6, 8))
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((2, 2))
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(properties.id), 2) == 0
    with h5py.File(tmp_path / "a", "w", libver=("earliest", "latest")) as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.IEEE_F32LE, h5py.h5s.create_simple(array.shape, maxshape), properties)
        file["x"][...] = array
    assert_same(load(tmp_path / "a"), array)


def test_old_chunk_index_under_a_new_object_header(tmp_path):
    options = {"libver": "earliest", "chunks": (2, 2), "maxshape": (6, None), "track_order": True}
    source = open_source(save_hdf5(tmp_path / "a", numbered((6, 8)), **options))
    assert "parallel" in source.storage
    assert_same(values(source), numbered((6, 8)))


@pytest.mark.parametrize("codec", ["lz4", "bitshuffle lz4", "bitshuffle zstd"])
@pytest.mark.parametrize(("dtype", "length"), [("u1", 100), ("u2", 16384), ("i8", 20003)])
def test_a_block_size_of_0_is_the_default(tmp_path, codec, dtype, length):
    array = (np.arange(length) % 97).astype(dtype)
    options = hdf5plugin.LZ4() if codec == "lz4" else hdf5plugin.Bitshuffle(cname=codec.split()[1])
    with h5py.File(save_hdf5(tmp_path / "a", array, chunks=(length,), **options), "a") as file:
        chunk = file["x"].id.read_direct_chunk((0,))[1]
        file["x"].id.write_direct_chunk((0,), chunk[:8] + bytes(4) + chunk[12:])
    assert_same(load(tmp_path / "a"), array)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "blosc", "bitshuffle lz4", "bitshuffle zstd"])
def test_padding_after_a_compressed_chunk(tmp_path, codec):
    array = ARRAY.ravel()
    with h5py.File(save_hdf5(tmp_path / "a", array, chunks=array.shape, **DIRECT[codec]), "a") as file:
        file["x"].id.write_direct_chunk((0,), file["x"].id.read_direct_chunk((0,))[1] + bytes(7))
    assert_same(load(tmp_path / "a"), array)


def test_library_that_cannot_list_chunks_quickly(tmp_path, monkeypatch):
    path = save_hdf5(tmp_path / "a", ARRAY, chunks=(4, 13, 9), **DIRECT["zstd"])
    can_be_listed = chunked.can_be_listed
    monkeypatch.setattr(chunked, "can_be_listed", lambda dataset: can_be_listed(Mock(id=object())))
    source = open_source(path)
    assert "libhdf5" in source.storage
    assert_reads_as(source, ARRAY, boxes=2)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [None, (20, 30), (None, 30), (20, None), (None, None)])
@pytest.mark.parametrize("chunks", [(2, 3), (8, 9)])
def test_every_chunk_index_behind_a_user_block(tmp_path, libver, maxshape, chunks):
    array = numbered((8, 9))
    options = {"libver": libver, "maxshape": maxshape, "userblock_size": 1024, "compression": "gzip"}
    assert_same(load(save_hdf5(tmp_path / "a", array, chunks=chunks, **options)), array)


def test_resized(tmp_path):
    with h5py.File(save_hdf5(tmp_path / "a", numbered((9, 9)), chunks=(2, 2), maxshape=(None, None)), "a") as file:
        file["x"].resize((3, 14))
    assert_matches_h5py(tmp_path / "a")


@pytest.mark.parametrize(("codec", "word"), [("fletcher32", "checksum"), ("gzip", "damaged")])
def test_damaged_chunk(tmp_path, codec, word):
    with h5py.File(save_hdf5(tmp_path / "a", np.arange(64.0), chunks=(64,), **DIRECT[codec])) as file:
        offset = file["x"].id.get_chunk_info(0).byte_offset
    overwrite(tmp_path / "a", offset + 20, b"\x55")
    assert_refused(tmp_path / "a", word)


def test_truncated(tmp_path):
    os.truncate(save_hdf5(tmp_path / "a", ARRAY, compression="gzip"), 5000)
    assert_refused(tmp_path / "a", "truncated")


def test_unavailable_filter(tmp_path):
    save_hdf5(tmp_path / "a", shape=(4,), dtype="f4", compression=305, allow_unknown_filter=True)
    assert_refused(tmp_path / "a", r"filter lzo \(number 305\) is not available")


@pytest.mark.parametrize("codec", DIRECT)
def test_mutated_chunks_give_values_or_an_error(tmp_path, codec):
    path = save_hdf5(tmp_path / "a", ARRAY[0, :9], chunks=(9, 70), **DIRECT[codec])
    with h5py.File(path) as file:
        chunk = file["x"].id.get_chunk_info(0)
    # The chunk's headers, the whole chunk, and its size, filter mask and address in the index.
    key = (tmp_path / "a").read_bytes().rindex(b"TREE\1") + 24
    regions = [(chunk.byte_offset, 20), (chunk.byte_offset, chunk.size), (key, 8), (key + 32, 8)]
    assert_survives_mutation(path, regions, 40)
