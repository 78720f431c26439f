"""Stand-alone peer scripts: what a user would write instead of a tensorcli command."""

import math
from collections.abc import Sequence
from pathlib import Path

from benchmarks.jobs import Job
from benchmarks.peers import numpy_source
from benchmarks.tensors import DATASET, HDF5_LAYOUTS, SLICES, Tensor

BLOCK_BYTES = 1 << 21
FOLDS = {"sum": "np.add", "max": "np.maximum", "min": "np.minimum"}
MOMENTS = {"mean": "mean", "var": "variance", "std": "np.sqrt(variance)"}


def numpy_scripts(job: Job, paths: Sequence[Path], output: Path) -> dict[str, str]:
    """Every NumPy formulation, with every way of reading that might be the fastest."""
    scripts = {}
    stored_as_hdf5 = job.x.layout in HDF5_LAYOUTS
    for name, body in numpy_source.bodies(job).items():
        label = name.replace("NumPy", "h5py") if stored_as_hdf5 else name
        start = _imports(job) + numpy_source.define(job, body)
        scripts[label] = start + f"result = run({_inputs(job, paths, mapped=False)})\n"
        if not stored_as_hdf5 and job.nbytes > BLOCK_BYTES:
            scripts[f"{label} mmap"] = start + f"result = run({_inputs(job, paths, mapped=True)})\n"
        if job.nbytes > 4 * BLOCK_BYTES and (loop := _block_loop(job, paths)):
            scripts[f"{label} blocks"] = start + loop
    return {name: script + save_result(job, output) for name, script in scripts.items()}


def library_script(library: str, job: Job, paths: Sequence[Path], output: Path, threads: int) -> str:
    """A library's first formulation. Importing it from this package costs little beside the library's own start."""
    return f"""{_imports(job)}\
import sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from benchmarks import peers
from benchmarks.jobs import Job, Tensor
result = next(iter(peers.calls({library!r}, {job!r}, [{_inputs(job, paths, mapped=True)}], {threads}).values()))()
result = result[0] if isinstance(result, list) and len(result) == 1 else result
{save_result(job, output)}"""


def save_result(job: Job, output: Path) -> str:
    if job.command == "compare":
        return "raise SystemExit(0 if result else 1)\n"
    if len(job.result_names) > 1:
        return f"np.savez({str(output)!r}, **dict(zip({job.result_names}, result)))\n"
    return f"np.save({str(output)!r}, result)\n"


def _imports(job: Job) -> str:
    layouts = {tensor.layout for tensor in job.inputs}
    modules = ["numpy as np"] + ["h5py"] * bool(layouts & {*HDF5_LAYOUTS}) + ["hdf5plugin"] * ("bitshuffle" in layouts)
    return f"import {', '.join(modules)}\n"


def _open(tensor: Tensor, path: Path, mapped: bool) -> str:
    if tensor.layout in HDF5_LAYOUTS:
        return f"h5py.File({str(path)!r})[{DATASET!r}]"
    array = f"np.asarray(np.load({str(path)!r}, mmap_mode='r'))" if mapped else f"np.load({str(path)!r})"
    return f"{array}[{SLICES[tensor.layout][0]}]" if tensor.layout in SLICES else array


def _inputs(job: Job, paths: Sequence[Path], mapped: bool) -> str:
    return ", ".join(
        _open(tensor, path, mapped) + ("[()]" if tensor.layout in HDF5_LAYOUTS else "")
        for tensor, path in zip(job.inputs, paths, strict=True)
    )


def _block_loop(job: Job, paths: Sequence[Path]) -> str:
    """A reduction over slabs of the first axis, which keeps temporaries in cache; "" where that takes real effort."""
    x = job.x
    if job.command != "reduce" or x.layout == "fortran":
        return ""
    step = max(1, BLOCK_BYTES * x.shape[0] // x.nbytes)
    if x.layout in HDF5_LAYOUTS:
        step = math.ceil(step / x.chunks()[0]) * x.chunks()[0]
    blocks = f"data = {_open(x, paths[0], mapped=True)}\n"
    blocks += f"blocks = (data[start:start + {step}] for start in range(0, len(data), {step}))\n"
    if 0 not in job.axes:
        return blocks + f"result = np.concatenate([run(x) for x in blocks], axis={int(len(job.ops) > 1)})\n"
    if job.op in FOLDS:
        return blocks + f"import functools\nresult = functools.reduce({FOLDS[job.op]}, map(run, blocks))\n"
    if not set(job.ops) <= set(MOMENTS):
        return ""
    lines = [
        "total = squares = np.float64(0)",
        "for x in blocks:",
        f"    total += {numpy_source.reduction(job, 'sum')}",
    ]
    if job.op != "mean":
        lines.append(f"    squares += {numpy_source.reduction(job, 'sum_square')}")
    lines.append(f"mean = total / {job.group_size}")
    lines.append(f"variance = np.maximum(squares / {job.group_size} - mean * mean, 0)")
    lines.append("result = " + ", ".join(MOMENTS[op] for op in job.ops))
    return blocks + "\n".join(lines) + "\n"
