from contextlib import closing

import dask.config
import h5py
import numpy as np
import pytest
from cluster.clusters import DEADLINE_S, PATIENCE, Cluster

from tensorcli.run.cluster import ClusterExecutor


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A loaded machine must not look like an unreachable one. Call it to wait less, where a test waits in vain."""

    def wait_at_most(seconds):
        monkeypatch.setenv(PATIENCE, f"{seconds}s")
        monkeypatch.setitem(dask.config.get("distributed.comm.timeouts"), "connect", f"{seconds}s")

    wait_at_most(DEADLINE_S)
    return wait_at_most


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two workers, of one thread and of two. Tests leave them as they found them."""
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.start_worker(1)
        cluster.start_worker(2)
        cluster.connect()
        cluster.await_workers(2)
        yield cluster


@pytest.fixture
def own_cluster(tmp_path):
    """A scheduler with no workers, for a test to abuse."""
    with closing(Cluster(tmp_path)) as cluster:
        cluster.connect()
        yield cluster


@pytest.fixture
def executor(cluster):
    with closing(ClusterExecutor(cluster.address, None)) as executor:
        yield executor


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """Ragged gzip shards of float64, whose sums round differently in any other order."""
    folder, random = tmp_path_factory.mktemp("shards"), np.random.default_rng(0)
    paths = [str(folder / f"shard{number}.h5") for number in range(6)]
    for number, path in enumerate(paths):
        with h5py.File(path, "w") as file:
            values = random.normal(3, 1, (200 + 7 * number, 32, 32))
            file.create_dataset("x", data=values, chunks=(8, 32, 32), compression="gzip", compression_opts=1)
    return paths
