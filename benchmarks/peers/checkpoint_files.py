"""Maps a safetensors file, whose own library would copy each tensor."""

import mmap
from collections.abc import Callable

import numpy as np


def mapped(path: str, dtype: str) -> Callable[[str], np.ndarray]:
    """A function from a name to its tensor."""
    # Every peer's script loads this module, and few need JSON.
    import json

    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    first = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:first])
    return lambda name: np.ndarray(header[name]["shape"], dtype, data, first + header[name]["data_offsets"][0])
