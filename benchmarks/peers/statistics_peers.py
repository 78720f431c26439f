"""Other libraries' ways to do the jobs of the `statistics` suite. Each function gives its calls by name."""

import math
from collections.abc import Callable
from functools import partial

import bottleneck
import cv2
import fast_histogram
import flox
import jax
import jax.numpy as jnp
import numbagg
import numpy as np
from scipy import sparse

from benchmarks.peers.calling import BLOCK_CELLS, Calls, as_rows, in_blocks, jitted
from benchmarks.peers.selection_peer import Select, methods, partitioning, position

# A prime, so that a sample does not line up with an axis.
SAMPLE_STEP = 997
# From here up, few enough values lie above a percentile for keeping them all to pay.
HIGH_PERCENT = 95


def _by_blocks_of_groups(function: Callable[[slice], np.ndarray], groups: int, depth: int, threads: int) -> np.ndarray:
    return np.concatenate(in_blocks(function, groups, BLOCK_CELLS // depth, threads))


def _with_copies(copy: Callable[[slice], np.ndarray], groups: int, depth: int, percent: float, threads: int) -> Calls:
    """`copy` gives some groups as rows that may be overwritten."""

    def by(select: Select, dtype: str) -> np.ndarray:
        def of_block(part: slice) -> np.ndarray:
            return select(copy(part).astype(dtype, copy=False), *position(depth, percent))

        return _by_blocks_of_groups(of_block, groups, depth, threads)

    return {name: partial(by, *method) for name, method in methods(copy(slice(1)).dtype.name).items()}


def percentile_of_columns(x: np.ndarray, percent: float, threads: int) -> Calls:
    columns = as_rows(x)
    depth, groups = columns.shape
    by_numpy = _with_copies(lambda part: columns[:, part].T.copy(), groups, depth, percent, threads)
    by_opencv = _with_copies(lambda part: cv2.transpose(columns[:, part]), groups, depth, percent, threads)
    calls = {
        **{f"NumPy {name} of transposed strips": call for name, call in by_numpy.items()},
        **{f"NumPy {name} of OpenCV's transposed strips": call for name, call in by_opencv.items()},
        "numbagg": lambda: numbagg.nanquantile(columns, percent / 100, axis=0),
    }
    if percent == 50:
        calls["bottleneck"] = lambda: _by_blocks_of_groups(
            lambda part: bottleneck.median(columns[:, part], axis=0), groups, depth, threads
        )
    return calls


def percentile_of_rows(x: np.ndarray, percent: float, threads: int) -> Calls:
    by_numpy = _with_copies(lambda part: x[part].copy(), *x.shape, percent, threads)
    return {
        **{f"NumPy {name} in blocks": call for name, call in by_numpy.items()},
        "numbagg": lambda: numbagg.nanquantile(x, percent / 100, axis=1),
    }


def percentile_of_all(x: np.ndarray, percent: float, threads: int) -> Calls:
    values = x.ravel()
    rank, fraction = position(values.size, percent)
    wanted = values.size - rank

    def among(highest: list[np.ndarray]) -> np.ndarray:
        candidates = np.concatenate(highest)
        assert candidates.size >= wanted
        return partitioning(candidates[None], candidates.size - wanted, fraction)

    def by_top_of_blocks() -> np.ndarray:
        def top(part: slice) -> np.ndarray:
            return np.partition(values[part], -min(wanted, values[part].size))[-wanted:]

        return among(in_blocks(top, values.size, 16 * wanted, threads))

    def by_threshold() -> np.ndarray:
        """A guess from a sample, which is checked."""
        threshold = np.percentile(values[::SAMPLE_STEP], 100 - 2 * (100 - percent)).astype(x.dtype)

        def over(part: slice) -> np.ndarray:
            return values[part].take(np.flatnonzero(values[part] >= threshold))

        return among(in_blocks(over, values.size, 4 * BLOCK_CELLS, threads))

    def by_bounds() -> np.ndarray:
        """Two guesses from a sample, five standard errors apart from the rank. A miss gives a wrong value."""
        sample = np.sort(values[::SAMPLE_STEP])
        share = percent / 100
        reach = 5 * math.sqrt(sample.size * share * (1 - share)) + 1
        low, high = sample.take([int(sample.size * share - reach), int(sample.size * share + reach)], mode="clip")

        def sift(part: slice) -> tuple[int, np.ndarray]:
            block = values[part]
            is_kept = block >= low
            below = block.size - np.count_nonzero(is_kept)
            is_kept &= block <= high
            return below, block.take(np.flatnonzero(is_kept))

        counts, kept = zip(*in_blocks(sift, values.size, 2 * BLOCK_CELLS, threads), strict=True)
        return partitioning(np.concatenate(kept)[None], rank - sum(counts), fraction)

    def by_counting() -> np.ndarray:
        levels = 256**x.itemsize

        def count(part: slice) -> np.ndarray:
            return cv2.calcHist([values[part]], [0], None, [levels], [0, levels]).ravel()

        totals = np.sum(in_blocks(count, values.size, 8 * BLOCK_CELLS, threads), axis=0, dtype="f8").cumsum()
        lower, upper = np.searchsorted(totals, [rank, rank + 1], side="right")
        return np.array([lower + fraction * (upper - lower)])

    calls = {"OpenCV counts": by_counting} if x.dtype.kind == "u" else {}
    calls["NumPy between sampled bounds"] = by_bounds
    if percent >= HIGH_PERCENT:
        calls |= {"NumPy over a sampled threshold": by_threshold, "NumPy partition in blocks": by_top_of_blocks}
    return calls | {"NumPy partition": lambda: partitioning(values.copy()[None], rank, fraction)}


def histogram(x: np.ndarray, bins: int, span: tuple[float, float], threads: int) -> Calls:
    values = x.ravel()

    def summed(count: Callable[[np.ndarray], np.ndarray], step: int) -> np.ndarray:
        return np.sum(in_blocks(lambda part: count(values[part]).ravel(), values.size, step, threads), axis=0)

    return {
        "NumPy": partial(summed, lambda block: np.histogram(block, bins, span)[0], 8 * BLOCK_CELLS),
        "fast-histogram": partial(summed, lambda block: fast_histogram.histogram1d(block, bins, span), 8 * BLOCK_CELLS),
        "OpenCV": partial(summed, lambda block: cv2.calcHist([block], [0], None, [bins], span), 8 * BLOCK_CELLS),
    }


def _averaging(labels: np.ndarray) -> sparse.csr_array:
    """The matrix whose product with the data is the means."""
    weights = (1 / np.bincount(labels))[labels].astype("f4")
    return sparse.csr_array((weights, (labels, np.arange(labels.size))))


def climatology(x: np.ndarray, labels: np.ndarray, threads: int) -> Calls:
    """`labels` run along the first axis."""
    steps = as_rows(x)
    cells = steps.shape[1]
    counts = np.bincount(labels)
    matrix = _averaging(labels)
    dense = matrix.toarray()
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    runs = list(zip(labels[starts], starts, [*starts[1:], len(labels)], strict=True))

    def by_runs() -> np.ndarray:
        def total(part: slice) -> np.ndarray:
            sums = np.zeros((counts.size, cells), x.dtype)
            for label, start, stop in runs[part]:
                sums[label] += steps[start:stop].sum(axis=0)
            return sums

        return sum(in_blocks(total, len(runs), -(-len(runs) // threads), threads)) / counts[:, None]

    def by_sparse_rows() -> np.ndarray:
        return np.concatenate(in_blocks(lambda part: matrix[part] @ steps, counts.size, 1, threads))

    return {
        "NumPy over runs": by_runs,
        "NumPy matrix product": lambda: dense @ steps,
        "SciPy sparse product": by_sparse_rows,
        "flox": lambda: flox.groupby_reduce(steps.T, labels, func="mean")[0].T,
        "numbagg": lambda: numbagg.group_nanmean(steps, labels, axis=0).T,
        "JAX": jitted(lambda values: jax.ops.segment_sum(values, labels, counts.size) / counts[:, None], steps),
    }


def radial_means(x: np.ndarray, rings: np.ndarray, threads: int) -> Calls:
    """`rings` has the shape of a frame."""
    frames = as_rows(x)
    labels = rings.ravel()
    counts = np.bincount(labels)
    matrix = _averaging(labels)
    by_pixels = matrix.tocsc()
    order = np.argsort(labels, kind="stable")
    starts = np.cumsum(counts) - counts

    def by_frames(means: Callable[[np.ndarray], np.ndarray], step: int = 1) -> np.ndarray:
        return np.vstack(in_blocks(lambda part: means(frames[part]), len(frames), step, threads))

    def by_transposed_product(block: np.ndarray) -> np.ndarray:
        return (by_pixels @ cv2.transpose(block).astype("f4")).T

    def by_segments(values: jax.Array) -> jax.Array:
        return (jax.ops.segment_sum(values.T.astype(jnp.float32), labels, counts.size) / counts[:, None]).T

    return {
        "NumPy bincount": partial(by_frames, lambda block: np.bincount(labels, block[0]) / counts),
        "NumPy take and reduceat": partial(
            by_frames, lambda block: np.add.reduceat(block[0].take(order), starts, dtype="u4") / counts
        ),
        "SciPy sparse product": partial(by_frames, lambda block: matrix @ block[0]),
        "SciPy sparse product of 16 frames": partial(by_frames, by_transposed_product, 16),
        "flox": lambda: flox.groupby_reduce(frames, labels, func="mean")[0],
        "numbagg": lambda: numbagg.group_nanmean(frames, labels, axis=1),
        "JAX": jitted(by_segments, frames),
    }
