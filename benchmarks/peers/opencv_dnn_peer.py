"""OpenCV's network runtime, on the graph that ONNX Runtime gets."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers import Formulations, large_windows, onnx_graphs

STRIDED = False
SPLITS = False
adopt = np.asarray
use_threads = cv2.setNumThreads


def formulations(job: Job, arrays: Sequence[np.ndarray], threads: int) -> Formulations:
    if job.command not in ("conv", "pool") or job.x.dtype != "float32" or large_windows.applies(job):
        return {}

    @functools.cache
    def network() -> cv2.dnn.Net:
        return cv2.dnn.readNetFromONNX(np.frombuffer(onnx_graphs.model(job, arrays), np.uint8))

    def run(x: np.ndarray, *weights: np.ndarray) -> np.ndarray:
        network().setInput(x)
        return network().forward()

    return {"OpenCV DNN": run}
