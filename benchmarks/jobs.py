"""A job: one computation, described once for our API, our CLI, the peers and the oracle."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from benchmarks.tensors import SLICES, Tensor

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Job:
    command: str
    op: str
    """The op or ops of `reduce` and `pool`; empty for other commands."""
    inputs: tuple[Tensor, ...]
    options: dict[str, Any] = field(default_factory=dict)
    """As the API spells them. `stride` and `pad` are single numbers."""

    def __str__(self) -> str:
        inputs = ", ".join(dict.fromkeys(map(str, self.inputs)))
        options = [name if value is True else f"{name}={_spell(value)}" for name, value in self.options.items()]
        return " ".join(filter(None, [self.command, self.op, inputs, *options]))

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    @property
    def data(self) -> Tensor:
        """The large input."""
        return self.inputs[1 if self.command == "nearest" else 0]

    @property
    def is_in_turn(self) -> bool:
        """Whether each part of the input is reduced to a number, so that our command takes the parts as a batch."""
        return bool(self.x.parts) and self.command == "reduce" and self.axes == tuple(range(1, len(self.x.shape)))

    @property
    def ops(self) -> list[str]:
        return self.op.split(",")

    @property
    def percent(self) -> float | None:
        """Of a reduction that is a median or a percentile."""
        if self.op.startswith("p") and self.op[1].isdigit():
            return float(self.op[1:])
        return 50 if (self.command, self.op) == ("reduce", "median") else None

    @property
    def data_count(self) -> int:
        """How many of the leading inputs are data, not weights."""
        return 1 if self.command in ("conv", "filter") else len(self.inputs)

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.inputs[: self.data_count])

    @property
    def axes(self) -> Shape:
        """The axes that are reduced, averaged or slid over."""
        rank = len(self.x.shape)
        match self.command:
            case "reduce":
                return self.options.get("axes", tuple(range(rank)))
            case "cosine":
                return (self.options["axis"],)
            case "contrast":
                return tuple(range(rank - 3 if self.options.get("per_image") else 0, rank - 1))
            case "conv" if self.options.get("channels_last"):
                return tuple(range(1, rank - 1))
            case _:
                return self.options.get("axes", tuple(range(rank - len(self.kernel), rank)))

    @property
    def group_size(self) -> int:
        return math.prod(self.x.shape[axis] for axis in self.axes)

    @property
    def kernel(self) -> Shape:
        if self.command == "pool":
            return self.options["kernel"]
        return self.inputs[1].shape[2:] if self.command == "conv" else self.inputs[1].shape

    @property
    def stride(self) -> Shape:
        if self.command == "pool" and "stride" not in self.options:
            return self.kernel
        return (self.options.get("stride", 1),) * len(self.kernel)

    @property
    def pad(self) -> Shape:
        if self.command == "filter":
            return tuple(length // 2 for length in self.kernel)
        return (self.options.get("pad", 0),) * len(self.kernel)

    @property
    def groups(self) -> int:
        return self.options.get("groups", 1)

    @property
    def metric(self) -> str:
        return self.options["metric"]

    @property
    def channel_axis(self) -> int:
        return len(self.x.shape) - 1 if self.options.get("channels_last") else 1

    @property
    def result_shape(self) -> Shape:
        shape = list(self.x.shape)
        if self.command in ("reduce", "cosine"):
            return tuple(length for axis, length in enumerate(shape) if axis not in self.axes)
        if self.command == "nearest":
            return (shape[0], self.options["top_k"])
        if self.command == "compare":
            return ()
        if self.command in ("pool", "conv"):
            for axis, kernel, stride, pad in zip(self.axes, self.kernel, self.stride, self.pad, strict=True):
                shape[axis] = (shape[axis] + 2 * pad - kernel) // stride + 1
        if self.command == "conv":
            shape[self.channel_axis] = self.inputs[1].shape[0]
        return tuple(shape)

    @property
    def result_names(self) -> list[str]:
        return ["indices", "scores"] if self.command == "nearest" else self.ops

    @property
    def flops(self) -> int:
        """Operations of the direct method; 0 for jobs that memory bounds."""
        match self.command:
            case "conv":
                return 2 * math.prod(self.result_shape) * math.prod(self.inputs[1].shape[1:])
            case "filter":
                return 2 * math.prod(self.x.shape) * math.prod(self.kernel)
            case "nearest":
                return 2 * self.x.shape[0] * math.prod(self.inputs[1].shape)
        return 0

    def shrunk(self, factor: float) -> Job:
        """The same kind of job on about 1/factor of the data. Odd lengths stay odd."""
        target = 1 if self.command == "nearest" else 0
        shape = list(self.inputs[target].shape)
        free = [0] if self.command == "nearest" else list(range(len(shape)))
        if self.command == "conv":
            free.remove(self.channel_axis)
        shortest = max(16, self.options.get("top_k", 0))
        if self.command in ("pool", "conv", "filter"):
            shortest = max(4, *self.kernel)
        goal = math.prod(shape) / factor
        while math.prod(shape) > goal:
            longest = max(free, key=shape.__getitem__)
            if shape[longest] < 2 * shortest:
                break
            shape[longest] = shape[longest] // 2 | shape[longest] & 1
        resized = (0, 1) if self.command in ("cosine", "compare") else (target,)
        inputs = [replace(each, shape=tuple(shape)) if i in resized else each for i, each in enumerate(self.inputs)]
        return replace(self, inputs=tuple(inputs))

    def api_call(self, arrays: Sequence[np.ndarray], threads: int) -> Callable[[], Any]:
        import tensorcli

        options = dict(self.options)
        leading = [options.pop("factor")] if self.command == "contrast" else [self.op] if self.op else []
        return functools.partial(getattr(tensorcli, self.command), *arrays, *leading, **options, threads=threads)

    def cli_arguments(self, paths: Sequence[object]) -> list[str]:
        arguments = [self.command, *filter(None, [self.op]), *map(str, paths)]
        if self.is_in_turn:
            return [*arguments, "--json"]
        if self.x.parts:
            arguments += ["--concat", "0"]
        for name, value in self.options.items():
            flag = "--" + name.replace("_", "-")
            arguments += [flag] if value is True else [flag, _spell(value)]
        if self.x.layout in SLICES:
            arguments += ["--slice", SLICES[self.x.layout][0]]
        return arguments


def _spell(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def reduce(op: str, x: Tensor, *axes: int) -> Job:
    return Job("reduce", op, (x,), {"axes": axes} if axes else {})


def pool(op: str, x: Tensor, kernel: Shape, **options: Any) -> Job:
    return Job("pool", op, (x,), {"kernel": kernel, **options})


def conv(x: Tensor, weights: Shape, **options: Any) -> Job:
    return Job("conv", "", (x, Tensor(weights, x.real_dtype, seed=1)), options)


def correlate(x: Tensor, kernel: Shape, border: str = "zero") -> Job:
    """A `filter` job. The zero border is the one that every peer has without a padded copy."""
    return Job("filter", "", (x, Tensor(kernel, x.real_dtype, seed=1)), {"border": border})


def contrast(x: Tensor, **options: Any) -> Job:
    return Job("contrast", "", (x,), {"factor": 1.5, **options})


def cosine(x: Tensor, axis: int) -> Job:
    return Job("cosine", "", (x, replace(x, seed=1)), {"axis": axis})


def nearest(queries: int | None, corpus: Tensor, top_k: int, metric: str = "cosine") -> Job:
    """With None for the number of queries, the corpus is searched against itself."""
    first = corpus if queries is None else Tensor((queries, corpus.shape[1]), corpus.dtype, fill=corpus.fill, seed=1)
    return Job("nearest", "", (first, corpus), {"top_k": top_k, "metric": metric})


def compare(x: Tensor) -> Job:
    """Two equal files, so that nobody can stop early."""
    return Job("compare", "", (x, x), {"rtol": 1e-3, "atol": 1e-5})


def convert(x: Tensor, dtype: str) -> Job:
    return Job("convert", "", (x,), {"dtype": dtype})
