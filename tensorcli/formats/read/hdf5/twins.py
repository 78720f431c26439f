"""Files that differ from an earlier one only in the values of one contiguous array, as the shards of a series do.

libhdf5 would find in such a twin all that it found in the first, so it is not asked again. Nothing is parsed here:
every byte outside the values is compared.
"""

from collections.abc import Hashable
from copy import copy
from typing import NamedTuple

from tensorcli.arrays import NumpyType, Shape
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.files import InputFile

# Comparing more than this could take as long as asking libhdf5.
_MAX_COMPARED_BYTES = 64 << 10
_MAX_REMEMBERED = 16


class Finding(NamedTuple):
    """What libhdf5 found of an array. It must follow from the bytes of the array's file alone, and not refer to it."""

    # The array's path through hard links.
    path: str
    offset: int
    nbytes: int
    shape: Shape
    dtype: NumpyType
    metadata: Metadata


# By the size of a file and what was asked of it: the latest finding, and the bytes before and after its values.
_remembered: dict[tuple[int, Hashable], tuple[Finding, tuple[bytes, bytes]]] = {}


def remember(file: InputFile, request: Hashable, finding: Finding) -> None:
    if file.is_growing or file.size - finding.nbytes > _MAX_COMPARED_BYTES:
        return
    surroundings = _surroundings(file, finding)
    file.verify()
    if len(_remembered) >= _MAX_REMEMBERED:
        _remembered.clear()
    _remembered[file.size, request] = _copied(finding), surroundings


def recall(file: InputFile, request: Hashable) -> Finding | None:
    """What the same request found in a twin of this file."""
    if (known := _remembered.get((file.size, request))) is None:
        return None
    finding, surroundings = known
    return _copied(finding) if _surroundings(file, finding) == surroundings else None


def _copied(finding: Finding) -> Finding:
    """Attributes may be arrays, which can reach a caller who changes them."""
    if not finding.metadata.attributes:
        return finding
    attributes = {name: copy(value) for name, value in finding.metadata.attributes.items()}
    return finding._replace(metadata=finding.metadata._replace(attributes=attributes))


def _surroundings(file: InputFile, finding: Finding) -> tuple[bytes, bytes]:
    end = finding.offset + finding.nbytes
    return file.read(0, finding.offset), file.read(end, file.size - end)
