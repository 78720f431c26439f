"""safetensors files and sharded checkpoints, written and read back by the format's own library."""

import json
import os
import time
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors
import xarray as xr
from cli.running import finish, refusal, start, succeeds
from drawing import EXTENSION_TYPES, TYPES, same_bits
from safetensors.numpy import save_file

import tensorcli
from tensorcli.formats.read.safetensors import header
from tensorcli.formats.safetensors_format import TYPES_BY_CODE

BFLOAT16 = EXTENSION_TYPES[0]
INDEX = "model/m.safetensors.index.json"


def load(path):
    """The library's NumPy loader does not know the float8 types."""
    return {
        name: np.frombuffer(tensor["data"], TYPES_BY_CODE[tensor["dtype"]].numpy()).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(Path(path).read_bytes())
    }


def assert_same(got, want):
    assert got.keys() == want.keys()
    assert [name for name in want if not same_bits(got[name], want[name])] == []


def header_of(path):
    data = Path(path).read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), end


def write_raw(path, fields, data):
    text = json.dumps(fields).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    tensors = {f"layer{n}.weight": rng.standard_normal((5, 9 * n)).astype(BFLOAT16) for n in (1, 2, 10)}
    tensors["layer1.bias"] = rng.standard_normal(5, "f4")
    save_file(tensors, "m.safetensors", {"format": "pt"})
    return tensors


@pytest.fixture
def sharded(model):
    """As in Hugging Face's cache, the folder holds only symbolic links."""
    os.mkdir("model")
    weight_map = {name: "a.safetensors" if name.startswith("layer1.") else "b.safetensors" for name in model}
    for shard in "a.safetensors", "b.safetensors":
        save_file({name: model[name] for name in model if weight_map[name] == shard}, f"blob-{shard}", {"format": "pt"})
        os.symlink(f"../blob-{shard}", f"model/{shard}")
    Path("blob-index").write_text(json.dumps({"metadata": {"total_size": 0}, "weight_map": weight_map}, indent=2))
    os.symlink("../blob-index", INDEX)
    return weight_map


def test_a_copy_keeps_every_type_and_shape_and_aligns_them():
    rng = np.random.default_rng(0)
    tensors = {
        f"{dtype}: é,{len(shape)}": rng.integers(0, 2 if dtype.kind == "b" else 9, shape).astype(dtype)
        for dtype in (*TYPES, *EXTENSION_TYPES)
        for shape in ((), (3,), (2, 4), (2, 0, 3))
    }
    save_file(tensors, "in.safetensors", {"format": "pt", "note": "ü"})
    succeeds("convert in.safetensors -o out.safetensors")
    assert_same(load("out.safetensors"), tensors)
    fields, first = header_of("out.safetensors")
    assert fields.pop("__metadata__") == {"format": "pt", "note": "ü"}
    assert all((first + fields[name]["data_offsets"][0]) % tensors[name].itemsize == 0 for name in tensors)
    succeeds("compare in.safetensors out.safetensors")


def test_listing_and_printing(model):
    listed = [each["name"] for each in succeeds("info m.safetensors --json").objects]
    assert listed == ["layer1.bias", "layer1.weight", "layer2.weight", "layer10.weight"]
    [stats] = succeeds("info m.safetensors:layer2.weight --stats --json").objects
    assert stats["dtype"] == "bfloat16"
    printed = np.float32(succeeds("convert m.safetensors:layer1.weight").out.split())
    assert same_bits(printed, model["layer1.weight"].astype("f4").ravel())
    assert "bfloat16" in succeeds("reduce max m.safetensors:layer1.weight --axes 0", terminal=True).out


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("convert m.safetensors:layer1.bias -o out.safetensors", ["layer1.bias"]),
        ("convert m.safetensors:layer1.bias -o out.safetensors:b", ["b"]),
        ("reduce min,max m.safetensors:layer1.bias -o out.safetensors", ["min", "max"]),
        ("reduce min,max 'm.safetensors:*.bias' -o out.safetensors", ["layer1.bias/min", "layer1.bias/max"]),
        ("reduce absmax 'm.safetensors:*.bias' -o 'out.safetensors:{name}.scale'", ["layer1.bias.scale"]),
    ],
)
def test_names_of_results(model, line, names):
    succeeds(line)
    assert sorted(load("out.safetensors")) == sorted(names)


