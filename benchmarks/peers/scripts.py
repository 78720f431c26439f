"""Stand-alone peer scripts: what a user would write instead of a tensorcli command."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.jobs import Job
from benchmarks.peers import numpy_source
from benchmarks.peers.from_files import is_in_blocks
from benchmarks.peers.recipes import Recipe
from benchmarks.tensors import DATASET, SLICES, Tensor

# OpenBLAS starts its threads when NumPy loads, which a script that has no use for them can avoid.
NO_BLAS_THREADS = "import os\nos.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
# Under a pool of ours, OpenMP's threads (as in the bitshuffle filter) would only compete.
NO_OPENMP_THREADS = "import os\nos.environ['OMP_NUM_THREADS'] = '1'\n"
BLAS_USERS = ("NumPy", "FAISS")
FIND_THIS_PACKAGE = f"import sys\nsys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"


def has_plain_script(tensor: Tensor) -> bool:
    """Whether one call of NumPy or h5py reads it."""
    return tensor.format in ("npy", "hdf5", "netcdf") and tensor.layout != "netcdf-packed" and not tensor.parts


def plain_script(job: Job, form: str, paths: Sequence[Path], output: Path, mapped: bool) -> str:
    """One of the formulations in `numpy_source`, with nothing else to import."""
    lines = [
        "" if job.command in ("conv", "nearest") else NO_BLAS_THREADS,
        _imports(job),
        numpy_source.define(job, numpy_source.bodies(job)[form]),
        f"result = run({_inputs(job, paths, mapped)})\n",
        save_result(job, output),
    ]
    return "".join(lines)


def recipe_script(job: Job, recipe: Recipe, reading: str, paths: Sequence[Path], output: Path, threads: int) -> str:
    """Any recipe. Importing it from this package costs a few milliseconds more than having it written out."""
    lines = [
        "" if recipe.library in BLAS_USERS and not recipe.cut else NO_BLAS_THREADS,
        NO_OPENMP_THREADS if is_in_blocks(recipe) else "",
        FIND_THIS_PACKAGE,
        "import numpy as np\n",
        "from benchmarks.jobs import Job, Tensor\n",
        "from benchmarks.peers.from_files import Recipe, run\n",
        f"recipe = {recipe!r}\n",
        # For NumPy, the environment has done this sooner.
        "" if recipe.library == "NumPy" else f"recipe.use_threads({threads})\n",
        f"result = run(recipe, {job!r}, {list(map(str, paths))}, {reading!r}, {threads})\n",
        "(result,) = result\n" if len(job.result_names) == 1 else "",
        save_result(job, output),
    ]
    return "".join(lines)


def start_up_script(library: str) -> str:
    return f"{NO_BLAS_THREADS}{FIND_THIS_PACKAGE}from benchmarks import peers\npeers.load({library!r})\n"


def save_result(job: Job, output: Path) -> str:
    if job.command == "compare":
        return "raise SystemExit(0 if result else 1)\n"
    if len(job.result_names) > 1:
        return f"np.savez({str(output)!r}, **dict(zip({job.result_names}, result)))\n"
    return f"np.save({str(output)!r}, result)\n"


def _imports(job: Job) -> str:
    modules = ["numpy as np"]
    if job.data.is_chunked:
        modules.append("h5py")
    if job.data.layout == "bitshuffle":
        modules.append("hdf5plugin")
    return f"import {', '.join(modules)}\n"


def _open(tensor: Tensor, path: Path, mapped: bool) -> str:
    if tensor.is_chunked:
        return f"h5py.File({str(path)!r})[{DATASET!r}]"
    array = f"np.asarray(np.load({str(path)!r}, mmap_mode='r'))" if mapped else f"np.load({str(path)!r})"
    return f"{array}[{SLICES[tensor.layout][0]}]" if tensor.layout in SLICES else array


def _inputs(job: Job, paths: Sequence[Path], mapped: bool) -> str:
    return ", ".join(
        _open(tensor, path, mapped) + ("[()]" if tensor.is_chunked else "")
        for tensor, path in zip(job.inputs, paths, strict=True)
    )
