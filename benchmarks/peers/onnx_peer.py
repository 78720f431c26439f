"""ONNX Runtime. The first call builds the session and packs the weights."""

import functools
from collections.abc import Sequence

import numpy as np
import onnxruntime

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, large_windows, onnx_graphs

STRIDED = False
SPLITS = True
adopt = np.asarray

FATAL_ONLY = 4


def use_threads(count: int) -> None:
    """Each session has threads of its own."""


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.command not in ("reduce", "pool", "conv", "filter") or large_windows.applies(job):
        return {}
    if job.op in ("all", "any") or job.options.get("border", "zero") != "zero":
        return {}

    @functools.cache
    def session() -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = FATAL_ONLY
        return onnxruntime.InferenceSession(onnx_graphs.model(job, arrays), options, ["CPUExecutionProvider"])

    return {"ONNX Runtime": lambda x, *weights: session().run(None, {"x": x})}
