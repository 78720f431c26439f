"""Four jobs on a stack of detector frames, from file to file, beside scripts on all cores."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.peers.scripts import NO_BLAS_THREADS
from benchmarks.processes import python
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.tensors import DATASET, Tensor
from benchmarks.whole_jobs import Race, array_race, by_hand, run_cases

FRAMES = 768
# Only the plug-in decodes a bitshuffle chunk whose length is not a multiple of 8.
FRAME = (701, 704)
START = f"frames = Chunks(PATHS[0], {DATASET!r})\n"
SUM = """
sums = on_threads(lambda numbers: total(frames.__getitem__, numbers, "u4"), range(len(frames)))
np.save(PATHS[1], sum(sums)[0])
"""
# It has libhdf5 make room for the result, and then writes past it.
SUBTRACT = f"""
dark = np.load(PATHS[2])
with h5py.File(PATHS[1], "w") as file:
    result = file.create_dataset({DATASET!r}, frames.dataset.shape, "f4", fill_time="never")
    result[0, 0, 0] = 0
    start = result.id.get_offset()
output = os.open(PATHS[1], os.O_WRONLY)
def work(numbers):
    difference = np.empty(frames.shape, "f4")
    for number in numbers:
        np.subtract(frames[number], dark, out=difference)
        os.pwrite(output, difference, start + number * difference.nbytes)
on_threads(work, range(len(frames)))
"""
COMPRESS = f"""
import imagecodecs
with h5py.File(PATHS[1], "w") as file:
    layout = dict(chunks=frames.shape, compression="gzip", shuffle=True)
    result = file.create_dataset({DATASET!r}, frames.dataset.shape, frames.dtype, **layout)
    def work(numbers):
        for number in numbers:
            planes = frames[number].view("u1").reshape(-1, frames.dtype.itemsize).T.copy()
            result.id.write_direct_chunk((number, 0, 0), imagecodecs.isal_encode(planes, level=2))
    on_threads(work, range(len(frames)))
"""
# Frames become series. `move(target, rows)` transposes a few rows of every frame.
TRANSPOSE = """
import sys, numpy as np
from concurrent.futures import ThreadPoolExecutor
stack = np.asarray(np.load(sys.argv[2], mmap_mode="r"))
count, height, width = stack.shape
start = np.lib.format.open_memmap(sys.argv[3], "w+", stack.dtype, (height, width, count)).offset
output = os.open(sys.argv[3], os.O_WRONLY)
{setting}
def work(y):
    os.pwrite(output, {transposed}, start + y * width * count * stack.itemsize)
with ThreadPoolExecutor(int(sys.argv[1])) as pool:
    list(pool.map(work, range(height)))
"""


def run(settings: Settings) -> Iterator[Row]:
    cases = {
        "sum of bitshuffle frames": _sum,
        "dark subtraction": _subtract,
        "transposing copy": _transpose,
        "gzip output": _compress,
    }
    return run_cases(cases, settings, 6 * FRAMES * FRAME[0] * FRAME[1])


def _stack(folder: Path, settings: Settings, layout: str) -> tuple[str, np.ndarray]:
    path, values = Tensor((FRAMES // settings.shrink, *FRAME), "uint16", layout, "counts").write(folder / "in")
    return str(path), values


def _sum(folder: Path, settings: Settings) -> Race:
    path, values = _stack(folder, settings, "bitshuffle")
    output = folder / "out.npy"
    peers = {"NumPy on the chunks": by_hand(START + SUM, settings, path, output)}
    return array_race(["reduce", "sum", path, "--axes", "0"], peers, output, values.sum(0), values.nbytes)


def _subtract(folder: Path, settings: Settings) -> Race:
    path, values = _stack(folder, settings, "chunked")
    dark = values[:16].mean(0, "f4")
    np.save(folder / "dark.npy", dark)
    output = folder / "out.h5"
    peers = {"NumPy on the chunks": by_hand(START + SUBTRACT, settings, path, output, folder / "dark.npy")}
    ours = ["calc", "x - dark", path, "--let", f"dark={folder / 'dark.npy'}"]
    return array_race(ours, peers, output, values - dark, values.nbytes)


def _transpose(folder: Path, settings: Settings) -> Race:
    path, values = _stack(folder, settings, "c")
    output = folder / "out.npy"
    forms = {
        "NumPy on threads": {"setting": "", "transposed": "stack[:, y].T.copy()"},
        "OpenCV on threads": {
            "setting": "import cv2",
            "transposed": "cv2.transpose(stack[:, y])",
        },
    }
    peers = {
        name: python(NO_BLAS_THREADS + TRANSPOSE.format(**form), settings.threads, path, output)
        for name, form in forms.items()
    }
    ours = ["convert", path, "--transpose", "1,2,0"]
    return array_race(ours, peers, output, values.transpose(1, 2, 0), values.nbytes)


def _compress(folder: Path, settings: Settings) -> Race:
    path, values = _stack(folder, settings, "chunked")
    output = folder / "out.h5"
    peers = {"ISA-L on the chunks": by_hand(START + COMPRESS, settings, path, output)}
    return array_race(["convert", path, "--compress", "gzip:1"], peers, output, values, values.nbytes)
