"""Each command on a cluster, against the same command in one process."""

from collections import Counter
from contextlib import closing
from types import SimpleNamespace
from unittest import mock

import dask.config
import h5py
import numpy as np
import pytest
from cluster.clusters import bits, job_of, until
from distributed import Client

import tensorcli
from tensorcli.run.cluster import ClusterExecutor, task_count
from tensorcli.run.cluster.packed_job import PackedJob
from tensorcli.run.cpus import thread_count
from tensorcli.run.executor import ArraySink, Executor, block_count
from tensorcli.run.monitor import Monitor

RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.normal(size=(4, 3, 3, 3)).astype(np.float32)
THIRDS = np.arange(24).reshape(24, 1, 1, 1) % 3
QUERIES = RANDOM.normal(size=(5, 64)).astype(np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory, shards):
    folder = tmp_path_factory.mktemp("files")
    images = RANDOM.normal(size=(24, 3, 96, 96)).astype(np.float32)
    arrays = {
        "images": images,
        "others": images + RANDOM.normal(size=images.shape).astype(np.float32),
        "fortran": np.asfortranarray(images),
        "photos": RANDOM.integers(0, 256, (40, 128, 128, 3), np.uint8),
        "corpus": RANDOM.normal(size=(12_000, 64)).astype(np.float32),
        "empty": np.zeros((0, 5)),
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    np.savez_compressed(folder / "deflated.npz", arrays["photos"])
    return {path.stem: str(path) for path in folder.iterdir()} | {"shards": shards, "shard": shards[0]}


# No sum in these spans tasks, or it is exact.
SAME_BITS = {
    "extremes": lambda f, **o: tensorcli.reduce(f["shards"], "max,argmax,argmin", 0, concat=0, **o),
    "rows": lambda f, **o: tensorcli.reduce(f["shards"], "mean,std", -1, concat=0, **o),
    "integers": lambda f, **o: tensorcli.reduce(f["photos"], "sum,mean", keep_axes=-1, **o),
    "medians": lambda f, **o: tensorcli.reduce(f["shards"], "median,max", 0, concat=0, **o),
    "large groups": lambda f, **o: tensorcli.reduce(f["photos"], "p1,sum,median", keep_axes=-1, **o),
    "one group": lambda f, **o: tensorcli.reduce(f["corpus"], "p99.9", expr="x * x", **o),
    "large labels": lambda f, **o: tensorcli.reduce(f["images"], "p25,max", (1, 2, 3), group_by=THIRDS, **o),
    "histogram": lambda f, **o: tensorcli.histogram(f["images"], 50, keep_axes=1, **o),
    "deflated": lambda f, **o: tensorcli.reduce([f["deflated"]] * 2, "sum", 0, stack=True, **o),
    "empty groups": lambda f, **o: tensorcli.reduce(f["empty"], "sum", 0, **o),
    "no groups": lambda f, **o: tensorcli.reduce(f["empty"], "sum", 1, **o),
    "in memory": lambda f, **o: tensorcli.reduce(np.ma.masked_less(QUERIES, 0).T, "max", 0, **o),
    "convert": lambda f, **o: tensorcli.convert(f["shards"], concat=0, slice="::-3, 1:", dtype="float32", **o),
    "fortran": lambda f, **o: tensorcli.convert(f["fortran"], **o),
    "pool": lambda f, **o: tensorcli.pool(f["images"], "max", kernel=3, stride=2, pad=1, **o),
    "conv": lambda f, **o: tensorcli.conv(f["images"], WEIGHTS, bias=WEIGHTS[:, 0, 0, 0], **o),
    "filter": lambda f, **o: tensorcli.filter(f["shard"], WEIGHTS[0], **o),
    "gaussian": lambda f, **o: tensorcli.filter(f["shard"], gaussian=1.5, border="wrap", **o),
    "median": lambda f, **o: tensorcli.filter(f["deflated"], median=3, axes=(0, 1), border="wrap", **o),
    "contrast": lambda f, **o: tensorcli.contrast(f["photos"], 1.5, **o),
    "contrast per image": lambda f, **o: tensorcli.contrast(f["photos"], 1.5, per_image=True, **o),
    "cosine": lambda f, **o: tensorcli.cosine(f["images"], f["others"], axis=1, **o),
    "nearest": lambda f, **o: tensorcli.nearest(QUERIES, f["corpus"], top_k=7, **o),
}
ROUNDED = {
    "shards": lambda f, **o: tensorcli.reduce(f["shards"], "mean,std,log_sum_exp", 0, concat=0, **o),
    "one file": lambda f, **o: tensorcli.reduce(f["shard"], "l2,var", **o),
    "masked and weighted": lambda f, **o: tensorcli.reduce(
        f["images"], "mean,std", 0, expr="hypot(x, b)", let={"b": f["others"]}, where="b > -1", weights="abs(x)", **o
    ),
    "long correlation": lambda f, **o: tensorcli.cosine(f["images"], f["others"], axis=0, center=True, **o),
    "long cosine": lambda f, **o: tensorcli.cosine(f["corpus"], f["corpus"], axis=0, **o),
}


@pytest.mark.parametrize("name", SAME_BITS | ROUNDED)
def test_command_matches_the_local_result(name, files, cluster):
    call = (SAME_BITS | ROUNDED)[name]
    results = [call(files, memory="1M", scheduler=scheduler) for scheduler in (cluster.address, None)]
    for found, expected in zip(*(each if isinstance(each, tuple) else [each] for each in results), strict=True):
        tolerance = 0 if name in SAME_BITS else 16 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(found, expected, rtol=tolerance, strict=True)


@pytest.mark.parametrize("direct", [None, False])
def test_large_result_comes_from_the_workers_or_through_the_scheduler(files, cluster, direct):
    with dask.config.set({"distributed.client.direct-to-workers": direct}):
        found = tensorcli.convert([files["photos"]] * 2, stack=True, dtype="f8", memory="8M", scheduler=cluster.address)
    assert found.nbytes > 16 << 20
    assert (found == np.load(files["photos"])).all()


def test_one_executor_runs_a_batch_and_leaves_nothing_behind(shards, cluster, executor):
    for path in shards:
        assert bits(executor, job_of("max", [path])) == bits(Executor(1), job_of("max", [path]))
    until(lambda: not cluster.task_keys())


def test_progress_and_stages_are_reported(shards, executor):
    job, reports = job_of("std", shards, concat=0), []
    monitor = Monitor(SimpleNamespace(on_blocks=lambda done, expected: reports.append((done, expected))))
    executor.run(job.plan, job.sources, ArraySink(job.plan.results), monitor)
    assert len(reports) > 2 and reports == sorted(reports)
    assert reports[-1] == (block_count(job.plan),) * 2
    assert all(seconds > 0 for seconds in monitor.seconds.values())
    assert executor.facts().items() >= {"workers": 2, "worker_threads": 3, "threads_per_task": 1}.items()


def test_tasks_wait_for_a_slow_sink(shards, cluster, executor):
    job, held = job_of("sum", shards, axes=-1, concat=0, memory="256K"), []
    bits(executor, job, lambda *_: held.append(len(cluster.task_keys())) if not held else None)
    assert held[0] <= 16 < task_count(job.plan)


def test_engine_threads_stay_within_a_workers_cpus(cluster):
    with closing(ClusterExecutor(str(cluster.file), 200)) as executor:
        assert executor.threads == max(1, thread_count(None) // 2)


def test_tasks_reuse_sources_but_never_share_them(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=np.ones(100), chunks=(10,))
    job = job_of("sum", [tmp_path / "x.h5"])
    packed = PackedJob.of(job.plan, job.sources, 1)
    with packed.reader() as first, packed.reader() as second:
        assert first.sources[0] is not second.sources[0]
    with packed.reader() as third:
        assert third in (first, second)


def test_the_first_tasks_are_offered_to_every_worker(shards, cluster, executor):
    with mock.patch.object(Client, "get", autospec=True, side_effect=Client.get) as get:
        bits(executor, job_of("sum", shards, concat=0))
    offered = Counter()
    for call in get.call_args_list:
        for worker in call.kwargs.get("workers", ()):
            offered[worker] += len(call.args[1])
    assert offered == {worker: 2 * threads for worker, threads in cluster.client.nthreads().items()}
