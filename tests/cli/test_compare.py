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


def passes(a: object, b: object, limit: float) -> bool:
    [found] = compare(a, b, min_cosine=limit)
    assert found.status in ("equal", "different", "shape")
    return found.status == "equal"


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "c16"])
@pytest.mark.parametrize("size", [999, 300_000])
def test_the_gate_is_the_cosine_in_long_double(dtype: str, size: int) -> None:
    random = np.random.default_rng(0)
    a = (1e6 * random.standard_normal(size)).astype(dtype)
    b = (a + 150 * random.standard_normal(size)).astype(dtype)
    x, y = (each.real.astype(np.longdouble) for each in (a, b))
    cosine = float((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()))
    assert 0.99999998 < cosine < 0.99999999
    assert passes(a, b, cosine - 1e-13) and not passes(a, b, cosine + 1e-13)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([1, 2], [2.0, 4.0], True),
        ([1, 2], [-1, -2], False),
        ([0, 0], [0.0, 0.0], True),
        ([0, 0], [0, 1e-30], False),
        ([], [], True),
        ([1e-200, 2e-200], [1e200, 2e200], True),
        ([np.nan, np.inf, 1, 2], [np.nan, np.inf, 1, 2.001], True),
        ([np.nan, np.nan], [np.nan, np.nan], True),
        ([1, 2], [[1, 2]], False),
        (3.0, 3.01, True),
        (1, 1000, False),
        ([0.0], [0], True),
        (np.array(["a", "b"]), np.array(["a", "b"]), True),
        (np.array(["a", "b"]), np.array(["a", "c"]), False),
        (np.array([(1, "a"), (2, "b")], "f4,U1"), np.array([(1, "a"), (2, "c")], "f4,U1"), False),
    ],
)
def test_the_gate_on_unusual_arrays(a: object, b: object, verdict: bool) -> None:
    assert passes(a, b, 0.999) == passes(b, a, 0.999) == verdict


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize("other", [[1, 2], [0, 0], [-np.inf, 2], [1j, 2], [0j, 0]])
def test_a_special_value_on_one_side_reaches_no_limit(special: float, other: list[float]) -> None:
    assert not passes([special, 2], other, -1) and not passes(other, [special, 2], -1)


def test_a_cosine_is_not_shown_as_a_limit_that_it_misses() -> None:
    np.savez("x.npz", w=[1, 0])
    np.savez("y.npz", w=[1, 1.4143e-4])
    ended = tensorcli("compare x.npz y.npz --min-cosine 0.99999999", terminal=True)
    assert ended.status == 1 and "0.9999999899" in ended.out
    assert "from -1 to 1" in refusal("compare x.npz y.npz --min-cosine 99")


def test_exclude() -> None:
    dump("x.h5", {"w": [1], "step": [1], "adam/m/w": [1], "b[0]": [1], "link": h5py.SoftLink("/gone")})
    dump("y.h5", {"w": [1], "step": [2], "stamp": [1]})
    ended = succeeds("compare x.h5 y.h5 --exclude 'st*' --exclude /adam/,link --exclude b[0] --exclude typo --json")
    assert [each["name"] for each in ended.objects] == ["w"]
    assert "ignoring --exclude typo" in ended.err and ended.err.endswith("1 matching; 5 more excluded\n")
    assert "every array" in refusal("compare x.h5 y.h5 --exclude '*'")
    assert tensorcli("compare a.npy b.npy --exclude '*'").status == 1
    assert compare({"a": 1, "b": 1}, {"a": 1}, exclude="b").excluded == ("b",)


def test_only_failures() -> None:
    dump("x.h5", {"same": [1], "other": [1], "extra": [1]})
    dump("y.h5", {"same": [1], "other": [2]})
    ended = tensorcli("compare x.h5 y.h5 --only-failures --json -o failed.csv")
    assert ended.status == 1 and "3 arrays: 1 matching" in ended.err
    rows = csv.DictReader(Path("failed.csv").read_text().splitlines())
    assert [row["name"] for row in rows] == [each["name"] for each in ended.objects] == ["extra", "other"]
    assert succeeds("compare x.h5 x.h5 --only-failures", terminal=True).out == "x.h5 and x.h5\n3 arrays: 3 matching\n"
    assert compare("x.h5", "x.h5", only_failures=True)
    failures = compare("x.h5", "y.h5", only_failures=True)
    assert len(failures) == 2 and not failures


def test_explain_names_the_pairs_without_a_plan() -> None:
    np.save("row.npy", np.ones(3))
    ended = tensorcli("compare a.npy row.npy --explain")
    assert ended == (0, "", "tensorcli: no plan for a.npy: shapes (2, 3, 4) and (3,)\n")
