"""Where results go, and what they may replace."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from formats.write.driving import describe, feed, save

from tensorcli.errors import TensorError
from tensorcli.formats.source import Origin
from tensorcli.formats.write import OutputRequest, Outputs

pytestmark = pytest.mark.usefixtures("folder")
FILES = ["x.npy", "x.npz", "x.h5", "x.csv", "x.png"]
PICTURE = np.eye(3)


@pytest.mark.parametrize(
    ("template", "names", "labels"),
    [
        ("out/{stem}_{op}.NPY", "mean std", "out/a:{op}_mean.NPY out/a:{op}_std.NPY"),
        ("{1,2}{}.csv", "max", "{1,2}{}.csv"),
        ("x.npz", "mean std", "x.npz:mean x.npz:std"),
        ("x.h5", "mean std", "x.h5:/mean x.h5:/std"),
        ("x.hdf5:a//b", "max", "x.hdf5:/a/b"),
        ("x.h5:a/", "max", "x.h5:/a/max"),
        ("x.h5:a", "mean std", "x.h5:/a/mean x.h5:/a/std"),
        ("x.h5:a_{op}", "mean std", "x.h5:/a_mean x.h5:/a_std"),
        ("/dev/null", "mean std", "/dev/null /dev/null"),
        ("-", "max", "-"),
    ],
)
def test_templates(template: str, names: str, labels: str) -> None:
    outputs = Outputs(template, [OutputRequest("a:{op}", names.split(), [])])
    assert list(outputs.labels(0).values()) == labels.split()
    assert outputs.uses_stdout == (template == "-")


@pytest.mark.parametrize(
    ("template", "stems", "names", "compress", "message"),
    [
        ("x.txt", "a", "max", None, "cannot tell the format"),
        (".", "a", "max", None, "is a folder"),
        ("{steem}.npy", "a", "max", None, "Did you mean '{stem}'"),
        ("x.npy", "a", "mean std", None, "mean and std would both"),
        ("-", "a", "mean std", None, "mean and std would both"),
        ("x.npz", "a b", "max", None, "put {stem} in the name"),
        ("x.h5", "a b", "max", None, "put {stem} in the name"),
        ("{stem}.npy", "a a", "max", None, "run them apart"),
        ("{stem}/../x.npy", "a b", "max", None, "would both"),
        ("{stem}/x.npy", "real link", "max", None, "would both"),
        ("x.h5:{stem}", "a/b a", "max", None, "would both"),
        ("x.h5:{stem}", "a a/b", "max", None, "would both"),
        ("x.npy", "a", "max", "gzip", "no gzip compression"),
        ("x.npz", "a", "max", "zstd", "no zstd compression"),
    ],
)
def test_refusals(template: str, stems: str, names: str, compress: str | None, message: str) -> None:
    os.symlink("real", "link")
    with pytest.raises(TensorError, match=message):
        Outputs(template, [OutputRequest(stem, names.split(), []) for stem in stems.split()], compress=compress)


@pytest.mark.parametrize("name", ["in.npz", "hard.npy", "soft.csv", "missing/../in.npz", "hard.h5:x"])
def test_an_input_is_replaced_only_by_force(name: str) -> None:
    np.savez("in.npz", a=1)
    os.link("in.npz", "hard.npy")
    os.link("in.npz", "hard.h5")
    os.symlink("in.npz", "soft.csv")
    with pytest.raises(TensorError, match="overwrite an input"):
        save(name, PICTURE, [Origin("in.npz", "a")])
    save(name, PICTURE, [Origin("in.npz", "a")], force=True)


def test_the_input_of_another_job_is_guarded_too() -> None:
    np.save("a_max.npy", 1)
    with pytest.raises(TensorError, match="overwrite an input"):
        Outputs(
            "{stem}_max.npy", [OutputRequest(stem, ["max"], [Origin(f"{stem}.npy", None)]) for stem in ("a", "a_max")]
        )


@pytest.mark.usefixtures("either_kind_of_draft")
@pytest.mark.parametrize("name", FILES)
def test_permissions_links_and_folders(name: str) -> None:
    real = Path("new/deep", name)
    os.symlink(real, name)
    old_mask = os.umask(0o027)
    try:
        save(name, PICTURE)
        assert stat.S_IMODE(real.stat().st_mode) == 0o640
        real.chmod(0o604)
        real.write_text("old")
        save(name, PICTURE)
    finally:
        os.umask(old_mask)
    assert stat.S_IMODE(real.stat().st_mode) == 0o604
    assert real.read_bytes() != b"old"
    assert os.path.islink(name)
    assert os.listdir("new/deep") == [name]


@pytest.mark.usefixtures("either_kind_of_draft")
@pytest.mark.parametrize("name", FILES)
def test_without_a_commit_nothing_changes(name: str) -> None:
    Path(name).write_text("old")
    descriptors = os.listdir("/dev/fd")
    for path in (name, f"new/{name}"):
        results = [describe("sum", PICTURE)]
        with closing(Outputs(path, [OutputRequest("in", ["sum"], [])])) as outputs:
            with closing(outputs.open_sink(0, results)) as sink:
                feed(sink, results, [PICTURE])
            outputs.finish()
    assert os.listdir() == [name]
    assert Path(name).read_text() == "old"
    assert os.listdir("/dev/fd") == descriptors


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_stays() -> None:
    Path("x.npy").touch(0o444)
    with pytest.raises(TensorError, match="read-only"):
        save("x.npy", PICTURE)


@pytest.mark.parametrize("name", [*FILES, "pipe"])
def test_a_fifo_receives_the_content(name: str) -> None:
    os.mkfifo(name)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path(name).read_bytes)
        save(name, PICTURE)
    assert Path(name).is_fifo()
    if name == "pipe":
        assert np.load(BytesIO(received.result())).tolist() == PICTURE.tolist()
    else:
        save(f"plain/{name}", PICTURE)
        assert received.result() == Path("plain", name).read_bytes()
