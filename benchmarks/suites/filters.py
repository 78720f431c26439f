"""Named filters and large windows on one image in memory, beside OpenCV."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

import tensorcli
from benchmarks import allocator, jobs, oracle
from benchmarks.call_race import OUR_TOLERANCE, Race, measure
from benchmarks.jobs import Job, Shape
from benchmarks.peers import filter_peers, wide_window_peers
from benchmarks.peers.calling import Calls
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

ROWS = 3000
FEWEST_ROWS = 256
COLUMNS = 4000
# Of a float32 sum of many terms.
SUMS_TOLERANCE = 1e-5


def noise(shape: Shape, dtype: str) -> np.ndarray:
    rng = np.random.default_rng(0)
    if dtype == "f4":
        return rng.random(shape, "f4")
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def _race(job: Job, arrays: list[np.ndarray], ours: Callable[[], np.ndarray], peers: Calls) -> Race:
    """`job` and `arrays` tell the oracle what is computed."""
    positions = oracle.sample_positions(job)
    (expected,) = oracle.expected_values(job, arrays, positions)
    cells = np.ravel_multi_index(np.transpose(positions), job.result_shape)
    tolerance = OUR_TOLERANCE if job.op in ("max", "median") else SUMS_TOLERANCE
    return Race(arrays[:1], ours, peers, expected, tolerance, cells)


def _correlations(x: np.ndarray, weights: np.ndarray, threads: int) -> Calls:
    of_images = filter_peers.correlation(x, weights, threads) if x.ndim == 2 else {}
    return of_images | wide_window_peers.correlation(x, weights, threads)


# Each of these takes an image or a signal, and a window with the same odd length on every axis.


def gaussian(sigma: float, x: np.ndarray, threads: int) -> Race:
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    weights = reduce(np.multiply.outer, [bell / bell.sum()] * x.ndim)
    peers = _correlations(x, weights.astype("f4"), threads)
    if x.ndim == 2:
        peers |= filter_peers.gaussian(x, sigma, threads)
    job = jobs.correlate(Tensor(x.shape), weights.shape, "reflect")
    return _race(job, [x, weights], partial(tensorcli.filter, x, gaussian=(sigma,) * x.ndim), peers)


def median(size: int, x: np.ndarray, threads: int) -> Race:
    window = (size,) * x.ndim
    peers = (filter_peers.median if x.ndim == 2 else wide_window_peers.running_median)(x, size, threads)
    job = replace(jobs.correlate(Tensor(x.shape), window, "nearest"), op="median")
    return _race(job, [x], partial(tensorcli.filter, x, median=window, border="nearest"), peers)


def kernel(size: int, x: np.ndarray, threads: int) -> Race:
    weights = np.random.default_rng(1).random((size,) * x.ndim, "f4")
    peers = _correlations(x, weights, threads)
    job = jobs.correlate(Tensor(x.shape), weights.shape, "reflect")
    return _race(job, [x, weights], partial(tensorcli.filter, x, weights), peers)


def sliding_max(size: int, x: np.ndarray, threads: int) -> Race:
    peers = wide_window_peers.sliding_max(x, size, threads)
    if x.ndim == 2:
        peers |= filter_peers.sliding_max(x, size, threads)
    job = jobs.pool("max", Tensor(x.shape), (size,) * x.ndim, stride=1, pad=size // 2)
    return _race(job, [x], job.api_call([x], threads), peers)


def sliding_mean(size: int, x: np.ndarray, threads: int) -> Race:
    job = jobs.pool("avg", Tensor(x.shape), (size,) * x.ndim, stride=1)
    return _race(job, [x], job.api_call([x], threads), wide_window_peers.sliding_mean(x, size, threads))


CASES: list[tuple[str, Callable[[np.ndarray, int], Race], list[str]]] = [
    ("Gaussian sigma=1.5", partial(gaussian, 1.5), ["f4", "u2", "u1"]),
    ("Gaussian sigma=8", partial(gaussian, 8), ["f4", "u2", "u1"]),
    ("median 3x3", partial(median, 3), ["u2"]),
    ("median 5x5", partial(median, 5), ["u2"]),
    ("kernel 41x41", partial(kernel, 41), ["f4"]),
    ("sliding max 45x45", partial(sliding_max, 45), ["f4", "u2"]),
]


def run(settings: Settings) -> Iterator[Row]:
    rows = max(ROWS // settings.shrink, FEWEST_ROWS)
    for title, prepare, dtypes in CASES:
        for dtype in dtypes:
            case = f"{title} {np.dtype(dtype)} {rows}x{COLUMNS}"
            if settings.selects(case):
                allocator.release_freed_pages()
                yield measure(case, prepare(noise((rows, COLUMNS), dtype), settings.threads), settings)
