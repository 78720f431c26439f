"""One block's work, described once and done by one call of the engine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from tensorcli.arrays import UINT8, Array
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.core import check
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import type_code

_ARRAYS = ffi.typeof("struct tc_array[]")
_CALL = ffi.typeof("struct tc_call *")

# What a tile has gathered from its blocks so far: a `Strided` of opaque bytes, or for `SideBySide` a tuple of those.
Accumulator = Any
# A `char *` of cffi's.
Pointer = Any


class Work(Protocol):
    """What a plan makes of one block."""

    def run(self, threads: int, earlier: Accumulator | None = None) -> Accumulator | None: ...


class Steps:
    """Work that fills its results by several calls, perhaps `after` other work. The function takes the threads."""

    def __init__(self, function: Callable[[int], object], after: Work | None = None) -> None:
        self._function = function
        self._after = after

    def run(self, threads: int, earlier: Accumulator | None = None) -> None:
        if self._after:
            self._after.run(threads, earlier)
        self._function(threads)


class SideBySide:
    """Several calls on one block, each with an accumulator of its own."""

    def __init__(self, *calls: Call) -> None:
        self._calls = calls

    def run(self, threads: int, earlier: Accumulator | None = None) -> Accumulator | None:
        pairs = zip(self._calls, earlier or [None] * len(self._calls), strict=True)
        accumulators = tuple(call.run(threads, own) for call, own in pairs)
        return accumulators if accumulators[0] else None


class Call:
    """`fields` are those of `struct tc_call`. Without `results`, the call ends in an accumulator.

    `faults` has the message and the type of the error for each check in a program, which `keeps_alive` owns.
    """

    def __init__(
        self,
        action: int,
        inputs: Sequence[Strided],
        results: Sequence[Strided] | None,
        *,
        accumulator_bytes: int = 0,
        if_unusable: str = "",
        faults: Sequence[tuple[str, type[Exception]]] = (),
        keeps_alive: object = None,
        **fields: Any,
    ) -> None:
        views = [*inputs, *(results or ())]
        arrays = ffi.new(_ARRAYS, [_array_fields(view) for view in views])
        fields.update(action=action, input_count=len(inputs), result_count=len(views) - len(inputs), arrays=arrays)
        self._struct = ffi.new(_CALL, fields)
        # The struct holds bare pointers, which keep nothing alive.
        self.inputs = tuple(inputs)
        self._pointed_to = views[len(inputs) :], fields, keeps_alive
        self._faults = faults
        self._accumulator_bytes = None if results else accumulator_bytes
        self._if_unusable = if_unusable

    def run(self, threads: int, earlier: Accumulator | None = None) -> Accumulator | None:
        """Adds the block to `earlier`, in place, or to a new accumulator. With results, it fills those instead."""
        accumulator = None
        if self._accumulator_bytes is not None:
            accumulator = earlier or Strided.empty((self._accumulator_bytes,), UINT8)
        pointers = (each.pointer if each else ffi.NULL for each in (earlier, accumulator))
        status = lib.tc_run(self._struct, *pointers, threads)
        if status >= lib.TC_FAULT:
            message, kind = self._faults[status - lib.TC_FAULT]
            raise kind(message)
        check(status, self._if_unusable)
        return accumulator

    def relocatable(self, origins: Sequence[int]) -> Callable[[Sequence[Pointer], int], int]:
        """For a call with results, whose addresses count from 0. Each input's is made to count from its origin.

        The function runs the call on other arrays of the same layouts. It takes a pointer to the origin of each input
        and result, and threads, and gives 0 on success. It is valid for as long as this call lives, which lets go of
        its inputs and can no longer be run itself.
        """
        for place, (view, origin) in enumerate(zip(self.inputs, origins, strict=True)):
            self._struct.arrays[place].data = ffi.cast("char *", view.address - origin)
        self.inputs = ()
        return partial(lib.tc_run_at, self._struct)


def _array_fields(view: Strided) -> tuple[Any, ...]:
    """In the order of `struct tc_array`."""
    return view.pointer, type_code(view.dtype), view.dtype.is_swapped, len(view.shape), view.shape, view.strides


def array_struct(view: Strided) -> Any:
    """A `struct tc_array *`, which does not keep the view alive."""
    return ffi.new(_ARRAYS, [_array_fields(view)])


def pointer_getter(layout: Strided) -> Callable[[Array], Pointer]:
    """A function that points at the first element of any NumPy array with this layout.

    It uses the buffer protocol, which is several times as quick as `array.ctypes.data`. That exports only contiguous
    memory, so any other array is first cut down to a view of that one element.
    """
    if layout.is_dense():
        return ffi.from_buffer
    first_element = (slice(0, 1),) * len(layout.shape)
    return lambda array: ffi.from_buffer(array[first_element])
