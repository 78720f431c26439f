"""The peers. Each module holds one library's fast, natural ways to do a job, and is imported only on use.

A module has `adopt(array)`, which turns a NumPy array into the library's own; `STRIDED`, whether that takes any
strides; and `formulations(job, arrays, threads)`, which gives named functions of the adopted inputs.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.jobs import Job

Formulations = dict[str, Callable[..., Any]]

MODULES = {
    "NumPy": "numpy_peer",
    "PyTorch": "torch_peer",
    "ONNX Runtime": "onnx_peer",
    "JAX": "jax_peer",
    "OpenCV": "opencv_peer",
    "SimSIMD": "simsimd_peer",
    "FAISS": "faiss_peer",
}
SUPPORTERS = {
    "reduce": ("NumPy", "PyTorch", "ONNX Runtime", "JAX"),
    "pool": ("NumPy", "PyTorch", "ONNX Runtime", "OpenCV"),
    "conv": ("NumPy", "PyTorch", "ONNX Runtime"),
    "filter": ("NumPy", "PyTorch", "ONNX Runtime", "OpenCV"),
    "contrast": ("NumPy", "PyTorch", "JAX", "OpenCV"),
    "cosine": ("NumPy", "PyTorch", "JAX", "SimSIMD"),
    "nearest": ("NumPy", "PyTorch", "JAX", "SimSIMD", "FAISS"),
    "compare": ("NumPy",),
    "convert": ("NumPy",),
}


def load(library: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{MODULES[library]}")


def calls(library: str, job: Job, arrays: Sequence[np.ndarray], threads: int) -> dict[str, Callable[[], Any]]:
    """Ready calls by name. Only a layout that the library cannot take is converted inside the timing."""
    module = load(library)
    functions = module.formulations(job, arrays, threads)
    if not functions:
        return {}

    def acceptable(array: np.ndarray) -> np.ndarray:
        order = "K" if module.STRIDED else "C"
        return array if library == "NumPy" else np.asarray(array, array.dtype.newbyteorder("="), order=order)

    def converting(function: Callable[..., Any]) -> Any:
        return function(*(module.adopt(acceptable(array)) for array in arrays))

    if all(np.may_share_memory(acceptable(array), array) for array in arrays):
        adopted = [module.adopt(array) for array in arrays]
        return {name: functools.partial(function, *adopted) for name, function in functions.items()}
    return {name: functools.partial(converting, function) for name, function in functions.items()}
