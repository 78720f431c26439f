"""The labels that divide a reduction's groups, as the engine takes them."""

from typing import Any

from tensorcli.engine._native import ffi
from tensorcli.engine.call import array_struct
from tensorcli.engine.strided import Strided


def labels_struct(first: int, sizes: memoryview, labels: Strided | None = None) -> tuple[Any, object]:
    """A `struct tc_labels`, and what must be kept alive with it. The sizes are int64.

    Only a call that reads a block needs the `labels`.
    """
    counts = ffi.from_buffer("int64_t[]", sizes)
    described = array_struct(labels) if labels else ffi.NULL
    fields = {"array": described, "first": first, "count": len(counts), "sizes": counts}
    return ffi.new("struct tc_labels *", fields), (counts, described, labels)
