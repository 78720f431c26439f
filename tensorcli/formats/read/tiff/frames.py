"""Spares tifffile the parsing of a file of one plane that is like the one before it.

A camera may write thousands of those, and parsing each takes longer than decoding it.
"""

from contextlib import suppress
from math import prod
from typing import NamedTuple

from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.tiff.axes import Described
from tensorcli.formats.read.tiff.directories import Directories
from tensorcli.formats.read.tiff.pages import Page
from tensorcli.formats.tiff_structure import OFFSET_TAGS, SIZE_TAGS, Tag, Variant

_MAY_DIFFER = frozenset(map(int, (*OFFSET_TAGS, *SIZE_TAGS, Tag.DATE_TIME)))


class Frame(NamedTuple):
    """A file that has one directory."""

    directories: Directories
    offset: int
    # Its header's first bytes, and all its tags' values but those that may differ.
    likeness: object

    @classmethod
    def of(cls, file: InputFile, head: bytes) -> Frame | None:
        directories = Directories(file, Variant.of(head))
        # Whatever is wrong with the file is found again when it is parsed.
        with suppress(TensorError):
            if offset := directories.only():
                return cls(directories, offset, (head[:4], directories.values_but(offset, _MAY_DIFFER)))
        return None


_latest: tuple[object, Described] | None = None


def remember(frame: Frame, array: Described) -> None:
    """`array` is the only one in its file. Most conventions take more than the tags into account, and are left out."""
    global _latest
    stack = array.stack
    if (
        stack.kind in ("", "imagej")
        and len(stack.pages) == 1
        and prod(stack.shape) == prod(stack.pages[0].layout.shape)
    ):
        _latest = frame.likeness, array


def recall(frame: Frame) -> Described | None:
    likeness, array = _latest or (None, None)
    if array is None or likeness != frame.likeness:
        return None
    directories = frame.directories
    model = array.stack.pages[0]
    offsets = directories.integers(frame.offset, OFFSET_TAGS)
    sizes = directories.integers(frame.offset, SIZE_TAGS)
    if not len(offsets) == len(sizes) == model.layout.segment_count or not any(sizes):
        return None
    page = Page.checked(directories.file, frame.offset, model.layout, offsets, sizes, model.jpeg_tables)
    return array._replace(stack=array.stack._replace(pages=[page]))
