"""Our plan on Dask beside dask.array, xarray and futures: one cluster of two one-thread workers, on loopback only.

Both sides are called from this process, so neither pays for starting Python.
"""

import asyncio
import functools
import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, get_task_stream

from benchmarks import heats, peers, timing
from benchmarks.jobs import Job, reduce
from benchmarks.peers import dask_peer, from_files, readers
from benchmarks.processes import scratch_folder
from benchmarks.referee import Referee
from benchmarks.rows import OURS, Row, describe_error, format_seconds
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

SHARD = Tensor((64, 512, 512), "float32", "gzip", "counts")
SHARDS = 64
# The other shards are copies of these, in turn, which leaves the mean and the deviation unchanged.
DISTINCT_SHARDS = 2
TRIFLE = Tensor((1 << 14, 1024))
SMALL_MEMORY = "256K"
BUDGET_S = 30


@dataclass(frozen=True)
class Archive:
    job: Job
    paths: list[Path]
    referee: Referee
    cluster: LocalCluster
    client: Client

    def ours(self) -> Callable[[], Any]:
        import tensorcli

        paths, address = [str(path) for path in self.paths], self.cluster.scheduler_address
        return lambda: tensorcli.reduce(paths, self.job.op, axes=self.job.axes, concat=0, scheduler=address)

    def sampler(self, call: Callable[[], Any], workers: int = 2) -> timing.Sampler:
        def sample() -> float:
            if len(self.cluster.workers) != workers:
                self.cluster.scale(workers)
                self.cluster.sync(self._await_workers, workers)
                # A new worker has yet to import anything.
                call()
            return timing.timed(call)[0]

        return sample

    async def _await_workers(self, count: int) -> None:
        while len(self.cluster.scheduler.workers) != count or len(self.cluster.workers) != count:
            await asyncio.sleep(0.05)


def run(settings: Settings) -> Iterator[Row]:
    cases = {"beside Dask": _beside_dask, "cost per task": _cost_per_task, "two workers against one": _scaling}
    cases = {title: measure for title, measure in cases.items() if settings.selects(title)}
    if not cases:
        return
    count = SHARDS // settings.shrink
    job = reduce("mean,std", replace(SHARD, shape=(count * SHARD.shape[0], *SHARD.shape[1:])), 0)
    with (
        scratch_folder(settings, job.nbytes) as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        paths, distinct = _write_shards(folder, count)
        referee = Referee(replace(job, inputs=(replace(SHARD, shape=distinct.shape),)), [distinct])
        archive = Archive(job, paths, referee, cluster, client)
        for title, measure in cases.items():
            row = Row(f"{title}: {job} in {count} shards", job.nbytes, in_mean=measure is _beside_dask)
            try:
                measure(archive, row, settings)
            except Exception as error:
                row.failure = describe_error(error)
            yield row


def _write_shards(folder: Path, count: int) -> tuple[list[Path], np.ndarray]:
    written = [replace(SHARD, seed=index).write(folder / f"shard{index:03}") for index in range(DISTINCT_SHARDS)]
    paths = [folder / f"shard{index:03}.h5" for index in range(count)]
    for index in range(DISTINCT_SHARDS, count):
        shutil.copyfile(paths[index % DISTINCT_SHARDS], paths[index])
    return paths, np.concatenate([values for _, values in written])


def _beside_dask(archive: Archive, row: Row, settings: Settings) -> None:
    calls = dask_peer.calls(archive.job, archive.paths, SHARD.shape[0], archive.client)
    # One shard for each worker is enough to load the libraries there.
    for call in dask_peer.calls(archive.job, archive.paths[:2], SHARD.shape[0], archive.client).values():
        call()
    calls |= _futures_calls(archive, settings)
    trials = {}
    for name, call in calls.items():
        seconds, result = timing.timed(call)
        fault = archive.referee.admit_peer(result)
        row.trials[name] = fault or format_seconds(seconds)
        if not fault:
            trials[name] = seconds
    row.failure = archive.referee.judge_ours(archive.ours()())
    samplers = {name: archive.sampler(calls[name]) for name in timing.finalists(trials)[:1]}
    row.samples_s = timing.interleave({OURS: archive.sampler(archive.ours()), **samplers}, settings.rounds, BUDGET_S)


def _futures_calls(archive: Archive, settings: Settings) -> dict[str, Callable[[], Any]]:
    """Each cut's best recipe for a shard, of any library, with the fastest way to read it."""
    rows = SHARD.shape[0]
    job = dask_peer.shard_job(archive.job, rows)
    arrays = [job.x.array()]
    seconds = heats.run(job, arrays, Referee(job, arrays), list(peers.MODULES), replace(settings, threads=1)).seconds
    best_of_cut = {recipe.cut: recipe for recipe in sorted(seconds, key=seconds.__getitem__, reverse=True)}
    calls = {}
    for recipe in filter(from_files.is_in_blocks, best_of_cut.values()):
        arguments = (rows, archive.client, recipe, readers.DIRECT_CHUNKS)
        dask_peer.with_futures(archive.job, archive.paths[:2], *arguments)
        calls[f"Dask futures of {recipe}"] = functools.partial(
            dask_peer.with_futures, archive.job, archive.paths, *arguments
        )
    return calls


def _cost_per_task(archive: Archive, row: Row, settings: Settings) -> None:
    """Tasks with next to nothing to do, against the same plan with no cluster: the extra time, over the tasks."""
    import tensorcli

    path, values = TRIFLE.write(archive.paths[0].with_name("trifle"))

    def call(scheduler: str | None) -> Callable[[], Any]:
        return lambda: tensorcli.reduce(path, "max", memory=SMALL_MEMORY, threads=1, scheduler=scheduler)

    on_cluster, baseline = call(archive.cluster.scheduler_address), "ours with no cluster"
    with get_task_stream(archive.client) as stream:
        if on_cluster() != values.max():
            row.failure = "the maximum is wrong"
    tasks = len(stream.data)
    row.case, row.nbytes = f"cost per task: max of {TRIFLE.nbytes >> 20} MiB in {tasks} tasks", TRIFLE.nbytes
    samplers = {OURS: archive.sampler(on_cluster), baseline: archive.sampler(call(None))}
    samples = timing.interleave(samplers, settings.rounds, BUDGET_S)
    row.samples_s = {OURS: samples[OURS]}
    extra_s = float(np.median(np.subtract(samples[OURS], samples[baseline])))
    row.figures = {"ms of wall time per task": extra_s / tasks * 1e3}


def _scaling(archive: Archive, row: Row, settings: Settings) -> None:
    call = archive.ours()
    row.failure = archive.referee.judge_ours(call())
    samplers = {OURS: archive.sampler(call), "ours on one worker": archive.sampler(call, workers=1)}
    row.samples_s = timing.interleave(samplers, settings.rounds, BUDGET_S)
