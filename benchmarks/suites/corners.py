"""Ordinary files that are awkward to cut: huge chunks, unlike chunks, overlapping windows and thousands of arrays.

Each case is also timed at a tenth of its size, which shows whether its time grows faster than its input.
"""

import csv
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.processes import TENSORCLI, execute, scratch_folder
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.tensors import DATASET, Tensor
from benchmarks.whole_jobs import Race, array_race, by_hand, run_cases

NEEDED_BYTES = 2 << 30
TENTH_RUNS = 3
SMALL_ARRAYS = 4000
SMALL_SHAPE = (32, 64)
WINDOW = 31
START = f"frames = Chunks(PATHS[0], {DATASET!r})\n"
MEAN_AND_STD = """
stack = np.empty(frames.dataset.shape, frames.dtype)
def read(numbers):
    for number in numbers:
        stack[number] = frames[number]
on_threads(read, range(len(frames)))
result = np.empty((2, *stack.shape[1:]), "f4")
def work(starts):
    for y in starts:
        band = np.float32(stack[:, y : y + 8])
        band -= band.mean(0, out=result[0, y : y + 8])
        np.sqrt(np.einsum("ijk,ijk->jk", band, band) / len(band), out=result[1, y : y + 8])
on_threads(work, range(0, stack.shape[1], 8))
np.savez(PATHS[1], mean=result[0], std=result[1])
"""
RUNNING_MEAN = f"""
count = len(frames) - {WINDOW - 1}
start = np.lib.format.open_memmap(PATHS[1], "w+", "f4", (count, *frames.shape[1:])).offset
output = os.open(PATHS[1], os.O_WRONLY)
def work(runs):
    for run in runs:
        ring = np.zeros(({WINDOW}, *frames.shape), frames.dtype)
        sums = np.zeros(frames.shape, "i4")
        for number in range(run[0], run[-1] + {WINDOW}):
            slot = ring[number % {WINDOW}]
            sums -= slot
            slot[...] = frames[number]
            sums += slot
            if (place := number - {WINDOW - 1}) >= run[0]:
                mean = np.multiply(sums, 1 / {WINDOW}, dtype="f4")
                os.pwrite(output, mean, start + place * mean.nbytes)
on_threads(work, np.array_split(range(count), THREADS))
"""
UNLIKE_CHUNKS = f"""
stack = np.empty(frames.dataset.shape, frames.dtype)
def read(numbers):
    for number in numbers:
        stack[number] = frames[number]
on_threads(read, range(len(frames)))
series = Chunks(PATHS[1], {DATASET!r})
def are_equal(numbers):
    for number in numbers:
        _, y, x = series.stored[number].chunk_offset
        if not np.array_equal(series[number], stack[:, y : y + series.shape[1], x : x + series.shape[2]]):
            return False
    return True
sys.exit(not all(on_threads(are_equal, range(len(series)))))
"""
# h5py itself takes time in proportion to the square of such a virtual data set's length.
SUM_OF_SOURCES = f"""
def work(path):
    source = Chunks(path, {DATASET!r})
    return total(source.__getitem__, range(len(source)), "u4")[0]
np.save(PATHS[0], sum(in_processes(work, PATHS[1:])))
"""
# Loops over thousands of arrays hold the interpreter's lock, so they are shared among processes.
EACH = """
def read(location, name):
    dataset = h5py.h5d.open(location, name)
    values = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values
def read_file(path):
    return read(h5py.h5f.open(path.encode(), h5py.h5f.ACC_RDONLY), b"data")
def members(path):
    return h5py.h5f.open(path.encode(), h5py.h5f.ACC_RDONLY)
"""
STATISTICS = """
file = members(PATHS[0])
def row(name):
    x = read(file, name)
    return f"{name.decode()},{x.min()},{x.max()},{x.mean()},{x.std()},{np.isnan(x).sum()},{np.isinf(x).sum()}\\n"
with open(PATHS[1], "w") as table:
    table.writelines(["name,min,max,mean,std,nan,inf\\n", *in_processes(row, list(file))])
"""
MEMBERS_EQUAL = """
a, b = map(members, PATHS)
sys.exit(not all(in_processes(lambda name: np.array_equal(read(a, name), read(b, name)), list(a))))
"""
STACKED_MEAN = "np.save(PATHS[0], np.mean(in_processes(read_file, PATHS[1:]), 0))"
MEAN_OF_EACH = """print(*in_processes(lambda path: f"{path}\\t{read_file(path).mean()}", PATHS), sep="\\n")"""

