"""h5py's objects for a file that is only read, which ask libhdf5 each question once."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import h5py

from tensorcli.arrays import NumpyType, Shape

# For each type of numbers that was met, as libhdf5 encodes it: the nearest NumPy type, and whether that is exact.
_known_types: dict[bytes, tuple[NumpyType, bool]] = {}


class Dataset(h5py.Dataset):  # type: ignore[misc]
    """Opening an array asks for each of these several times, and a call of h5py takes microseconds."""

    def __init__(self, opened: h5py.h5d.DatasetID) -> None:
        super().__init__(opened, readonly=True)
        # Those that have been read, by their names.
        self.attribute_values: dict[bytes, Any] = {}

    @cached_property
    def attribute_names(self) -> set[bytes]:
        return listed_attributes(self)

    @cached_property
    def properties(self) -> h5py.h5p.PropDCID:
        return self.id.get_create_plist()

    @cached_property
    def layout(self) -> int:
        return self.properties.get_layout()

    @property
    def is_virtual(self) -> bool:
        return self.layout == h5py.h5d.VIRTUAL

    @cached_property
    def chunks(self) -> Shape | None:
        return self.properties.get_chunk() if self.layout == h5py.h5d.CHUNKED else None

    @cached_property
    def _space(self) -> h5py.h5s.SpaceID:
        return self.id.get_space()

    @cached_property
    def shape(self) -> Any:
        """None for a null dataspace."""
        return self._space.get_simple_extent_dims()

    @cached_property
    def maxshape(self) -> Any:
        limits = self._space.get_simple_extent_dims(True)
        return limits and tuple([None if limit == h5py.h5s.UNLIMITED else limit for limit in limits])

    @cached_property
    def _number_type(self) -> tuple[NumpyType, bool] | None:
        stored = self.id.get_type()
        if not isinstance(stored, h5py.h5t.TypeIntegerID | h5py.h5t.TypeFloatID):
            return None
        key = stored.encode()
        if key not in _known_types:
            _known_types[key] = stored.dtype, _is_exactly(stored, stored.dtype)
        return _known_types[key]

    @cached_property
    def dtype(self) -> Any:
        return self._number_type[0] if self._number_type else self.id.dtype

    @property
    def is_stored_as_dtype(self) -> bool:
        """h5py reports the nearest NumPy type, even for 17-bit integers and unusual floats, which need converting."""
        return self._number_type[1] if self._number_type else _is_exactly(self.id.get_type(), self.dtype)

    @property
    def bare_form(self) -> Hashable | None:
        """All that there is to say of numbers in one stretch of the file with no attributes, but for their offset.

        None for any other data set.
        """
        if self.attribute_names or not self._number_type or self.layout != h5py.h5d.CONTIGUOUS:
            return None
        if self.properties.get_external_count() or self.properties.get_nfilters():
            return None
        return self._number_type, self.shape, self.id.get_storage_size()


def _is_exactly(stored: h5py.h5t.TypeID, dtype: NumpyType) -> bool:
    return stored == h5py.h5t.py_create(dtype, logical=True)


def listed_attributes(item: Any) -> set[bytes]:
    names: set[bytes] = set()
    h5py.h5a.iterate(item.id, names.add, order=h5py.h5.ITER_NATIVE)
    return names


def wrapped(opened: Any) -> Any:
    """An object's identifier as h5py's object. Indexing a group does the same, but asks the file for its mode first."""
    if isinstance(opened, h5py.h5d.DatasetID):
        return Dataset(opened)
    return h5py.Group(opened) if isinstance(opened, h5py.h5g.GroupID) else h5py.Datatype(opened)
