"""The tables of `info` and `compare`: a line for each array, in any width."""

import csv
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.running import refusal, succeeds, tensorcli
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tensorcli.report.abbreviating import abbreviated

PARTS = ("attention.self.query", "attention.output.dense", "attention.output.LayerNorm", "output.LayerNorm")
NAMES = [f"encoder.layer.{n}.{part}.{leaf}" for n in range(13) for part in PARTS for leaf in ("weight", "bias")]


@pytest.fixture(autouse=True)
def model(folder: Path) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.02, (12, 16)).astype("f4") for name in NAMES}
    np.savez("model.npz", **tensors)
    np.savez("rounded.npz", **{name: tensor.astype("f2") for name, tensor in tensors.items()})
    return tensors


@pytest.mark.parametrize("width", [40, 80, 160])
@pytest.mark.parametrize(
    "line", ["info", "info --stats", "compare rounded.npz", "compare rounded.npz --min-cosine 0.999"]
)
def test_a_line_for_each_array(line: str, width: int, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("COLUMNS", str(width))
    lines = tensorcli(f"{line} model.npz", terminal=True).out.splitlines()
    names = [row.split()[0] for row in lines[2 : 2 + len(NAMES)]]
    assert max(map(len, lines)) <= width and len(set(names)) == len(NAMES)
    if width >= 80:
        assert len(lines) <= len(NAMES) + 4 and lines[-1].startswith("104 ")
        assert names == NAMES or (width, line) == (80, "info --stats")
    piped = tensorcli(f"{line} model.npz")
    assert len(piped.out.splitlines()) == len(NAMES) + 1 and piped.err.startswith("104 ")


def test_the_figures_that_matter_are_shown(model: dict[str, np.ndarray]) -> None:
    model[NAMES[0]][0, :2] = np.nan
    np.savez("model.npz", **model)
    _, header, first, *_, last = succeeds("info model.npz --stats", terminal=True).out.splitlines()
    assert header.split() == ["array", "shape", "min", "max", "mean", "std", "NaN"]
    figures = [function(model[NAMES[0]]) for function in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)]
    assert list(map(float, first.split()[2:])) == pytest.approx([*figures, 2], rel=5e-3)
    assert last == "104 float32 arrays, 19,968 values, 78.0 KiB; 1 with NaN"


def test_remarks_take_few_lines() -> None:
    np.savez("words.npz", **dict.fromkeys(NAMES, "text"))
    np.savez("shapes.npz", **{name: np.ones(length) for length, name in enumerate(NAMES)})
    assert len(succeeds("info words.npz", terminal=True).out.splitlines()) < len(NAMES) + 10
    assert len(tensorcli("compare model.npz shapes.npz", terminal=True).out.splitlines()) < len(NAMES) + 22


def test_a_short_listing_leaves_out_no_storage() -> None:
    assert "chunks 1×3×4, gzip" in succeeds("info named.h5 --stats", terminal=True).out


def test_names_stay_text() -> None:
    with h5py.File("odd.h5", "w") as file:
        file["[red]\x1b[2J\n"] = [1]
    assert "[red]\\x1b[2J\\n" in succeeds("info odd.h5", terminal=True).out


def test_info_as_csv(model: dict[str, np.ndarray]) -> None:
    assert succeeds("info model.npz --stats -o table.csv").out == ""
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [(row["name"], np.float32(row["max"])) for row in rows] == [(name, model[name].max()) for name in NAMES]
    assert rows[0]["shape"] == "12,16" and ".csv" in refusal("info model.npz -o table.npy")
    Path("a.npy").rename("a.csv")
    assert "overwrite an input" in refusal("info a.csv -o a.csv")


@given(st.lists(st.text("aab.1層", min_size=1, max_size=30), unique=True), st.integers(5, 30))
def test_shortened_names_can_be_told_apart(names: list[str], width: int) -> None:
    short = abbreviated(names, width)
    assert len(set(short)) == len(names)
    assert len(names) != 1 or cell_len(short[0]) <= width
