"""Turns what tifffile has parsed into checked `Page`s."""

import os
from collections.abc import Iterable
from operator import add

import tifffile

from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.tiff.directories import Directories
from tensorcli.formats.read.tiff.library import damaged, page_at
from tensorcli.formats.read.tiff.pages import Layout, Page
from tensorcli.formats.tiff_structure import SIZE_TAGS, Variant

Parsed = tifffile.TiffPage | tifffile.TiffFrame

_MOST_PADDING = 128


class ParsedFile:
    """One file's pages. Making one checks the chain of directories. Use it only while tifffile is `guarded`."""

    def __init__(self, file: InputFile, tiff: tifffile.TiffFile) -> None:
        self.file = file
        self.tiff = tiff
        self.directories = Directories(file, Variant(tiff.byteorder, tiff.is_bigtiff))
        # NDPI is classic TIFF with offsets of 64 bits, whose high halves only tifffile knows where to find.
        self.chain = [page.offset for page in tiff.pages] if tiff.tiff.is_ndpi else self.directories.chain()
        # For each key, the first page that has it.
        self._models: dict[bytes, tuple[tifffile.TiffPage, Layout]] = {}

    @classmethod
    def beside(cls, main: InputFile, tiff: tifffile.TiffFile) -> ParsedFile:
        """For another file of a series, which tifffile has found."""
        path = tiff.filehandle.path
        file = InputFile.seen(path, os.stat(path))
        file.label = os.path.relpath(path) if not os.path.isabs(main.label) else path
        return cls(file, tiff)

    def layout_at(self, offset: int) -> Layout:
        return self._model(offset)[1]

    def parsed_at(self, offset: int) -> Parsed:
        """Only the first page of each layout is parsed in full."""
        model, _ = self._model(offset)
        if model.offset == offset:
            return model
        # With no keyframe, a frame reads its own sizes too.
        return tifffile.TiffFrame(self.tiff, 1, offset=offset, keyframe=None if model.is_contiguous else model)

    def page(self, parsed: Parsed) -> Page:
        keyframe = parsed.keyframe or parsed
        if parsed.offset <= 0 or self.tiff.tiff.is_ndpi:
            # tifffile has the page from an index, or in a form that is its own.
            assert isinstance(keyframe, tifffile.TiffPage)
            key = os.fsencode(f"{self.file.path}:{keyframe.offset}")
            if key not in self._models:
                self._models[key] = keyframe, Layout(self.file.label, keyframe, key)
            return self._checked(keyframe.offset, self._models[key][1], parsed)
        layout_key = self.directories.layout_key
        is_trusted = keyframe.parent is self.tiff and layout_key(keyframe.offset) == layout_key(parsed.offset)
        _, layout = self._model(parsed.offset, parsed)
        return self._checked(parsed.offset, layout, parsed if is_trusted else page_at(self.tiff, parsed.offset))

    def check_finished(self, pages: Iterable[Page]) -> None:
        """Raises if the last page lists no values, yet some that none of `pages` claims follow it.

        Some writers fill in a page's places last. If one is stopped before that, the page looks as if it were sparse.
        """
        last = self.chain[-1]
        sizes = self.directories.integers(last, SIZE_TAGS)
        if not sizes or any(sizes):
            return
        ends = [
            max(map(add, page.offsets, page.sizes, strict=True), default=0) for page in pages if page.file is self.file
        ]
        if self.file.size > max([self.directories.end_of(last), *ends]) + _MOST_PADDING:
            raise damaged(self.file.label, "its writer has not finished the last page")

    def _checked(self, directory: int, layout: Layout, parsed: Parsed) -> Page:
        return Page.checked(self.file, directory, layout, parsed.dataoffsets, parsed.databytecounts, parsed.jpegtables)

    def _model(self, offset: int, parsed: Parsed | None = None) -> tuple[tifffile.TiffPage, Layout]:
        key = self.directories.layout_key(offset)
        if key not in self._models:
            first = self.tiff.pages.first
            parsed = first if offset == first.offset else parsed
            model = parsed if isinstance(parsed, tifffile.TiffPage) else page_at(self.tiff, offset)
            self._models[key] = model, Layout(self.file.label, model, key)
        return self._models[key]
