"""dask.array and xarray over HDF5 shards, on a running cluster."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array
import h5py
import numpy as np
import xarray

from benchmarks.jobs import Job
from benchmarks.tensors import DATASET

# Both a cache-friendly task and one near Dask's default size get a trial.
TASK_BYTES = (1 << 24, 1 << 26)


def calls(job: Job, paths: Sequence[Path], shard_rows: int, client: Any) -> dict[str, Callable[[], Any]]:
    """Building the graph is timed, as our planning is; unlike us, the peer is told the shapes."""

    # Nested, so that it travels by value and the workers need not import this package.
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
