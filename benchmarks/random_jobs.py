"""Draws the sweep's jobs that the peers' recipes can do: on arrays in memory, on files, and on many small arrays."""

import math
from dataclasses import replace

import numpy as np

from benchmarks import jobs
from benchmarks.dice import Dice
from benchmarks.jobs import Job
from benchmarks.tensors import CHUNKED_FORMATS, SLICES, Tensor

# Caps that keep the slowest peer within seconds and within memory.
MOST_FLOPS = 2e10
MOST_WINDOW_CELLS = 1 << 29
MOST_UNFOLDED_BYTES = 1 << 31
MOST_RESULT_ELEMENTS = 1 << 27
MOST_SCORES = 1 << 26
# Caps that keep the writing of the inputs within seconds.
MOST_COMPRESSED_BYTES = 1 << 26
MOST_PAGES = 4096
MOST_PARTS = 4000
MOST_NETCDF_PARTS = 1000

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
FORMAT_LAYOUTS = {"chunked": 4, "gzip": 3, "bitshuffle": 2, "netcdf": 3, "netcdf-packed": 4, "netcdf-gzip": 4}
FORMAT_LAYOUTS |= {"zarr-zstd": 4, "zarr-blosc": 3, "tiff": 2, "tiff-zlib": 2, "tiff-zstd": 1, "tiff-lzw": 1}
FORMAT_LAYOUTS |= {"safetensors": 4}
CHUNKINGS = ["slabs", "frames", "series", "tiny", "giant"]
# By what a part is.
PART_LAYOUTS = {
    "files": {"c": 3, "chunked": 1, "netcdf": 2, "tiff": 1, "tiff-zlib": 1},
    "data sets": {"chunked": 2, "gzip": 1, "safetensors": 2},
}
PART_REDUCTIONS = ["mean", "mean", "sum", "max", "min", "std", "l2", "mean,std"]
FEWEST_PARTS = 200


def _can_hold(x: Tensor) -> bool:
    """Whether the tensor's layout suits its type and shape."""
    if x.codec and x.nbytes > MOST_COMPRESSED_BYTES:
        return False
    if x.layout == "netcdf-packed":
        return x.dtype == "float32"
    if x.format == "netcdf":
        return x.dtype not in ("bool", "float16") and (not x.parts or x.shape[0] <= MOST_NETCDF_PARTS)
    if x.format == "tiff":
        return x.dtype != "bool" and len(x.shape) > 1 and math.prod(x.shape[:-2]) <= MOST_PAGES
    return True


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


class JobDice(Dice):
    """Each method draws a job of about `size` bytes. There is one for each place of the data, and for each command."""

    def in_memory(self, size: int) -> Job:
        commands = {name: weight for name, weight in COMMANDS.items() if name not in ("compare", "convert")}
        return self.job(commands, size, self.weighted(MEMORY_LAYOUTS))

    def on_npy(self, size: int) -> Job:
        return self.job(COMMANDS, size, self.weighted(MEMORY_LAYOUTS))

    def on_other_format(self, size: int) -> Job:
        job = self.job(COMMANDS | {"percentile": 15}, size, "c")
        stored = self.stored(job.data, FORMAT_LAYOUTS)
        chunking = self.choice(CHUNKINGS) if stored.format in CHUNKED_FORMATS else "slabs"
        inputs = list(job.inputs)
        # The queries of `nearest` stay in a .npy file, as weights do.
        for position in range(1 if job.command == "nearest" else 0, job.data_count):
            inputs[position] = replace(inputs[position], layout=stored.layout, chunking=chunking)
        return replace(job, inputs=tuple(inputs))

    def on_many_arrays(self, size: int) -> Job:
        """Frames that are joined and reduced along the join, or reduced each in turn."""
        dtype = self.weighted(IMAGE_TYPES)
        count = self.log_uniform(FEWEST_PARTS, MOST_PARTS)
        frame = self.lengths(size / np.dtype(dtype).itemsize / count, (8, 8))
        parts = self.weighted({"files": 2, "data sets": 1})
        x = self.stored(Tensor((count, *frame), dtype, parts=parts), PART_LAYOUTS[parts])
        return jobs.reduce(self.choice(PART_REDUCTIONS), x, *self.choice([(0,), (0,), (0, 1, 2), (1, 2), (1, 2)]))

    def job(self, commands: dict[str, int], size: int, layout: str) -> Job:
        job = getattr(self, self.weighted(commands))(size, layout)
        return job.shrunk(_excess(job))

    def stored(self, x: Tensor, layouts: dict[str, int]) -> Tensor:
        suitable = {layout: weight for layout, weight in layouts.items() if _can_hold(replace(x, layout=layout))}
        return replace(x, layout=self.weighted(suitable))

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

    def percentile(self, size: int, layout: str) -> Job:
        """Along one axis of several, since the peers share out whole groups."""
        dtype = self.weighted(IMAGE_TYPES)
        shape = self.lengths(size / np.dtype(dtype).itemsize, (4,) * self.randint(2, 3))
        axis = self.choice([0, 0, len(shape) - 1])
        return jobs.reduce(self.choice(["median", "median", "p5", "p95"]), Tensor(shape, dtype, layout), axis)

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
