"""Draws the sweep's jobs. Job K depends only on the seed, K and the largest size."""

import math
import random
from dataclasses import replace

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import Job, Shape
from benchmarks.tensors import HDF5_LAYOUTS, SLICES, Tensor

SMALLEST_BYTES = 1 << 10
# Caps that keep the slowest peer within seconds and within memory.
MOST_FLOPS = 2e10
MOST_WINDOW_CELLS = 1 << 29
MOST_UNFOLDED_BYTES = 1 << 31
MOST_RESULT_ELEMENTS = 1 << 27
MOST_SCORES = 1 << 26
MOST_COMPRESSED_BYTES = 1 << 26

COMMANDS = {"reduce": 46, "pool": 14, "conv": 8, "filter": 7, "contrast": 6, "cosine": 8, "nearest": 5}
COMMANDS |= {"compare": 3, "convert": 3}
REDUCTIONS = ["sum", "mean", "max", "min", "prod", "sum_square", "l1", "l2", "log_sum", "log_sum_exp", "all", "any"]
REDUCTIONS += ["var", "std", "argmax", "argmin", "mean,std", "min,max"]
# `all` and `any` get data that allows no early exit.
FILLS = {"prod": "near-one", "log_sum": "positive", "all": "positive", "any": "zeros"}
FLOATS = {"float32": 10, "float64": 4, "float16": 3}
IMAGE_TYPES = FLOATS | {"uint8": 4, "uint16": 3, "int16": 2}
NUMBERS = IMAGE_TYPES | {"int8": 1, "int32": 2, "int64": 2, "uint32": 1, "uint64": 1}
MEMORY_LAYOUTS = {"c": 10, "fortran": 3, "big-endian": 2, "cropped": 2, "strided": 1}
FILE_LAYOUTS = MEMORY_LAYOUTS | {"chunked": 4, "gzip": 1, "bitshuffle": 1}


def draw(seed: int, index: int, max_size: int) -> tuple[Job, bool]:
    """A job, and whether it goes through the CLI."""
    dice = Dice(f"{seed}/{index}")
    command = dice.weighted(COMMANDS)
    through_cli = command in ("compare", "convert") or dice.random() < 0.35
    size = dice.log_uniform(min(SMALLEST_BYTES, max_size), max_size)
    layout = dice.weighted(FILE_LAYOUTS if through_cli else MEMORY_LAYOUTS)
    if layout in HDF5_LAYOUTS and size > MOST_COMPRESSED_BYTES:
        layout = "chunked"
    job = getattr(dice, command)(size, layout)
    return job.shrunk(_excess(job)), through_cli


def _excess(job: Job) -> float:
    ratios = [1.0, job.flops / MOST_FLOPS, math.prod(job.result_shape) / MOST_RESULT_ELEMENTS]
    if job.command in ("pool", "conv", "filter"):
        cells = math.prod(job.x.shape) * math.prod(job.kernel) / math.prod(job.stride)
        ratios.append(cells / MOST_WINDOW_CELLS)
        if job.command == "conv":
            ratios.append(cells * np.dtype(job.x.real_dtype).itemsize / MOST_UNFOLDED_BYTES)
    if job.command == "nearest":
        ratios.append(job.x.shape[0] * job.inputs[1].shape[0] / MOST_SCORES)
    return max(ratios)


