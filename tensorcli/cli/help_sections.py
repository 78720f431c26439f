"""The headings under which a command's help lists its options."""

OWN = "Options"
REPORTS = "Reports"

# Every option that commands share, by the name of its field.
_COMMON_OPTIONS = {
    "What to read": ("dataset", "raw", "sel", "slice", "concat", "stack", "as_given"),
    "Expressions and missing cells": ("expr", "let", "where", "missing", "skip_nan"),
    "What to write": ("output", "dtype", "compress", "chunks", "value_range", "log", "labels", "force"),
    "Resources": ("threads", "memory", "scheduler"),
    REPORTS: ("explain", "time", "bench", "repeat", "json", "quiet"),
}

TITLES = (OWN, *_COMMON_OPTIONS)
OF_COMMON_OPTION = {name: title for title, names in _COMMON_OPTIONS.items() for name in names}
