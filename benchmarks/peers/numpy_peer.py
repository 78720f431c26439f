"""NumPy, and SciPy for filters, in this process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, numpy_source

STRIDED = True
adopt = np.asarray


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    found = {}
    for name, body in numpy_source.bodies(job).items():
        scope: dict[str, Any] = {"np": np}
        exec(numpy_source.define(job, body), scope)
        found[name] = scope["run"]
    return found
