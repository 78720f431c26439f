"""Zarr stores in folders, written by zarr, which is also the oracle."""

import json
import os
import pickle
import shutil
from pathlib import Path

import ml_dtypes
import numcodecs
import numpy as np
import pytest
import zarr
from cli.running import refusal, succeeds
from drawing import pick
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec, ZstdCodec

import tensorcli
from tensorcli import TensorError
from tensorcli.arrays import index
from tensorcli.formats import read
from tensorcli.formats.read.zarr import source as zarr_source

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw_layout(rng, shape, dtype):
    chunks = tuple(int(rng.integers(1, length + 2)) for length in shape)
    if rng.random() < 0.4:
        compressors = [numcodecs.Blosc(), numcodecs.Zstd(), numcodecs.GZip(), numcodecs.Zlib(), numcodecs.LZ4(), None]
        return {
            "zarr_format": 2,
            "chunks": chunks,
            "compressors": pick(rng, compressors),
            "filters": pick(rng, [None, None, [numcodecs.Shuffle(dtype.itemsize)]]),
            "order": pick(rng, ["C", "C", "F"]),
            "chunk_key_encoding": {"name": "v2", "separator": pick(rng, [".", "/"])},
        }
    compressors = pick(rng, [[], [ZstdCodec(checksum=True)], [BloscCodec()], [GzipCodec()], [GzipCodec(), ZstdCodec()]])
    layout = {
        "chunks": chunks,
        "compressors": compressors + pick(rng, [[], [Crc32cCodec()]]),
        "serializer": BytesCodec(endian=pick(rng, ["little", "big"])),
        "filters": pick(rng, [[], [], [TransposeCodec(order=rng.permutation(len(shape)).tolist())]]),
        "chunk_key_encoding": {"name": pick(rng, ["default", "v2"]), "separator": pick(rng, [".", "/"])},
    }
    if shape and rng.random() < 0.5:
        shards = tuple(length * int(rng.integers(1, 4)) for length in chunks)
        layout["shards"] = {"shape": shards, "index_location": pick(rng, ["start", "end"])}
    return layout


def draw_box(rng, shape):
    ends = (sorted(rng.integers(0, length + 1, 2).tolist()) for length in shape)
    return tuple(range(start, stop, pick(rng, [1, 1, 2, 5])) for start, stop in ends)


