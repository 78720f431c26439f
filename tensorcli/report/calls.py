"""A Python call as an output records it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tensorcli.urls import without_secrets

_MAX_ITEMS = 20


def recorded_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """An array stands there by its class alone."""
    words = [*map(_spelled, args), *(f"{keyword}={_spelled(value)}" for keyword, value in kwargs.items())]
    return f"tensorcli.{name}({', '.join(words)})"


def _spelled(value: Any, depth: int = 0) -> str:
    if isinstance(value, str | os.PathLike):
        return repr(without_secrets(str(os.fspath(value))))
    if value is None or isinstance(value, int | float | slice | range):
        return repr(value)
    if depth > 1 or not isinstance(value, list | tuple | dict) or len(value) > _MAX_ITEMS:
        return f"<{type(value).__name__}>"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_spelled(item, depth + 1)}' for key, item in value.items())}}}"
    items = ", ".join(_spelled(item, depth + 1) for item in value)
    return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
