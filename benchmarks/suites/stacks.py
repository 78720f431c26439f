"""Whole jobs on a microscope's TIFF stacks, beside scripts that use tifffile on threads."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.processes import python, scratch_folder
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.whole_jobs import Race, measure

PLANES = 480
SIDE = 1024
FRAMES = 4000
FRAME_SIDE = 256
# Drawing noise takes longer than the races, so this many planes are repeated.
DISTINCT_PLANES = 48

START = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import glob, sys, numpy as np, tifffile
from concurrent.futures import ThreadPoolExecutor
path, output, threads = sys.argv[1], sys.argv[2], int(sys.argv[3])
"""
# Each thread keeps the maximum of its own share, so that no more than a plane leaves the cache.
FINISH = """
with ThreadPoolExecutor(threads) as pool:
    tifffile.imwrite(output, np.maximum.reduce(list(pool.map(project, range(threads)))))
"""
OPEN = """
tiff = tifffile.TiffFile(path)
tiff.filehandle.set_lock(True)
pages = list(tiff.series[0])
"""
WHOLE = "tifffile.imwrite(output, tifffile.imread(path, maxworkers=threads).max(0))"
BY_PAGE = """
def project(share):
    best = np.zeros(pages[0].shape, pages[0].dtype)
    plane = np.empty_like(best)
    for page in pages[share::threads]:
        np.maximum(best, page.asarray(out=plane, maxworkers=1), out=best)
    return best
"""
BY_STRIP = """
decode, descriptor = pages[0].decode, tiff.filehandle.fileno()
def project(share):
    best = np.zeros(pages[0].shape, pages[0].dtype)
    for page in pages[share::threads]:
        for number, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts)):
            strip, (_, _, row, _, _), _ = decode(os.pread(descriptor, size, offset), number)
            rows = best[row : row + strip.shape[1]]
            np.maximum(rows, strip[0, :, :, 0], out=rows)
    return best
"""
BY_FILE = """
paths = glob.glob(path)
def project(share):
    best = tifffile.imread(paths[0])
    for each in paths[share::threads]:
        with tifffile.TiffFile(each) as tiff:
            np.maximum(best, tiff.pages.first.asarray(maxworkers=1), out=best)
    return best
"""
STACK_PEERS = {
    "tifffile, whole": START + WHOLE,
    "tifffile, pages on threads": START + OPEN + BY_PAGE + FINISH,
    "tifffile, strips on threads": START + OPEN + BY_STRIP + FINISH,
}
FRAME_PEERS = {"tifffile, files on threads": START + BY_FILE + FINISH}


def run(settings: Settings) -> Iterator[Row]:
    for codec in "zlib", "zstd", "lzw":
        title = f"max projection of a TIFF stack, {codec}"
        if settings.selects(title):
            with scratch_folder(settings, 2 * PLANES * SIDE**2) as folder:
                yield measure(title, _stack(folder, codec, settings), settings)
    title = f"max projection of {FRAMES} TIFF frames, zlib"
    if settings.selects(title):
        with scratch_folder(settings, 2 * FRAMES * FRAME_SIDE**2) as folder:
            yield measure(title, _frames(folder, settings), settings)


def photon_counts(count: int, side: int) -> np.ndarray:
    """Cells that come into focus and leave it, over a camera's offset, with shot noise. They shrink to about half."""
    rng = np.random.default_rng(0)
    waves = np.sin(np.arange(side) / 23)
    cells = np.maximum(np.outer(waves, np.roll(waves, 9)), 0) ** 2
    brightness = rng.uniform(100, 1500, DISTINCT_PLANES)
    planes = np.stack([(100 + rng.poisson(30 + peak * cells)).astype("u2") for peak in brightness])
    return np.resize(planes, (count, side, side))


def _stack(folder: Path, codec: str, settings: Settings) -> Race:
    values = photon_counts(PLANES // settings.shrink, SIDE)
    path = folder / "stack.tif"
    tifffile.imwrite(path, values, imagej=True, metadata={"axes": "ZYX"}, compression=codec)
    return _race([str(path)], STACK_PEERS, values, folder, settings)


def _frames(folder: Path, settings: Settings) -> Race:
    values = photon_counts(FRAMES // settings.shrink, FRAME_SIDE)
    for number, frame in enumerate(values):
        tifffile.imwrite(folder / f"frame_{number}.tif", frame, compression="zlib")
    return _race([str(folder / "frame_*.tif"), "--stack"], FRAME_PEERS, values, folder, settings)


def _race(inputs: list[str], scripts: dict[str, str], values: np.ndarray, folder: Path, settings: Settings) -> Race:
    # Otherwise the write-back would compete with the first rounds.
    os.sync()
    output = folder / "max.tif"
    expected = values.max(0)
    peers = {name: python(script, inputs[0], output, settings.threads) for name, script in scripts.items()}
    ours = ["reduce", "max", *inputs, "--axes", "0", "-o", str(output)]
    return Race(ours, peers, output, lambda: np.array_equal(tifffile.imread(output), expected), values.nbytes)
