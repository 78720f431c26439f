"""Cuts a job into blocks, each of which is a smaller job of the same kind."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from benchmarks.jobs import Job, Shape

Index = tuple[slice, ...]

# From well inside the second-level cache to large enough for Python's share of the time to vanish.
BLOCK_BYTES = {"256K blocks": 1 << 18, "1M blocks": 1 << 20, "4M blocks": 1 << 22}
# Under this, waking a thread takes longer than the work.
SMALLEST_SPLIT_BYTES = 1 << 16
WINDOW_COMMANDS = ("pool", "conv", "filter")


class Block(NamedTuple):
    source: Index
    """The part of the input that the block reads."""
    shape: Shape
    """The shape of that part."""
    target: Index
    """The part of the job's result that it gives or adds to."""
    crop: Index | None
    """The part of its own result that counts, where it read a margin for its windows."""


def cuts(job: Job, threads: int) -> dict[str, Shape]:
    """The block shapes that are worth a trial, by name."""
    if must_read_whole(job, threads):
        job = replace(job, inputs=tuple(replace(tensor, layout="c", parts="") for tensor in job.inputs))
    return _cuts(job, threads)


def must_read_whole(job: Job, threads: int) -> bool:
    """Whether the input's chunks allow no cut, so that it is cut once it is in memory."""
    return job.x.is_chunked and not _cuts(job, threads)


def _cuts(job: Job, threads: int) -> dict[str, Shape]:
    if job.nbytes < SMALLEST_SPLIT_BYTES:
        return {}
    independent = _independent_axes(job)
    axes = tuple(range(len(job.x.shape))) if _folds(job) else independent
    share_bytes = math.ceil(job.x.nbytes / threads)
    shapes = {"slabs": _block_shape(job, axes, share_bytes)}
    for name, size in BLOCK_BYTES.items():
        if size < share_bytes:
            shapes[name] = _block_shape(job, axes, size)
    shapes["columns"] = _block_shape(job, independent, share_bytes)

    distinct: dict[str, Shape] = {}
    for name, shape in shapes.items():
        if shape != job.x.shape and shape not in distinct.values():
            distinct[name] = shape
    return distinct


def cuts_groups(job: Job, block_shape: Shape) -> bool:
    """Whether several blocks contribute to one value of the result."""
    return any(block_shape[axis] < job.x.shape[axis] for axis in _vanishing_axes(job))


def blocks(job: Job, block_shape: Shape) -> Iterator[Block]:
    """In the order of the input's memory."""
    vanishing = _vanishing_axes(job)
    kept = [axis for axis in range(len(block_shape)) if axis not in vanishing]
    for spans in itertools.product(*(_spans(job, axis, step) for axis, step in enumerate(block_shape))):
        source, shape, targets, crops = zip(*spans, strict=True)
        crop = tuple(each or slice(None) for each in crops) if any(crops) else None
        yield Block(source, shape, tuple([targets[axis] for axis in kept]), crop)


def part(job: Job, shape: Shape) -> Job:
    """The job on one block."""
    count = cut_input_count(job)
    resized = [replace(tensor, shape=shape) for tensor in job.inputs[:count]]
    return replace(job, inputs=(*resized, *job.inputs[count:]))


def cut_input_count(job: Job) -> int:
    """How many of the leading inputs are cut. Every block sees the others whole."""
    return 2 if job.command in ("cosine", "compare") else 1


def _folds(job: Job) -> bool:
    """Whether the results of parts of a group can be combined."""
    if job.command == "reduce":
        return not job.op.startswith("arg") and job.percent is None
    return job.command == "compare"


def _vanishing_axes(job: Job) -> Shape:
    if job.command == "compare":
        return tuple(range(len(job.x.shape)))
    return job.axes if job.command in ("reduce", "cosine") else ()


def _independent_axes(job: Job) -> Shape:
    """The axes along which blocks give separate parts of the result."""
    axes = range(len(job.x.shape))
    match job.command:
        case "contrast":
            return tuple(axes[: job.axes[0]])
        case "stretch":
            return tuple(axes[:-1])
        case "nearest":
            return (0,)
        case "conv":
            return (0, job.axes[0])
        case "pool" | "filter":
            return tuple(axes[: job.axes[0] + 1])
    return tuple(axis for axis in axes if axis not in _vanishing_axes(job))


def _block_shape(job: Job, axes: Shape, size: int) -> Shape:
    """Shorten the given axes, outermost first, until a block has about `size` bytes."""
    shape = list(job.x.shape)
    itemsize = job.x.nbytes // math.prod(shape)
    # A chunk that two blocks share would be decoded twice.
    grain = job.x.chunks() if job.x.is_chunked else (1,) * len(shape)
    for axis in axes:
        wanted = math.ceil(size * shape[axis] / (math.prod(shape) * itemsize))
        if job.command in WINDOW_COMMANDS and axis in job.axes:
            # Thinner blocks would be mostly margin.
            wanted = max(wanted, 4 * job.kernel[job.axes.index(axis)])
        shape[axis] = min(shape[axis], math.ceil(wanted / grain[axis]) * grain[axis])
        if math.prod(shape) * itemsize < 2 * size:
            break
    return tuple(shape)


def _spans(job: Job, axis: int, step: int) -> Iterator[tuple[slice, int, slice, slice | None]]:
    """The fields of each Block, along one axis."""
    length = job.x.shape[axis]
    if step >= length:
        yield slice(0, length), length, slice(None), None
    elif job.command in WINDOW_COMMANDS and axis in job.axes:
        yield from _window_spans(job, axis, step)
    else:
        for start in range(0, length, step):
            span = slice(start, min(start + step, length))
            yield span, span.stop - start, span, None


def _window_spans(job: Job, axis: int, step: int) -> Iterator[tuple[slice, int, slice, slice | None]]:
    """A block is padded like the whole, so it starts early enough for the windows that see false padding to drop."""
    position = job.axes.index(axis)
    kernel, stride, pad = job.kernel[position], job.stride[position], job.pad[position]
    windows = job.result_shape[axis]
    per_block = math.ceil(step / stride)
    for first in range(0, windows, per_block):
        count = min(per_block, windows - first)
        dropped = min(first, math.ceil(pad / stride))
        start = (first - dropped) * stride
        stop = min(job.x.shape[axis], (first + count - 1) * stride - pad + kernel)
        crop = slice(dropped, dropped + count) if pad else None
        yield slice(start, stop), stop - start, slice(first, first + count), crop
