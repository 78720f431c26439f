"""The headings under which a command's help lists its options."""

_OWN = "Options"

# Every option that commands share, by the name of its field.
_COMMON_OPTIONS = {
    "What to read": ("dataset", "raw", "sel", "slice", "concat", "stack", "as_given"),
    "Expressions and missing cells": ("expr", "let", "where", "missing", "skip_nan"),
    "What to write": ("output", "dtype", "compress", "chunks", "value_range", "log", "labels", "force"),
    "Resources": ("threads", "memory", "scheduler"),
    "Reports": ("explain", "time", "bench", "repeat", "json", "quiet", "help"),
}

TITLES = (_OWN, *_COMMON_OPTIONS)


def title_of(option_name: str | None) -> str:
    return next((title for title, names in _COMMON_OPTIONS.items() if option_name in names), _OWN)