def test_tiles_in_any_order_and_little_memory():
    values = np.random.default_rng(0).standard_normal((301, 1001, 3), "f4")
    np.savez("a.npz", even=np.asfortranarray(values[1:]), odd=np.asfortranarray(values))
    succeeds("convert a.npz --dtype bf16 --memory 1M -o out.safetensors")
    assert_same(load("out.safetensors"), {"even": values[1:].astype(BFLOAT16), "odd": values.astype(BFLOAT16)})


def test_coordinates_go_along_even_if_the_header_outgrows_its_room():
    coordinates = {f"coordinate_{n}": ("x", np.arange(4) * n) for n in range(9)}
    xr.Dataset({"v": ("x", np.arange(4.0))}, coordinates | {"text": ("x", list("abcd"))}).to_netcdf("in.nc")
    assert "leaving out text" in succeeds("convert in.nc -o out.safetensors").err
    assert_same(load("out.safetensors"), {"v": np.arange(4.0)} | {name: each[1] for name, each in coordinates.items()})


def test_a_failed_job_leaves_the_old_file(model):
    save_file({"a": np.ones(8), "b": np.full(8, 1e9)}, "in.safetensors")
    assert "does not fit float8_e4m3fn" in refusal("convert in.safetensors --dtype float8_e4m3fn -o m.safetensors")
    assert "would lose 'layer1.bias'" in refusal("convert in.safetensors:a -o m.safetensors:a")
    assert "allows no tensor named" in refusal("convert in.safetensors:a -o new.safetensors:__metadata__")
    assert_same(load("m.safetensors"), model)


@pytest.mark.parametrize("output", ["x.npy", "x.npz", "x.h5", "x.h5 --compress gzip", "x.nc", "x.csv"])
@pytest.mark.parametrize("dtype", EXTENSION_TYPES, ids=str)
def test_other_formats_hold_the_rounded_values_as_float32(dtype, output):
    values = np.random.default_rng(0).standard_normal((3, 70), "f4")
    np.save("a.npy", values)
    ended = succeeds(f"convert a.npy --dtype {dtype} -o {output}")
    if output == "x.csv":
        got = np.loadtxt(output, "f4", delimiter=",")
    elif ".np" in output:
        got = np.load(output) if output == "x.npy" else np.load(output)["data"]
        assert f"cannot hold {dtype}" in ended.err
    else:
        with h5py.File(output.split()[0]) as file:
            got = file["data"][...]
    assert same_bits(got, values.astype(dtype).astype("f4"))


@pytest.mark.parametrize("dtype", EXTENSION_TYPES, ids=str)
def test_what_numpy_saves_of_an_extension_type_is_explained(dtype):
    np.save("a.npy", np.ones(3, dtype))
    assert "raw bytes of no named type" in refusal("reduce sum a.npy")


@pytest.mark.parametrize(
    ("line", "library"),
    [
        ("reduce absmax m.safetensors:* --keep-axes 0 -o x.npz", "numpy"),
        ("convert m.safetensors:layer1.weight", "numpy"),
        ("info m.safetensors --stats", "numpy"),
        ("convert m.safetensors -o x.h5", "ml_dtypes"),
    ],
)
def test_the_command_line_does_without_slow_imports(model, line, library):
    ended = finish(start(line, setup=f"import sys; sys.modules['{library}'] = None"))
    assert ended.status == 0, ended.err


def test_unsupported_types_are_listed_and_not_lost():
    fields = {
        "packed": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]},
        "plain": {"dtype": "U8", "shape": [2], "data_offsets": [2, 4]},
        "other": {"dtype": "U8", "shape": [1], "data_offsets": [4, 5]},
    }
    write_raw("m.safetensors", fields, bytes([0, 0, 3, 4, 5]))
    assert "F4 data is not supported" in succeeds("info m.safetensors").out
    assert "F4 data is not supported" in refusal("reduce sum m.safetensors:packed")
    assert "cannot be copied: packed" in refusal("convert m.safetensors -o out.safetensors")
    assert tensorcli.reduce("m.safetensors:plain", "sum") == 7


