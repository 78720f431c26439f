"""A source's stored values, decoded by the rules that its attributes give."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensorcli.arrays import Array, Box, DType, element_type, index
from tensorcli.engine.strided import Strided
from tensorcli.formats.conventions.packing import Packing, ValidRange, packed_alike, packing_of
from tensorcli.formats.metadata import PACKING_ATTRIBUTES, without
from tensorcli.formats.read.layout import ByteLayout, Scratch
from tensorcli.formats.read.missing import copy_marking_missing, type_with_missing
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.read.views import View
from tensorcli.formats.source import Decoding, Source

# The decoded bytes in one task. Decoding takes several passes, so a portion should fit in the cache.
_PORTION_BYTES = 1 << 20


def unpacked(stored: Source, decoding: Decoding) -> Source:
    """Wraps `stored` to mark its missing cells and apply its scale and offset, as its attributes say.

    Returns it as it is if no rule applies.
    """
    if decoding.raw or stored.dtype.kind == "b":
        return stored
    metadata = stored.metadata
    packing = packing_of(metadata.attributes, np.dtype(stored.dtype), metadata.has_default_fill, stored.label)
    if not decoding.valid_range:
        packing = replace(packing, packed_range=ValidRange(), unpacked_range=ValidRange())
    dtype = element_type(packing.unpacked_type, stored.label)
    if packing.marks_missing:
        dtype = type_with_missing(dtype, decoding)
    if dtype == stored.dtype and not packing.marks_missing and not packing.is_scaled:
        return stored
    return _Unpacked(stored, dtype, packing)


def stored_alike(sources: Sequence[Source]) -> bool:
    """Whether a stored value means the same in all of these, so that they can be joined without being decoded."""
    forms = {(source.dtype, source.metadata.has_default_fill) for source in sources}
    return len(forms) == 1 and packed_alike([source.metadata.attributes for source in sources])


class _Unpacked(View):
    def __init__(self, inner: Source, dtype: DType, packing: Packing) -> None:
        super().__init__(inner, inner.shape, dtype)
        self.marks_missing = packing.marks_missing
        attributes = without(inner.metadata.attributes, PACKING_ATTRIBUTES)
        self.metadata = inner.metadata._replace(attributes=attributes, has_default_fill=False)
        self.storage += ", NetCDF-decoded"
        self._packing = packing
        self._block = Scratch()

    def read(self, box: Box, threads: int) -> Strided:
        packing = self._packing
        stored = self.inner.read(box, threads).numpy()
        packed = stored.view(packing.packed_type.newbyteorder(stored.dtype.byteorder))
        layout = ByteLayout.dense(packed.shape, self.dtype.itemsize)
        portions = [index(portion) for portion in layout.portions(_PORTION_BYTES)]
        # Floats that only need their missing cells set to NaN can often do without a copy.
        if packing.packed_type.kind == "f" and self.dtype == packing.packed_type and not packing.is_scaled:
            if packed.flags.writeable:
                # The values are in the inner source's buffer, which each read refills, so they may be changed.
                run_tasks(lambda at, _: _blank(packed[at], self._missing(packed[at])), portions, threads)
                return Strided.of(packed)
            # The values are mapped read-only, so they serve as they are only if no cell is missing.
            complete: list[bool] = []
            run_tasks(lambda at, _: complete.append(self._missing(packed[at]) is None), portions, threads)
            if all(complete):
                return Strided.of(packed)
        block = self._block.array(packed.shape, self.dtype)
        run_tasks(lambda at, _: self._decode(packed[at], block[at]), portions, threads)
        return Strided.of(block)

    def close(self) -> None:
        self._block.release()
        super().close()

    def _missing(self, packed: Array) -> Array | None:
        """A mask of the missing cells that are not NaN already, or None if there are none."""
        tests = [packed == fill for fill in self._packing.fills if not np.isnan(fill)]
        return _union(tests + self._packing.packed_range.tests(packed))

    def _decode(self, packed: Array, target: Array) -> None:
        packing = self._packing
        missing = self._missing(packed)
        if not packing.is_scaled:
            copy_marking_missing(target, packed, missing, self.label, "Use --raw for the stored integers")
            return
        with np.errstate(all="ignore"):
            if packing.scale is None:
                np.add(packed, packing.offset, out=target)
            else:
                # The product is rounded to its own type before the offset is added, as `x * scale + offset` does.
                np.multiply(packed, packing.scale, out=target)
                if packing.offset is not None:
                    np.add(target, packing.offset, out=target)
        _blank(target, missing)
        _blank(target, _union(packing.unpacked_range.tests(target)))


def _union(masks: list[Array]) -> Array | None:
    """The cells that are set in any mask, or None if there are none. It overwrites the first mask."""
    for mask in masks[1:]:
        masks[0] |= mask
    return masks[0] if masks and masks[0].any() else None


def _blank(values: Array, mask: Array | None) -> None:
    if mask is not None:
        np.copyto(values, np.nan, where=mask)
