"""API calls that need no planning, since one like them has gone before. Planning costs more than a small job does."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import MAX_RANK, Array
from tensorcli.commands.base import ArrayCommand
from tensorcli.errors import IntegerFormError
from tensorcli.jobs import Job
from tensorcli.run.prepared import PreparedCall, prepared

_MAX_REMEMBERED = 256
# Other subclasses may mean more than their memory holds, as a masked array does.
_PLAIN_ARRAYS = frozenset((np.ndarray, np.memmap))
_PLAIN_VALUES = frozenset((str, int, float, bool, type(None)))


class _Remembered(NamedTuple):
    call: PreparedCall
    package: Callable[[Sequence[Array]], Any]


class RepeatedCalls:
    """The calls of one function whose work was a single call of the engine, by all that went into their plans."""

    def __init__(self) -> None:
        # None for a call that must always be planned.
        self._by_key: dict[Any, _Remembered | None] = {}

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What the function returns. None if the call is new, or if the engine fails, which planning then explains."""
        key, arrays = _key_and_arrays(args, kwargs)
        remembered = self._by_key.get(key)
        if remembered is None:
            return None
        results = remembered.call.run(arrays)
        return results and remembered.package(results)

    def remember(self, args: Sequence[Any], kwargs: Mapping[str, Any], command: ArrayCommand[Any], job: Job) -> None:
        """For a call that has succeeded."""
        key, arrays = _key_and_arrays(args, kwargs)
        if key is None or not arrays or key in self._by_key or command.scheduler is not None or command.has_groups():
            return
        if len(self._by_key) >= _MAX_REMEMBERED:
            self._by_key.clear()
        # The job may have gone on to read integers in another form, and the sources of the first would then fail.
        with suppress(IntegerFormError):
            self._by_key[key] = None
            if call := prepared(job.plan, job.sources, arrays, command.threads):
                self._by_key[key] = _Remembered(call, command.packager())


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
        elif kind is dict:
            inner_key, inner_arrays = _key_and_arrays((), value)
            if inner_key is None:
                return None, arrays
            # 0.0 and -0.0 are equal too, and an expression can tell them apart.
            key += kind, inner_key, *(str(each) for each in value.values() if type(each) not in _PLAIN_ARRAYS)
            arrays += inner_arrays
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
