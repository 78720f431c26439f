"""Results and messages arrive whole through a pipe that another program has made non-blocking."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

# Says on a third pipe when a write has found no room, so that the test reads only then.
PROGRAM = """
import os, sys
from tensorcli.__main__ import main
bell = int(sys.argv.pop(1))
def write(descriptor, data, write=os.write):
    try:
        return write(descriptor, data)
    except BlockingIOError:
        write(bell, b"!")
        raise
os.write = write
main()
"""


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("stream", "arguments"),
    [
        ("stdout", "convert a.npy"),
        ("stdout", "convert a.npy --json"),
        ("stdout", "convert a.npy -o -"),
        ("stdout", "--help"),
        ("stderr", "convert missing.npy"),
    ],
)
def test_a_full_non_blocking_pipe_is_waited_for(tmp_path, monkeypatch, stream, arguments, unbuffered):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    np.save("a.npy", np.arange(50_000))
    expected = subprocess.run([sys.executable, "-m", "tensorcli", *arguments.split()], capture_output=True)
    reader, writer = os.pipe()
    listener, bell = os.pipe()
    os.set_blocking(writer, False)
    filling = 0
    with suppress(BlockingIOError):
        while True:
            filling += os.write(writer, bytes(512))
    command = [sys.executable, "-c", PROGRAM, str(bell), *arguments.split()]
    with subprocess.Popen(command, pass_fds=[bell], **{stream: writer}) as process, open(reader, "rb") as pipe:
        os.close(bell)
        assert os.read(listener, 1) == b"!"
        assert not os.get_blocking(writer)
        os.close(writer)
        received = pipe.read()[filling:]
    os.close(listener)
    assert (process.returncode, received) == (expected.returncode, getattr(expected, stream))
