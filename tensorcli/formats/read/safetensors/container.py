"""One safetensors file, whose tensors are mapped as a .npy file is."""

from collections.abc import Iterable

from tensorcli.arrays import UINT8, unsupported_type
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read.catalog import Entry
from tensorcli.formats.read.collection import Collection, StoredArray
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.safetensors.header import Place, read_header
from tensorcli.formats.safetensors_format import TYPES_BY_CODE
from tensorcli.formats.source import Decoding, Origin, Source
from tensorcli.names import natural_order


class Tensor(StoredArray):
    def __init__(
        self, collection: Collection, name: str, file: InputFile, place: Place, origins: tuple[Origin, ...] = ()
    ) -> None:
        """`origins` are the checkpoint's other files. A tensor of an unsupported type is only bytes."""
        super().__init__(collection, name, place.shape, TYPES_BY_CODE.get(place.code, UINT8))
        self.place = place
        self._file = file
        self._origins = origins

    def open(self) -> Source:
        source = ContiguousSource(self.label, self._file.copy(), self.place.start, self.shape, self.dtype)
        source.origins = self._origins
        return source

    def stored_nbytes(self) -> int:
        return self.place.stop - self.place.start

    def type_problem(self) -> TensorError | None:
        return None if self.place.code in TYPES_BY_CODE else unsupported_type(self.place.code, self.label)


class Tensors(Collection):
    def _entry(self, array: StoredArray) -> Entry:
        entry = super()._entry(array)
        if isinstance(array, Tensor) and array.type_problem():
            return entry._replace(dtype=array.place.code, nbytes=entry.stored_nbytes, open_cells=None)
        return entry


class SafetensorsFile(Tensors):
    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        super().__init__(file.label, file.path, decoding)
        self._file = file
        self._header = read_header(file)

    def find(self, name: str) -> StoredArray | None:
        place = self._header.places.get(name)
        return place and Tensor(self, name, self._file, place)

    def arrays(self) -> Iterable[StoredArray]:
        """In natural order, since writers sort them by type or by plain text."""
        return filter(None, map(self.find, sorted(self._header.places, key=natural_order)))

    def group_attributes(self, path: str) -> Attributes:
        return {} if path else self._header.attributes
