"""PNG: an 8-bit picture of a result, grey or RGB."""

import os
from collections.abc import Iterator
from math import isfinite, prod

import numpy as np
from PIL import Image

from tensorcli.arrays import BOOL, UINT8, Array, Shape
from tensorcli.errors import TensorError
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import DraftSink, stored_bytes
from tensorcli.formats.write.files import open_scratch, read_buffers, require_space

# Pillow encodes from memory, and by default warns on opening a picture not much larger than this.
MAX_VALUES = 8192 * 8192
_BATCH_SIZE = 1 << 18
# On noisy data Pillow's default of 6 takes several times as long for a few percent.
_DEFLATE_LEVEL = 3


class PngSink(DraftSink):
    """The values wait in a temporary file, because no pixel can be computed until their range is known."""

    def open(self) -> None:
        self._result = self.deliveries[0].result
        self._shape = _picture_shape(self._result.shape, self.label)
        super().open()
        self._scratch = open_scratch(self.draft.folder)
        self.resources.callback(os.close, self._scratch)
        require_space(self._scratch, stored_bytes(self._result))
        self.route(self._result, contiguous_writer(self._result, self._scratch, 0, self.draft.folder))

    def finish(self) -> None:
        low, high = self._range()
        pixels = np.empty(prod(self._shape), np.uint8)
        for at, values in enumerate(self._batches()):
            pixels[at * _BATCH_SIZE : (at + 1) * _BATCH_SIZE] = _levels(values, low, high)
        with open(self.draft.descriptor, "wb", closefd=False) as file:
            Image.fromarray(pixels.reshape(self._shape)).save(file, "PNG", compress_level=_DEFLATE_LEVEL)

    def _batches(self) -> Iterator[Array]:
        dtype = self._result.dtype
        return (np.frombuffer(data, dtype) for data in read_buffers(self._scratch, _BATCH_SIZE * dtype.itemsize))

    def _range(self) -> tuple[float, float]:
        """The values that become black and white."""
        if self._result.dtype == UINT8:
            return 0, 255
        if self._result.dtype == BOOL:
            return 0, 1
        ends = []
        for values in self._batches():
            finite = values[np.isfinite(values)]
            if finite.size:
                ends += [finite.min().item(), finite.max().item()]
        return min(ends, default=0), max(ends, default=0)


def _picture_shape(shape: Shape, label: str) -> Shape:
    """Drops axes of length 1, first to last, until the shape is (H, W) or (H, W, 3)."""
    lengths = list(shape)
    while len(lengths) != 2 and lengths[2:] != [3]:
        if len(lengths) < 2 or 1 not in lengths:
            raise TensorError(
                f"{label}: a PNG needs shape (H, W) or (H, W, 3) and the result has shape {shape}; "
                "write a .npy file, or reduce or slice it to a picture"
            )
        lengths.remove(1)
    if not 0 < prod(lengths) <= MAX_VALUES:
        raise TensorError(
            f"{label}: a PNG holds 1 to {MAX_VALUES:,} values and the result has shape {shape}; "
            "write a .npy file, or change its size with --slice or pool"
        )
    return tuple(lengths)


def _levels(values: Array, low: float, high: float) -> Array:
    """Brightness from 0 to 255: NaN and -inf are black, inf is white, and a constant is mid-grey."""
    if low == high:
        share = np.where(np.isfinite(values), 0.5, values)
    elif values.dtype.kind == "f":
        # The widest ranges overflow unless they are halved, and the narrowest would vanish if they were.
        scale = 1.0 if isfinite(high - low) else 0.5
        share = (values.astype(np.float64) * scale - low * scale) / (high * scale - low * scale)
    else:
        # Subtracting modulo 2**64 is exact where float64 cannot tell large neighbours apart.
        share = (values.astype(np.uint64) - np.uint64(low % 2**64)) / float(high - low)
    return np.rint(np.nan_to_num(share, nan=0, posinf=1, neginf=0) * 255)