@pytest.mark.parametrize("mapped_bytes", [1, 1 << 20])
def test_any_box_of_any_layout(mapped_bytes, monkeypatch, seed):
    monkeypatch.setattr(zarr_source, "_MAPPED_BYTES", mapped_bytes)
    rng = np.random.default_rng([seed, mapped_bytes])
    for number in range(60):
        shape = tuple(rng.integers(1, 8, rng.integers(0, 4)).tolist())
        dtype = np.dtype(pick(rng, ["?", "i1", "u2", ">i4", "u8", "f2", "f4", ">f8"]))
        layout = draw_layout(rng, shape, dtype)
        dtype = dtype if "zarr_format" in layout else dtype.newbyteorder("=")
        values = np.ones(shape, dtype)
        array = zarr.create_array(f"{number}.zarr", shape=shape, dtype=dtype, fill_value=values.item(0), **layout)
        written = tuple(slice(0, rng.integers(length // 2, length + 1)) for length in shape)
        values[written] = rng.integers(0, 100, values[written].shape)
        array[...] = values
        source = pickle.loads(pickle.dumps(read.open_source(f"{number}.zarr")))
        for box in tuple(map(range, shape)), draw_box(rng, shape), draw_box(rng, shape):
            np.testing.assert_array_equal(source.read(box, 2).numpy(), values[index(box)], err_msg=str(layout))
        np.testing.assert_array_equal(tensorcli.convert(f"{number}.zarr", memory="1K"), values)


def test_shards_inside_other_codecs():
    values = np.arange(96.0).reshape(8, 12)
    inner = ShardingCodec(chunk_shape=(2, 2), codecs=[ShardingCodec(chunk_shape=(1, 2))])
    zarr.create_array("nested.zarr", data=values, chunks=(4, 4), serializer=inner, compressors=None)
    zarr.create_array("packed.zarr", data=values, chunks=(4, 4), serializer=inner, compressors=GzipCodec())
    for name in "nested.zarr", "packed.zarr":
        np.testing.assert_array_equal(tensorcli.convert(name), values)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("version, fill", [(2, 1.5), (3, "NaN"), (3, "0x00")])
def test_extension_types(name, version, fill):
    values = np.array([0.5, -3, 14, 2, {"0x00": 0}.get(fill, fill)], float).astype(getattr(ml_dtypes, name))
    bits = values.view(f"u{values.itemsize}")
    zarr.create_array("a.zarr", shape=(5,), chunks=(2,), dtype=bits.dtype, zarr_format=version)[:4] = bits[:4]
    edit(f"a.zarr/{'zarr.json' if version == 3 else '.zarray'}", fill_value=fill, **{TYPE_KEYS[version]: name})
    got = tensorcli.convert("a.zarr")
    assert got.dtype == values.dtype
    np.testing.assert_array_equal(got.astype(float), values.astype(float))


TYPE_KEYS = {2: "dtype", 3: "data_type"}


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def test_a_fill_value_marks_missing_cells_only_for_xarray():
    values = np.array([0, 0, 3, 5])
    for name, attributes in ("plain", {}), ("labelled", {"_ARRAY_DIMENSIONS": ["x"]}):
        zarr.create_array(f"{name}.zarr", data=values, fill_value=0, zarr_format=2, attributes=attributes)
    zarr.create_array("new.zarr", data=values, fill_value=0, dimension_names=["x"])
    assert [tensorcli.reduce(f"{name}.zarr", "mean") for name in ("plain", "labelled", "new")] == [2, 4, 2]


@pytest.mark.parametrize("version", ["0.3", "0.4", "0.5", "series"])
def test_an_ome_image_is_its_full_resolution(version):
    values = np.arange(48, dtype="u2").reshape(3, 4, 4)
    root = zarr.open_group("a.ome.zarr", zarr_format=3 if version == "0.5" else 2)
    image = root.create_group("0") if version == "series" else root
    root.attrs.update({"bioformats2raw.layout": 3} if version == "series" else {})
    axes = list("zyx") if version == "0.3" else [{"name": name, "type": "space"} for name in "zyx"]
    described = {"multiscales": [{"axes": axes, "datasets": [{"path": "s0"}, {"path": "s1"}]}]}
    image.attrs.update({"ome": described} if version == "0.5" else described)
    attributes = {"_ARRAY_DIMENSIONS": axes} if version == "0.3" else {}
    image.create_array("s0", data=values, attributes=attributes)
    image.create_array("s1", data=values[:, ::2, ::2], attributes=attributes)
    np.testing.assert_array_equal(tensorcli.reduce("a.ome.zarr", "mean", "z"), values.mean(0))
    succeeds("reduce max a.ome.zarr/ --axes z -o {stem}_max.zarr")
    written = zarr.open_group("a.ome_max.zarr")
    assert not {"multiscales", "ome"} & set(written.attrs)
    np.testing.assert_array_equal(written["s0"], values.max(0))


def test_groups_names_and_patterns():
    root = zarr.open_group("a.zarr")
    for name in "layer_10/w", "layer_2/w", "other":
        root.create_array(name, data=np.full(3, len(name)))
    root.create_array("words", shape=(2,), dtype=str)[:] = ["a", "é"]
    listed = succeeds("info a.zarr --json").objects
    assert [each["name"] for each in listed] == ["layer_2/w", "layer_10/w", "other", "words"]
    assert tensorcli.reduce("a.zarr:layer_*", "sum") == {"layer_2/w": 27, "layer_10/w": 30}
    assert tensorcli.reduce("a.zarr:layer_2", "sum") == tensorcli.reduce("a.zarr/layer_2/w", "sum") == 27
    assert "holds 3 numeric arrays" in refusal("reduce sum a.zarr")
    assert "Did you mean 'other'" in refusal("reduce sum a.zarr:othr")
    assert "string data" in refusal("reduce sum a.zarr:words")
    assert "no array named" in refusal("reduce sum a.zarr/layer_2:../other")
    shutil.copytree("a.zarr", "b.zarr")
    assert tensorcli.compare("a.zarr", "b.zarr")
    zarr.open_array("b.zarr/words")[1] = "e"
    assert not tensorcli.compare("a.zarr", "b.zarr")


def test_stale_consolidated_metadata_is_not_believed():
    array = zarr.open_group("a.zarr").create_array("x", data=np.ones(3))
    zarr.consolidate_metadata("a.zarr")
    array.append(np.ones(2))
    assert tensorcli.reduce("a.zarr", "sum") == 5


LAYOUTS = [
    {"compressors": None},
    {"compressors": ZstdCodec()},
    {"compressors": BloscCodec()},
    {"compressors": GzipCodec()},
    {"compressors": None, "shards": (40,)},
    {"compressors": ZstdCodec(), "shards": {"shape": (40,), "index_location": "start"}},
    {"compressors": numcodecs.LZ4(), "zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kept", [0, 0.3, 0.97])
def test_a_truncated_chunk(layout, kept, seed):
    zarr.create_array("a.zarr", data=np.random.default_rng(seed).random(80), chunks=(20,), **layout)
    [chunk] = Path("a.zarr").rglob("1")
    os.truncate(chunk, int(chunk.stat().st_size * kept))
    assert "1 is truncated or damaged" in refusal("reduce sum a.zarr")


@pytest.mark.parametrize("layout", LAYOUTS[:4])
@pytest.mark.parametrize("length", [10, 40])
def test_chunks_of_another_size_than_declared(layout, length):
    zarr.create_array("a.zarr", data=np.arange(80.0), chunks=(20,), **layout)
    edit("a.zarr/zarr.json", chunk_grid={"name": "regular", "configuration": {"chunk_shape": [length]}})
    assert "truncated or damaged" in refusal("reduce sum a.zarr")


def test_any_damage_to_the_metadata_is_a_short_error(seed):
    rng = np.random.default_rng(seed)
    zarr.create_array("3.zarr", data=np.ones((4, 4)), chunks=(2, 2), shards=(2, 4), dimension_names=["y", "x"])
    zarr.create_array("2.zarr", data=np.ones((4, 4)), chunks=(2, 2), zarr_format=2)

    def damaged(item):
        if not item or not isinstance(item, dict | list) or rng.random() < 0.15:
            return pick(rng, [None, 0, -1, 3, 2**70, "x", [], {}, [0, 0], 1.5, True])
        key = pick(rng, list(item) if isinstance(item, dict) else list(range(len(item))))
        item[key] = damaged(item[key])
        return item

    for path in Path("3.zarr/zarr.json"), Path("2.zarr/.zarray"):
        whole = path.read_text()
        for _ in range(150):
            path.write_text(json.dumps(damaged(json.loads(whole))))
            try:
                assert tensorcli.reduce(str(path.parent), "count") >= 0
            except TensorError as error:
                assert len(str(error)) < 400 and "\n" not in str(error)
        path.write_text(whole[:-20])
        assert "not a JSON object" in refusal(f"info {path.parent}")


def test_one_unreadable_array_spares_the_others():
    root = zarr.open_group("a.zarr")
    root.create_array("good", data=np.ones(3))
    root.create_array("odd", data=np.ones(3))
    edit("a.zarr/odd/zarr.json", codecs=[{"name": "unheard-of"}])
    assert "unheard-of" in succeeds("info a.zarr --json").objects[1]["problem"]
    assert tensorcli.reduce("a.zarr:good", "sum") == 3
    assert "unheard-of" in refusal("reduce sum a.zarr")
    assert "unheard-of" in refusal("convert a.zarr -o a.nc")


@pytest.mark.parametrize("place", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}]}])
def test_pickled_chunks_are_not_loaded(place):
    zarr.create_array("a.zarr", data=np.ones(3), zarr_format=2, compressors=None)
    Path("a.zarr/0").write_bytes(pickle.dumps(np.ones(3)))
    edit("a.zarr/.zarray", **place)
    assert "never loaded" in refusal("reduce sum a.zarr")


