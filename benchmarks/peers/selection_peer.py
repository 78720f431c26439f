"""NumPy's quickest percentiles of many groups: each is copied to a row, which vector code sorts or partitions."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations

STRIDED = True
SPLITS = True
adopt = np.asarray

# Takes rows that it may overwrite, a rank, and how far the percentile lies from that rank towards the next.
Select = Callable[[np.ndarray, int, float], np.ndarray]


def use_threads(count: int) -> None:
    """Sorting has no threads."""


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    def run(select: Select, dtype: str, x: np.ndarray) -> np.ndarray:
        groups = np.moveaxis(x, job.axes, range(-len(job.axes), 0))
        rows = groups.astype(dtype, order="C").reshape(-1, job.group_size)
        return select(rows, *position(job.group_size, job.percent)).reshape(job.result_shape)

    return {f"NumPy {name}": partial(run, *method) for name, method in methods(job.x.dtype).items()}


def methods(dtype: str) -> dict[str, tuple[Select, str]]:
    """By name: a way to select, and the type that its rows should have."""
    found = {"sort": (sorting, dtype), "partition": (partitioning, dtype)}
    # NumPy's vector code takes 16 bits only with AVX-512, and 8 never.
    if np.dtype(dtype).itemsize < 4:
        found |= {"float32 sort": (sorting, "float32"), "float32 partition": (partitioning, "float32")}
    return found


def position(count: int, percent: float) -> tuple[int, float]:
    exact = (count - 1) * percent / 100
    return int(exact), exact - int(exact)


def sorting(rows: np.ndarray, rank: int, fraction: float) -> np.ndarray:
    rows.sort(axis=1)
    return rows[:, rank] * (1 - fraction) + rows[:, rank + 1] * fraction if fraction else rows[:, rank]


def partitioning(rows: np.ndarray, rank: int, fraction: float) -> np.ndarray:
    """NumPy's vector code takes a single rank, so the next one is the least of the rest."""
    rows.partition(rank, axis=1)
    return rows[:, rank] * (1 - fraction) + rows[:, rank + 1 :].min(axis=1) * fraction if fraction else rows[:, rank]
