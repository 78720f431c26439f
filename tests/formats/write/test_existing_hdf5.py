"""Writing into an HDF5 file that is already there."""

import os
from contextlib import closing
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
from formats.write.driving import describe, run_job, save

from tensorcli.errors import TensorError
from tensorcli.formats.source import Origin
from tensorcli.formats.write import OutputRequest, Outputs
from tensorcli.formats.write.draft import Draft
from tensorcli.version import __version__


@pytest.fixture(autouse=True)
def scan(folder: Path) -> None:
    with h5py.File("other.h5", "w") as file:
        file["group/data"] = 1
    with h5py.File("scan.h5", "w") as file:
        file.attrs["title"] = "scan"
        file["entry/data"] = np.arange(4)
        file["time"] = np.arange(4.0)
        file["time"].make_scale()
        file["entry/data"].dims[0].attach_scale(file["time"])
        file["soft"] = h5py.SoftLink("/entry")
        file["external"] = h5py.ExternalLink("other.h5", "/group")
        file["soft_external"] = h5py.SoftLink("/external")
        file["dangling"] = h5py.SoftLink("/nowhere")


@pytest.mark.usefixtures("either_kind_of_draft")
def test_adding_to_an_input_keeps_the_rest() -> None:
    with h5py.File("scan.h5") as reader:
        for value in (1, 2):
            origins = [Origin("scan.h5", "/entry/data")]
            save("scan.h5:soft/é/sum", [[value]], origins, {"dims": (None, "time")}, command="tensorcli \udcff")
        assert "é" not in reader["entry"]
    with h5py.File("scan.h5") as file:
        assert file.attrs["title"] == "scan"
        assert file["entry/data"].dims[0][0].name == "/time"
        added = file["entry/é/sum"]
        assert added[()].tolist() == [[2]]
        assert [dimension.label for dimension in added.dims] == ["", "time"]
        assert added.attrs["tensorcli_version"] == __version__
        assert added.attrs["tensorcli_command"] == "tensorcli \ufffd"
    assert sorted(os.listdir()) == ["other.h5", "scan.h5"]


@pytest.mark.parametrize("member", ["entry/data", "soft/data", "dangling", "external"])
def test_what_others_wrote_is_replaced_only_by_force(member: str) -> None:
    with pytest.raises(TensorError, match="did not write"):
        save(f"scan.h5:{member}", 5)
    save(f"scan.h5:{member}", 5, force=True)
    with h5py.File("scan.h5") as file:
        assert file[member][()] == 5
        assert ("REFERENCE_LIST" in file["time"].attrs) == (not member.endswith("data"))


@pytest.mark.parametrize("member", ["entry", "time/x", "external/x", "soft_external/data", "dangling/x"])
def test_names_that_force_does_not_open(member: str) -> None:
    with pytest.raises(TensorError, match="group"):
        save(f"scan.h5:{member}", 5, force=True)


@pytest.mark.parametrize("read_as", ["/entry/sum", "/soft/sum", "/alias", None])
def test_an_input_is_guarded_under_any_name(read_as: str | None) -> None:
    save("scan.h5:entry/sum", 1)
    with h5py.File("scan.h5", "r+") as file:
        file["alias"] = file["entry/sum"]
    with pytest.raises(TensorError, match="overwrite an input"):
        save("scan.h5:entry/sum", 2, [Origin("./scan.h5", read_as)])


def test_a_file_open_for_writing_elsewhere_is_refused() -> None:
    with h5py.File("scan.h5", "r+", locking=True), pytest.raises(TensorError, match="open for writing"):
        save("scan.h5", 1)


def test_a_damaged_file_is_not_replaced() -> None:
    os.truncate("scan.h5", 1000)
    with pytest.raises(TensorError, match=r"scan\.h5: .*truncated"):
        save("scan.h5", 1)


def test_a_name_taken_during_the_run_is_guarded() -> None:
    with closing(Outputs("scan.h5", [OutputRequest("in", ["sum"], [])])) as outputs:
        with h5py.File("scan.h5", "r+") as file:
            file["sum"] = 1
        with pytest.raises(TensorError, match="did not write"):
            run_job(outputs, 0, {"sum": 2})


def test_an_attribute_added_to_our_own_file_survives() -> None:
    save("x.h5:a/b", 1)
    with h5py.File("x.h5", "r+") as file:
        file["a"].attrs["note"] = 1
    save("x.h5:a/b", 2)
    with h5py.File("x.h5") as file:
        assert file["a"].attrs["note"] == 1


@pytest.mark.parametrize("compress", [None, "gzip"])
@pytest.mark.parametrize(("name", "shrinking"), [("new.h5", 30_000), ("scan.h5", 0)])
def test_replacing_reuses_space(name: str, shrinking: int, compress: str | None) -> None:
    noise = np.random.default_rng(0).integers(0, 256, 100_000, "u1")
    for turn in range(24):
        save(f"{name}:{'ab'[turn % 2]}", noise[turn % 3 * shrinking :], compress=compress)
    assert os.path.getsize(name) < 5 * noise.nbytes


@pytest.mark.parametrize("name", ["new.h5", "scan.h5"])
def test_a_batch_is_published_once_without_its_failed_jobs(name: str) -> None:
    jobs = [
        OutputRequest(f"file\udcff{number}" if number == 9 else f"file{number}", ["mean", "std"], [])
        for number in range(10)
    ]
    with (
        mock.patch.object(Draft, "publish", autospec=True, side_effect=Draft.publish) as publish,
        closing(Outputs(name + ":{stem}", jobs)) as outputs,
    ):
        outputs.open_sink(0, [describe("mean", np.zeros(1 << 20)), describe("std", np.zeros(3))]).close()
        for number in range(1, 10):
            run_job(outputs, number, {"mean": [number], "std": [-number]})
        outputs.finish()
    assert publish.call_count == 1
    assert os.path.getsize(name) < 1 << 20
    with h5py.File(name) as file:
        assert "file0" not in file
        assert [file[f"file{number}/std"][0] for number in range(1, 9)] == list(range(-1, -9, -1))
