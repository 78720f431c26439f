"""Reductions, windows and similarity over big arrays: fast, in fixed memory, and right by default."""

from typing import TYPE_CHECKING

from tensorcli.errors import TensorError
from tensorcli.version import __version__

__all__ = [
    "TensorError",
    "__version__",
    "calc",
    "compare",
    "contrast",
    "conv",
    "convert",
    "cosine",
    "filter",
    "histogram",
    "info",
    "nearest",
    "pool",
    "reduce",
]

if TYPE_CHECKING:
    from tensorcli.api import (
        calc,
        compare,
        contrast,
        conv,
        convert,
        cosine,
        filter,
        histogram,
        info,
        nearest,
        pool,
        reduce,
    )
else:
    # The functions load NumPy, which most commands do without.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tensorcli import api

        return globals().setdefault(name, getattr(api, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
