"""Workers that die or are unfit, files that they cannot use, and schedulers that are not there."""

import os
import socket
import sys
from contextlib import closing, contextmanager

import numpy as np
import pytest
from cluster.clusters import HOST, bits, job_of, until

import tensorcli
from tensorcli import TensorError
from tensorcli.run.cluster import ClusterExecutor
from tensorcli.run.cluster.packed_job import MAX_ARRAY_BYTES


def once_past(share, action):
    """A progress callback. Tasks are submitted only a little ahead of it, so most of the rest is yet to run."""
    pending = [action]
    return lambda done, expected: pending.pop()() if pending and done > share * expected else None


def test_bits_depend_on_neither_the_workers_nor_their_deaths(shards, executor, own_cluster, patience):
    def job():
        return job_of("sum,std,log_sum_exp", shards, axes=0, concat=0, memory="512K")

    def kill_the_worker_that_holds_most():
        held = own_cluster.client.run(lambda dask_worker: (len(dask_worker.data), os.getpid()))
        workers.pop(max(held.values())[1]).kill()

    workers = {worker.pid: worker for worker in (own_cluster.start_worker(), own_cluster.start_worker())}
    expected = bits(executor, job())
    own_cluster.await_workers(2)
    with closing(ClusterExecutor(own_cluster.address, None)) as abused:
        assert bits(abused, job()) == expected
        assert bits(abused, job(), once_past(0.4, kill_the_worker_that_holds_most)) == expected
        own_cluster.await_workers(1)
        assert bits(abused, job()) == expected

        abused._connection.patience_s = 0.05
        with pytest.raises(TensorError, match="has lost all its workers"):
            bits(abused, job(), once_past(0.1, kill_the_worker_that_holds_most))


def test_no_workers_and_then_no_scheduler(shards, own_cluster, patience, monkeypatch):
    with monkeypatch.context() as patch:
        # Only the wait for workers is cut short, not the wait for the connection.
        patch.setattr("tensorcli.run.cluster.workers.monotonic", iter(range(0, 10**6, 1000)).__next__)
        with pytest.raises(TensorError, match=r"has no workers\. Start some with `dask worker tcp://"):
            ClusterExecutor(own_cluster.address, None)

    own_cluster.start_worker()
    own_cluster.await_workers(1)
    own_cluster.client.close()
    with closing(ClusterExecutor(own_cluster.address, None)) as executor:
        for on_progress in (once_past(0.1, own_cluster.scheduler.kill), None):
            with pytest.raises(TensorError, match=r"connection to the scheduler at .* was lost"):
                bits(executor, job_of("sum", shards, concat=0), on_progress)


@pytest.mark.parametrize("listens", [False, True])
def test_unreachable_scheduler(listens, patience, capfd):
    patience(0.2)
    with socket.socket() as held:
        held.bind((HOST, 0))
        if listens:
            held.listen()
        address = f"tcp://{HOST}:{held.getsockname()[1]}"
        with pytest.raises(TensorError, match=f"cannot reach a Dask scheduler at {address}: .*Check the address"):
            ClusterExecutor(address, None)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("text", "message"), [(None, "neither an address"), ("{", "no address"), ("[]", "no address")])
def test_bad_scheduler_file(tmp_path, text, message):
    if text:
        (tmp_path / "scheduler.json").write_text(text)
    with pytest.raises(TensorError, match=message):
        ClusterExecutor(str(tmp_path / "scheduler.json"), None)


def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(TensorError, match=r"pip install 'tensorcli\[cluster\]'"):
        tensorcli.reduce(np.ones(3), "sum", scheduler="local")


@contextmanager
def version_on(run, module, version):
    def set_version(version):
        import importlib

        importlib.import_module(module).__version__ = version

    run(set_version, version)
    try:
        yield
    finally:
        run(set_version, tensorcli.__version__)


@pytest.mark.parametrize(
    ("where", "module", "process"),
    [
        ("run", "tensorcli", "the worker at tcp://"),
        ("run_on_scheduler", "tensorcli", "the scheduler at tcp://"),
        # As a worker that joins after the others were checked.
        ("run", "tensorcli.run.cluster.task_runner", "a worker on "),
    ],
)
def test_another_version(cluster, where, module, process):
    with (
        version_on(getattr(cluster.client, where), module, "0.0.1"),
        pytest.raises(TensorError, match=rf"^{process}.* has tensorcli 0\.0\.1, and this is .* Install"),
    ):
        tensorcli.reduce(np.ones(3), "sum", scheduler=cluster.address)


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (os.remove, "No such file or directory, on a worker on .* shared file system"),
        (lambda path: os.utime(path, (1, 1)), "the file changed"),
    ],
)
def test_file_that_workers_see_otherwise(tmp_path, shards, cluster, executor, suffix, spoil, message):
    path = tmp_path / f"x{suffix}"
    if suffix == ".npy":
        np.save(path, np.ones((300, 32, 32)))
    else:
        with open(shards[0], "rb") as shard:
            path.write_bytes(shard.read())
    job = job_of("sum", [path, *shards], concat=0)
    spoil(path)
    with pytest.raises(TensorError, match=f"^{path}: .*{message}"):
        bits(executor, job)
    until(lambda: not cluster.task_keys())
    assert bits(executor, job_of("max", shards[:1]))


def test_errors_on_workers_read_as_they_do_locally(tmp_path, shards, cluster):
    np.save(tmp_path / "large.npy", np.full(200_000, 2**62))
    with open(shards[0], "rb") as shard:
        data = shard.read()
    (tmp_path / "damaged.h5").write_bytes(data[:500_000] + bytes(100) + data[500_100:])
    for name in ("large.npy", "damaged.h5"):
        messages = []
        for scheduler in (None, cluster.address):
            with pytest.raises(TensorError) as caught:
                tensorcli.reduce(tmp_path / name, "sum", memory="1M", scheduler=scheduler)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


def test_large_array_in_memory_is_refused(cluster):
    with pytest.raises(TensorError, match=r"^the input: over 128 MiB in memory .* Save it to a file"):
        tensorcli.reduce(np.broadcast_to(np.uint8(0), MAX_ARRAY_BYTES + 1), "sum", scheduler=cluster.address)
