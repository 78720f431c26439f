"""FAISS, as an exact search with no index, and with a flat one that is filled outside the timing."""

from collections.abc import Sequence

import faiss
import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations

STRIDED = False
SPLITS = False
use_threads = faiss.omp_set_num_threads
# FAISS normalises in place. A private copy spares it one inside the timing; the work is the same each time.
adopt = np.array


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.command != "nearest":
        return {}
    top_k = job.options["top_k"]

    def search(queries: np.ndarray, corpus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries, corpus = queries.astype(np.float32, copy=False), corpus.astype(np.float32, copy=False)
        if job.metric == "cosine":
            faiss.normalize_L2(queries)
            faiss.normalize_L2(corpus)
        metric = faiss.METRIC_L2 if job.metric == "l2" else faiss.METRIC_INNER_PRODUCT
        return results(*faiss.knn(queries, corpus, top_k, metric))

    def results(scores: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return indices, np.sqrt(scores) if job.metric == "l2" else scores

    if job.metric == "cosine":
        return {"FAISS": search}
    kind = faiss.IndexFlatL2 if job.metric == "l2" else faiss.IndexFlatIP
    index = kind(job.x.shape[1])
    index.add(arrays[1])
    return {"FAISS": search, f"FAISS {kind.__name__}": lambda queries, _: results(*index.search(queries, top_k))}
