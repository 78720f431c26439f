"""Files that another program still has open for writing."""

import os
import subprocess
import sys
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
from formats.read.reading import assert_reads_as, assert_same, load, numbered, overwrite, save_hdf5, values

from tensorcli.errors import TensorError
from tensorcli.formats.read import open_source

# Runs each line of its input, with the file open.
WRITER = """
import sys, h5py, numpy as np
with h5py.File(sys.argv[1], "w", **eval(sys.argv[2])) as file:
    def append(rows):
        x.resize(len(x) + rows, axis=0)
        x[-rows:] = np.arange(x.size - 6 * rows, x.size).reshape(rows, 6)
        x.flush()
    for line in sys.stdin:
        exec(line)
        print(flush=True)
"""


@contextmanager
def writer(path, **options):
    command = [sys.executable, "-c", WRITER, str(path), repr(options)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def tell(line):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline()

        yield tell


@contextmanager
def swmr_writer(path, compression=None):
    """Starts with 10 rows, which end in the middle of a chunk."""
    with writer(path, libver="latest") as tell:
        tell(f"options = dict(maxshape=(None, 6), chunks=(8, 6), compression={compression!r})")
        tell("x = file.create_dataset('x', (0, 6), 'f4', **options)")
        tell("file.swmr_mode = True; append(10)")
        yield tell


@pytest.mark.parametrize("compression", [None, "gzip", "szip"])
def test_swmr_file_keeps_the_shape_that_it_had_on_opening(tmp_path, compression):
    with swmr_writer(tmp_path / "a.h5", compression) as tell:
        source = open_source(str(tmp_path / "a.h5"))
        for rows in 1, 2000:
            tell(f"append({rows})")
            assert_reads_as(source, numbered((10, 6)), boxes=2)
        source = open_source(str(tmp_path / "a.h5"))
    assert_reads_as(source, numbered((2011, 6)), boxes=2)


def test_swmr_file_that_is_replaced(tmp_path):
    with swmr_writer(tmp_path / "a.h5"):
        source = open_source(str(tmp_path / "a.h5"))
    save_hdf5(tmp_path / "a.h5", numbered((1000, 60)))
    with pytest.raises(TensorError, match="changed"):
        values(source)


def test_swmr_file_behind_a_link_and_a_virtual_data_set(tmp_path):
    layout = h5py.VirtualLayout((1, 6), "f4", maxshape=(None, 6))
    view = h5py.VirtualSource("live.h5", "x", (1, 6), maxshape=(None, 6))
    layout[: h5py.h5s.UNLIMITED] = view[: h5py.h5s.UNLIMITED]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("live.h5", "x")
    with swmr_writer(tmp_path / "live.h5") as tell:
        sources = [open_source(f"{tmp_path}/a.h5:{name}") for name in ("virtual", "link")]
        tell("append(100)")
        for source in sources:
            assert_same(values(source), numbered((10, 6)))


def test_swmr_file_that_the_caller_has_open(tmp_path):
    with swmr_writer(tmp_path / "a.h5"), h5py.File(tmp_path / "a.h5", swmr=True):
        assert_same(load(tmp_path / "a.h5"), numbered((10, 6)))
    with h5py.File(tmp_path / "b.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=numbered((10, 6)), maxshape=(None, 6))
        file.swmr_mode = True
        assert_same(load(tmp_path / "b.h5"), numbered((10, 6)))


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"libver": "latest", "userblock_size": 1024}], ids=str)
def test_flushed_file_of_a_writer_without_locks(tmp_path, options):
    path = tmp_path / "a.h5"
    with writer(path, locking=False, **options) as tell:
        for compression in None, "gzip", "szip":
            tell(
                f"file.create_dataset('{compression}', data=np.arange(600), compression={compression!r}); file.flush()"
            )
            assert_reads_as(source := open_source(f"{path}:{compression}"), np.arange(600), boxes=1)
        tell("file['more'] = np.arange(9000); file.flush()")
        with pytest.raises(TensorError, match="changed"):
            values(source)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_what_a_writer_has_half_written_is_not_called_damaged(tmp_path, libver):
    path = tmp_path / "a.h5"

    def assert_blames_the_writer():
        with pytest.raises(TensorError, match="open for writing") as caught:
            load(path)
        assert "damaged" not in str(caught.value).removeprefix(str(path))

    with writer(path, locking=False, libver=libver) as tell:
        tell("file.create_dataset('x', data=np.arange(9000), chunks=(9000,), compression='gzip')")
        assert_blames_the_writer()
        tell("file.flush()")
        overwrite(path, os.path.getsize(path) - 5000, bytes(100))
        assert_blames_the_writer()
