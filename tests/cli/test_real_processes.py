"""What only a real process shows: signals, pipes, limits and resident memory."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.running import finish, start, succeeds

from tensorcli.cli.commands import COMMANDS

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, /dev/full or nameless files")


def contents() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def sparse(path: str, shape: tuple[int, ...]) -> None:
    np.lib.format.open_memmap(path, "w+", np.float32, shape)


def midway(output: str) -> subprocess.Popen[bytes]:
    """A conversion that has taken more than a pipe holds, and waits for the rest of its input."""
    stream = io.BytesIO()
    np.save(stream, np.ones(2**20))
    process = start(f"convert - --memory 1M -o {output}")
    assert process.stdin
    process.stdin.write(stream.getvalue()[: 2**22])
    process.stdin.flush()
    return process


@pytest.mark.parametrize("output", ["a.npy", "named.h5"])
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), pytest.param(signal.SIGKILL, -9, marks=linux_only)],
)
def test_a_signal_leaves_what_was_there(number: int, status: int, output: str) -> None:
    before = contents()
    process = midway(output)
    process.send_signal(number)
    assert finish(process) == (status, "", "")
    assert contents() == before


@pytest.mark.parametrize("event", ["os.mkdir", "shutil.rmtree"])
def test_a_further_ctrl_c_as_a_stores_draft_comes_or_goes_leaves_nothing(event: str) -> None:
    before = set(os.listdir())
    setup = f"""
import signal, sys, threading
def interrupt(event, details):
    is_ours = event in ({event!r}, "os.mkdir") and ".tensorcli-" in str(details[0])
    if is_ours and threading.current_thread() is threading.main_thread():
        signal.raise_signal(2)
sys.addaudithook(interrupt)
"""
    assert finish(start("convert a.npy -o a.zarr", setup=setup)) == (130, "", "")
    assert set(os.listdir()) == before


@pytest.mark.parametrize("module", ["numpy", "h5py"])
def test_ctrl_c_during_an_import(module: str) -> None:
    setup = f"""
import signal, sys
sys.addaudithook(lambda event, details: event == "import" and details[0] == {module!r} and signal.raise_signal(2))
"""
    assert finish(start("info named.h5", setup=setup)) == (130, "", "")


def test_ctrl_c_inside_a_finalizer_is_not_lost() -> None:
    setup = """
import signal, sys
class Doomed:
    def __del__(self):
        signal.raise_signal(2)
