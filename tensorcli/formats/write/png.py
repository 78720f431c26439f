"""PNG: a picture of a result, grey or RGB."""

import os
from collections.abc import Iterator
from math import prod

from tensorcli.arrays import Box, Shape, box_shape
from tensorcli.engine.elementwise import stored
from tensorcli.engine.program import applied
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.write.contiguous import contiguous_writer
from tensorcli.formats.write.file_sink import DraftSink, stored_bytes
from tensorcli.formats.write.files import open_scratch, read_buffers, require_space, write_at
from tensorcli.formats.write.levels import Scaling, choose_scale, levels_formula
from tensorcli.formats.write.ordering import first_cell
from tensorcli.formats.write.png_encoding import encode

# Viewers hold a whole picture in memory, and Pillow by default warns on opening one not much larger than this.
MAX_VALUES = 8192 * 8192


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
        dtype = self._result.dtype
        threads = self.settings.threads
        scaling = self.settings.scaling or Scaling()
        scale = choose_scale(scaling, dtype, self._blocks, prod(self._shape), threads)
        formula = None
        if scale is not None:
            self.settings.scales[self.label] = scale
            formula = levels_formula(scale, dtype, scaling.pixel_type)

        def pixels(band: Box) -> Strided:
            values = self._read(band)
            return stored(applied(formula, [values]), scaling.pixel_type) if formula else values

        size = 0
        for data in encode(pixels, self._shape, scaling.pixel_type, threads):
            write_at(self.draft.descriptor, data, size)
            size += len(data)

    def _blocks(self) -> Iterator[Strided]:
        dtype = self._result.dtype
        return (Strided.over(data, (len(data) // dtype.itemsize,), dtype) for data in read_buffers(self._scratch))

    def _read(self, band: Box) -> Strided:
        """The band's values must follow each other in C order."""
        dtype = self._result.dtype
        box = (*band, range(self._shape[-1]))
        shape = box_shape(box)
        data = os.pread(self._scratch, prod(shape) * dtype.itemsize, first_cell(box, self._shape) * dtype.itemsize)
        return Strided.over(data, shape, dtype)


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
    if not 0 < prod(lengths) <= MAX_VALUES:
        raise TensorError(
            f"{label}: a PNG holds 1 to {MAX_VALUES:,} values and the result has shape {shape}; "
            "write a .npy file, or change its size with --slice or pool"
        )
    height, width, *channels = lengths
    return height, width, prod(channels)
