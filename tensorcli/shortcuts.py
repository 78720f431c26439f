"""API calls that need no planning, since one like them has gone before. Planning costs more than a small job."""

from collections.abc import Sequence
from operator import call
from typing import Any

import numpy as np

from tensorcli.arrays import Array, dense_strides
from tensorcli.engine.call import pointer_getter
from tensorcli.engine.strided import Strided
from tensorcli.run.cpus import thread_count
from tensorcli.run.plan import Plan
from tensorcli.run.results import result_maker

# Counting the CPUs takes longer than sharing so little work among them could save.
_SMALL_BYTES, _SMALL_FLOPS = 2**17, 2**18
_MAX_REMEMBERED = 512
# Other subclasses may mean more than their memory holds.
_PLAIN_ARRAYS = (np.ndarray, np.memmap)


class Shortcut:
    """The one engine call of a plan, for any arrays that are laid out as `inputs` are."""

    __slots__ = ("_call", "_engine", "_makers", "_pointer_getters", "_threads")

    def __init__(self, plan: Plan, inputs: Sequence[Array], threads: int | None) -> None:
        tile = plan.tiles.cell(0)
        layouts = [Strided(None, 0, view.dtype, view.shape, view.strides) for view in map(Strided.of, inputs)]
        out = [
            Strided(None, 0, each.dtype, each.shape, dense_strides(each.shape, each.dtype.itemsize, each.order))
            for each in plan.results
        ]
        self._call = plan.call(tile, 0, list(map(Strided.part, layouts, plan.reads(tile, 0))), out)
        self._engine = self._call.relocatable()
        self._pointer_getters = list(map(pointer_getter, [*layouts, *out]))
        self._makers = list(map(result_maker, plan.results))
        is_small = plan.working_bytes <= _SMALL_BYTES and plan.flops <= _SMALL_FLOPS
        self._threads = int(is_small) if threads is None else thread_count(threads)

    def run(self, inputs: Sequence[Array]) -> list[Array] | None:
        """None if the engine fails, which the full route then explains."""
        out = list(map(call, self._makers))
        pointers = list(map(call, self._pointer_getters, (*inputs, *out)))
        return None if self._engine(pointers, self._threads or thread_count(None)) else out


# By everything that went into the plan, the inputs' classes included.
remembered: dict[Any, Shortcut] = {}


def without_lists(key: Any) -> Any:
    return tuple(map(without_lists, key)) if isinstance(key, list | tuple) else key


def _is_constant(value: Any) -> bool:
    """Some objects, such as PyTorch's tensors, keep their hash when their value changes."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | int | float | range | type | np.dtype | np.generic)


def remember(key: Any, plan: Plan, inputs: Sequence[Any], threads: int | None) -> None:
    """Does nothing for a job that one call on plain arrays cannot do."""
    is_one_call = plan.tiles.count * plan.blocks_per_tile == 1 and not plan.first_pass
    if is_one_call and all(type(each) in _PLAIN_ARRAYS for each in inputs) and _is_constant(key):
        if len(remembered) >= _MAX_REMEMBERED:
            remembered.clear()
        remembered[key] = Shortcut(plan, inputs, threads)
