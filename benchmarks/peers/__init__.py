"""The peers. Each module holds one library's fast ways to do a job, and is imported only on use.

A module has:
- `formulations(job, arrays, threads)`: named functions of the adopted inputs; none for a job that the library cannot
  do. `arrays` are there for their weights. A function with a parameter `out` can write its result there.
- `adopt(array)`, which turns a NumPy array into the library's own, and `STRIDED`, whether that takes any strides.
- `use_threads(count)`, which sets the size of the library's own thread pool.
- `SPLITS`: whether its formulations are also tried block by block on a pool of ours.

Besides the commands, a job may be "stretch": the second pass of `contrast`, whose inputs are the pixels and their
channel means.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

Formulations = dict[str, Callable[..., Any]]

MODULES = {
    "NumPy": "numpy_peer",
    "OpenCV": "opencv_peer",
    "SimSIMD": "simsimd_peer",
    "FAISS": "faiss_peer",
    "ONNX Runtime": "onnx_peer",
    "OpenCV DNN": "opencv_dnn_peer",
    "JAX": "jax_peer",
    "PyTorch": "torch_peer",
    "NumPy selection": "selection_peer",
}
# It alone is asked for percentiles, and for nothing else. The others' own functions are far slower.
PERCENTILE_LIBRARY = "NumPy selection"


def load(library: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{MODULES[library]}")
