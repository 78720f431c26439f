"""Commands on so many small arrays that processes share them give what they give one array at a time."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.running import finish, start, tensorcli

from tensorcli import jobs

COUNT = 300


def arrays():
    """Mostly of one layout, with a few that are large, missing in part, or too wide for float64."""
    generator = np.random.default_rng(0)
    for number in range(COUNT):
        values = generator.standard_normal((3, 5)).astype(">f4" if number % 7 == 0 else "f4")
        if number == COUNT - 5:
            yield np.ones((600, 600), "f4"), {}
        elif number % 50 == 20:
            yield np.array([[2**60 + 1, -1]]), {"_FillValue": -1}
        elif number % 50 == 21:
            yield np.full((2, 2), 2**63 - 1), {}
        else:
            yield values.T if number % 5 == 0 else values, {}


def write_members(path):
    with h5py.File(path, "w") as file:
        for number, (values, attributes) in enumerate(arrays()):
            file.create_dataset(f"block{number // 9}/w{number}", data=values).attrs.update(attributes)
        file["block2/text"] = "words"
        file["block3/nowhere"] = h5py.SoftLink("/absent")


def write_files():
    for number, (values, attributes) in enumerate(arrays()):
        with h5py.File(f"f{number}.h5", "w") as file:
            file.create_dataset("x", data=values).attrs.update(attributes)
    for number in 23, 150:
        Path(f"f{number}.h5").write_bytes(Path(f"f{number}.h5").read_bytes()[:-4])


@pytest.fixture
def shared(monkeypatch):
    """Runs a line in two processes, and checks it against one process that sets up each job by itself."""
    monkeypatch.setattr(jobs, "FEWEST_ARRAYS", 10 * COUNT)

    def run(line):
        ended = finish(start(f"{line} --threads 2"))
        assert ended == tensorcli(f"{line} --threads 1")
        return ended

    return run


@pytest.mark.parametrize("line", ["reduce sum,max", "reduce mean --axes 0 --json", "reduce median", "info --stats"])
def test_files(shared, line):
    write_files()
    status, out, err = shared(f"{line} 'f*.h5'")
    assert (status, "f299.h5" in out, "f150.h5" in err) == (2, True, True)


@pytest.mark.parametrize(
    "line",
    [
        "reduce argmax,std 's*.npy' --slice 1:,::-1",
        "reduce mean 's*.npy' --weights w.npy",
        "reduce sum 's*.npy' --where 'x>0'",
        "pool max 's*.npy' --kernel 2,2",
        "filter 's*.npy' k.npy",
        "filter 's*.npy' --median 3",
        "contrast 's*.npy' --factor 2 --slice :,None,:3",
        "cosine 's*.npy' w.npy",
        "nearest w.npy 's*.npy'",
        "calc 'x*2+1' 's*.npy'",
        "convert 's*.npy' --transpose 1,0",
        "histogram 's*.npy' --bins 4",
    ],
)
def test_every_kind_of_plan(shared, line):
    generator = np.random.default_rng(0)
    for number in range(COUNT):
        np.save(f"s{number}.npy", np.asarray(generator.random((4, 6), "f4"), order="CF"[number % 3 == 0]))
    np.save("w.npy", generator.random((4, 6)))
    np.save("k.npy", generator.random((3, 3)))
    assert shared(line).status == 0


def test_members(shared):
    write_members("a.h5")
    write_members("b.h5")
    with h5py.File("b.h5", "a") as file:
        file["block2/w22"][0, 0] += 1
    assert shared("info a.h5 --stats").out.count("\n") == COUNT + 3
    assert "1 with different values" in shared("compare a.h5 b.h5").err


def test_ctrl_c_ends_the_helpers_too():
    write_members("a.h5")
    # It stalls once there is a helper.
    setup = (
        "import time, tensorcli.forking as f\nf._received = lambda pipe: print('waiting', flush=True) or time.sleep(60)"
    )
    process = start("info a.h5 --threads 2", setup=setup, start_new_session=True)
    assert process.stdout.readline() == b"waiting\n"
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process) == (128 + signal.SIGINT, "", "")
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
