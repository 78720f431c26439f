"""`--scheduler` as a user meets it."""

import io
import json
import signal
import socket
import subprocess

import h5py
import numpy as np
import pytest
from cluster.clusters import DEADLINE_S, HOST, TENSORCLI, until
from distributed import Event

import tensorcli


def run(*arguments, **options):
    return subprocess.run([*TENSORCLI, *arguments], capture_output=True, timeout=DEADLINE_S, **options)


def test_batch_is_written_and_dask_says_nothing(shards, cluster, tmp_path):
    options = ["--axes", "1", "--memory", "1M", "-o", tmp_path / "{stem}.h5", "--quiet", "--scheduler", cluster.file]
    done = run("reduce", "max,mean", *shards, *options)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    for number, path in enumerate(shards):
        with h5py.File(tmp_path / f"shard{number}.h5") as file:
            np.testing.assert_array_equal(file["mean"], tensorcli.reduce(path, "mean", 1, memory="1M"))


def test_compare_matches_the_local_report(cluster, tmp_path):
    values = np.random.default_rng(2).integers(0, 100, (600, 1000), np.int16)
    np.save(tmp_path / "a.npy", values)
    values[[17, 400], [3, 999]] += 5
    np.save(tmp_path / "b.npy", values)
    command = ["compare", tmp_path / "a.npy", tmp_path / "b.npy", "--memory", "1M", "--json"]
    local, remote = run(*command), run(*command, "--scheduler", cluster.address)
    assert (remote.returncode, remote.stdout) == (1, local.stdout)


def test_time_and_bench(shards, cluster):
    done = run("reduce", "max", *shards[:1], "--time", "--scheduler", cluster.address)
    assert done.returncode == 0 and b"read" in done.stderr
    done = run("reduce", "max", *shards[:1], "--bench", "--repeat", "2", "--json", "--scheduler", cluster.address)
    assert len(json.loads(done.stdout)["bench"]["samples_s"]) == 2


def test_explain_counts_tasks_without_connecting(shards):
    with socket.socket() as held:
        held.bind((HOST, 0))
        options = ["--memory", "1M", "--explain", "--json", "--scheduler", f"{HOST}:{held.getsockname()[1]}"]
        assert json.loads(run("reduce", "max", shards[0], *options).stdout)["tasks"] > 1


@pytest.mark.parametrize("options", [[], ["--slice", "::-1"]])
def test_stdin_is_refused(cluster, options):
    stream = io.BytesIO()
    np.save(stream, np.ones(5))
    done = run("reduce", "sum", "-", *options, "--scheduler", cluster.address, input=stream.getvalue())
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"standard input: another process cannot read this stream" in b" ".join(done.stderr.split())


def test_ctrl_c_cancels_the_tasks_and_leaves_no_output(shards, cluster, tmp_path):
    # With every worker thread taken, the command cannot finish before it is interrupted.
    gate, client = Event(client=cluster.client), cluster.client
    threads = [worker for worker, count in client.nthreads().items() for _ in range(count)]
    blockers = [client.submit(Event.wait, gate, workers=worker, pure=False) for worker in threads]
    until(lambda: sum(client.run(lambda dask_worker: dask_worker.state.executing_count).values()) == len(threads))

    def our_tasks():
        return [key for key in cluster.task_keys() if "tensorcli" in key]

    options = ["--concat", "0", "--memory", "1M", "-o", tmp_path / "out.npy", "--scheduler", cluster.address]
    with subprocess.Popen(
        [*TENSORCLI, "convert", *shards, *options],
        stderr=subprocess.PIPE,
        # A shell starts background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            until(lambda: our_tasks() or command.poll() is not None)
            command.send_signal(signal.SIGINT)
            _, stderr = command.communicate(timeout=DEADLINE_S)
            until(lambda: not our_tasks())
        finally:
            command.kill()
            gate.set()
            client.gather(blockers)
    assert command.returncode == 130
    assert len(stderr.splitlines()) <= 1
    assert not list(tmp_path.iterdir())
