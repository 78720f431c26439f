"""Named filters and large windows on one image in memory, beside OpenCV."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import ndimage

import tensorcli
from benchmarks import allocator
from benchmarks.call_race import Race, measure
from benchmarks.peers import filter_peers as peers
from benchmarks.rows import Row
from benchmarks.settings import Settings

ROWS = 3000
COLUMNS = 4000
# So many of a result's first rows are checked. SciPy is given more, for their windows to read.
CHECKED_ROWS = 8
ROWS_READ = 64
# Of a float32 sum of many terms.
SUMS_TOLERANCE = 1e-5


def _image(rows: int, dtype: str) -> np.ndarray:
    rng = np.random.default_rng(0)
    if dtype == "f4":
        return rng.random((rows, COLUMNS), "f4")
    return rng.integers(0, np.iinfo(dtype).max, (rows, COLUMNS), dtype, endpoint=True)


def _first_rows(oracle: Callable[..., np.ndarray], x: np.ndarray, *args: object, **kwargs: object) -> np.ndarray:
    return oracle(x[:ROWS_READ].astype("f8"), *args, **kwargs)[:CHECKED_ROWS]


def _gaussian(sigma: float, x: np.ndarray, threads: int) -> Race:
    ours = partial(tensorcli.filter, x, gaussian=sigma)
    expected = _first_rows(ndimage.gaussian_filter, x, sigma)
    return Race([x], ours, peers.gaussian(x, sigma, threads), expected, SUMS_TOLERANCE)


def _median(size: int, x: np.ndarray, threads: int) -> Race:
    ours = partial(tensorcli.filter, x, median=size, border="nearest")
    expected = _first_rows(ndimage.median_filter, x, size, mode="nearest")
    return Race([x], ours, peers.median(x, size, threads), expected)


def _kernel(size: int, x: np.ndarray, threads: int) -> Race:
    kernel = np.random.default_rng(1).random((size, size), "f4")
    ours = partial(tensorcli.filter, x, kernel)
    expected = _first_rows(ndimage.correlate, x, kernel)
    return Race([x], ours, peers.correlation(x, kernel, threads), expected, SUMS_TOLERANCE)


def _sliding_max(size: int, x: np.ndarray, threads: int) -> Race:
    ours = partial(tensorcli.pool, x, "max", (size, size), stride=1, pad="same")
    expected = _first_rows(ndimage.maximum_filter, x, size, mode="nearest")
    return Race([x], ours, peers.sliding_max(x, size, threads), expected)


CASES: list[tuple[str, Callable[[np.ndarray, int], Race], list[str]]] = [
    ("Gaussian sigma=1.5", partial(_gaussian, 1.5), ["f4", "u2", "u1"]),
    ("Gaussian sigma=8", partial(_gaussian, 8), ["f4", "u2", "u1"]),
    ("median 3x3", partial(_median, 3), ["u2"]),
    ("median 5x5", partial(_median, 5), ["u2"]),
    ("kernel 41x41", partial(_kernel, 41), ["f4"]),
    ("sliding max 45x45", partial(_sliding_max, 45), ["f4", "u2"]),
]


def run(settings: Settings) -> Iterator[Row]:
    rows = max(ROWS // settings.shrink, 4 * ROWS_READ)
    for title, prepare, dtypes in CASES:
        for dtype in dtypes:
            case = f"{title} {np.dtype(dtype)} {rows}x{COLUMNS}"
            if settings.selects(case):
                allocator.release_freed_pages()
                yield measure(case, prepare(_image(rows, dtype), settings.threads), settings)
