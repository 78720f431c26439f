"""The formats that can be read. A new one is a row here, and a module with a `Container`."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple, Protocol

from tensorcli.formats.read import npy
from tensorcli.formats.read.catalog import Entry, Member
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.source import Decoding, Source

# Enough bytes to recognize a format, and to hold any usual .npy header.
HEAD_SIZE = 512


class Container(Protocol):
    """An opened input of any format, which holds one or more arrays."""

    def source(self, name: str | None) -> Source:
        """Opens the array called `name`, or the only numeric array if there is no name."""

    def entries(self, name: str | None) -> list[Entry]:
        """Lists the arrays at or under `name`, or all of them if there is no name."""

    def members(self, name: str | None) -> list[Member]:
        """Sorts everything at or under `name` by kind. It is empty if the input is one array with no name."""

    def names(self) -> set[str]:
        """Of everything in the file, as it stores them. Nothing is opened, so this is quick."""


class Format(NamedTuple):
    # As messages call it.
    name: str
    # Given a file's first bytes. The extension plays no part.
    recognizes: Callable[[bytes], bool]
    # The module under `formats.read`, which is imported only on use, and the class in it.
    module: str
    container: str

    def opened(self, file: InputFile, head: bytes, decoding: Decoding) -> Container:
        return _imported(self.module, self.container)(file, head, decoding)


@cache
def _imported(module: str, container: str) -> Callable[[InputFile, bytes, Decoding], Container]:
    return getattr(import_module(f"{__package__}.{module}"), container)


def _starts_with(*signatures: bytes) -> Callable[[bytes], bool]:
    return lambda head: head.startswith(signatures)


def _is_safetensors(head: bytes) -> bool:
    """It has no signature, only the length of its header, which no text could be, and then that header's JSON."""
    length = head[:8]
    return (0 in length or not length.isascii()) and head[8:].lstrip().startswith((b'{"', b"{}", b"{ ", b"{\n"))


def _is_checkpoint_index(head: bytes) -> bool:
    return head.lstrip().startswith(b"{") and (b'"weight_map"' in head or b'"metadata"' in head)


NPY = Format(".npy", _starts_with(npy.MAGIC), "npy", "NpyFile")
HDF5 = Format("HDF5 (with NetCDF-4 and MATLAB v7.3)", _starts_with(b"\x89HDF\r\n\x1a\n"), "hdf5.container", "Hdf5File")
SAFETENSORS = Format("safetensors", _is_safetensors, "safetensors.container", "SafetensorsFile")
FORMATS = (
    NPY,
    Format(".npz", _starts_with(b"PK\x03\x04", b"PK\x05\x06"), "npz", "NpzFile"),
    HDF5,
    Format("NetCDF-3", _starts_with(b"CDF\x01", b"CDF\x02", b"CDF\x05"), "netcdf3", "Netcdf3File"),
    SAFETENSORS,
    Format("a sharded checkpoint's index", _is_checkpoint_index, "safetensors.shards", "ShardedCheckpoint"),
    Format("TIFF", _starts_with(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "tiff.container", "TiffFile"),
)


def format_of(file: InputFile, head: bytes) -> Format | None:
    for row in FORMATS:
        if row.recognizes(head):
            return row
    from tensorcli.formats.hdf5_bytes import find_superblock

    # A user block, such as MATLAB's, may come before HDF5's signature.
    return None if find_superblock(file.read, file.size) is None else HDF5
