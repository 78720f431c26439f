"""What replacing a file keeps, and what it survives."""

import errno
import os
import shutil
import stat
import struct
from contextlib import closing
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
from formats.write.driving import describe, save

from tensorcli.errors import TensorError
from tensorcli.formats.write import OutputRequest, Outputs, in_place
from tensorcli.formats.write.table import TableFile

pytestmark = pytest.mark.usefixtures("folder", "either_kind_of_draft")
FILES = ["x.npy", "x.npz", "x.h5", "x.csv", "x.png", "table.csv"]
ACL = "system.posix_acl_access"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to strangers")


def write(name, size=3):
    if name == "table.csv":
        TableFile(name, "compare", [], False).write([["a"]] * size)
    else:
        save(name, np.eye(size))


def acl(owner, user, group, named_group, mask, others):
    """In the form of Linux's attribute, with entries for user 1234 and group 1234."""
    entries = [
        (1, owner, -1),
        (2, user, 1234),
        (4, group, -1),
        (8, named_group, 1234),
        (16, mask, -1),
        (32, others, -1),
    ]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except AttributeError, OSError:
        pytest.skip(f"{name} cannot be set here")


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def failing(name, number):
    return mock.patch.object(os, name, side_effect=OSError(number, os.strerror(number)), create=True)


@pytest.mark.parametrize("name", FILES)
def test_only_a_replacement_waits_for_the_disk(name):
    calls = mock.Mock()
    with mock.patch("os.fsync", wraps=os.fsync) as fsync, mock.patch("os.replace", wraps=os.replace) as replace:
        write(name)
        assert not fsync.called
        fsync.side_effect = calls.fsync
        replace.side_effect = calls.replace
        write(name)
    assert [call[0] for call in calls.mock_calls] == ["fsync", "replace"]


def test_a_failed_sync_keeps_the_old_file_and_a_missing_one_is_no_obstacle():
    save("x.npy", 1)
    with failing("fsync", errno.EIO), pytest.raises(TensorError, match="input/output error"):
        save("x.npy", 2)
    assert np.load("x.npy") == 1
    with failing("fsync", errno.EINVAL):
        save("x.npy", 3)
    assert np.load("x.npy") == 3


@pytest.mark.parametrize("outcome", [{"return_value": 0}, {"side_effect": OSError(errno.EXDEV, "")}])
def test_the_kernels_copying_calls_are_not_relied_on(outcome):
    save("x.h5:kept", np.arange(300_000))
    with mock.patch("os.copy_file_range", create=True, **outcome), mock.patch("os.sendfile", **outcome):
        save("x.h5", 1)
    with h5py.File("x.h5") as file:
        np.testing.assert_array_equal(file["kept"], np.arange(300_000))


def test_a_short_copy_is_not_published():
    save("x.h5:kept", 1)
    before = Path("x.h5").read_bytes()
    with (
        mock.patch("fcntl.ioctl", side_effect=OSError),
        mock.patch.object(shutil, "copyfileobj"),
        pytest.raises(TensorError, match="came out as 0"),
    ):
        save("x.h5", 1)
    assert Path("x.h5").read_bytes() == before


@pytest.mark.parametrize("name", FILES)
def test_the_access_list_and_attributes_are_kept(name):
    write(name)
    attributes = {ACL: acl(6, 6, 0, 4, 6, 0), "user.origin": b"beamline"}
    for key, value in attributes.items():
        set_attribute(name, key, value)
    before = os.stat(name)
    write(name)
    assert {key: os.getxattr(name, key) for key in attributes} == attributes
    assert os.stat(name).st_mode == before.st_mode
    assert os.stat(name).st_ino != before.st_ino


def test_a_folders_default_list_reaches_only_new_files():
    write("old.npy")
    os.chmod("old.npy", 0o640)
    set_attribute(".", "system.posix_acl_default", acl(7, 7, 7, 7, 7, 0))
    write("old.npy")
    write("new.npy")
    assert ACL not in os.listxattr("old.npy")
    assert mode_of("old.npy") == 0o640
    assert ACL in os.listxattr("new.npy")


