"""One block's work, described once and done by one call of the engine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorcli.arrays import UINT8
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.core import check, type_code
from tensorcli.engine.strided import Strided

_ARRAYS, _CALL = ffi.typeof("struct tc_array[]"), ffi.typeof("struct tc_call *")
# NumPy's ABI puts an array's data pointer right after the object's header, where `PyArray_DATA` reads it.
_DATA_FIELD = object.__basicsize__

# What a tile has gathered from its blocks so far, as opaque bytes.
State = Strided


class Call:
    """`fields` are those of `struct tc_call`. Without `results`, the call ends in a state of `state_bytes`."""

    def __init__(
        self,
        action: int,
        inputs: Sequence[Strided],
        results: Sequence[Strided] | None,
        *,
        state_bytes: int = 0,
        if_unusable: str = "",
        **fields: Any,
    ) -> None:
        views = [*inputs, *(results or ())]
        arrays = ffi.new(
            _ARRAYS,
            [(v.pointer, type_code(v.dtype), v.dtype.is_swapped, len(v.shape), v.shape, v.strides) for v in views],
        )
        fields.update(action=action, input_count=len(inputs), result_count=len(views) - len(inputs), arrays=arrays)
        self._struct = ffi.new(_CALL, fields)
        self._pointed_to = views, fields
        self._state_bytes = None if results else state_bytes
        self._if_unusable = if_unusable

    def run(self, threads: int, earlier: State | None = None) -> State | None:
        """Goes on from `earlier`, which it may change in place."""
        state = None if self._state_bytes is None else earlier or Strided.empty((self._state_bytes,), UINT8)
        pointers = (each.pointer if each else ffi.NULL for each in (earlier, state))
        check(lib.tc_run(self._struct, *pointers, threads), self._if_unusable)
        return state

    def on_numpy_arrays(self) -> Callable[[Sequence[int], int], int]:
        """For a call made from views whose addresses count from 0, as they would in arrays of the same layouts.

        The function takes the `id` of such an array for each input and result, and threads; it gives 0 on success. It
        is valid for as long as this call lives.
        """
        return partial(lib.tc_run_on_objects, self._struct, _DATA_FIELD)
