"""Several inputs, outputs, and each command's way to its planner."""

import os
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.running import refusal, succeeds, tensorcli

import tensorcli as api
from tensorcli.commands.batch import Batch
from tensorcli.commands.reduce import Reduce


def test_a_failing_input_stops_no_other() -> None:
    ended = tensorcli("reduce min,max a.npy gone.npy b.npy")
    assert ended.status == 2
    assert ended.out == "a.npy\tmin\t0.0\na.npy\tmax\t23.0\nb.npy\tmin\t100.0\nb.npy\tmax\t123.0\n"
    assert "gone.npy: no such file" in ended.err and "1 failure among 3 inputs" in ended.err


def test_a_bad_option_is_not_repeated_for_every_input() -> None:
    message = refusal("reduce std --ddof x", *["a.npy"] * 50)
    assert len(message.splitlines()) == 3 and "50 failures" in message


def test_each_input_gets_its_own_output() -> None:
    ended = succeeds("reduce sum a.npy b.npy -o out/{stem}.npy")
    assert (ended.out, ended.err) == ("", "Wrote 2 results to out/{stem}.npy\n")
    assert [np.load(f"out/{stem}.npy") for stem in "ab"] == [276, 2676]
    assert succeeds("reduce sum a.npy -o x.npy --quiet") == (0, "", "")
    assert succeeds("reduce sum a.npy -o x.h5 --json").objects == [
        {"input": "a.npy", "op": "sum", "shape": [], "dtype": "float32", "output": "x.h5:/sum"}
    ]


def test_a_shared_file_keeps_the_jobs_that_worked() -> None:
    assert tensorcli("convert a.npy gone.npy b.npy --dtype int8 -o all.h5:{stem}").status == 2
    with h5py.File("all.h5") as file:
        assert list(file) == ["a", "b"]


def test_no_output_replaces_an_input_that_failed_to_open() -> None:
    Path("a2.npy").write_text("precious")
    assert "overwrite an input" in refusal("reduce sum b.npy a.npy a2.npy -o {stem}2.npy")
    assert Path("a2.npy").read_text() == "precious" and not Path("b2.npy").exists()


def test_weights_count_as_inputs() -> None:
    assert "--force" in refusal("conv a.npy b.npy -o b.npy")
    succeeds("conv a.npy b.npy -o b.npy --force")


def test_a_plan_serves_again_only_for_the_same_metadata() -> None:
    np.save("fortran.npy", np.asfortranarray(np.load("a.npy")))
    np.save("wide.npy", np.load("a.npy").astype(float))

    def shares_the_plan(name: str) -> bool:
        batch = Batch(Reduce(["a.npy", name], "sum"))
        return batch.job(0).plan is batch.job(1).plan

    names = ["b.npy", "fortran.npy", "wide.npy", "named.h5"]
    assert list(map(shares_the_plan, names)) == [True, False, False, False]


def recorded(path: str, name: str) -> str:
    with h5py.File(path) as file:
        return file[name].attrs["tensorcli_command"]


def test_the_recorded_command_is_quoted_and_bounded() -> None:
    words = ["convert", "a.npy", "--slice", "0, :2", "-o", "it's $x.h5"]
    succeeds("", *words)
    assert shlex.split(recorded(words[-1], "data")) == ["tensorcli", *words]
    succeeds("convert a.npy -o x.h5 --dataset", "\x1b'\udcff")
    assert recorded("x.h5", "data").endswith(r"--dataset $'\033\047\377'")
    for number in range(30):
        os.link("a.npy", f"{number}.npy")
    succeeds("reduce sum -o all.h5:{stem}", *(f"{number}.npy" for number in range(30)))
    assert recorded("all.h5", "29").endswith(" 19.npy  # and 10 more inputs")


@pytest.mark.parametrize(
    ("line", "function", "arguments", "settings"),
    [
        ("reduce var a.npy --axes 1 --to-end --keepdims --ddof 1", "reduce", ["var"], "axes=1,2 keepdims=1 ddof=1"),
        ("pool avg a.npy --kernel 2x3 --pad 1 --count-pad", "pool", ["avg"], "kernel=2,3 pad=1 count_pad=1"),
        ("pool max a.npy --global", "pool", ["max"], "kernel=4 axes=2"),
        ("conv a.npy b.npy --bias w.npz --pad 2", "conv", ["b.npy"], "bias=w.npz pad=2"),
        ("filter a.npy w.npz --axes 1 --flip --border zero", "filter", ["w.npz"], "axes=1 flip=1 border=zero"),
        ("contrast a.npy --factor -1.5 --channel-axis 1", "contrast", [-1.5], "channel_axis=1"),
        ("cosine a.npy b.npy --axis -1 --eps 9", "cosine", ["b.npy"], "axis=2 eps=9"),
    ],
)
def test_commands_match_functions(line: str, function: str, arguments: list[object], settings: str) -> None:
    np.savez_compressed("w.npz", np.float32([1, 2]))
    wanted = getattr(api, function)("a.npy", *arguments, **dict(each.split("=") for each in settings.split()))
    # The second job reads the other inputs again.
    results = succeeds(line.replace("a.npy", "a.npy a.npy"), "--json").objects
    assert len(results) == 2
    assert all(np.array_equal(np.float32(result["values"]), wanted) for result in results)


def test_nearest_joins_the_corpus() -> None:
    for name, rows in {"q": [[0, 0, 1.0]], "c1": np.eye(3)[:2], "c2": np.eye(3)[2:]}.items():
        np.save(name, rows)
    assert succeeds("nearest q.npy c1.npy c2.npy --concat 0 -k 2").out == "indices\t2\t0\nscores\t1.0\t0.0\n"
