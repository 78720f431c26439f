"""NetCDF's missing values and packing, by the rules of netCDF4-python."""

from typing import Any, NamedTuple

import h5py
import numpy as np

from tensorcli.arrays import Array, Box, DType, NumpyType, element_type, index
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.hdf5.dimensions import attribute, is_placeholder, scales
from tensorcli.formats.read.hdf5.links import Node, text
from tensorcli.formats.read.layout import Layout, Scratch
from tensorcli.formats.read.parallel import run_tasks
from tensorcli.formats.read.views import View, copy_exactly
from tensorcli.formats.source import Source

# The NC_FILL_* constants of netcdf.h.
_DEFAULT_FILLS = {
    "int8": -127,
    "uint8": 255,
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}
# Decoded bytes per task: its several passes stay in the cache.
_PIECE = 1 << 20


class _Rules(NamedTuple):
    """All but `scale` and `offset` are values of `packed_type`."""

    packed_type: NumpyType
    missing: list[Any]
    lowest: Any
    highest: Any
    scale: Any
    offset: Any

    def mask(self, packed: Array) -> Array | None:
        """Where the missing cells are, if there are any that are not NaN already."""
        tests = [packed == value for value in self.missing if value == value]
        tests += [] if self.lowest is None else [packed < self.lowest]
        tests += [] if self.highest is None else [packed > self.highest]
        for test in tests[1:]:
            tests[0] |= test
        return tests[0] if tests and tests[0].any() else None


class _Decoded(View):
    def __init__(self, inner: Source, dtype: DType, rules: _Rules, masks: bool) -> None:
        super().__init__(inner, inner.shape, dtype)
        self.marks_missing = masks
        self.storage += ", NetCDF-decoded"
        self._rules = rules
        self._block = Scratch()

    def read(self, box: Box, threads: int) -> Strided:
        rules, stored = self._rules, self.inner.read(box, threads).numpy()
        packed = stored.view(rules.packed_type.newbyteorder(stored.dtype.byteorder))
        pieces = [index(piece) for piece in Layout.dense(packed.shape, self.dtype.itemsize).pieces(_PIECE)]
        if self.dtype == rules.packed_type and rules.scale is None and rules.offset is None:
            if packed.flags.writeable:
                # The values are in the reader's own buffer, which each read fills afresh.
                run_tasks(lambda at, _: _blank(packed[at], rules.mask(packed[at])), pieces, threads)
                return Strided.of(packed)
            clean: list[bool] = []
            run_tasks(lambda at, _: clean.append(rules.mask(packed[at]) is None), pieces, threads)
            if all(clean):
                return Strided.of(packed)
        block = self._block.array(packed.shape, self.dtype)
        run_tasks(lambda at, _: self._decode(packed[at], block[at]), pieces, threads)
        return Strided.of(block)

    def _decode(self, packed: Array, target: Array) -> None:
        rules = self._rules
        mask = rules.mask(packed)
        with np.errstate(all="ignore"):
            if rules.scale is not None:
                # The product is rounded to its own type before the offset is added, as `x * scale + offset` does.
                np.multiply(packed, rules.scale, out=target)
                if rules.offset is not None:
                    np.add(target, rules.offset, out=target)
            elif rules.offset is not None:
                np.add(packed, rules.offset, out=target)
            elif packed.itemsize == 8 and packed.dtype.kind != "f":
                present = packed if mask is None else np.where(mask, 0, packed)
                copy_exactly(Strided.of(target), Strided.of(present), self.label, "Use --raw for the stored integers")
            else:
                np.copyto(target, packed)
        _blank(target, mask)

    def close(self) -> None:
        self._block.release()
        super().close()


def _blank(values: Array, mask: Array | None) -> None:
    if mask is not None:
        np.copyto(values, np.nan, where=mask)


def decoded(stored: Source, node: Node) -> Source:
    """`stored` with missing cells as NaN and packed values unpacked; itself if no rule applies."""
    dataset, stored_type = node.item, np.dtype(stored.dtype)
    if stored_type.kind == "b":
        return stored
    unsigned = stored_type.kind == "i" and text(attribute(dataset, "_Unsigned")) in ("true", "True")
    packed_type = np.dtype(f"u{stored_type.itemsize}") if unsigned else stored_type

    def values(name: str) -> list[Any]:
        """An attribute counts only if the stored type holds it exactly."""
        given = _numbers(dataset, name)
        if not given.size:
            return []
        with np.errstate(all="ignore"):
            cast = given.astype(stored_type)
        return list(cast.view(packed_type)) if np.array_equal(cast, given, equal_nan=True) else []

    fills = values("_FillValue") or _default_fill(node, stored_type, packed_type)
    missing = list(dict.fromkeys(values("missing_value") + fills))
    bounds = values("valid_range")
    if len(bounds) != 2:
        bounds = [next(iter(values(name)), None) for name in ("valid_min", "valid_max")]
    masks = bool(missing) or any(bound is not None for bound in bounds)
    scale, offset, dtype = _packing(dataset, packed_type)
    if masks and dtype.kind != "f":
        dtype = np.dtype(np.float64)
    if not masks and dtype == stored_type and scale is None and offset is None:
        return stored
    rules = _Rules(packed_type, missing, bounds[0], bounds[1], scale, offset)
    return _Decoded(stored, element_type(dtype, stored.label), rules, masks)


def _numbers(dataset: h5py.Dataset, name: str) -> Array:
    value = np.ravel(attribute(dataset, name))
    return value if value.dtype.kind in "iuf" else np.empty(0)


def _packing(dataset: h5py.Dataset, packed_type: NumpyType) -> tuple[Any, Any, NumpyType]:
    """The scale and the offset, each None if it changes nothing, and the type that they give."""
    names = [name for name in ("scale_factor", "add_offset") if attribute(dataset, name) is not None]
    given = {name: _numbers(dataset, name) for name in names}
    if any(value.size != 1 or value.itemsize > 8 for value in given.values()):
        return None, None, packed_type
    # Integer factors would wrap around in the packed type.
    factors = {name: value[0] if value.dtype.kind == "f" else np.float64(value[0]) for name, value in given.items()}
    scale, offset = factors.get("scale_factor"), factors.get("add_offset")
    if scale in (None, 1) and offset in (None, 0):
        return None, None, packed_type if scale is None or offset is None else np.result_type(packed_type, scale)
    return scale, offset, np.result_type(packed_type, *factors.values())


def _default_fill(node: Node, stored_type: NumpyType, packed_type: NumpyType) -> list[Any]:
    # Bytes have too few values to spare one.
    fill = _DEFAULT_FILLS.get(stored_type.name) if stored_type.itemsize > 1 else None
    return [stored_type.type(fill).view(packed_type)] if fill is not None and is_netcdf(node) else []


def fill_value(dataset: h5py.Dataset, stored_type: NumpyType) -> Any:
    """What a cell that was never written holds."""
    given = _numbers(dataset, "_FillValue")
    return given.astype(stored_type)[0] if given.size else _DEFAULT_FILLS.get(stored_type.name, dataset.fillvalue)


def is_netcdf(node: Node) -> bool:
    """Files from before netCDF 4.4.1 have no mark of their own, but their dimensions do."""
    return node.owner.marked_netcdf or any(
        attribute(scale, "_Netcdf4Dimid") is not None or is_placeholder(scale) for scale in scales(node).values()
    )
