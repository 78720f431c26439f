"""A file's header. The library checks it, but does not say where a tensor lies, so that is taken from its JSON."""

import json
from typing import NamedTuple

from safetensors import SafetensorError, deserialize, safe_open

from tensorcli.arrays import Shape
from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile, truncated, unreadable
from tensorcli.formats.read.remembering import remembered
from tensorcli.formats.safetensors_format import LENGTH_BYTES, MAX_HEADER_BYTES, METADATA


class Place(NamedTuple):
    # The type, as the format spells it.
    code: str
    shape: Shape
    # In bytes, from the start of the file.
    start: int
    stop: int


class Header(NamedTuple):
    places: dict[str, Place]
    attributes: dict[str, str]


@remembered
def read_header(file: InputFile) -> Header:
    length = int.from_bytes(file.read(0, LENGTH_BYTES), "little")
    if length > MAX_HEADER_BYTES:
        raise _damaged(file, f"it claims {length:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    if LENGTH_BYTES + length > file.size:
        raise truncated(file.label, LENGTH_BYTES + length, file.size)
    head = file.read(0, LENGTH_BYTES + length)
    _check(file, head)
    fields = json.loads(head[LENGTH_BYTES:])
    attributes = fields.pop(METADATA, None) or {}
    places = {}
    for name, tensor in fields.items():
        if not name:
            raise TensorError(f"{file.label}: a tensor has an empty name. Give it one, and save the file again")
        start, stop = tensor["data_offsets"]
        places[name] = Place(tensor["dtype"], tuple(tensor["shape"]), len(head) + start, len(head) + stop)
    end = max((place.stop for place in places.values()), default=len(head))
    if end > file.size:
        raise truncated(file.label, end, file.size)
    if end < file.size:
        raise _damaged(file, f"it describes {end:,} bytes, and the file has {file.size:,}")
    return Header(places, attributes)


def _check(file: InputFile, head: bytes) -> None:
    """Has the library check the header: its JSON, its types, and that the tensors' offsets fit their shapes.

    `safe_open` loads NumPy, which takes longer than most jobs do. So the library first gets the header alone. The last
    thing that it looks for is the values, and if it misses only those, the header is sound.
    """
    try:
        deserialize(head)
    except SafetensorError as error:
        if "file not fully covered" not in str(error):
            _check_by_opening(file)


def _check_by_opening(file: InputFile) -> None:
    """The library's verdict, whatever its wording."""
    try:
        safe_open(file.path, framework="numpy")
    except OSError as error:
        raise unreadable(file.label, error) from None
    except SafetensorError as error:
        raise _damaged(file, str(error).removeprefix("Error while deserializing header: ")) from None


def _damaged(file: InputFile, cause: str) -> TensorError:
    return TensorError(f"{file.label}: the safetensors header is damaged: {cause}. Copy or write the file again")
