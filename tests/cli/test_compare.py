import csv
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.running import refusal, succeeds, tensorcli

from tensorcli import TensorError, compare


def dump(path: str, arrays: dict[str, object]) -> None:
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("a.npy named.h5", 0),
        ("named.h5:/grid/t/ a.npy", 0),
        ("a.npy b.npy", 1),
        ("a.npy b.npy --atol 100", 0),
        ("a.npy b.npy --rtol 1", 0),
        ("b.npy a.npy --rtol 1", 1),
        ("a.npy both.npy", 1),
        ("a.npy both.npy --slice :2", 0),
        ("a.npy b.npy both.npy --concat 0", 0),
        ("a.npy b.npy both.npy", 2),
        ("a.npy gone.npy", 2),
        ("a.npy both.npy --atol -1", 2),
        ("a.npy a.npy --dtype float64", 2),
        ("a.npy a.npy -o x.npy", 2),
        ("empty.h5 empty.h5", 2),
        ("empty.h5 named.h5", 1),
        ("named.h5:grid t.npz", 0),
        ("named.h5 t.npz", 1),
        ("named.h5 t.npz:t", 0),
    ],
)
def test_status(line: str, status: int) -> None:
    np.save("both.npy", np.concatenate([np.load("a.npy"), np.load("b.npy")]))
    np.savez("t.npz", t=np.load("a.npy"))
    dump("empty.h5", {})
    assert tensorcli(f"compare {line}").status == status


def test_dumps_are_paired_in_natural_order() -> None:
    dump("x.h5", {"l10": [[1.0, 2], [3, 4]], "l2": [np.nan], "l1": [1], "l3": 1.0, "l4": np.zeros(0)})
    np.savez("y.npz", l10=[[1, 2], [5, 4]], l2=[np.nan], l1=[1, 1], l4=np.zeros(0), l20=1)
    ended = tensorcli("compare x.h5 y.npz --json")
    statuses = [f"{each['name']} {each['status']}" for each in ended.objects]
    assert statuses == ["l1 shape", "l2 equal", "l3 missing", "l4 equal", "l10 different", "l20 missing"]
    assert ended.objects[4].items() >= {"mismatches": 1, "max_error": 2, "worst_index": [1, 0], "rmse": 1}.items()
    table = tensorcli("compare x.h5 y.npz", terminal=True)
    assert table.status == 1 and all(words in table.out for words in ("only in B", "differs", "(1,) and (2,)"))


def test_what_cannot_be_compared_never_passes() -> None:
    dump("x.h5", {"fine": [1], "link": h5py.ExternalLink("gone.h5", "x")})
    ended = tensorcli("compare x.h5 x.h5 --json")
    assert ended.status == 2 and "x.h5:link" in ended.err
    assert [each["equal"] for each in ended.objects] == [True, False]


def test_the_table_as_csv() -> None:
    dump("x.csv", {"=1+1": [-1.0], "a,b": [1]})
    assert succeeds("compare x.csv x.csv -o table.csv").out == ""
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [(row["name"], row["status"]) for row in rows] == [("'=1+1", "equal"), ("a,b", "equal")]
    assert "overwrite an input" in refusal("compare x.csv x.csv -o x.csv")


def test_from_python() -> None:
    cube = np.load("a.npy")
    assert compare(cube, Path("named.h5")) and compare({"grid/t": cube}, "named.h5")
    assert compare([cube[:1], cube[1:]], cube, concat=0, threads=1)
    assert not compare({"x": 1, "y": "gone.npy"}, {"x": 1, "y": 1})
    [found] = result = compare([1, 2], [1, np.nan], atol=5)
    assert not result and found.mismatches == 1 and found.worst_index == (1,)
    with pytest.raises(TensorError, match="two of a kind"):
        compare({"x": cube}, cube)
    with pytest.raises(TypeError, match="dtype"):
        compare(cube, cube, dtype="f4")


def test_nested_mappings_pair_with_groups() -> None:
    assert compare({"grid": {"t": np.load("a.npy")}}, "named.h5")
    with h5py.File("named.h5") as file:
        assert compare(file, "named.h5")


@pytest.mark.parametrize("line", ["compare x.h5 x.h5", "info x.h5 --stats"])
def test_long_names_stay_whole(line: str) -> None:
    name = "model/encoder/layers.10/self_attention/query_projection/weight"
    dump("x.h5", {name: np.ones((20, 30)), "bias": [1]})
    lines = succeeds(line, terminal=True).out.splitlines()
    assert name in lines and max(map(len, lines)) <= 80


def test_explain_names_the_pairs_without_a_plan() -> None:
    np.save("row.npy", np.ones(3))
    ended = tensorcli("compare a.npy row.npy --explain")
    assert ended == (0, "", "tensorcli: no plan for a.npy: shapes (2, 3, 4) and (3,)\n")
