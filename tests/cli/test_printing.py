"""Results on stdout: plain text, JSON and terminal tables."""

import io
import os
import re

import h5py
import numpy as np
import pytest
from cli.running import succeeds, tensorcli

from tensorcli.report import progress

# The last two are too large to be held until the commit, and come in many tiles under a small budget.
SHAPES = [(), (5,), (3, 1), (2, 3, 4), (70_000,), (7, 101, 103)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", "CF")
def test_printed_values_read_back_exactly(shape: tuple[int, ...], order: str) -> None:
    values = np.asarray(np.random.default_rng(0).normal(size=shape), np.float32, order=order)
    np.save("x.npy", values)
    text = succeeds("convert x.npy --memory 256K").out
    rows = np.loadtxt(io.StringIO(text), np.float32, delimiter="\t", ndmin=2)
    assert np.array_equal(rows, values.reshape(-1, shape[-1] if len(shape) > 1 else 1))
    [line] = succeeds("convert x.npy --memory 256K --json").objects
    assert np.array_equal(np.float32(line.pop("values")), values)
    assert line == {"input": "x.npy", "op": "data", "shape": list(shape), "dtype": "float32"}


def test_large_results_of_one_job_do_not_interleave() -> None:
    values = np.arange(2 * 300 * 300, dtype=np.int32).reshape(2, 300, 300)
    np.save("x.npy", values)
    line = "reduce min,max x.npy --axes 0 --memory 256K"
    rows = [row.split("\t") for row in succeeds(line).out.splitlines()]
    assert [row[0] for row in rows] == ["min"] * 300 + ["max"] * 300
    assert np.array_equal(np.int32([row[1:] for row in rows]), values.reshape(600, 300))
    assert [each["values"] for each in succeeds(line, "--json").objects] == values.tolist()


@pytest.mark.parametrize(
    ("values", "text", "in_json"),
    [
        (np.float16([np.nan, np.inf, -np.inf, 0.1]), "nan\ninf\n-inf\n0.1\n", ["NaN", "Infinity", "-Infinity", 0.1]),
        (np.array([[True, False]]), "1\t0\n", [[True, False]]),
        (np.uint64(2**64 - 1), f"{2**64 - 1}\n", 2**64 - 1),
        (np.zeros((2, 0)), "", []),
    ],
)
def test_unusual_values(values: np.ndarray, text: str, in_json: object) -> None:
    np.save("x.npy", values)
    assert succeeds("convert x.npy").out == text
    assert repr(succeeds("convert x.npy --json").objects[0]["values"]) == repr(in_json)
    succeeds("convert x.npy", terminal=True)


def test_a_job_that_fails_midway_leaves_the_next_line_whole() -> None:
    np.save("x.npy", np.append(np.zeros(100_000), 1e9))
    ended = tensorcli("convert x.npy a.npy --dtype uint8 --memory 256K --json")
    assert ended.status == 2
    assert ended.out.splitlines()[1].startswith('{"input": "a.npy"')


def cells(text: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("│")[1:-1]] for line in text.splitlines() if "│" in line]


@pytest.mark.parametrize("order", "CF")
def test_a_terminal_shows_the_corners(order: str) -> None:
    values = np.arange(6 * 50 * 70).reshape(6, 50, 70).copy(order)
    np.save("x.npy", values)
    text = succeeds("convert x.npy --memory 16K", terminal=True).out
    header, *rows = cells(text)
    assert (header[1], header[-1], rows[0][0], rows[-1][0]) == ("0", "69", "0, 0", "5, 49")
    assert len(rows) == 21 and "Part of the result" in text and max(map(len, text.splitlines())) <= 80
    for label, *shown in rows:
        for column, cell in zip(header[1:], shown, strict=True):
            if "..." not in (label, column):
                assert int(cell) == values[(*map(int, label.split(",")), int(column))]


def test_results_too_wide_for_one_table_take_several() -> None:
    ops = ["mean", "std", "var", "l2", "log_sum", "log_sum_exp"]
    rows = cells(succeeds(f"reduce {','.join(ops)} a.npy --keep-axes 0 --dtype f8", terminal=True).out)
    assert [name for row in rows if not row[0] for name in row[1:]] == ops
    assert all(float(cell) for row in rows if row[0] for cell in row[1:])


def test_scalars_of_a_batch_share_a_table() -> None:
    assert cells(succeeds("reduce max a.npy", terminal=True).out) == [["max", "23.0"]]
    rows = cells(succeeds("reduce max", *["a.npy"] * 99, "b.npy", terminal=True).out)
    assert (rows[0], rows[21], rows[-1], len(rows)) == (["input", "max"], ["..."] * 2, ["b.npy", "123.0"], 42)


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize(
    "line", ["reduce max a.npy", "convert a.npy", "convert --json", "convert --explain", "info --stats", "compare x.h5"]
)
def test_names_stay_text(line: str, terminal: bool) -> None:
    name = "[red]\x1b[2J\t\x9b.h5"
    with h5py.File("x.h5", "w") as file:
        file["[/b]\x1b]0;\x07"] = [1.0]
        file["[/b]\x1b]0;\x07"].dims[0].label = "\x1b[31m"
    os.link("x.h5", name)
    ended = succeeds(line, name, terminal=terminal)
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", ended.out + ended.err)
    assert "[red]" in ended.out or "[/b]" in ended.out
    assert "\x1b" not in tensorcli(line, "gone" + name, terminal=terminal).err


def test_progress_shows_only_on_a_terminal_and_only_when_due(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 1e9)
    assert succeeds("reduce sum a.npy b.npy", terminal=True).err == ""
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0)
    shown = succeeds("convert a.npy b.npy", terminal=True).err
    assert "b.npy 2/2" in shown and shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")
    assert succeeds("reduce sum a.npy b.npy -q", terminal=True).err == succeeds("reduce sum a.npy b.npy").err == ""


def test_no_color(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "32m" in succeeds("compare a.npy a.npy", terminal=True).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "32m" not in succeeds("compare a.npy a.npy", terminal=True).out