sys.addaudithook(lambda event, details: event == "import" and details[0] == "tensorcli.jobs" and Doomed())
"""
    with start("convert -", setup=setup) as process:
        assert process.wait(120) == 130


@pytest.mark.parametrize("output", ["a.npy", "named.h5"])
def test_a_full_disk_leaves_what_was_there(output: str) -> None:
    np.save("big.npy", np.ones(100_000))
    before = contents()
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    ended = finish(start(f"convert big.npy -o {output}", setup=setup, env={"PYTHONDONTWRITEBYTECODE": "1"}))
    assert ended.status == 2 and ended.err.startswith(f"tensorcli: {output}: cannot write")
    assert contents() == before


@linux_only
def test_a_full_disk_under_stdout() -> None:
    with open("/dev/full", "wb") as full:
        ended = finish(start("convert a.npy", stdout=full))
    assert ended == (2, "", "tensorcli: cannot print the result: no space left on device\n")


def test_two_writers_to_one_file() -> None:
    slow = midway("named.h5:slow")
    assert finish(start("convert b.npy -o named.h5:quick")).status == 0
    assert finish(slow, np.ones(2**20).tobytes()[2**22 - 128 :]).status == 0
    with h5py.File("named.h5") as file:
        assert list(file) == ["grid", "quick", "slow"] and np.all(file["slow"][...] == 1)


def test_an_input_that_shrinks() -> None:
    sparse("big.npy", (2**23,))
    process = start("convert big.npy --memory 4M -o -")
    assert process.stdout and process.stdout.read(1)
    os.truncate("big.npy", 1000)
    ended = finish(process)
    assert ended.status == 2 and "big.npy: the file shrank" in ended.err and len(ended.out) < 2**25


def test_pipes_at_both_ends() -> None:
    with open("a.npy", "rb") as file, start("reduce sum - --axes 0 -o -", stdin=file) as first:
        assert finish(start("reduce max -", stdin=first.stdout)) == (0, "34.0\n", "")
        assert first.wait() == 0


@pytest.mark.parametrize("line", ["convert a.npy", "convert a.npy -o -", "compare a.npy b.npy -q", "--help"])
def test_a_closed_pipe_ends_quietly(line: str) -> None:
    reader, writer = os.pipe()
    os.close(reader)
    process = start(line, stdout=writer)
    os.close(writer)
    assert finish(process) == (141, "", "")


def test_an_instruction_set_that_the_cpu_lacks() -> None:
    ended = finish(start("reduce sum a.npy", env={"TENSORCLI_ISA": "mmx"}))
    assert ended.status == 2 and ended.err.startswith("tensorcli: TENSORCLI_ISA")


@linux_only
def test_an_undecodable_name() -> None:
    os.link("a.npy", b"\xff.npy")
    assert finish(start("reduce max b.npy \udcff.npy")) == (0, "b.npy\t123.0\n\\xff.npy\t23.0\n", "")
    succeeds("reduce max \udcff.npy -o x.h5")


def test_ten_thousand_files_with_few_descriptors() -> None:
    os.mkdir("many")
    for number in range(10_000):
        os.link("a.npy", f"many/{number}.npy")
    setup = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))"
    ended = finish(start("reduce sum many/*.npy --stack", setup=setup))
    assert (ended.status, float(ended.out), ended.err) == (0, 2_760_000, "")
    ended = finish(start("reduce sum many/*.npy", setup=setup))
    assert (ended.status, ended.out.count("\t276.0\n")) == (0, 10_000)


@pytest.mark.parametrize(
    "line",
    [
        "reduce mean,std a.npy --axes 0 -o out.npz",
        "reduce max a.npy a.npy --stack --slice ::-1 --dtype float16 --json",
        "pool avg a.npy --kernel 2,2 -o out.npy",
        "filter a.npy a.npy --flip -o -",
        "contrast a.npy --factor 1.5 --channel-axis 0",
        "cosine a.npy a.npy -o out.csv",
        "histogram a.npy",
        "compare a.npy a.npy",
        "info a.npy --stats",
    ],
)
def test_a_job_on_npy_files_loads_no_heavy_library(line: str) -> None:
    setup = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    ended = finish(start(line, setup=setup, stdout=subprocess.DEVNULL))
    loaded = set(ended.err.split())
    assert ended.status == 0, ended.err
    definitions = {name for name in COMMANDS if f"tensorcli.commands.{name}" in loaded}
    assert definitions == {line.split()[0]}
    assert not loaded & {"numpy", "rich", "h5py", "PIL", "imagecodecs", "distributed"}


def peak_mebibytes(line: str, **options: object) -> float:
    setup = "import atexit, sys; atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))"
    ended = finish(start(f"{line} --memory 32M --threads 2", setup=setup, stdout=subprocess.DEVNULL, **options))
    assert ended.status == 0, ended.err
    return int(ended.err.partition("VmHWM:")[2].split()[0]) / 1024


@linux_only
def test_resident_memory_stays_within_the_budget() -> None:
    sparse("big.npy", (2, 4096, 8192))
    limit = peak_mebibytes("reduce sum a.npy -o -") + 32 + 8
    assert peak_mebibytes("reduce mean,std big.npy --axes 0,1") < limit
    assert peak_mebibytes("reduce sum big.npy --axes 0 -o -") < limit
    assert peak_mebibytes("convert big.npy --slice 0,:1024 --dtype uint8") < limit
    with open("big.npy", "rb") as file:
        assert peak_mebibytes("reduce sum - --axes 1", stdin=file) < limit


def test_a_heap_that_hangs_libhdf5() -> None:
    data = bytearray(Path("named.h5").read_bytes())
    # The first object of the heap that holds the dimension labels becomes free space of no size.
    first = data.index(b"GCOL") + 16
    data[first : first + 16] = bytes(16)
    Path("bad.h5").write_bytes(data)
    impatient = "from tensorcli.formats.read.hdf5 import watchdog; watchdog.PATIENCE_SECONDS = 0.2"
    ended = finish(start("reduce sum bad.h5", setup=impatient))
    assert ended.status == 2 and ended.err.startswith("tensorcli: bad.h5") and "does not finish" in ended.err


def test_a_crash_in_libhdf5_names_the_file_and_blames_nothing() -> None:
    crashing = "import ctypes, h5py; h5py.h5a.exists = lambda *_, **__: ctypes.string_at(0)"
    ended = finish(start("reduce sum named.h5:grid/t", setup=crashing))
    assert ended.status == 2 and ended.err.startswith("tensorcli: named.h5:grid/t: the HDF5 library crashed")
    assert "damaged" not in ended.err


def test_a_crash_outside_libhdf5_is_not_put_down_to_a_file() -> None:
    crashing = "import ctypes, tensorcli.engine.call as c; c.Call.run = lambda *_: ctypes.string_at(0)"
    assert finish(start("reduce sum named.h5:grid/t", setup=crashing)) == (-signal.SIGSEGV, "", "")


def test_a_crash_message_cannot_drive_the_terminal() -> None:
    os.link("named.h5", "\x1b[2J.h5")
    crashing = "import ctypes, h5py; h5py.h5a.exists = lambda *_, **__: ctypes.string_at(0)"
    assert finish(start("info \x1b[2J.h5", setup=crashing)).err.startswith("tensorcli: \\x1b[2J.h5")
