"""The labels that divide a reduction's groups, as the engine takes them."""

from array import array
from typing import Any

from tensorcli.engine._native import ffi
from tensorcli.engine.call import array_struct
from tensorcli.engine.strided import Strided


def labels_struct(own: range, sizes: array[int], labels: Strided | None = None) -> tuple[Any, object]:
    """A `struct tc_labels` for the labels in `own`, and what must be kept alive with it. All labels have an int64 size.

    Only a call that reads a block needs the `labels`.
    """
    # Not through a memoryview: Python crashes if it collects one that is still exported, as from an error's traceback.
    counts = ffi.from_buffer("int64_t[]", sizes)
    described = array_struct(labels) if labels else ffi.NULL
    fields = {"array": described, "first": own.start, "count": len(own), "sizes": counts + own.start}
    return ffi.new("struct tc_labels *", fields), (counts, described, labels)
