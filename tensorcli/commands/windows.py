"""The options that `pool`, `conv` and `filter` share, and which axes their windows cover."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from tensorcli import options
from tensorcli.commands.base import Command
from tensorcli.commands.declarations import Option
from tensorcli.errors import TensorError
from tensorcli.formats.source import Source

DILATION = Option("STEPS", "Distance between a window's cells.", is_list=True)
PAD = Option("PAD", "1, or 1,2 (per axis), or 0:1,2:3 (before:after), or valid, same or same-lower.", is_list=True)

# A last axis of one of these lengths, after two of at least this length, looks like grey, RGB or RGBA images.
_CHANNEL_COUNTS = (1, 3, 4)
_SMALLEST_IMAGE = 8


def narrowed_lists[Definition: Command](
    command: Definition, fields: Sequence[str], is_kept: Sequence[bool]
) -> Definition:
    """For a command that has lost some of its axes: a list with a value for each axis loses the same places."""
    changes: dict[str, Any] = {}
    for name in fields:
        values = options.items(getattr(command, name))
        if len(values) == len(is_kept):
            changes[name] = list(compress(values, is_kept))
    return replace(command, **changes)


def window_axes(data: Source, given: Sequence[int] | None, count: int) -> tuple[int, ...]:
    """The axes that a kernel of `count` axes covers: those given, or else the last."""
    if given is not None:
        if len(given) != count:
            raise TensorError(f"{data.label}: the kernel has {count} axes, but --axes names {len(given)}")
        return tuple(given)
    rank = len(data.shape)
    if count > rank:
        raise TensorError(f"{data.label}: the kernel has {count} axes, but the input's shape is {data.shape}")
    if count == 2 and rank >= 3 and data.shape[-1] in _CHANNEL_COUNTS and min(data.shape[-3:-1]) >= _SMALLEST_IMAGE:
        raise TensorError(
            f"{data.label}: shape {data.shape} may be images with their channels last, which a window over the last "
            f"two axes would mix. Give --axes {rank - 3},{rank - 2} for height and width, "
            f"or --axes {rank - 2},{rank - 1} for the last two"
        )
    return tuple(range(rank - count, rank))
