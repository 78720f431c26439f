"""Draws the sweep's jobs that have peers of their own: the cases of the suites of API calls, on random shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.call_race import Race
from benchmarks.dice import Dice
from benchmarks.jobs import Shape
from benchmarks.suites import expressions, filters, groups, percentiles
from benchmarks.tensors import Tensor

FORMULAS = [
    "2 * x + 1",
    "x * y + x / y",
    "sqrt(x * x + y * y)",
    "where(x > y, x, 2 * y)",
    "exp(-x) * y",
    "log(x + 1)",
    "tanh(x)",
    "sin(x) + 2",
    "x ** 1.7",
]
# The command, the type and the race, by title. Each takes a stack of frames.
EXPRESSIONS = {
    "flat-field correction": ("calc", "u2", expressions.flat_field),
    "mean axes=0 with a missing value": ("reduce", "u2", expressions.mean_with_gaps),
    "sum axes=1,2 with weights": ("reduce", "u2", expressions.weighted_sum),
    "mean axes=1,2 where a mask": ("reduce", "f4", expressions.mean_where),
    "mean axes=1,2 with weights and NaNs": ("reduce", "f4", expressions.area_mean),
    "sum of x > 0.75": ("reduce", "f4", expressions.count_over),
    "mean of sqrt(x*x + v*v)": ("reduce", "f4", expressions.mean_speed),
}
GROUPS = {
    "mean grouped by month": ("reduce", "f4", groups.climatology),
    "mean grouped by ring": ("reduce", "u2", groups.radial_means),
}
PERCENTS = [50, 50, 50, 5, 25, 95, 99.9]
SAMPLE_TYPES = {"f4": 5, "f8": 1, "u2": 3, "u1": 1}
PIXEL_TYPES = {"f4": 3, "u2": 2, "u1": 1}
# By rank.
WIDEST_WINDOW = {1: 8191, 2: 401}
# OpenCV's median, the only quick one in two dimensions, takes wider windows only of bytes.
WIDEST_MEDIAN = {"f4": 5, "u2": 5, "u1": 255}
# Caps that keep the slowest peer within seconds.
MOST_WINDOWS = 1 << 24
MOST_MEDIANS = 1 << 22


@dataclass(frozen=True)
class Call:
    command: str
    title: str
    x: Tensor
    prepare: Callable[[int], Race]
    """A function of the threads."""

    def __str__(self) -> str:
        return f"{self.command} {self.title} {self.x}"

    @property
    def nbytes(self) -> int:
        return self.x.nbytes


class CallDice(Dice):
    """Each public method draws a call on about `size` bytes."""

    def expression(self, size: int) -> Call:
        if self.random() < 0.3:
            formula = self.choice(FORMULAS)
            return self._call(size, repr(formula), "calc", "f4", partial(expressions.formula, formula))
        title = self.choice(list(EXPRESSIONS))
        return self._call(size, title, *EXPRESSIONS[title])

    def statistic(self, size: int) -> Call:
        dtype = self.weighted(SAMPLE_TYPES)
        percent = self.choice(PERCENTS)
        op = percentiles.op_name(percent)
        match self.weighted({"columns": 3, "rows": 2, "all": 2, "histogram": 3, "groups": 3}):
            case "columns":
                return self._call(
                    size, f"{op} axes=0", "reduce", dtype, partial(percentiles.of_columns, percent, dtype)
                )
            case "rows":
                race = partial(percentiles.of_rows, percent, dtype)
                return self._call(size, f"{op} axes=1", "reduce", dtype, race, shortest=(4, 4))
            case "all":
                return self._call(size, op, "reduce", dtype, partial(percentiles.of_all, percent, dtype))
            case "histogram":
                bins = self.choice([10, 64, 100, 256, 1000, 4096])
                return self._call(size, f"bins={bins}", "histogram", dtype, partial(percentiles.histogram, bins, dtype))
        title = self.choice(list(GROUPS))
        return self._call(size, title, *GROUPS[title])

    def window(self, size: int) -> Call:
        race = self.choice(
            [filters.gaussian, filters.median, filters.kernel, filters.sliding_max, filters.sliding_mean]
        )
        dtype = self.weighted(PIXEL_TYPES)
        rank = self.choice([1, 2, 2])
        is_median = race is filters.median
        cells = min(size / np.dtype(dtype).itemsize, MOST_MEDIANS if is_median else MOST_WINDOWS)
        widest = WIDEST_MEDIAN[dtype] if is_median and rank == 2 else WIDEST_WINDOW[rank]
        widest = max(3, min(widest, cells ** (1 / rank) / 3))
        # Narrow windows are common in the other jobs, so these lean towards the widest.
        width = max(self.log_uniform(3, widest), self.log_uniform(3, widest)) | 1
        shape = self.lengths(cells, (2 * width,) * rank)
        # A Gaussian reaches four sigma each way.
        name, extent = ("sigma", (width - 1) / 8) if race is filters.gaussian else ("size", width)
        command = "pool" if race in (filters.sliding_max, filters.sliding_mean) else "filter"
        title = f"{race.__name__.replace('_', ' ')} {name}={extent}"
        return Call(
            command, title, Tensor(shape, dtype), lambda threads: race(extent, filters.noise(shape, dtype), threads)
        )

    def _call(
        self,
        size: int,
        title: str,
        command: str,
        dtype: str,
        race: Callable[[Shape, int], Race],
        shortest: Shape = (4, 4, 4),
    ) -> Call:
        shape = self.lengths(size / np.dtype(dtype).itemsize, shortest)
        return Call(command, title, Tensor(shape, dtype), partial(race, shape))
