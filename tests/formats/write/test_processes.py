"""Signals, full disks, pipes and limits, with real processes."""

import errno
import os
from io import BytesIO
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
from formats.write.driving import save, start_python

from tensorcli.errors import TensorError

NOISE = "noise = np.random.default_rng(0).random((400, 400))\n"
PORTABLE = "import os; vars(os).pop('O_TMPFILE', None)\n"
UNCOMMITTED = """
outputs = Outputs({template!r}, [OutputRequest("in", ["sum"], [])])
results = [describe("sum", noise)]
feed(outputs.open_sink(0, results), results, [noise])
"""


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="elsewhere a hidden draft is left")
@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_kill_leaves_only_what_was_there(folder: Path, name: str) -> None:
    save(name, [1])
    before = contents(folder)
    with start_python(NOISE + UNCOMMITTED.format(template=name) + "print(flush=True); input()", folder) as process:
        assert process.stdout and process.stdout.readline() == b"\n"
        process.kill()
    assert contents(folder) == before


@pytest.mark.parametrize("setup", ["", PORTABLE], ids=["unnamed", "named"])
def test_a_full_disk_leaves_only_what_was_there(folder: Path, setup: str) -> None:
    for name in ("x.npy", "x.npz", "x.csv", "x.png"):
        save(name, [[1]])
    save("x.h5:kept", np.zeros(20_000))
    before = contents(folder)
    code = """
import resource
from tensorcli.errors import TensorError
cases = [(name, noise, None) for name in ("x.npy", "x.npz", "x.csv", "x.png", "x.h5", "new.h5")]
cases += [("x.npz", noise, "gzip"), ("x.h5", noise, "gzip"), ("x.h5", 1, None)]
for limit in (0, 3000, 100_000, 160_100 + 8):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for name, array, compress in cases:
        try:
            save(name, array, compress=compress)
            sys.exit(f"{name} fitted in {limit}")
        except TensorError as error:
            assert "file too large" in str(error), error
"""
    with start_python(setup + NOISE + code, folder) as process:
        assert process.communicate()[1] == b""
    assert process.returncode == 0
    assert contents(folder) == before


def test_ctrl_c_inside_libhdf5_leaves_only_what_was_there(folder: Path) -> None:
    save("x.h5:kept", [1])
    before = contents(folder)
    code = """
import itertools, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupting(*arguments, pwrite=os.pwrite):
    if next(writes) == turn:
        signal.raise_signal(signal.SIGINT)
    return pwrite(*arguments)
os.pwrite = interrupting
for turn in range(12):
    writes = itertools.count()
    try:
        save("x.h5", [1, 2], compress="gzip")
        sys.exit("not interrupted")
    except KeyboardInterrupt:
        pass
"""
    with start_python(PORTABLE + code, folder) as process:
        assert process.communicate()[1] == b""
    assert process.returncode == 0
    assert contents(folder) == before


def test_a_lack_of_descriptors_is_named(folder: Path) -> None:
    code = """
import os, resource
from tensorcli.errors import TensorError
save("x.h5:kept", 1)
save("x.h5", 1)
refusals = 0
for limit in range(3, 12):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, 100))
    try:
        save("x.h5", 2)
    except TensorError as error:
        assert "too many open files" in str(error), error
        refusals += 1
assert 0 < refusals < 9
"""
    with start_python(code, folder) as process:
        assert process.communicate()[1] == b""
    with h5py.File("x.h5") as file:
        assert (file["kept"][()], file["sum"][()]) == (1, 2)


def test_a_lack_of_threads_is_named(folder: Path) -> None:
    with (
        mock.patch("threading.Thread.start", side_effect=RuntimeError("can't start new thread")),
        pytest.raises(TensorError, match="cannot start a thread"),
    ):
        save("x.h5", [1, 2], compress="gzip")


@pytest.mark.parametrize("failure", [OSError(errno.ENOMEM, ""), OSError("Unable to open (memory allocation failed)")])
def test_a_lack_of_memory_is_named(folder: Path, failure: OSError) -> None:
    save("x.h5", 1)
    with mock.patch("h5py.File", side_effect=failure), pytest.raises(TensorError, match="allocate memory; lower"):
        save("x.h5", 2)


def test_a_stream_holds_the_array_and_loads_no_other_library(folder: Path) -> None:
    code = """
layout = {"cuts": ([0, 2, 3], [0, 1, 4])}
for name in ("x.npy", "-"):
    save(name, np.arange(12).reshape(3, 4), layout=layout)
heavy = {"h5py", "zipfile", "tempfile", "shutil", "concurrent.futures", "PIL", "imagecodecs", "dataclasses"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    with start_python(code, folder) as process:
        stream, errors = process.communicate()
    assert errors == b""
    assert np.load(BytesIO(stream)).tolist() == np.arange(12).reshape(3, 4).tolist()


def test_an_uncommitted_stream_is_short(folder: Path) -> None:
    with start_python(NOISE + UNCOMMITTED.format(template="-"), folder) as process:
        stream = process.communicate()[0]
    with pytest.raises(ValueError, match="EOF"):
        np.load(BytesIO(stream))


def test_a_terminal_is_refused(folder: Path) -> None:
    ends = os.openpty()
    with start_python("save('-', 1)", folder, stdout=ends[1]) as process:
        assert b"this is a terminal" in process.communicate()[1]
    for end in ends:
        os.close(end)


def test_a_closed_pipe_stays_a_broken_pipe(folder: Path) -> None:
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(BrokenPipeError), mock.patch("os.dup", return_value=writer):
        save("-", 1)