def test_truncated_and_inconsistent_files(model):
    data = Path("m.safetensors").read_bytes()
    for size in 20, len(data) - 1:
        Path("cut.safetensors").write_bytes(data[:size])
        assert "truncated" in refusal("info cut.safetensors")
    Path("bad.safetensors").write_bytes(b"\xff" * 8 + data[8:])
    assert "the limit is" in refusal("info bad.safetensors")
    Path("bad.safetensors").write_bytes(data + b"more")
    assert "header is damaged" in refusal("info bad.safetensors")
    good = {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    for tensor in good | {"shape": [5]}, good | {"dtype": "X"}, good | {"data_offsets": [1, 4]}, {}, 7:
        write_raw("bad.safetensors", {"a": tensor}, bytes(4))
        assert "header is damaged" in refusal("reduce sum bad.safetensors")


def test_a_header_is_parsed_once_for_all_jobs_and_again_after_a_change(monkeypatch):
    calls = []
    monkeypatch.setattr(header, "deserialize", lambda head: calls.append(head) or safetensors.deserialize(head))
    save_file({f"t{n}": np.ones(1) for n in range(50)}, "m.safetensors")
    time.sleep(0.03)
    assert len(tensorcli.reduce("m.safetensors:*", "sum")) == 50
    assert len(calls) == 1
    for dtype in "i4", "f4", "u4":
        save_file({"a": np.ones(1, dtype)}, "m.safetensors")
        assert same_bits(tensorcli.convert("m.safetensors"), np.ones(1, dtype))


def test_shards_are_one_checkpoint(model, sharded):
    succeeds(f"convert model/../{INDEX} -o whole.safetensors")
    assert_same(load("whole.safetensors"), model)
    assert header_of("whole.safetensors")[0]["__metadata__"] == {"format": "pt"}
    succeeds(f"compare {INDEX} m.safetensors")
    assert "overwrite an input" in refusal(f"reduce max {INDEX}:layer1.bias -o model/b.safetensors")


def test_only_the_shards_that_are_needed_must_be_there(model, sharded):
    os.remove("blob-b.safetensors")
    assert list(tensorcli.reduce(f"{INDEX}:layer1.*", "max")) == ["layer1.bias", "layer1.weight"]
    for line in f"info {INDEX}", f"reduce max {INDEX}:layer2.weight", f"convert {INDEX} -o out.safetensors":
        assert "model/b.safetensors is missing" in refusal(line)
    assert not os.path.exists("out.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer1.bias": "../blob-a.safetensors"}, "not a file in the index's folder"),
        ({"layer1.bias": "/a.safetensors"}, "not a file in the index's folder"),
        ({"layer1.bias": "."}, "not a regular file"),
        ({"layer1.bias": 3}, "no weight_map"),
        ({"layer1.bias": "b.safetensors"}, "which does not hold it"),
        ({"layer1.bias": None}, "does not list 'layer1.bias'"),
        ({"layer1.bias": "pickled.bin"}, "never loaded"),
    ],
)
def test_a_bad_index(sharded, change, message):
    Path("model/pickled.bin").write_bytes(b"PK\x03\x04" + bytes(99))
    weight_map = {name: shard for name, shard in (sharded | change).items() if shard}
    Path(INDEX).write_text(json.dumps({"weight_map": weight_map}))
    assert message in refusal(f"info {INDEX}")


def test_a_tensor_with_no_name_does_not_hide_the_others():
    save_file({"": np.ones(2), "w": np.ones(2)}, "m.safetensors")
    assert "empty name" in refusal("info m.safetensors")


def test_a_scale_of_float8_is_float32():
    weights = np.array([448, -2], ml_dtypes.float8_e4m3fn)
    assert tensorcli.reduce(weights, "absmax", coeff=2.5) == np.float32(1120)