@pytest.mark.parametrize("link", ["c/1/0", "c/1"])
def test_a_broken_link_is_no_unwritten_chunk(link):
    zarr.create_array("a.zarr", shape=(4, 2), dtype="f4", chunks=(2, 2))[:2] = 1
    Path("a.zarr", link).parent.mkdir(exist_ok=True)
    os.symlink("elsewhere", f"a.zarr/{link}")
    assert "symbolic link" in refusal("reduce sum a.zarr")


def test_a_store_that_vanishes_is_not_read_as_unwritten():
    zarr.create_array("a.zarr", data=np.ones(4))
    source = read.open_source("a.zarr")
    shutil.rmtree("a.zarr")
    source.read((range(4),), 1)
    with pytest.raises(TensorError, match=r"zarr\.json"):
        source.verify()


@pytest.mark.parametrize("dtype", ["i4", "f8", "?"])
def test_unwritten_chunks_with_no_fill_value_are_zeros(dtype):
    zarr.create_array("a.zarr", shape=(4,), chunks=(2,), dtype=dtype, zarr_format=2, fill_value=None)[2:] = 1
    assert tensorcli.convert("a.zarr").tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("version", [2, 3])
def test_numpy_s_dates(version):
    root = zarr.open_group("a.zarr", zarr_format=version)
    named = {"dimension_names": ["time"]} if version == 3 else {"attributes": {"_ARRAY_DIMENSIONS": ["time"]}}
    root.create_array("time", data=np.array(["1970-01-01", "1970-01-31", "1970-02-01"], "M8[s]"), **named)
    root.create_array("v", data=np.array([1.0, 2, 4]), **named)
    assert tensorcli.reduce("a.zarr:v", "sum", resample="time=month").tolist() == [3, 4]


