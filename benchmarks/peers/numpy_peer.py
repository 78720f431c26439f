"""NumPy, and SciPy for filters, in this process."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, large_windows, numpy_reductions, numpy_source

STRIDED = True
SPLITS = True
adopt = np.asarray

CORPUS_BLOCK_ROWS = 2048


def use_threads(count: int) -> None:
    _blas().limit(limits=count)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.command == "stretch":
        return {"NumPy": stretch(job)}
    if large_windows.applies(job):
        return large_windows.by_scipy(job, threads)
    found = {}
    for name, body in numpy_source.bodies(job).items():
        scope: dict[str, Any] = {"np": np}
        exec(numpy_source.define(job, body), scope)
        found[name] = scope["run"]
    if job.command == "reduce":
        found |= numpy_reductions.formulations(job)
    if job.command == "convert":
        found["NumPy copyto"] = _converter(job.options["dtype"])
    if job.command == "nearest" and job.inputs[1].shape[0] > 2 * max(CORPUS_BLOCK_ROWS, job.options["top_k"]):
        found["NumPy running threshold"] = functools.partial(_nearest, job)
    return found


def stretch(job: Job) -> Callable[..., np.ndarray]:
    """Over whole rows of pixels, since broadcasting over three channels is slow."""
    factor, dtype, real = job.options["factor"], job.x.dtype, job.x.real_dtype
    row_length = math.prod(job.x.shape[-2:])

    def run(x: np.ndarray, means: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(x.shape, dtype) if out is None else out
        values = np.multiply(x, factor, out=out if dtype == real else None, dtype=real, order="C")
        rows = values.reshape(-1, row_length)
        rows += np.tile(((1 - factor) * means).astype(real), x.shape[-2])
        if out.dtype.kind != "f":
            np.rint(values, out=values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
        if values is not out:
            out[...] = values
        return out

    return run


def _converter(dtype: str) -> Callable[..., np.ndarray]:
    def run(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(x.shape, dtype) if out is None else out
        out[...] = x
        return out

    return run


def _nearest(job: Job, queries: np.ndarray, corpus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores stay in cache, and only those that reach a lower bound on a query's k-th best are kept and sorted."""
    top_k, real = job.options["top_k"], job.x.real_dtype
    queries = queries.astype(real)
    squares = np.vecdot(queries, queries)[:, None]
    if job.metric == "cosine":
        queries /= np.sqrt(squares)
    step = max(CORPUS_BLOCK_ROWS, top_k)
    kept = []
    for start in range(0, len(corpus), step):
        block = corpus[start : start + step].astype(real, copy=False)
        scores = queries @ block.T
        if job.metric == "cosine":
            scores /= np.sqrt(np.vecdot(block, block))
        elif job.metric == "l2":
            scores -= np.vecdot(block, block) / 2
        if start == 0:
            bounds = np.partition(scores, -top_k, axis=1)[:, -top_k, None]
        owners, rows = np.divmod(np.flatnonzero(scores >= bounds), len(block))
        kept.append((owners, rows + start, scores[owners, rows]))
    owners, rows, scores = map(np.concatenate, zip(*kept, strict=True))
    # One key sorts by query and then by falling score.
    order = np.argsort(4 * float(abs(scores).max()) * owners - scores)
    best = order[np.searchsorted(owners[order], np.arange(len(queries)))[:, None] + np.arange(top_k)]
    return rows[best], np.sqrt((squares - 2 * scores[best]).clip(0)) if job.metric == "l2" else scores[best]
