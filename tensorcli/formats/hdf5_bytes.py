"""What reading and writing both need to know about the bytes of an HDF5 file, without libhdf5."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

SIGNATURE = b"\x89HDF\r\n\x1a\n"
# How netCDF's library starts the NAME of a scale that stands for a dimension with no coordinate variable.
PLACEHOLDER = "This is a netCDF dimension but not a netCDF variable"
# Marks a data set that tensorcli wrote only to describe its results.
COORDINATE_ATTRIBUTE = "tensorcli_coordinate"
# Lists those attributes of a group that tensorcli copied from an input.
COPIED_ATTRIBUTE = "tensorcli_copied"
# The superblock's file consistency flags.
WRITE_ACCESS = 0x01
FILE_OK = 0x02
SWMR_WRITE_ACCESS = 0x04

_SMALLEST_USER_BLOCK = 512
_VERSION_OFFSET = 8
# Where the flags are in superblocks of versions 0 and 1, and in later ones.
_OLD_FLAGS_OFFSET = 20
_FLAGS_OFFSET = 11


class Superblock(NamedTuple):
    version: int
    flags: int


def find_superblock(read: Callable[[int, int], bytes], file_size: int) -> Superblock | None:
    """The file's superblock, or None if it is not HDF5. `read(offset, size)` gives bytes of the file.

    The superblock starts the file, or follows a user block of 512 bytes times a power of two.
    """
    size = _OLD_FLAGS_OFFSET + 1
    offset = 0
    while offset < file_size:
        # A file that ends within its superblock is still HDF5, so that libhdf5 gets to say what is wrong with it.
        start = read(offset, size).ljust(size, b"\0")
        if start.startswith(SIGNATURE):
            version = start[_VERSION_OFFSET]
            return Superblock(version, flags=start[_OLD_FLAGS_OFFSET if version < 2 else _FLAGS_OFFSET])
        offset = max(_SMALLEST_USER_BLOCK, 2 * offset)
    return None


def encoded(name: str) -> bytes:
    """A name as libhdf5 takes it. It may hold bytes that are not UTF-8, which h5py refuses in a str."""
    return name.encode("utf-8", "surrogateescape")


def apply_patches(target: memoryview, start: int, patches: Iterable[tuple[int, bytes]]) -> None:
    """Lays patches, each an offset and its bytes, over `target`, which holds a file's bytes from offset `start` on."""
    for offset, patch in patches:
        first = max(start, offset)
        stop = min(start + len(target), offset + len(patch))
        if first < stop:
            target[first - start : stop - start] = patch[first - offset : stop - offset]