class Dice(random.Random):
    """One method for each command, which draws a job of about `size` bytes."""

    def weighted(self, weights: dict[str, int]) -> str:
        return self.choices(list(weights), list(weights.values()))[0]

    def log_uniform(self, low: float, high: float) -> int:
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def lengths(self, elements: float, shortest: Shape) -> Shape:
        """Random lengths, none under its `shortest`, with about this product."""
        room = max(1.0, elements / math.prod(shortest))
        shares = [self.uniform(0.3, 1) for _ in shortest]
        return tuple(round(low * room ** (share / sum(shares))) for low, share in zip(shortest, shares, strict=True))

    def tensor(self, size: int, layout: str, dtype: str) -> Tensor:
        """Any rank; one time in four with a short inner axis."""
        rank, elements = self.choice([1, 2, 2, 2, 3, 3, 3, 4, 4, 5]), size / np.dtype(dtype).itemsize
        inner = (self.randint(2, 8),) if rank > 1 and self.random() < 0.25 else ()
        return Tensor(self.lengths(elements / math.prod(inner), (2,) * (rank - len(inner))) + inner, dtype, layout)

    def reduce(self, size: int, layout: str) -> Job:
        op = self.choice(REDUCTIONS)
        takes_bool = op in ("sum", "mean", "max", "min", "all", "any", "argmax")
        x = self.tensor(size, layout, self.weighted(NUMBERS | {"bool": 3} if takes_bool else NUMBERS))
        rank = len(x.shape)
        # The peers' argmax takes one axis or all.
        count = self.choice([1, 1, rank]) if op.startswith("arg") else self.choice([1, self.randint(1, rank)])
        axes = sorted(self.sample(range(rank), count))
        return jobs.reduce(op, replace(x, fill=FILLS.get(op, "noise"), chunk_axis=axes[0]), *axes)

    def pool(self, size: int, layout: str) -> Job:
        op, dtype = self.choice(["max", "max", "min", "avg", "avg", "sum", "l2"]), self.weighted(IMAGE_TYPES)
        rank, width = self.choice([1, 2, 2, 2, 3]), self.choice([2, 2, 3, 3, 4, 5, 7])
        options: dict[str, object] = {"stride": self.choice([1, 2, width]), "pad": self.choice([0, 0, width // 2])}
        elements = size / np.dtype(dtype).itemsize
        if self.random() < 0.25:
            channels = self.choice([3, 4, 16, 64])
            shape = (*self.lengths(elements / channels, (1, *(width + 1,) * rank)), channels)
            options["axes"] = tuple(range(1, rank + 1))
        else:
            shape = self.lengths(elements, (1,) * self.randint(0, 2) + (width + 1,) * rank)
            if rank == 1:
                # On the command line, a lone kernel length does not say which axes it covers.
                options["axes"] = (len(shape) - 1,)
        return jobs.pool(op, Tensor(shape, dtype, layout), (width,) * rank, **options)

    def conv(self, size: int, layout: str) -> Job:
        dtype = self.weighted({"float32": 8, "float64": 1, "float16": 1, "uint8": 1})
        rank, width = self.choice([1, 2, 2, 2, 3]), self.choice([1, 3, 3, 3, 5, 7])
        channels = self.choice([1, 3, 8, 16, 32, 64, 128])
        groups = self.choice([1, 1, channels, math.gcd(channels, 4)])
        filters = channels if groups > 1 else self.choice([1, 8, 16, 32, 64])
        space = self.lengths(size / np.dtype(dtype).itemsize / channels, (1, *(max(width, 4),) * rank))
        options = {"stride": self.choice([1, 1, 2]), "pad": self.choice([0, width // 2]), "groups": groups}
        shape = (space[0], channels, *space[1:])
        if self.random() < 0.25:
            shape, options["channels_last"] = (*space, channels), True
        return jobs.conv(Tensor(shape, dtype, layout), (filters, channels // groups, *(width,) * rank), **options)

    def filter(self, size: int, layout: str) -> Job:
        dtype, rank = self.weighted(IMAGE_TYPES), self.choice([1, 2, 2, 2, 3])
        width = self.choice([3, 5] if rank == 3 else [3, 5, 7, 9, 11, 15])
        shape = self.lengths(size / np.dtype(dtype).itemsize, (1,) * self.randint(0, 1) + (width,) * rank)
        return jobs.correlate(
            Tensor(shape, dtype, layout), (width,) * rank, self.choice(["reflect", "nearest", "zero"])
        )

    def contrast(self, size: int, layout: str) -> Job:
        dtype = self.weighted(IMAGE_TYPES)
        shape = self.lengths(size / np.dtype(dtype).itemsize / 3, (1,) * self.randint(0, 1) + (8, 8))
        return jobs.contrast(Tensor((*shape, 3), dtype, layout), **self.choice([{}, {"per_image": True}]))

    def cosine(self, size: int, layout: str) -> Job:
        x = self.tensor(size // 2, layout, self.weighted(FLOATS | {"int8": 2}))
        axis = self.randrange(len(x.shape))
        return jobs.cosine(replace(x, chunk_axis=axis), axis)

    def nearest(self, size: int, layout: str) -> Job:
        dtype, width = self.weighted(FLOATS), self.choice([16, 50, 128, 300, 384, 768])
        rows = max(2, size // np.dtype(dtype).itemsize // width)
        # `--slice` would cut the queries too.
        corpus = Tensor((rows, width), dtype, "c" if layout in SLICES else layout)
        queries, top_k = self.log_uniform(1, min(rows, 512)), min(rows, self.choice([1, 5, 10, 100]))
        return jobs.nearest(queries, corpus, top_k, self.choice(["cosine", "dot", "l2"]))

    def compare(self, size: int, layout: str) -> Job:
        return jobs.compare(self.tensor(size // 2, layout, self.weighted(NUMBERS)))

    def convert(self, size: int, layout: str) -> Job:
        return jobs.convert(self.tensor(size, layout, self.weighted(NUMBERS)), self.choice(["float32", "float64"]))