# It takes a folder, the settings and the share of the full size.
Case = Callable[[Path, Settings, float], Race]


def run(settings: Settings) -> Iterator[Row]:
    cases: dict[str, Case] = {
        "mean,std of six large gzip frames": _large_frames,
        "convert one gzip chunk of 500 MiB": _giant_chunk,
        "slice one raw chunk of 500 MiB": _slice_of_giant_chunk,
        f"{WINDOW}-step running mean of gzip frames": _running_mean,
        "compare gzip maps with series": _unlike_chunks,
        "sum of a virtual data set that interleaves two files": _interleaved,
        f"info --stats of {SMALL_ARRAYS} data sets": _statistics,
        f"compare {SMALL_ARRAYS} data sets": _compare_members,
        f"mean of {SMALL_ARRAYS} stacked HDF5 files with equal headers": _stacked,
        f"mean of each of {SMALL_ARRAYS} HDF5 files with unlike attributes": _batch,
    }
    share = 1 / settings.shrink
    for title, case in cases.items():
        for row in run_cases({title: functools.partial(case, share=share)}, settings, NEEDED_BYTES):
            if seconds := row.seconds():
                row.figures["times a tenth's time"] = seconds / _our_seconds(case, settings, share / 10)
            yield row


def _our_seconds(case: Case, settings: Settings, share: float) -> float:
    with scratch_folder(settings, NEEDED_BYTES) as folder:
        race = case(folder, settings, share)
        return min(execute([TENSORCLI, *race.ours]).seconds for _ in range(TENTH_RUNS))


def _counts(*shape: float) -> np.ndarray:
    return Tensor(tuple(map(math.ceil, shape)), "uint16", fill="counts").array()


def _write(path: Path, values: np.ndarray, chunks: tuple[int, ...] | None, is_compressed: bool = True) -> Path:
    codec = {"compression": "gzip", "compression_opts": 1} if is_compressed else {}
    with h5py.File(path, "w") as file:
        file.create_dataset(DATASET, data=values, chunks=chunks, **codec)
    return path


def _large_frames(folder: Path, settings: Settings, share: float) -> Race:
    values = _counts(6, 4362 * share, 4148)
    path = _write(folder / "in.h5", values, (1, *values.shape[1:]))
    output = folder / "out.npz"
    expected = {"mean": values.mean(0), "std": values.std(0)}

    def is_right() -> bool:
        with np.load(output) as found:
            return all(np.allclose(found[name], expected[name], 1e-4) for name in expected)

    peers = {"NumPy on the chunks": by_hand(START + MEAN_AND_STD, settings, path, output)}
    return Race(
        ["reduce", "mean,std", str(path), "--axes", "0", "--dtype", "float32", "-o", str(output)],
        peers,
        output,
        is_right,
        values.nbytes,
    )


def _giant_chunk(folder: Path, settings: Settings, share: float) -> Race:
    values = _counts(250 * share, 1024, 1024)
    path = _write(folder / "in.h5", values, values.shape)
    output = folder / "out.npy"
    peers = {"libdeflate": by_hand(START + "np.save(PATHS[1], frames[0])", settings, path, output)}
    return array_race(["convert", path], peers, output, values, values.nbytes)


def _slice_of_giant_chunk(folder: Path, settings: Settings, share: float) -> Race:
    values = _counts(250 * share, 1024, 1024)
    path = _write(folder / "in.h5", values, values.shape, is_compressed=False)
    output = folder / "out.npy"
    peers = {"NumPy on the chunk": by_hand(START + "np.save(PATHS[1], frames[0][1])", settings, path, output)}
    return array_race(["convert", path, "--slice", "1"], peers, output, values[1], values[1].nbytes)


def _running_mean(folder: Path, settings: Settings, share: float) -> Race:
    values = _counts(WINDOW + 400 * share, 512, 512)
    path = _write(folder / "in.h5", values, (1, *values.shape[1:]))
    output = folder / "out.npy"
    sums = np.cumulative_sum(values, axis=0, dtype="i4", include_initial=True)
    expected = np.float32(sums[WINDOW:] - sums[:-WINDOW]) / WINDOW
    peers = {"NumPy on the chunks": by_hand(START + RUNNING_MEAN, settings, path, output)}
    ours = ["pool", "avg", path, "--kernel", WINDOW, "--stride", 1, "--axes", 0, "--dtype", "float32"]
    return array_race(ours, peers, output, expected, values.nbytes)