def test_a_draft_is_private_while_it_is_written():
    write("x.npy")
    os.chmod("x.npy", 0o664)
    with (
        closing(Outputs("x.npy", [OutputRequest("in", ["sum"], [])])) as outputs,
        closing(outputs.open_sink(0, [describe("sum", np.eye(2))])),
    ):
        assert all(mode_of(name) == 0o600 for name in os.listdir() if name != "x.npy")


@needs_root
def test_the_owner_and_group_are_kept():
    write("x.npy")
    os.chown("x.npy", 1234, 4321)
    write("x.npy")
    assert (os.stat("x.npy").st_uid, os.stat("x.npy").st_gid) == (1234, 4321)


@needs_root
@pytest.mark.parametrize(("before", "after"), [(0o660, 0o600), (0o664, 0o644), (0o606, 0o600)])
def test_another_group_gains_nothing(before, after):
    write("x.npy")
    os.chown("x.npy", -1, 4321)
    os.chmod("x.npy", before)
    with failing("fchown", errno.EPERM):
        write("x.npy")
    assert mode_of("x.npy") == after


@needs_root
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((6, 6, 6, 6, 6, 0), (6, 6, 0, 6, 6, 0)),
        ((6, 6, 4, 0, 6, 4), (6, 6, 0, 0, 6, 4)),
        ((6, 6, 0, 6, 6, 4), (6, 6, 0, 6, 6, 0)),
    ],
)
def test_another_group_gains_nothing_from_a_list(before, after):
    write("x.npy")
    os.chown("x.npy", -1, 4321)
    set_attribute("x.npy", ACL, acl(*before))
    with failing("fchown", errno.EPERM):
        write("x.npy")
    assert os.getxattr("x.npy", ACL) == acl(*after)


def test_a_list_that_cannot_be_copied_stays_on_its_file():
    save("x.npy", 1)
    set_attribute("x.npy", ACL, acl(6, 0, 4, 4, 4, 4))
    with failing("setxattr", errno.EINVAL):
        save("x.npy", 2)
    assert np.load("x.npy") == 2
    assert os.getxattr("x.npy", ACL) == acl(6, 0, 4, 4, 4, 4)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("number", "size"), [(errno.EBUSY, 2), (errno.EXDEV, 90)])
def test_a_mounted_file_is_written_in_place(name, number, size):
    write(name, 40)
    inode = os.stat(name).st_ino
    with failing("replace", number):
        write(name, size)
    assert os.stat(name).st_ino == inode
    assert os.listdir() == [name]
    content = Path(name).read_bytes()
    write(name, size)
    assert content == Path(name).read_bytes()


def test_a_mounted_file_needs_no_room_in_its_folder(folder, monkeypatch):
    save("out/x.h5:kept", 1)
    os.mkdir("scratch")
    monkeypatch.setenv("TMPDIR", str(folder / "scratch"))
    inode = os.stat("out/x.h5").st_ino
    with mock.patch("os.access", lambda path, _mode: not os.path.isdir(path)):
        save("out/x.h5", 2)
    with h5py.File("out/x.h5") as file:
        assert (file["kept"][()], file["sum"][()]) == (1, 2)
    assert os.stat("out/x.h5").st_ino == inode
    assert os.listdir("scratch") == []


def test_a_failure_in_place_leaves_the_new_content_whole():
    save("x.npy", [1])
    with (
        failing("replace", errno.EBUSY),
        mock.patch.object(in_place, "copy_content", side_effect=OSError(errno.EIO, "")),
        pytest.raises(TensorError, match="whole new content is in") as failure,
    ):
        save("x.npy", [2, 3])
    assert np.load(str(failure.value).rpartition(" is in ")[2]).tolist() == [2, 3]


def test_a_mounted_file_that_cannot_grow_stays():
    save("x.npy", [1])
    with (
        failing("replace", errno.EBUSY),
        failing("posix_fallocate", errno.EDQUOT),
        pytest.raises(TensorError, match="quota"),
    ):
        save("x.npy", [2, 3])
    assert np.load("x.npy").tolist() == [1]
    assert os.listdir() == ["x.npy"]
