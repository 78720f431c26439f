"""A file's header. The library checks it, but does not say where a tensor lies, so that is taken from its JSON."""

import json
from contextlib import suppress
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from tensorcli.arrays import Shape
from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile, truncated, unreadable
from tensorcli.formats.read.safetensors.remembering import remembered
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
    try:
        with safe_open(file.path, framework="numpy"):
            return _parsed(file, length)
    except OSError as error:
        raise unreadable(file.label, error) from None
    except SafetensorError as error:
        if (needed := _claimed_size(file, length)) > file.size:
            raise truncated(file.label, needed, file.size) from None
        raise _damaged(file, str(error).removeprefix("Error while deserializing header: ")) from None


def _parsed(file: InputFile, length: int) -> Header:
    fields = json.loads(file.read(LENGTH_BYTES, length))
    attributes = fields.pop(METADATA, None) or {}
    first = LENGTH_BYTES + length
    places = {}
    for name, tensor in fields.items():
        start, stop = tensor["data_offsets"]
        places[name] = Place(tensor["dtype"], tuple(tensor["shape"]), first + start, first + stop)
    return Header(places, attributes)


def _claimed_size(file: InputFile, length: int) -> int:
    """How large a header that the library has refused says that the file is. 0 if it is too damaged to say."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
        return max(int(place.stop) for place in _parsed(file, length).places.values())
    return 0


def _damaged(file: InputFile, cause: str) -> TensorError:
    return TensorError(f"{file.label}: the safetensors header is damaged: {cause}. Copy or write the file again")
