"""NetCDF-3: the classic, 64-bit offset and CDF-5 formats. netCDF4 reads the header, and the values are mapped."""

from collections.abc import Iterable
from typing import Any

import netCDF4
import numpy as np

from tensorcli.arrays import DType, NumpyType, dense_strides
from tensorcli.errors import TensorError
from tensorcli.formats.lazy_array import LazyArray
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.cells import lazy_values
from tensorcli.formats.read.collection import Collection, StoredArray
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile, truncated
from tensorcli.formats.read.netcdf3_layout import Place, layout_of
from tensorcli.formats.read.netcdf_lock import NETCDF_LOCK
from tensorcli.formats.source import Decoding, Source


class Netcdf3File(Collection):
    is_netcdf = True

    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        super().__init__(file.label, file.path, decoding)
        self.file = file
        self.layout = layout_of(file, head)
        if self.layout.end > file.size:
            raise truncated(file.label, self.layout.end, file.size)
        try:
            # By its path, the library might open a newer file, and fails on a name that is not text.
            with NETCDF_LOCK, netCDF4.Dataset(f"/dev/fd/{file.open()}") as dataset:
                self._attributes = _attributes_of(dataset)
                self.unlimited = frozenset(name for name, each in dataset.dimensions.items() if each.isunlimited())
                variables = zip(dataset.variables.values(), self.layout.places, strict=True)
                self._variables = {variable.name: _Variable(self, variable, place) for variable, place in variables}
        except (OSError, RuntimeError, ValueError, AttributeError, LookupError) as error:
            cause = getattr(error, "strerror", None) or error
            raise TensorError(f"{file.label}: its NetCDF-3 header is damaged ({cause})") from None

    def find(self, name: str) -> StoredArray | None:
        return self._variables.get(name)

    def arrays(self) -> Iterable[StoredArray]:
        return self._variables.values()

    def group_attributes(self, path: str) -> Attributes:
        return {} if path else self._attributes


class _Variable(StoredArray):
    def __init__(self, container: Netcdf3File, variable: Any, place: Place) -> None:
        shape = tuple(map(int, variable.shape))
        if place.is_in_records:
            # The file may have grown since its layout was read.
            shape = (container.layout.record_count, *shape[1:])
        super().__init__(container, variable.name, shape, np.dtype(variable.dtype).newbyteorder(">"))
        self.dims = variable.dimensions
        self.all_attributes = _attributes_of(variable)
        self._file = container.file
        self._offset = place.offset
        self._strides = dense_strides(shape, self.dtype.itemsize)
        if place.is_in_records:
            self._strides = (container.layout.record_bytes, *self._strides[1:])

    def open(self) -> Source:
        return self._source(self.dtype)

    def _source(self, dtype: DType | NumpyType) -> Source:
        return ContiguousSource(self.label, self._file.copy(), self._offset, self.shape, dtype, self._strides)

    def other_values(self) -> LazyArray:
        """Characters are the only other type."""
        stored = lazy_values(self._source(np.dtype(np.uint8)))
        return stored.mapped(lambda codes: codes.view("S1"), np.dtype("S1"))


def _attributes_of(item: Any) -> dict[str, Any]:
    found = {name: item.getncattr(name) for name in item.ncattrs()}
    return {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in found.items()
    }
