"""SimSIMD, for cosines between rows and for their norms."""

import functools
from collections.abc import Sequence

import numpy as np
import simsimd

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, steps
from benchmarks.peers.steps import Step, StepFunction

STRIDED = False
SPLITS = True
adopt = np.asarray


def use_threads(count: int) -> None:
    """Each call is told its threads."""


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.x.kind != "f" and job.x.dtype != "int8":
        return {}
    if job.command == "nearest":
        return {"SimSIMD": functools.partial(_nearest, job, threads)}
    if job.command == "cosine" and job.axes == (len(job.x.shape) - 1,):
        return {"SimSIMD": _cosine}
    if job.command == "reduce" and (function := steps.formulation(job, _sum_square)):
        return {"SimSIMD dot": function}
    return {}


def _sum_square(op: str, dtype: str, step: Step) -> StepFunction | None:
    if op != "sum_square" or step.inner > 1:
        return None
    return lambda x: simsimd.dot(x[:, :, 0], x[:, :, 0])


def _cosine(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    distances = simsimd.cosine(x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1]))
    return 1 - np.asarray(distances).reshape(x.shape[:-1])


def _nearest(job: Job, threads: int, queries: np.ndarray, corpus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top_k = job.options["top_k"]
    metric = "sqeuclidean" if job.metric == "l2" else job.metric
    queries = -queries if job.metric == "dot" else queries
    distances = np.asarray(simsimd.cdist(queries, corpus, metric, threads=threads, out_dtype="float32"))
    indices = np.argpartition(distances, top_k - 1, axis=1)[:, :top_k]
    distances = np.take_along_axis(distances, indices, 1)
    order = np.argsort(distances, axis=1)
    as_scores = {"cosine": functools.partial(np.subtract, 1), "dot": np.negative, "l2": np.sqrt}[job.metric]
    return np.take_along_axis(indices, order, 1), as_scores(np.take_along_axis(distances, order, 1))
