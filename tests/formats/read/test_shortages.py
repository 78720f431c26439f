"""File systems without mappings, and processes that run out of descriptors, threads or memory."""

import errno
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
from formats.read.reading import assert_reads_as, assert_same, numbered, save_hdf5, save_npy, values

from tensorcli.errors import ShortageError
from tensorcli.formats.read import open_source, sliced
from tensorcli.formats.read.hdf5.links import library_errors

ARRAY = numbered((60, 200, 200))


def save_npz(path, array):
    with path.open("wb") as file:
        np.savez(file, x=array)
    return str(path)


@pytest.mark.parametrize("save", [save_npy, save_npz, save_hdf5])
@pytest.mark.parametrize("number", [errno.ENODEV, errno.EINVAL, errno.EMFILE])
def test_file_that_cannot_be_mapped(tmp_path, monkeypatch, save, number):
    real_mmap, real_pread, refused = mmap.mmap, os.pread, []

    def map_only_memory(descriptor, *arguments, **options):
        if descriptor >= 0:
            refused.append(descriptor)
            raise OSError(number, os.strerror(number))
        return real_mmap(descriptor, *arguments, **options)

    path = save(tmp_path / "a", ARRAY)
    monkeypatch.setattr(mmap, "mmap", map_only_memory)
    # Direct I/O may also give less than was asked for.
    monkeypatch.setattr(os, "pread", lambda descriptor, size, offset: real_pread(descriptor, min(size, 7), offset))
    assert_reads_as(open_source(path), ARRAY, boxes=2)
    for selection in np.s_[..., 5], np.s_[::7, 3:], np.s_[:, 3]:
        assert_same(values(sliced(open_source(path), selection)), ARRAY[selection])
    assert refused


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "out of memory"),
        (OSError("Can't read data (memory allocation failed for raw data chunk)"), "out of memory"),
        (OSError(errno.EMFILE, "Unable to open file"), "too many open files"),
    ],
)
def test_libhdf5_short_of_resources(error, words):
    with pytest.raises(ShortageError, match=f"^a.h5: {words}"), library_errors("a.h5"):
        raise error


def run_after(preparation, *arguments):
    script = f"{preparation}\nfrom tensorcli.__main__ import main; main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("module", ["click", "h5py"])
@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("ImportError('a.so: failed to map segment from shared object')", "out of memory"),
        ("ImportError('a.so: cannot open shared object file: Too many open files')", "too many open files"),
        ('RuntimeError("can\'t start new thread")', "cannot start a thread"),
    ],
)
def test_failed_import_is_named_for_its_cause(tmp_path, module, error, words):
    preparation = f"""
import sys
class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            raise {error}
sys.meta_path.insert(0, Finder)
"""
    ended = run_after(preparation, "reduce", "sum", save_hdf5(tmp_path / "a.h5", np.ones(3)))
    assert (ended.returncode, ended.stderr.startswith(f"tensorcli: {words}")) == (2, True), ended.stderr


@pytest.mark.parametrize("limit", [4, 5, 6, 8])
def test_few_descriptors(tmp_path, limit):
    path = save_hdf5(tmp_path / "a.h5", np.ones(3), compression="gzip")
    ended = run_after(
        f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))", "reduce", "sum", path
    )
    if ended.returncode == 0:
        assert float(ended.stdout) == 3
    else:
        assert ended.returncode == 2 and "too many open files" in ended.stderr and limit < 8


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
@pytest.mark.parametrize("spare_mib", [30, 55, 70, 85, 100])
def test_little_address_space(tmp_path, spare_mib):
    preparation = (
        "import resource\n"
        f"limit = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize() + ({spare_mib} << 20)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit))"
    )
    ended = run_after(preparation, "reduce", "sum", save_hdf5(tmp_path / "a.h5", np.ones(3), compression="gzip"))
    if ended.returncode == 0:
        assert float(ended.stdout) == 3
    else:
        assert ended.returncode == 2 and "out of memory" in ended.stderr
