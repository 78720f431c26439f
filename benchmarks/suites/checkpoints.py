"""Whole jobs on a bfloat16 checkpoint, beside scripts in PyTorch and in NumPy."""

import os
from collections.abc import Iterator
from math import prod
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.processes import python, scratch_folder
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.whole_jobs import Race, measure

TITLE = "absmax of each row of each tensor, bfloat16"
# A language model of half a billion parameters.
LAYERS = 24
HIDDEN = 896
KEYS = 128
INNER = 4864
VOCABULARY = 151_936

TORCH = """
import sys, numpy as np, torch
from safetensors import safe_open
def ranges(x):
    x = x.reshape(len(x), -1)
    return ({}).float().numpy()
with safe_open(sys.argv[1], "pt") as file:
    np.savez(sys.argv[2], **{{name: ranges(file.get_tensor(name)) for name in file.keys()}})
"""
TORCH_FORMS = {
    "abs, amax": "x.abs().amax(1)",
    "amax, amin": "torch.maximum(x.amax(1), -x.amin(1))",
}

# Without their signs, floats are in the order of their bits. Each task's rows fit in the cache.
NUMPY = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import json, mmap, sys, numpy as np
from concurrent.futures import ThreadPoolExecutor
with open(sys.argv[1], "rb") as file:
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
first = 8 + int.from_bytes(data[:8], "little")
header = json.loads(data[8:first])
header.pop("__metadata__", None)
results, tasks = {{}}, []
for name, tensor in header.items():
    start, stop = tensor["data_offsets"]
    bits = np.frombuffer(data, "u2", (stop - start) // 2, first + start).reshape(tensor["shape"][0], -1)
    results[name] = out = np.empty(len(bits), "u2")
    rows = max((1 << 21) // bits.strides[0], 1)
    tasks += [(bits[at : at + rows], out[at : at + rows]) for at in range(0, len(bits), rows)]
def run(task):
    x, out = task
    out[:] = {}
with ThreadPoolExecutor(int(sys.argv[3])) as pool:
    list(pool.map(run, tasks))
np.savez(sys.argv[2], **{{name: (out.astype("u4") << 16).view("f4") for name, out in results.items()}})
"""
NUMPY_FORMS = {
    "masked bits": "(x & 0x7FFF).max(1)",
    "signed and unsigned bits": "np.maximum(x.max(1) & 0x7FFF, x.view('i2').max(1).view('u2') & 0x7FFF)",
}


def run(settings: Settings) -> Iterator[Row]:
    if not settings.selects(TITLE):
        return
    shapes = _shapes(settings.shrink)
    nbytes = 2 * sum(map(prod, shapes.values()))
    with scratch_folder(settings, nbytes) as folder:
        path = folder / "model.safetensors"
        output = folder / "ranges.npz"
        expected = _write_checkpoint(path, shapes)
        peers = {f"PyTorch, {name}": python(TORCH.format(form), path, output) for name, form in TORCH_FORMS.items()}
        for name, form in NUMPY_FORMS.items():
            peers[f"NumPy on threads, {name}"] = python(NUMPY.format(form), path, output, settings.threads)
        ours = ["reduce", "absmax", f"{path}:*", "--keep-axes", "0", "-o", str(output)]
        yield measure(TITLE, Race(ours, peers, output, lambda: _is_right(output, expected), nbytes), settings)


def _shapes(shrink: int) -> dict[str, tuple[int, ...]]:
    layer = {
        "input_layernorm.weight": (HIDDEN,),
        "post_attention_layernorm.weight": (HIDDEN,),
        "self_attn.o_proj.weight": (HIDDEN, HIDDEN),
        "mlp.gate_proj.weight": (INNER, HIDDEN),
        "mlp.up_proj.weight": (INNER, HIDDEN),
        "mlp.down_proj.weight": (HIDDEN, INNER),
    }
    for part, rows in ("q", HIDDEN), ("k", KEYS), ("v", KEYS):
        layer |= {f"self_attn.{part}_proj.weight": (rows, HIDDEN), f"self_attn.{part}_proj.bias": (rows,)}
    shapes = {"model.embed_tokens.weight": (VOCABULARY // shrink, HIDDEN), "model.norm.weight": (HIDDEN,)}
    for number in range(max(LAYERS // shrink, 1)):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    return shapes


def _write_checkpoint(path: Path, shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Returns the right results."""
    rng = np.random.default_rng(0)
    tensors = {
        name: (rng.standard_normal(shape, "f4") / 50).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()
    }
    save_file(tensors, path, {"format": "pt"})
    # Otherwise the write-back would compete with the first rounds.
    with path.open("rb") as file:
        os.fsync(file)
    return {name: np.abs(values.astype("f4")).reshape(len(values), -1).max(1) for name, values in tensors.items()}


def _is_right(output: Path, expected: dict[str, np.ndarray]) -> bool:
    with np.load(output) as found:
        return set(found) == set(expected) and all(np.array_equal(found[name], expected[name]) for name in expected)
