"""Float64 answers, straight from the definitions, at a sample of a job's result positions."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.jobs import Job, Shape

POSITIONS = 96
COSTLY_POSITIONS = 16
ELEMENT_BUDGET = 1 << 23
BLOCK = 1 << 18


def sample_positions(job: Job) -> list[Shape]:
    """The last and first positions, where edge handling shows, then random ones."""
    shape = job.result_shape
    count = POSITIONS
    if job.command in ("reduce", "cosine"):
        count = min(count, max(1, ELEMENT_BUDGET // job.group_size))
    elif job.command in ("conv", "nearest"):
        count = COSTLY_POSITIONS
    size = math.prod(shape)
    flat = [size - 1, 0, *np.random.default_rng(0).integers(size, size=count)][:count]
    return [tuple(map(int, np.unravel_index(index, shape))) for index in dict.fromkeys(flat)]


def expected_values(job: Job, arrays: Sequence[np.ndarray], positions: list[Shape]) -> list[np.ndarray]:
    """For each result (only the scores of `nearest`), its values at the positions."""
    x = arrays[0]
    match job.command:
        case "reduce" if job.percent is not None and job.op != "median":
            columns = [[np.percentile(_group(job, x, at).astype(np.float64), job.percent) for at in positions]]
        case "reduce":
            columns = [[_reduce(op, _group(job, x, at)) for at in positions] for op in job.ops]
        case "cosine":
            columns = [[cosine(_group(job, x, at), _group(job, arrays[1], at)) for at in positions]]
        case "pool":
            columns = [[_pool(job, x, at) for at in positions]]
        case "conv":
            columns = [[_conv(job, x, arrays[1], at) for at in positions]]
        case "filter" if job.op == "median":
            columns = [[np.median(_window(job, x, at, job.options["border"])) for at in positions]]
        case "filter":
            columns = [[(_window(job, x, at, job.options["border"]) * arrays[1]).sum() for at in positions]]
        case "contrast":
            columns = [_contrast(job, x, positions)]
        case "nearest":
            columns = [_nearest_scores(job.metric, x, arrays[1], positions)]
        case "convert":
            columns = [[x[at] for at in positions]]
        case _:
            columns = [[job.inputs[0] == job.inputs[1]]]
    return [np.array(column, np.float64) for column in columns]


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    norms = _reduce("l2", a) * _reduce("l2", b)
    dot = math.fsum((left * right).sum() for left, right in zip(_blocks(a), _blocks(b), strict=True))
    return dot / norms if norms else 0.0


def _group(job: Job, x: np.ndarray, position: Shape) -> np.ndarray:
    kept = iter(position)
    return x[tuple(slice(None) if axis in job.axes else next(kept) for axis in range(x.ndim))]


def _blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    """The values as float64, in pieces along the first axis, so that a huge group needs little memory."""
    step = max(1, BLOCK * len(values) // values.size)
    for start in range(0, len(values), step):
        yield values[start : start + step].astype(np.float64)


def _reduce(op: str, values: np.ndarray) -> float:
    def total(term: Callable[[np.ndarray], np.ndarray] = np.asarray) -> float:
        return math.fsum(term(block).sum() for block in _blocks(values))

    match op:
        case "sum":
            return total()
        case "mean" | "avg":
            return total() / values.size
        case "prod":
            return math.prod(block.prod() for block in _blocks(values))
        case "l1":
            return total(np.abs)
        case "sum_square":
            return total(np.square)
        case "l2":
            return math.sqrt(total(np.square))
        case "log_sum":
            return math.log(total())
        case "log_sum_exp":
            peak = float(values.max())
            return peak + math.log(total(lambda block: np.exp(block - peak)))
        case "var" | "std":
            mean = total() / values.size
            variance = total(lambda block: np.square(block - mean)) / values.size
            return variance if op == "var" else math.sqrt(variance)
        case "median" if values.dtype == np.uint16:
            # Counting needs no copy of a group that may be larger than memory.
            counts = sum(np.bincount(block.astype(int).ravel(), minlength=2**16) for block in _blocks(values))
            middle_ranks = [(values.size - 1) // 2, values.size // 2]
            return float(np.searchsorted(np.cumsum(counts), middle_ranks, side="right").mean())
        case "median":
            return float(np.median(values.astype(np.float64)))
    return float(getattr(np, op)(values))


def _window(job: Job, x: np.ndarray, position: Sequence[int], border: str) -> np.ndarray:
    """The cells under one window. The border "drop" leaves out those in the padding."""
    indices: list[np.ndarray] = []
    insides: list[np.ndarray] = []
    for axis, kernel, stride, pad in zip(job.axes, job.kernel, job.stride, job.pad, strict=True):
        length = x.shape[axis]
        cells = position[axis] * stride - pad + np.arange(kernel)
        insides.append((cells >= 0) & (cells < length))
        if border == "reflect":
            cells = np.minimum(cells % (2 * length), (-1 - cells) % (2 * length))
        indices.append(cells.clip(0, length - 1))
    plane = x[tuple(slice(None) if axis in job.axes else at for axis, at in enumerate(position))]
    window = plane[np.ix_(*indices)].astype(np.float64)
    inside = math.prod(np.meshgrid(*insides, indexing="ij", sparse=True)).astype(bool)
    if border == "drop":
        return window[inside]
    return window * inside if border == "zero" else window


def _pool(job: Job, x: np.ndarray, position: Shape) -> float:
    return _reduce(job.op, _window(job, x, position, "drop"))


def _conv(job: Job, x: np.ndarray, weights: np.ndarray, position: Shape) -> float:
    axis = job.channel_axis
    filters, depth = weights.shape[:2]
    first_channel = position[axis] // (filters // job.groups) * depth
    total = 0.0
    for offset, taps in enumerate(weights[position[axis]]):
        source = (*position[:axis], first_channel + offset, *position[axis + 1 :])
        total += (_window(job, x, source, "zero") * taps).sum()
    return total


def _contrast(job: Job, x: np.ndarray, positions: list[Shape]) -> np.ndarray:
    keys = [tuple(at for axis, at in enumerate(position) if axis not in job.axes) for position in positions]
    mean_of = {key: _reduce("mean", _group(job, x, key)) for key in set(keys)}
    means = np.array([mean_of[key] for key in keys])
    values = (np.array([x[at] for at in positions], np.float64) - means) * job.options["factor"] + means
    return values if x.dtype.kind == "f" else np.rint(values).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def pair_scores(metric: str, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    query, rows = query.astype(np.float64), rows.astype(np.float64, copy=False)
    if metric == "l2":
        return np.linalg.norm(rows - query, axis=-1)
    products = rows @ query
    return products if metric == "dot" else products / (np.linalg.norm(rows, axis=-1) * np.linalg.norm(query))


def _nearest_scores(metric: str, queries: np.ndarray, corpus: np.ndarray, positions: list[Shape]) -> list[float]:
    def best_first(query: np.ndarray) -> np.ndarray:
        rising = np.sort(np.concatenate([pair_scores(metric, query, block) for block in _blocks(corpus)]))
        return rising if metric == "l2" else rising[::-1]

    scores = {row: best_first(queries[row]) for row in {row for row, _ in positions}}
    return [scores[row][rank] for row, rank in positions]
