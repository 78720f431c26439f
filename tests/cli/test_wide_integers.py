"""64-bit integers that can have missing cells are never rounded."""

import json
import statistics

import h5py
import numpy as np
import pytest
from cli.running import refusal, succeeds
from drawing import draw_shape, pick, same_bits
from oracles import as_groups

import tensorcli
from tensorcli.arrays import INT64
from tensorcli.engine.reduction import missing_marker

TIME = 1_700_000_000_123_456_789
ORACLES = {"max": max, "min": min, "mean": statistics.mean, "std": statistics.pstdev}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, values, fill=-1):
    with h5py.File(path, "w") as file:
        file["t"] = values
        file["t"].attrs["_FillValue"] = fill
    return path


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_reductions_skip_missing_cells(instruction_set, seed, dtype):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        shape = draw_shape(rng, pick(rng, [1, 2, 3]), 3000)
        values = rng.integers(TIME, TIME + pick(rng, [5, 10**15]), shape, dtype) | 1
        axis = int(rng.integers(len(shape)))
        missing = rng.random(shape) < pick(rng, [0, 0.3, 0.9])
        np.put_along_axis(missing, np.argmin(missing, axis, keepdims=True), False, axis)
        path = save("a.h5", np.where(missing, 7, values), fill=7)
        results = tensorcli.reduce(path, list(ORACLES), axis, memory=pick(rng, ["4K", None]))
        groups = zip(as_groups(values, [axis]), as_groups(missing, [axis]), strict=True)
        present = [row[~gaps].tolist() for row, gaps in groups]
        assert results.max.ravel().tolist() == list(map(max, present))
        assert results.min.ravel().tolist() == list(map(min, present))
        for op in ("mean", "std"):
            want = [float(ORACLES[op](row)) for row in present]
            np.testing.assert_allclose(getattr(results, op).ravel(), want, rtol=1e-10)


def test_values_that_float64_holds_keep_nan_for_missing_cells():
    np.testing.assert_array_equal(tensorcli.convert(save("a.h5", [5, -1])), np.array([5, np.nan]), strict=True)


def test_convert_finds_a_large_value_late():
    values = np.append(np.arange(200_000), TIME)
    succeeds("convert", save("a.h5", values), "--memory", "64K", "-o", "out.npy")
    assert same_bits(np.load("out.npy"), values)
    assert same_bits(tensorcli.convert(np.ma.array(values), memory="64K"), values)
    assert succeeds("convert a.h5 --slice -2:").out == f"199999\n{TIME}\n"


def test_a_marker_never_passes_for_a_value():
    save("a.h5", [[TIME, -1], [TIME, -1]])
    for line in ("convert a.h5", "reduce argmax a.h5", "reduce min a.h5 --no-skip-nan", "pool min a.h5 --kernel 1,2"):
        assert "has missing cells" in refusal(line)
    assert "all its cells are missing" in refusal("reduce max a.h5 --axes 0")
    assert succeeds("reduce max a.h5 --axes 0 --dtype float64").out.split()[1] == "nan"


def test_stats():
    save("a.h5", [TIME, -1, TIME + 2])
    stats = json.loads(succeeds("info a.h5 --stats --json").out)
    assert stats.items() >= {"min": TIME, "max": TIME + 2, "std": 1, "nan_count": 1, "inf_count": 0}.items()


def test_compare(instruction_set):
    a = save("a.h5", [TIME, -1, TIME])
    assert tensorcli.compare(a, save("b.h5", [TIME, 9, TIME], fill=9))
    [found] = tensorcli.compare(a, save("b.h5", [TIME, -1, TIME + 1]))
    assert (found.mismatches, found.max_error, found.worst_index, found.a_nan_count) == (1, 1, (2,), 1)
    assert not tensorcli.compare(a, [TIME, -1, TIME])


@pytest.mark.parametrize("missing", [[], [-1]])
def test_an_integer_result_is_exact_although_cells_can_be_missing(missing):
    terms = [2**52 + 1, 2**52, 2**52]
    assert tensorcli.reduce(save("a.h5", terms + missing), "sum", dtype="int64") == sum(terms)
    assert tensorcli.reduce(np.ma.masked_equal(terms + missing, -1), "sum", dtype="int64") == sum(terms)
    assert tensorcli.reduce(save("a.h5", np.int16([3, 5, *missing])), "prod", dtype="int64") == 15


def test_products_of_narrower_integers_are_exact_or_refused():
    large = save("a.h5", np.int32([2**31 - 1] * 2))
    assert tensorcli.reduce(large, "prod", dtype="int64") == (2**31 - 1) ** 2
    with pytest.raises(tensorcli.TensorError, match="may not be exact"):
        tensorcli.filter(large, np.int32([2**23 + 1, 2**23]), dtype="int64")


def test_markers_meet_other_inputs_only_as_missing_cells():
    a = save("a.h5", [TIME, -1])
    [found] = tensorcli.compare(a, np.array([TIME, missing_marker(INT64)]))
    assert found.status == "unreadable" and "reserved for missing cells" in found.detail
    parts = [save("b.h5", np.int16([3, -1])), np.float32([0.5])]
    assert tensorcli.compare(parts, [3, np.nan, 0.5], concat=0)
    assert tensorcli.compare(parts[0], [3 + 0j, np.nan])


def test_a_time_that_xarray_stores_as_unknown():
    with h5py.File("a.h5", "w") as file:
        file["t"] = [0, -(2**63), 2]
        file["t"].attrs["units"] = "days since 2020-01-01"
    assert tensorcli.reduce("a.h5", "min,mean") == (0, 1)
