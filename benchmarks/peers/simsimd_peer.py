"""SimSIMD, for cosines between rows."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import simsimd

from benchmarks.jobs import Job
from benchmarks.peers import Formulations

STRIDED = False
adopt = np.asarray

_thread_pool = functools.cache(ThreadPoolExecutor)


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.x.kind != "f" and job.x.dtype != "int8":
        return {}
    if job.command == "nearest":
        return {"SimSIMD": functools.partial(_nearest, job.options["top_k"], threads)}
    if job.axes != (len(job.x.shape) - 1,):
        return {}

    def in_threads(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        parts = (np.array_split(array, min(threads, len(array))) for array in (x, y))
        return np.concatenate(list(_thread_pool(threads).map(_cosine, *parts)))

    return {"SimSIMD": _cosine, "SimSIMD threads": in_threads} if job.result_shape else {"SimSIMD": _cosine}


def _cosine(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    distances = simsimd.cosine(x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1]))
    return 1 - np.asarray(distances).reshape(x.shape[:-1])


def _nearest(top_k: int, threads: int, queries: np.ndarray, corpus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances = np.asarray(simsimd.cdist(queries, corpus, "cosine", threads=threads, out_dtype="float32"))
    indices = np.argpartition(distances, top_k - 1, axis=1)[:, :top_k]
    distances = np.take_along_axis(distances, indices, 1)
    order = np.argsort(distances, axis=1)
    return np.take_along_axis(indices, order, 1), 1 - np.take_along_axis(distances, order, 1)