def test_a_checksum_at_the_start():
    zarr.create_array("a.zarr", data=np.ones(3), zarr_format=2, compressors=numcodecs.CRC32C(location="start"))
    assert tensorcli.reduce("a.zarr", "sum") == 3


def test_types_of_attributes_as_netcdf_s_library_notes_them():
    types = {"types": {"scale_factor": "<f4", "valid_range": "<f4"}}
    attributes = {"scale_factor": 0.5, "valid_range": [10, 20], "_NCZARR_ATTR": types}
    zarr.create_array("a.zarr", data=np.int16([22, 50]), attributes=attributes)
    np.testing.assert_array_equal(tensorcli.convert("a.zarr"), np.float32([11, np.nan]), strict=True)


def test_groups_in_python():
    groups = [zarr.open_group(f"{number}.zarr") for number in range(2)]
    for number, group in enumerate(groups):
        group.create_array("g/a", data=np.full(3, number))
    assert [(each.name, each.status) for each in tensorcli.compare(*groups)] == [("g/a", "different")]
    assert tensorcli.compare(groups[1], "1.zarr")
    with pytest.raises(TensorError, match="group of arrays"):
        tensorcli.reduce(groups[0], "sum")


def test_near_misses():
    zarr.create_array("a.zarr", data=np.ones(3))
    assert "Unzip" in refusal("info", shutil.make_archive("a.zarr", "zip", "a.zarr"))
    edit("a.zarr/zarr.json", chunk_grid={"name": "rectilinear", "configuration": {}})
    assert "rectilinear grid" in refusal("reduce sum a.zarr")
    os.remove("a.zarr/zarr.json")
    assert "no whole Zarr store" in refusal("info a.zarr")
