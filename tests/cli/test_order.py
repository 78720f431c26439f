"""Numbered names join in the order of their numbers, or not at all."""

import re

import h5py
import numpy as np
import pytest
from cli.running import refusal, succeeds

import tensorcli

NAMES = [f"s_{number}.npy" for number in range(12)]
AS_IN_THE_C_LOCALE = " ".join(sorted(NAMES))
AS_IN_OTHER_LOCALES = " ".join(sorted(NAMES, key=lambda name: re.sub(r"[_.]", "", name)))


@pytest.fixture(autouse=True)
def shards(folder):
    for number, name in enumerate(NAMES):
        np.save(name, [[number, 1]])
    np.save("all.npy", [[number, 1] for number in range(12)])
    np.save("row.npy", [[1, 1]])


def test_patterns_expand_in_natural_order():
    assert succeeds("convert 's_*.npy' --concat 0 --slice :,0").out.split() == list(map(str, range(12)))
    assert [line.split()[0] for line in succeeds("reduce max 's_*.npy'").out.splitlines()] == NAMES
    assert tensorcli.compare("s_*.npy", "all.npy", concat=0)


@pytest.mark.parametrize("names", [AS_IN_THE_C_LOCALE, AS_IN_OTHER_LOCALES, f"{AS_IN_THE_C_LOCALE} row.npy"])
@pytest.mark.parametrize(
    "line",
    [
        "convert {} --concat 0",
        "reduce sum {} --stack --axes 1",
        "reduce argmax {} --concat 0",
        "reduce sum {} --concat 0 --slice :5",
        "reduce sum {} --concat 0 --slice 3",
        "pool max {} --concat 0 --kernel 2,1",
        "nearest row.npy {} --concat 0",
        "compare {} all.npy --concat 0 --slice :12 --atol 20",
    ],
)
def test_a_shells_order_is_refused_where_it_matters(names, line):
    assert re.search("s_1[01].npy comes before.*Quote.*--as-given", refusal(line.format(names)))
    succeeds(f"{line.format(names)} --as-given")


def test_a_paired_input_makes_the_order_matter():
    assert "--as-given" in refusal(f"cosine {AS_IN_THE_C_LOCALE} all.npy --concat 0 --axis 0")
    succeeds(f"cosine {AS_IN_THE_C_LOCALE} row.npy --concat 0 --axis 0")


@pytest.mark.parametrize("options", ["--concat 0 --axes 0 --slice :,0", "--stack --slice None,::-1,...,0"])
def test_a_shells_order_passes_where_it_does_not(options):
    assert succeeds(f"reduce sum {AS_IN_THE_C_LOCALE} {options}").out == "66\n"


@pytest.mark.parametrize("numbers", [[10, 2], [2, 10, 1], [1, 2, 10], [3, 3, 3]])
def test_an_order_that_someone_chose_is_kept(numbers):
    names = " ".join(NAMES[number] for number in numbers)
    assert succeeds(f"convert {names} --concat 0 --slice :,0").out.split() == list(map(str, numbers))


@pytest.mark.parametrize(
    ("series", "shell_is_right"),
    [
        ("0.25 0.5", True),
        ("0.05 0.1 0.15 0.2", True),
        ("0.5 1 1.5 2", False),
        ("0.50 2.00 10.00", False),
        ("-10 -5 0 5", True),
        ("-2 -1 0 1 2", False),
        ("00 01 09 0a 0f 10 11", True),
        ("1.2 1.9 1.10 2.0", False),
        ("1.2.9 1.2.10 1.10.0", False),
        ("2020-1 2020-2 2020-10 2021-1", False),
        ("2020-01-31 2020-02-01 2021-01-01", True),
    ],
)
def test_numbers_are_read_as_their_series_writes_them(series, shell_is_right):
    names = [f"t_{number}.npy" for number in series.split()]
    for position, name in enumerate(names):
        np.save(name, [position])
    in_order = list(range(len(names)))
    assert tensorcli.convert("t_*.npy", concat=0).tolist() == in_order
    if shell_is_right:
        assert tensorcli.convert(sorted(names), concat=0).tolist() == in_order
    else:
        assert "--as-given" in refusal("convert --concat 0", *sorted(names))


def test_python_callers_are_held_to_the_same():
    with pytest.raises(tensorcli.TensorError, match="--as-given"):
        tensorcli.convert(sorted(NAMES), concat=0)
    assert tensorcli.convert(sorted(NAMES), concat=0, as_given=True)[:4, 0].tolist() == [0, 1, 10, 11]


@pytest.mark.parametrize("command", ["info {0}", "compare {0} {0}"])
def test_arrays_are_listed_in_their_files_own_order(command):
    arrays = dict.fromkeys(["stem", "l10", "l2"], 1)
    np.savez("x.npz", **arrays)
    for path, is_ordered in ("ordered.h5", True), ("plain.h5", False):
        with h5py.File(path, "w", track_order=is_ordered) as file:
            file.update(arrays)
    for path, names in {"x.npz": list(arrays), "ordered.h5": list(arrays), "plain.h5": ["l2", "l10", "stem"]}.items():
        assert [each["name"] for each in succeeds(f"{command.format(path)} --json").objects] == names
