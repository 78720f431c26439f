"""dask.array, xarray and plain futures over HDF5 shards, on a running cluster."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array
import h5py
import numpy as np
import xarray
from distributed import as_completed

from benchmarks.jobs import Job
from benchmarks.peers import from_files, partials, tiling
from benchmarks.peers.recipes import Recipe
from benchmarks.tensors import DATASET

# Both a cache-friendly task and one near Dask's default size get a trial.
TASK_BYTES = (1 << 24, 1 << 26)


def calls(job: Job, paths: Sequence[Path], shard_rows: int, client: Any) -> dict[str, Callable[[], Any]]:
    """Building the graph is timed, as our planning is; unlike us, the peer is told the shapes."""

    def read(path: str, start: int, stop: int) -> np.ndarray:
        with h5py.File(path) as file:
            return file[DATASET][start:stop]

    def joined(rows: int) -> dask.array.Array:
        spans = [(start, min(start + rows, shard_rows)) for start in range(0, shard_rows, rows)]
        parts = [
            dask.array.from_delayed(
                dask.delayed(read)(str(path), start, stop), (stop - start, *job.x.shape[1:]), job.x.dtype
            )
            for path in paths
            for start, stop in spans
        ]
        return dask.array.concatenate(parts)

    def with_dask(rows: int) -> Any:
        x = joined(rows)
        return dask.compute(*(getattr(x, op)(axis=job.axes) for op in job.ops), scheduler=client)

    def with_xarray(rows: int) -> Any:
        x = xarray.DataArray(joined(rows))
        dimensions = [x.dims[axis] for axis in job.axes]
        return dask.compute(*(getattr(x, op)(dimensions, skipna=False).data for op in job.ops), scheduler=client)

    small, large = (max(1, size * job.x.shape[0] // job.x.nbytes) for size in TASK_BYTES)
    return {
        "dask.array": lambda: with_dask(large),
        "dask.array small tasks": lambda: with_dask(small),
        "xarray": lambda: with_xarray(large),
    }


def shard_job(job: Job, shard_rows: int) -> Job:
    """The partial results of one shard, for a job that reduces the axis along which the shards are joined."""
    return tiling.part(partials.partial_job(job), (shard_rows, *job.x.shape[1:]))


def with_futures(job: Job, paths: Sequence[Path], shard_rows: int, client: Any, recipe: Recipe, reading: str) -> Any:
    """One task for each shard, which runs a recipe on one thread. The caller folds the results as they arrive."""
    part = shard_job(job, shard_rows)
    task = functools.partial(_reduce_shard, recipe, part, reading)
    totals: dict[str, np.ndarray] = {}
    futures = client.map(task, list(map(str, paths)), pure=False)
    for _, results in as_completed(futures, loop=client.loop, with_results=True):
        for op, values in zip(part.ops, results, strict=True):
            totals[op] = partials.FOLDS[op](totals[op], values) if op in totals else values
    return partials.finish(job.ops, totals, job.group_size)


def _reduce_shard(recipe: Recipe, job: Job, reading: str, path: str) -> list[np.ndarray]:
    recipe.use_threads(1)
    return from_files.run(recipe, job, [path], reading, threads=1)