def _unlike_chunks(folder: Path, settings: Settings, share: float) -> Race:
    values = _counts(3000 * share, 256, 256)
    maps = _write(folder / "maps.h5", values, (1, *values.shape[1:]))
    series = _write(folder / "series.h5", values, (len(values), 16, 16))
    peers = {"NumPy on the chunks": by_hand(START + UNLIKE_CHUNKS, settings, maps, series)}
    return _verdict_race([maps, series], peers, 2 * values.nbytes)


def _verdict_race(paths: list[Path], peers: dict[str, list[str]], nbytes: int) -> Race:
    """The inputs are equal, and any other verdict is a failing status."""
    return Race(["compare", *map(str, paths)], peers, paths[0].with_name("nothing"), lambda: True, nbytes)


def _interleaved(folder: Path, settings: Settings, share: float) -> Race:
    values = _counts(2 * math.ceil(10_000 * share), 64, 64)
    layout = h5py.VirtualLayout(values.shape, values.dtype)
    for first in 0, 1:
        half = values[first::2]
        part = _write(folder / f"part{first}.h5", half, (1, *half.shape[1:]), is_compressed=False)
        layout[first::2] = h5py.VirtualSource(part.name, DATASET, half.shape)
    path = folder / "in.h5"
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset(DATASET, layout)
    output = folder / "out.npy"
    peers = {"NumPy on the sources' chunks": by_hand(SUM_OF_SOURCES, settings, output, *sorted(folder.glob("part*")))}
    return array_race(["reduce", "sum", path, "--axes", 0], peers, output, values.sum(0), values.nbytes)


def _small_arrays(share: float) -> np.ndarray:
    return Tensor((math.ceil(SMALL_ARRAYS * share), *SMALL_SHAPE)).array()


def _write_members(path: Path, arrays: np.ndarray) -> Path:
    with h5py.File(path, "w") as file:
        for number, values in enumerate(arrays):
            file[f"layer{number:05}"] = values
    return path


def _write_files(folder: Path, arrays: np.ndarray) -> list[Path]:
    return [_write(folder / f"in{number:05}.h5", each, None, is_compressed=False) for number, each in enumerate(arrays)]


def _statistics(folder: Path, settings: Settings, share: float) -> Race:
    arrays = _small_arrays(share)
    path = _write_members(folder / "in.h5", arrays)
    output = folder / "out.csv"

    def is_right() -> bool:
        with output.open() as file:
            return _are_means([row["mean"] for row in csv.DictReader(file)], arrays)

    peers = {"h5py in processes": by_hand(EACH + STATISTICS, settings, path, output)}
    return Race(["info", str(path), "--stats", "-o", str(output)], peers, output, is_right, arrays.nbytes)


def _are_means(found: list[str], arrays: np.ndarray) -> bool:
    return len(found) == len(arrays) and np.allclose(np.float64(found), arrays.mean((1, 2), "f8"), 1e-4)


def _compare_members(folder: Path, settings: Settings, share: float) -> Race:
    arrays = _small_arrays(share)
    paths = [_write_members(folder / name, arrays) for name in ("a.h5", "b.h5")]
    return _verdict_race(
        paths, {"h5py in processes": by_hand(EACH + MEMBERS_EQUAL, settings, *paths)}, 2 * arrays.nbytes
    )


def _stacked(folder: Path, settings: Settings, share: float) -> Race:
    arrays = _small_arrays(share)
    paths = _write_files(folder, arrays)
    output = folder / "out.npy"
    peers = {"h5py in processes": by_hand(EACH + STACKED_MEAN, settings, output, *paths)}
    ours = ["reduce", "mean", *paths, "--stack", "--axes", 0]
    return array_race(ours, peers, output, arrays.mean(0, "f8"), arrays.nbytes)


def _batch(folder: Path, settings: Settings, share: float) -> Race:
    arrays = _small_arrays(share)
    paths = _write_files(folder, arrays)
    for number, path in enumerate(paths):
        with h5py.File(path, "a") as file:
            file[DATASET].attrs["shot"] = number
    output = folder / "out.txt"

    def is_right() -> bool:
        return _are_means([line.split()[-1] for line in output.read_text().splitlines()], arrays)

    peers = {"h5py in processes": by_hand(EACH + MEAN_OF_EACH, settings, *paths)}
    return Race(["reduce", "mean", *map(str, paths)], peers, output, is_right, arrays.nbytes, is_printed=True)
