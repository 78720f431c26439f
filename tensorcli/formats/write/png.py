"""PNG: a picture of a result, grey or RGB."""

import os
from collections.abc import Iterator
from math import prod

from imagecodecs import PNG, png_encode

from tensorcli.arrays import Array, Box, Shape
from tensorcli.engine.elementwise import copy
from tensorcli.engine.memory import new_bytes
from tensorcli.engine.program import applied
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import DraftSink, stored_bytes
from tensorcli.formats.write.files import COPY_BYTES, open_scratch, require_space, write_at
from tensorcli.formats.write.levels import Scaling, choose_scale, levels_formula

# Viewers hold a whole picture in memory, and Pillow by default warns on opening one not much larger than this.
MAX_VALUES = 8192 * 8192
# The most that libpng writes, or reads.
MAX_SIDE = 1_000_000
_HEADER_BYTES = 1024


class PngSink(DraftSink):
    """Values that must be scaled wait in a temporary file, since no pixel is known until their range is."""

    def open(self) -> None:
        self._result = self.deliveries[0].result
        self._shape = _picture_shape(self._result.shape, self.label)
        self._scaling = self.settings.scaling or Scaling()
        super().open()
        self._pixels = Strided.empty(self._result.shape, self._scaling.pixel_type)
        if self._scaling.keeps(self._result.dtype):
            return
        self._scratch = open_scratch(self.draft.folder)
        self.resources.callback(os.close, self._scratch)
        require_space(self._scratch, stored_bytes(self._result))
        self.route(self._result, contiguous_writer(self._result, self._scratch, 0, self.draft.folder))

    def write(self, name: str, box: Box, values: Strided) -> None:
        if self._scaling.keeps(self._result.dtype):
            copy(self._pixels.part(box), values, self.settings.threads)
        else:
            super().write(name, box, values)

    def finish(self) -> None:
        if not self._scaling.keeps(self._result.dtype):
            self._scale_to_pixels()
        write_at(self.draft.descriptor, _encoded(self._pixels.numpy().reshape(self._shape)), 0)

    def _scale_to_pixels(self) -> None:
        dtype = self._result.dtype
        threads = self.settings.threads
        scale = choose_scale(self._scaling, dtype, self._blocks, prod(self._shape), threads)
        self.settings.scales[self.label] = scale
        formula = levels_formula(scale, dtype, self._scaling.pixel_type)
        pixels = self._pixels.flat()
        start = 0
        for values in self._blocks():
            applied(formula, [values]).writing(pixels.part((range(start, start + values.size),))).run(threads)
            start += values.size

    def _blocks(self) -> Iterator[Strided]:
        """Each overwrites the one before, since fresh memory costs page faults."""
        dtype = self._result.dtype
        size = stored_bytes(self._result)
        buffer = new_bytes(min(size, COPY_BYTES))
        for offset in range(0, size, len(buffer)):
            length = os.preadv(self._scratch, [buffer], offset)
            yield Strided.over(buffer[:length], (length // dtype.itemsize,), dtype)


def _encoded(pixels: Array) -> memoryview:
    """Measured data is noisy. Searching it for repeats other than runs takes several times as long, and finds few."""
    # Each row also has a byte for its filter, which the library's own estimate leaves out. Unused pages cost nothing.
    room = 2 * (pixels.nbytes + len(pixels)) + _HEADER_BYTES
    return memoryview(png_encode(pixels, level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.SUB, out=room))


def _picture_shape(shape: Shape, label: str) -> tuple[int, int, int]:
    """Drops axes of length 1, first to last, until the shape is (H, W) or (H, W, 3). Grey has one channel."""
    lengths = list(shape)
    while len(lengths) != 2 and lengths[2:] != [3]:
        if len(lengths) < 2 or 1 not in lengths:
            raise TensorError(
                f"{label}: a PNG needs shape (H, W) or (H, W, 3) and the result has shape {shape}; "
                "write a .npy file, or reduce or slice it to a picture"
            )
        lengths.remove(1)
    if not 0 < prod(lengths) <= MAX_VALUES or max(lengths) > MAX_SIDE:
        raise TensorError(
            f"{label}: a PNG holds 1 to {MAX_VALUES:,} values, at most {MAX_SIDE:,} a side, and the result has shape "
            f"{shape}; write a .npy file, or change its size with --slice or pool"
        )
    height, width, *channels = lengths
    return height, width, prod(channels)
