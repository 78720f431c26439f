"""FAISS, as an exact search with no index to fill."""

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

    def search(queries: np.ndarray, corpus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries, corpus = queries.astype(np.float32, copy=False), corpus.astype(np.float32, copy=False)
        faiss.normalize_L2(queries)
        faiss.normalize_L2(corpus)
        scores, indices = faiss.knn(queries, corpus, job.options["top_k"], faiss.METRIC_INNER_PRODUCT)
        return indices, scores

    return {"FAISS": search}
