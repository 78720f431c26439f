"""HDF5 outputs that other programs, or other runs, are writing too."""

import errno
import fcntl
import os
import signal
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import h5py
import pytest
from formats.write.driving import run_job, save, start_python

from tensorcli.errors import TensorError
from tensorcli.formats.write import OutputRequest, Outputs
from tensorcli.formats.write.draft import Draft

pytestmark = pytest.mark.usefixtures("folder")
# The oldest library version to write for, which decides the version of the superblock.
SUPERBLOCKS = {0: "earliest", 2: "v108", 3: "v110"}
NO_LOCKS = """
import fcntl
def flock(*_): raise OSError(524, "unknown error")
fcntl.flock = flock
"""


def make_file(version=0, user_block=0):
    with h5py.File("x.h5", "w", libver=(SUPERBLOCKS[version], "latest"), userblock_size=user_block) as file:
        file["kept"] = 1
    assert Path("x.h5").read_bytes()[user_block + 8] == version


def members():
    with h5py.File("x.h5") as file:
        return {name: file[name][()] for name in file}


@contextmanager
def writer(swmr=False):
    """Holds x.h5 open, without a lock, and adds a data set at the end."""
    code = f"""
import h5py
with h5py.File("x.h5", "r+", locking={swmr}, libver={"latest" if swmr else None!r}) as file:
    late = file.create_dataset("late", data=0)
    if {swmr}:
        file.swmr_mode = True
    print(flush=True)
    sys.stdin.read()
    late[()] = 2
"""
    with start_python(code, Path()) as process:
        assert process.stdout.readline() == b"\n"
        yield process


def after_each_copy(action):
    copy_from = Draft.copy_from

    def copy_then_act(draft, source):
        copy_from(draft, source)
        action()

    return mock.patch.object(Draft, "copy_from", copy_then_act)


@pytest.mark.parametrize(
    ("version", "user_block", "swmr"), [(0, 0, False), (0, 512, False), (2, 4096, False), (3, 0, False), (3, 512, True)]
)
def test_a_writer_without_a_lock_keeps_its_file(version, user_block, swmr):
    make_file(version, user_block)
    with writer(swmr), pytest.raises(TensorError, match="open for writing") as refusal:
        save("x.h5", 3, force=True)
    assert "remove" not in str(refusal.value) and "damaged" not in str(refusal.value)
    save("x.h5", 3)
    assert members() == {"kept": 1, "late": 2, "sum": 3}


def test_the_mark_of_a_crashed_writer_is_explained():
    make_file()
    with writer() as process:
        process.kill()
    with pytest.raises(TensorError, match="crashed, run `h5clear -s`"):
        save("x.h5", 3)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="only Linux lists other processes' files")
def test_the_flags_that_old_libraries_never_cleared_are_no_writer():
    make_file()
    with open("x.h5", "r+b") as file:
        file.seek(20)
        file.write(b"\x03")
    save("x.h5:first", 3)
    with open("x.h5", "r+b") as file:
        file.seek(20)
        file.write(b"\x03")
    with writer(), pytest.raises(TensorError, match="open for writing"):
        save("x.h5", 4)


def test_a_writer_that_starts_during_the_run_keeps_its_file():
    save("x.h5", 1)
    with closing(Outputs("x.h5", [OutputRequest("in", ["sum"], [])])) as outputs, writer():  # noqa: SIM117
        with pytest.raises(TensorError, match="open for writing"):
            run_job(outputs, 0, {"sum": 3})
    assert members() == {"late": 2, "sum": 1}


def test_an_edit_during_the_copy_is_kept():
    make_file()

    def edit():
        if "edit" not in members():
            with h5py.File("x.h5", "r+") as file:
                file["edit"] = 2

    with after_each_copy(edit):
        save("x.h5", 3)
    assert members() == {"kept": 1, "edit": 2, "sum": 3}


def test_endless_edits_end_in_an_error():
    make_file()

    def edit():
        with h5py.File("x.h5", "r+") as file:
            file[f"edit{len(file)}"] = 2

    with after_each_copy(edit), pytest.raises(TensorError, match="another program changed it"):
        save("x.h5", 3)
    assert "sum" not in members()


@pytest.mark.usefixtures("either_kind_of_draft")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK, 524])
def test_a_file_system_without_locks_works(number):
    with mock.patch.object(fcntl, "flock", side_effect=OSError(number, "no locks")):
        save("x.h5:a", 1)
        save("x.h5:b", 2)
    assert members() == {"a": 1, "b": 2}
    assert os.listdir() == ["x.h5"]


@pytest.mark.usefixtures("either_kind_of_draft")
@pytest.mark.parametrize("compress", [None, "gzip"])
def test_a_file_that_a_rival_creates_first_is_joined(compress):
    publish = Draft.publish

    def let_a_rival_go_first(draft, check):
        if not os.path.exists("x.h5"):
            with h5py.File("x.h5", "w") as file:
                file["rival"] = [1]
        publish(draft, check)

    with mock.patch.object(Draft, "publish", let_a_rival_go_first):
        save("x.h5", [2], compress=compress)
    assert members() == {"rival": [1], "sum": [2]}
    assert os.listdir() == ["x.h5"]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGCONT])
def test_without_locks_a_run_that_stops_before_its_rename_holds_nobody_up(folder, fate):
    make_file()
    code = """
import os, signal
def replace(*names, replace=os.replace):
    os.replace = replace
    os.kill(os.getpid(), signal.SIGSTOP)
    replace(*names)
os.replace = replace
save("x.h5:slow", 2)
"""
    with start_python(NO_LOCKS + code, folder) as slow:
        try:
            os.waitpid(slow.pid, os.WUNTRACED)
            with mock.patch.object(fcntl, "flock", side_effect=OSError(errno.ENOLCK, "no locks")):
                save("x.h5:quick", 3)
        finally:
            slow.send_signal(fate)
        assert slow.communicate()[1] == b""
    assert members() == {"kept": 1, "quick": 3} | ({"slow": 2} if fate == signal.SIGCONT else {})


@pytest.mark.parametrize("setup", ["", "import os; vars(os).pop('O_TMPFILE', None)"], ids=["unnamed", "named"])
@pytest.mark.parametrize("locks", ["", NO_LOCKS], ids=["locks", "no locks"])
def test_rival_runs_lose_nothing(folder, setup, locks):
    code = "\nimport h5py; print(flush=True); who = input()\nfor turn in range(12): save(f'x.h5:{who}_{turn}', turn)"
    rivals = [start_python(locks + setup + code, folder) for _ in range(3)]
    for rival in rivals:
        assert rival.stdout.readline() == b"\n"
    for who, rival in enumerate(rivals):
        os.write(rival.stdin.fileno(), b"%d\n" % who)
    assert [rival.communicate()[1] for rival in rivals] == [b""] * 3
    assert members() == {f"{who}_{turn}": turn for who in range(3) for turn in range(12)}
    assert os.listdir() == ["x.h5"]
