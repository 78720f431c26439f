"""API calls that need no planning, since one like them has gone before. Planning costs more than a small job does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import MAX_RANK, Array
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Data, Operand, declared
from tensorcli.run.plan import Plan
from tensorcli.run.prepared import PreparedCall

_MAX_REMEMBERED = 256
# Other subclasses may mean more than their memory holds, as a masked array does.
_PLAIN_ARRAYS = frozenset((np.ndarray, np.memmap))
_PLAIN_VALUES = frozenset((str, int, float, bool, type(None)))


class _Remembered(NamedTuple):
    call: PreparedCall
    # For each of the plan's sources: its place among the call's arrays, or the number that was given, as an array.
    inputs: tuple[int | Array, ...]
    package: Callable[[Sequence[Array]], Any]


class RepeatedCalls:
    """The calls of one function whose work was a single call of the engine, by all that went into their plans."""

    def __init__(self) -> None:
        self._by_key: dict[Any, _Remembered] = {}

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What the function returns. None if the call is new, or if the engine fails, which planning then explains."""
        key, arrays = _key_and_arrays(args, kwargs)
        remembered = self._by_key.get(key)
        if remembered is None:
            return None
        call, inputs, package = remembered
        results = call.run([arrays[each] if isinstance(each, int) else each for each in inputs])
        return results and package(results)

    def remember(self, args: Sequence[Any], kwargs: Mapping[str, Any], command: ArrayCommand[Any], plan: Plan) -> None:
        """For a call that has succeeded. It does nothing unless one call of the engine on its arrays did the work."""
        key, arrays = _key_and_arrays(args, kwargs)
        is_read_as_given = command.reads_data_as_given() and command.scheduler is None
        if key is None or not plan.is_one_call or not is_read_as_given:
            return
        positional = [field.name for field in fields(command) if not field.kw_only]
        given = {**dict(zip(positional, args, strict=False)), **kwargs}
        inputs = _places_of_inputs(command, [name for name in given if type(given[name]) in _PLAIN_ARRAYS])
        if inputs is None:
            return
        if len(self._by_key) >= _MAX_REMEMBERED:
            self._by_key.clear()
        call = PreparedCall(plan, [arrays[each] if isinstance(each, int) else each for each in inputs], command.threads)
        self._by_key[key] = _Remembered(call, inputs, command.packager())


def _places_of_inputs(command: ArrayCommand[Any], array_names: list[str]) -> tuple[int | Array, ...] | None:
    """`_Remembered.inputs`; None unless each input is an array or a number, and each array is an input."""
    inputs: list[int | Array] = []
    for field, _ in (*declared(command, Data), *declared(command, Operand)):
        value = getattr(command, field.name)
        if field.name in array_names:
            inputs.append(array_names.index(field.name))
        elif isinstance(value, int | float):
            inputs.append(np.array(value))
        elif value is not None:
            return None
    # A key holds an array's layout and not its values, so it would miss a change in an option that is an array.
    return tuple(inputs) if sum(isinstance(each, int) for each in inputs) == len(array_names) else None


def _key_and_arrays(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, list[Array]]:
    """A key that is equal only for calls with the same plan, or None if there is none; and the arrays, in order.

    Each value comes with its type, because 1, 1.0 and True are equal and an option may accept only some of them.
    """
    key: list[Any] = [*kwargs]
    arrays = []
    for value in (*args, *kwargs.values()):
        kind = type(value)
        if kind in _PLAIN_VALUES:
            key += kind, value
        elif kind in _PLAIN_ARRAYS:
            key += kind, value.shape, value.strides, value.dtype
            arrays.append(value)
        elif (part := _key_of_option(value)) is not None:
            key += kind, part
        else:
            return None, arrays
    return tuple(key), arrays


def _key_of_option(value: Any) -> Any:
    """None for an object that may change and keep its hash, as PyTorch's tensors do, and for lists of data."""
    kind = type(value)
    if kind in _PLAIN_VALUES or isinstance(value, range | type | np.dtype | np.number | np.bool_):
        return kind, value
    if kind not in (tuple, list) or len(value) > MAX_RANK:
        return None
    parts = tuple(map(_key_of_option, value))
    return None if None in parts else (kind, parts)
